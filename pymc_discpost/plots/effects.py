"""A panel for each feature's effect, with its credible band."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymc_discpost.plots.canvas import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LEVELS_SHOWN = 15


def draw_effects(effects: Sequence[pd.DataFrame], rival: object) -> Figure:
    """Draw results of a classifier's `effect`, which set each class against `rival`."""
    import matplotlib.pyplot as plt

    down = math.ceil(len(effects) / 4)
    across = math.ceil(len(effects) / down)
    size = (0.8 + 2.8 * across, 0.5 + 2.4 * down)
    figure, grid = plt.subplots(
        down, across, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for ax, effect in zip(grid.flat, effects, strict=False):
        ax.axhline(0, color="0.75", linewidth=0.8)
        ax.set_xlabel(literal(effect.index.name))
        (_draw_curves if effect.index.dtype.kind == "f" else _draw_levels)(ax, effect)
    for ax in grid.flat[len(effects) :]:
        ax.remove()
    handles, names = grid[0, 0].get_legend_handles_labels()
    figure.supylabel("change in log-odds", fontsize="medium")
    if len(names) == 1:
        figure.suptitle(f"{names[0]} against {literal(rival)}", fontsize="medium")
    else:
        title = f"against {literal(rival)}"
        figure.legend(handles, names, loc="outside upper center", ncols=5, title=title)
    return figure


def _draw_curves(ax: Axes, effect: pd.DataFrame) -> None:
    for name in effect.columns.unique(0):
        table = effect[name]
        [line] = ax.plot(table.index, table["mean"], label=literal(name))
        band: dict = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(table.index, table["lower"], table["upper"], **band)


def _draw_levels(ax: Axes, effect: pd.DataFrame) -> None:
    if len(effect) > _MOST_LEVELS_SHOWN:
        sizes = effect.xs("mean", axis=1, level=1).abs().max(axis=1)
        ax.set_xlabel(f"{ax.get_xlabel()}: the {_MOST_LEVELS_SHOWN} largest of {len(effect)}")
        effect = effect.loc[sizes.nlargest(_MOST_LEVELS_SHOWN).index]
    names = effect.columns.unique(0)
    places = np.arange(len(effect))
    for i, name in enumerate(names):
        table = effect[name]
        shifted = places + 0.6 * ((i + 0.5) / len(names) - 0.5)
        [dots] = ax.plot(shifted, table["mean"], "o", markersize=4, label=literal(name))
        ax.vlines(shifted, table["lower"], table["upper"], color=dots.get_color())
    is_crowded = sum(map(len, effect.index)) > 24
    tilt: dict = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(places, list(map(literal, effect.index)), **tilt)
    ax.set_xlim(-0.5, len(effect) - 0.5)
