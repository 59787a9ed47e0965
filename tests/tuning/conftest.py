import warnings

import pytest
from simulated import counts

from tfstvae.tuning.result import SearchResult
from tfstvae.tuning.sandbox import Sandbox


@pytest.fixture(autouse=True)
def _without_keras_tuners_deprecations():
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="keras_tuner")


@pytest.fixture
def data():
    return counts(240, 3)


@pytest.fixture
def inline(monkeypatch):
    """Fit in this process, where a test can watch, and draw no plot. Each of the two takes seconds."""
    monkeypatch.setattr(Sandbox, "run", lambda self, function, *arguments, beat=None: function(*arguments))
    monkeypatch.setattr(SearchResult, "plot", lambda self, path=None: None)


@pytest.fixture
def small():
    """Keywords of a quick search."""
    space = {"model": "historical_average", "season": "day", "seasons": {"min": 1, "max": 8}}
    return {"space": space, "oracle": "random", "trials": 4, "folds": 2, "validation": 24, "samples": 20}
