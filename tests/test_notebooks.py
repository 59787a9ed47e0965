from pathlib import Path

import nbformat
import pytest
from effort import slow
from nbclient import NotebookClient

NOTEBOOKS = [
    # The examples of docs/tuning.md and docs/serving.md take the same steps as the slow one.
    pytest.param(path, id=path.stem, marks=[slow] if path.stem == "search_and_serve" else [])
    for path in sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
]
SMALL = """
FIT = {"epochs": 1, "steps_per_epoch": 2}
NAMES = ["si_var_convlstm"]
SEARCH = {"model": "mlp", "trials": 1, "folds": 1}

import effort
effort.optimise_graphs(False)
effort.train_eagerly()
"""


@pytest.mark.parametrize("path", NOTEBOOKS)
def test_a_notebook_runs_from_top_to_bottom_at_a_small_size(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source = SMALL
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
