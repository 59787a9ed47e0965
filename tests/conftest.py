import os
from pathlib import Path

import pytest
from effort import optimise_graphs
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fixtures go to one worker: those of a file, and all those of serving.

    Small groups run last, so long tests that share nothing are left apart: both workers then end together.
    """
    for item in items:
        if item.path.stem in ("test_notebooks", "test_forecast_quality", "test_docs"):
            continue
        group = "serving" if item.path.parent.name == "serving" else item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="module")
def unoptimised_graphs():
    optimise_graphs(False)
    yield
    optimise_graphs(True)


@pytest.fixture
def bfloat16_on_any_cpu(monkeypatch):
    monkeypatch.setattr("tfstvae.models.variational.CPU_HAS_BFLOAT16", True)


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("TFSTVAE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data sets: set TFSTVAE_DATA")
    return Path(folder)
