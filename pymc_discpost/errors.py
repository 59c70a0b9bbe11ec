"""The package's exceptions and warnings."""

import inspect
import warnings


class ModelError(ValueError):
    """The model cannot be rewritten; the message gives the cause and what to write instead."""


class DataError(ValueError):
    """The data cannot be used; the message names the variable or column and the remedy."""


class IntegrationWarning(UserWarning):
    """A numerical integral is approximate, or less accurate than its tolerance."""


class DataWarning(UserWarning):
    """The data are usable, but probably not what was meant; the message names the column."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning from the first line outside this package, which is the user's call."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("pymc_discpost."):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, category, stacklevel=level)
