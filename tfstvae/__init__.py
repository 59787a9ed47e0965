"""Calibrated joint forecasts for sites over time.

Public names load on first use, so that importing the package costs nothing.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "bma": "tfstvae.bma",
    "bounds": "tfstvae.bounds",
    "datasets": "tfstvae.data.datasets",
    "layers": "tfstvae.layers",
    "orderbook": "tfstvae.orderbook",
    "scores": "tfstvae.scores",
    "zoo": "tfstvae.zoo",
}
_HOMES = {
    "Client": "tfstvae.serving.client",
    "Forecast": "tfstvae.forecast",
    "backtest": "tfstvae.evaluation.backtest",
    "export": "tfstvae.serving.export",
    "load": "tfstvae.zoo",
    "read": "tfstvae.data.read",
    "read_covariates": "tfstvae.data.read",
    "search": "tfstvae.tuning.search",
    "simulate_city": "tfstvae.data.simulate",
}
__all__ = sorted([*_MODULES, *_HOMES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'tfstvae' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
