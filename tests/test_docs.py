"""The examples in the README and the manual run, and so do the notebooks."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pymc as pm
import pytest

from pymc_discpost.fitting.nuts import Nuts

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, monkeypatch, tmp_path):
    short = Nuts(draws=30, tune=20, chains=2, max_depth=3)
    sample = Nuts.__call__
    monkeypatch.setattr(Nuts, "__call__", lambda self, *arguments: sample(short, *arguments))
    monkeypatch.setattr(pm, "sample", lambda model, **settings: sample(short, model, 0))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(EXAMPLES[page]), names)
    plt.close("all")
    assert "dp" in names


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_pictures_and_no_paths_or_errors(path):
    text = path.read_text(encoding="utf-8")
    assert "image/png" in text
    assert not re.search(r'site-packages|ipykernel_|\.py:\d|"output_type": "error"', text)


@pytest.mark.slow
@pytest.mark.notebook
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("DISCPOST_QUICK", "1")
    notebook = NotebookClient(nbformat.read(path, 4), timeout=900).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
