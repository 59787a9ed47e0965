"""Bayesian model averaging: of an ensemble's members, and of the zoo's models."""

from pathlib import Path

from tfstvae.bma.average import Average
from tfstvae.bma.deep import DeepBMA
from tfstvae.bma.evidence import ModelPosterior, log_evidence
from tfstvae.bma.forecaster import ModelAverage
from tfstvae.bma.gaussian import GaussianBMA
from tfstvae.bma.mixture import Mixture
from tfstvae.bma.regression import BayesianRegression
from tfstvae.bma.sliding import sliding
from tfstvae.bma.spacetime import SpaceTimeBMA
from tfstvae.files import PathLike
from tfstvae.models.storage import read_manifest

__all__ = [
    "BayesianRegression",
    "DeepBMA",
    "GaussianBMA",
    "Mixture",
    "ModelAverage",
    "ModelPosterior",
    "SpaceTimeBMA",
    "load",
    "log_evidence",
    "sliding",
]


def load(path: PathLike) -> Average:
    """A fitted average of members, from the file that its `save` wrote."""
    saved = read_manifest(path)["class"]
    for kind in (GaussianBMA, SpaceTimeBMA, DeepBMA):
        if kind.__name__ == saved:
            return kind.restore(Path(path))
    raise ValueError(f"{path} holds a {saved}, not an average of members: read it with tfstvae.load.")
