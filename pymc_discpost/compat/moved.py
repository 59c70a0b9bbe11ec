"""Modules and arguments that a release documented or pickled, and their names today.

Python can import only a module that has a file, so each old module is one line that calls
`forward`.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

MOVED = {
    "accuracy": "checking.integration_error",
    "diagnostics": "checking.diagnostics",
    "explanation": "checking.explanation",
    "optimize": "fitting.point_estimates",
    # Only pickles name these.
    "estimator.completions": "families.smooth.completions",
    "estimator.saving": "estimator.training",
    "estimator.smooth_scorer": "families.smooth.scoring",
    "families._basis": "families.smooth.basis",
}
RENAMED_ARGUMENTS = {"max_depth": "max_treedepth", "probability": "level"}


def forward(old: str) -> Callable[[str], object]:
    """The `__getattr__` of the module `old`, which finds each name in its new place."""
    package, _, path = old.partition(".")

    def find(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(f"module {old!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{MOVED[path]}"), name)

    return find


def accepts_released_names(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a function take the `RENAMED_ARGUMENTS` under their old names too."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for old, new in RENAMED_ARGUMENTS.items():
            if old in kwargs and new in kwargs:
                raise TypeError(f"{old}= is another name for {new}=. Pass only one of them.")
            if old in kwargs:
                kwargs[new] = kwargs.pop(old)
        return function(*args, **kwargs)

    return call
