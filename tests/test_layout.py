"""Imports point one way, and released paths still lead somewhere."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import pymc_discpost
from pymc_discpost.compat.moved import MOVED

PACKAGE = Path(pymc_discpost.__file__).parent
LAYERS = [
    "errors types",
    "compat memory data",
    "tables",
    "families logistic",
    "graph",
    "rows",
    "analysis",
    "joint",
    "rewriting",
    "fitting",
    "queries",
    "checking",
    "validation",
    "plots",
    "saving",
    "estimator experiments",
    " ".join(MOVED),
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pymc_discpost"):
            yield from node.module.split(".")[1:2] or [alias.name for alias in node.names]


def test_each_part_imports_only_earlier_layers():
    upward = {
        (own, other)
        for path in PACKAGE.rglob("*.py")
        if not (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")).startswith("_")
        for other in imported_parts(path)
        if other != own and LEVELS[other] >= LEVELS[own]
    }
    assert not upward


def test_heavy_and_optional_libraries_are_imported_only_when_needed():
    code = "import sys, pymc; had = {*sys.modules}; import pymc_discpost"
    code += "; print(*{*sys.modules} - had)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True)
    assert {"arviz", "blackjax", "jax", "matplotlib", "nutpie", "sklearn"}.isdisjoint(
        loaded.split()
    )


@pytest.mark.parametrize(
    "path",
    [
        "accuracy.QuadratureReport",
        "diagnostics.Diagnosis",
        "estimator.one_row.RowExplanation",
        "explanation.Explanation",
        "logistic.LogisticFit",
        "optimize.PointEstimate",
    ],
)
def test_a_released_path_imports(path):
    module, _, name = path.rpartition(".")
    assert getattr(import_module(f"pymc_discpost.{module}"), name).__name__ == name
