"""The ELBO and its semi-implicit bounds, as pure functions of distributions.

A `posterior` or `prior` is a distribution over the vector `z` whose last batch axis lists its
components, one for each draw of the mixing noise. An explicit one has a single component. `z` is
drawn from the posterior's first component. Each function gives a one-sample estimate, with the
shape of `log_likelihood`. The upper bounds bound the ELBO, not the evidence.
"""

import math
from typing import Any

from tfstvae.backend import Tensor, ops, tfd

Distribution = Any


def gaussians(loc: Tensor, scale: Tensor) -> Distribution:
    """Diagonal Gaussians from (..., component, latent) parameters."""
    return tfd.Independent(tfd.Normal(loc, scale), 1)


def log_mean_exp(values: Tensor) -> Tensor:
    return ops.logsumexp(values, -1) - math.log(values.shape[-1])


def _log_components(z: Tensor, components: Distribution) -> Tensor:
    return components.log_prob(z[..., None, :])


def log_mixture(z: Tensor, components: Distribution) -> Tensor:
    """The log density of the components' even mixture."""
    return log_mean_exp(_log_components(z, components))


def elbo(log_likelihood: Tensor, posterior: Distribution, prior: Distribution) -> Tensor:
    """`log p(X|z) - KL(q || p)` for an explicit posterior and prior, with the KL in closed form."""
    return log_likelihood - ops.squeeze(tfd.kl_divergence(posterior, prior), -1)


def lower_bound(log_likelihood: Tensor, z: Tensor, posterior: Distribution, prior: Distribution) -> Tensor:
    """The DSIVI lower bound, which is SIVI's where the prior is explicit.

        log p(X|z) + log mean_{k=1..K2} p(z|zeta_k) - log mean_{k=0..K1} q(z|psi_k)

    It rises with K1 and K2 to the ELBO.
    """
    return log_likelihood + log_mixture(z, prior) - log_mixture(z, posterior)


def sivi_upper_bound(
    log_likelihood: Tensor, z: Tensor, posterior: Distribution, prior: Distribution
) -> Tensor:
    """SIVI's upper bound for an explicit prior: the component that drew `z` is left out.

        log p(X|z) + log p(z) - log mean_{k=1..K} q(z|psi_k)

    It falls with K to the ELBO.
    """
    return log_likelihood + log_mixture(z, prior) - log_mean_exp(_log_components(z, posterior)[..., 1:])


def dsivi_upper_bound(log_likelihood: Tensor, critic_at_posterior: Tensor, critic_at_prior: Tensor) -> Tensor:
    """The upper bound for a semi-implicit prior, from a critic `g` at a draw from each side.

        log p(X|z) - 1 - g(z_posterior) + exp g(z_prior)

    It holds for any `g`, and is the ELBO at `g = log q - log p`. Train the critic to minimise it.
    """
    return log_likelihood - 1 - critic_at_posterior + ops.exp(critic_at_prior)


def mixing_gain(z: Tensor, posterior: Distribution) -> Tensor:
    """`B_K`: what K further draws add to the lower bound. At most `log(K + 1)`; near 0 on a collapse."""
    log_components = _log_components(z, posterior)
    return log_components[..., 0] - log_mean_exp(log_components)


def cyclical_weight(progress: float, cycles: int) -> float:
    """The KL weight at `progress` (0 to 1) of training: it climbs to 1 in the first half of each cycle."""
    return min(1.0, 2 * (progress * cycles % 1)) if cycles else 1.0
