"""The package's exceptions and warnings."""


class ModelError(ValueError):
    """The model cannot be rewritten; the message gives the cause and what to write instead."""


class DataError(ValueError):
    """The data cannot be used; the message names the variable or column and the remedy."""


class IntegrationWarning(UserWarning):
    """A numerical integral is approximate, or less accurate than its tolerance."""


class DataWarning(UserWarning):
    """The data are usable, but probably not what was meant; the message names the column."""
