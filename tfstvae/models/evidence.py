"""Held-out bounds and likelihood of a variational model."""

from __future__ import annotations  # `inspect` would evaluate names that only type checkers import.

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from tfstvae import bounds
from tfstvae.backend import Batch, Tensor, keras, ops
from tfstvae.data.schema import Covariates
from tfstvae.layers import random
from tfstvae.models.forecaster import whole_number

if TYPE_CHECKING:
    from tfstvae.models.variational import VariationalModel


def frame_terms(model: VariationalModel, batch: Batch) -> Batch:
    """By (window, time): the lower bound's terms, SIVI's upper bound, and the draws that a critic needs."""
    _, (log_likelihood, z, posterior, prior) = model.infer(batch, prior_sets=2)
    if z is None or posterior is None or prior is None:
        zero = ops.zeros_like(log_likelihood)
        return {"log_likelihood": log_likelihood, "bound": log_likelihood, "b_k": zero}
    fresh = bounds.gaussians(*(part[:, :, -model.prior_draws :] for part in prior))
    prior = (prior[0][:, :, : model.prior_draws], prior[1][:, :, : model.prior_draws])
    q, p = bounds.gaussians(*posterior), bounds.gaussians(*prior)
    terms = {
        "log_likelihood": log_likelihood,
        "bound": bounds.lower_bound(log_likelihood, z, q, p),
        "b_k": bounds.mixing_gain(z, q),
    }
    if not model.semi_implicit_prior:
        upper = (
            bounds.sivi_upper_bound(log_likelihood, z, q, p)
            if model.semi_implicit_posterior
            else terms["bound"]
        )
        return terms | {"upper_bound": upper}

    # The critic starts from log q - log p, on components that are independent of z.
    loc, scale = (part[:, :, model.semi_implicit_posterior :] for part in posterior)
    others = bounds.gaussians(loc, scale)
    seed = random.fold(batch["seed"], 2)
    pick = ops.cast(random.uniform(z.shape[:2], random.fold(seed, 0)) * loc.shape[2], "int32")
    pick = ops.one_hot(pick, loc.shape[2])[..., None]
    proposal = ops.sum(pick * (loc + scale * random.normal(z.shape, random.fold(seed, 1))[:, :, None]), 2)

    def inputs(at: Tensor) -> Tensor:
        sides = [
            ((at - ops.mean(m, 2)) / ops.mean(s, 2), ops.log(ops.mean(s, 2)))
            for m, s in ((loc, scale), prior)
        ]
        return ops.concatenate([part for side in sides for part in side], -1)

    # E_p exp(g) is estimated with importance weights, near the posterior, where exp(g) has its mass.
    return terms | {
        "at_posterior": inputs(z),
        "start_at_posterior": bounds.log_mixture(z, others) - bounds.log_mixture(z, p),
        "at_prior": inputs(proposal),
        "start_at_prior": bounds.log_mixture(proposal, fresh) - bounds.log_mixture(proposal, p),
    }


def _critic_bound(training: Batch, scored: Batch, seed: int) -> float:
    """Train a correction to the critic on one set of draws, and give the upper bound on another."""
    names = ("at_posterior", "start_at_posterior", "at_prior", "start_at_prior")

    def columns(draws: Batch) -> list[np.ndarray]:
        return [draws[name].reshape(draws["bound"].size, -1) for name in names]

    correction = keras.Sequential(
        [
            keras.layers.Dense(32, "tanh", kernel_initializer=keras.initializers.GlorotUniform(seed)),
            keras.layers.Dense(1, kernel_initializer="zeros"),
        ]
    )
    inputs = [keras.Input(column.shape[1:]) for column in columns(training)]
    at_posterior, start_at_posterior, at_prior, start_at_prior = inputs
    critic = keras.Model(
        inputs,
        bounds.dsivi_upper_bound(
            0.0, start_at_posterior + correction(at_posterior), start_at_prior + correction(at_prior)
        ),
    )
    critic.compile(keras.optimizers.Adam(3e-3, global_clipnorm=1.0), loss=lambda _, bound: bound)
    picks = np.random.default_rng(seed).integers(training["bound"].size, size=100 * 256)
    critic.fit([column[picks] for column in columns(training)], picks * 0.0, 256, shuffle=False, verbose=0)
    return float(scored["log_likelihood"].mean() + ops.convert_to_numpy(critic(columns(scored))).mean())


def held_out_evidence(
    model: VariationalModel,
    data: xr.DataArray,
    covariates: Covariates | None = None,
    *,
    start: Any = None,
    particles: int = 16,
    windows: int | None = 128,
    stride: int = 1,
    batch_size: int | None = None,
    verbose: Any = 0,
    return_dict: bool = True,
) -> dict[str, float]:
    """Scores of `data` in nats a frame, in its own units, with the KL at full weight.

    `bound` and `upper_bound` enclose the ELBO, up to Monte Carlo error. `log_likelihood`, `kl` and `b_k`
    are the lower bound's terms. `importance_weighted` is a tighter bound on `log p(X)`, from `particles`
    filters.

    Args:
        start: the first stamp to score. Earlier rows serve as history.
        windows: the most windows to score, evenly spaced; None for all.
        verbose, return_dict: accepted as in Keras; the result is always a dict.
    """
    if batch_size is not None:
        model.use_batch_size(whole_number("batch_size", batch_size))
    scored = model.windows_for(data, covariates, stride=stride, most=windows, since=start)
    runs = []
    for scored.epoch in range(whole_number("particles", particles, 2)):
        runs.append(model.over(scored, "frame_terms"))

    def joined(some: list[Batch]) -> Batch:
        return {name: np.stack([run[name] for run in some]) for name in some[0]}

    terms = joined(runs)
    means = {name: float(terms[name].mean()) for name in ("bound", "log_likelihood", "b_k")}
    if "at_prior" in terms:
        later = joined(runs[particles // 2 :])
        gap = _critic_bound(joined(runs[: particles // 2]), later, model.seed) - float(later["bound"].mean())
        upper = means["bound"] + gap  # Both on the same draws, so that their noise cancels.
    else:
        upper = float(terms["upper_bound" if "upper_bound" in terms else "bound"].mean())
    evidence = logsumexp(terms["bound"].sum(-1, "float64"), 0) - np.log(particles)
    return means | {
        "kl": means["log_likelihood"] - means["bound"],
        "upper_bound": upper,
        "importance_weighted": float(evidence.mean() / model.context),
    }
