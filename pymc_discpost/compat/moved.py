"""Names that a release documented or pickled, and the modules that hold them now.

Python can import only a module that has a file, so each old module is one line that calls
`forward`.
"""

from collections.abc import Callable
from importlib import import_module

MOVED = {
    "accuracy": "checking.integration_error",
    "diagnostics": "checking.diagnostics",
    "explanation": "checking.explanation",
    "optimize": "fitting.point_estimates",
    # Only pickles name these.
    "estimator.completions": "families.smooth.completions",
    "families._basis": "families.smooth.basis",
}


def forward(old: str) -> Callable[[str], object]:
    """The `__getattr__` of the module `old`, which finds each name in its new place."""
    package, _, path = old.partition(".")

    def find(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(f"module {old!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{MOVED[path]}"), name)

    return find
