"""The examples in the README and the manual run, and so do the notebooks."""

import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pymc as pm
import pytest

import pymc_discpost as dp
from pymc_discpost.fitting.nuts import Nuts

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/api.rst").read_text(encoding="utf-8")
EXAMPLES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, monkeypatch, tmp_path, capsys):
    """With NUTS itself, though briefly."""
    short = Nuts(draws=25, tune=10, chains=2, max_treedepth=1)
    sample = Nuts.__call__
    monkeypatch.setattr(Nuts, "__call__", lambda self, *arguments: sample(short, *arguments))
    for library in (pm, dp):
        monkeypatch.setattr(library, "sample", lambda model, **settings: sample(short, model, 0))
    monkeypatch.chdir(tmp_path)
    code = "\n".join(EXAMPLES[page])
    exec(code, {})
    plt.close("all")
    assert set(re.findall(r"\bdp\.(\w+)", code)) <= set(re.findall(r"\w+", API))
    assert not re.search(r"(?i)\[[^]]*\bnan\b", capsys.readouterr().out)


def test_the_api_page_lists_what_is_public():
    listed = re.findall(r"auto(?:function|class|exception|module):: ([\w.]+)", API)
    paths = {name if "." in name else f"pymc_discpost.{name}" for name in listed}
    assert {f"pymc_discpost.{name}" for name in dp.__all__} <= paths
    assert [path for path in paths if not pkgutil.resolve_name(path).__doc__] == []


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
