"""The example notebook runs in a real kernel, on the quick-start model."""

import nbformat
import pytest
from huggingface_hub import constants
from nbclient import NotebookClient

from driftloop import Run
from folders import ROOT

NOTEBOOK = ROOT / "examples" / "own_code.ipynb"


@pytest.mark.xdist_group("torch")  # where the model has been converted already
@pytest.mark.slow
def test_the_notebook(cache, tmp_path, monkeypatch):
    (tmp_path / "driftloop").symlink_to(cache)
    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {cell.id: cell.outputs[-1] for cell in notebook.cells if cell.get("outputs")}
    assert "drift_code" in shown["study"].data["text/html"]
    assert shown["absent"].data["text/plain"].endswith("None)")
    run = Run.load(tmp_path / "parcels.jsonl")
    assert [row["tests"] >= 20 for row in run.rows("tasks")] == [True, True]
    assert all(row["reply"] for row in run.rows() if row["index"])
