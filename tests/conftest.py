import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
gc.set_threshold(100_000)  # Tracing makes many objects, and each collection walks all of TensorFlow.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("TFSTVAE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real data sets: set TFSTVAE_DATA")
    return Path(folder)
