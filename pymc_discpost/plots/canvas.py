"""What every plot needs of Matplotlib."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pymc_discpost.types import Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(name: object) -> str:
    """A user's name for something, so that Matplotlib shows it as it is.

    Dollars would start mathematics, and a legend leaves out what starts with an underscore.
    """
    text = str(name).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def by_name(predictions: Values | Mapping[str, Values]) -> dict[str | None, Values]:
    """Several fits' predictions by the names to show, or one fit's under None."""
    if not isinstance(predictions, Mapping):
        return {None: predictions}
    return {literal(name): each for name, each in predictions.items()}
