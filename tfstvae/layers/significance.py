"""Whether a covariate has an effect, where errors last for hours and all sites share them."""

import numpy as np
from scipy import fft

BLOCKS, RIDGE, DOUBT = 20, 0.01, 4
DELAYS = np.arange(-1, 4)
"""The steps by which an effect may follow its covariate."""
CHANCE = 0.98


def sure_slopes(design: np.ndarray, left: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New (covariate, variable) slopes by least squares, and the same shrunk by their uncertainty.

    Errors count as independent only between `BLOCKS` spans of time. A slope with a `t` statistic keeps the
    share `1 - DOUBT / t^2`, or nothing.

    Args:
        design: (covariate, time, site, variable) regressors.
        left: the (time, site, variable) values that `slopes` leave unexplained.
    """
    gram = np.einsum("ctsv,dtsv->vcd", design, design, dtype="float64")
    penalty = (RIDGE * gram + 1e-3) * np.eye(len(design))
    inverse = np.linalg.inv(gram + penalty)
    by_time = np.einsum("ctsv,tsv->tvc", design, left)
    by_block = np.stack([block.sum(0) for block in np.array_split(by_time, BLOCKS)])
    steps = np.einsum("vcd,bvd->bcv", inverse, by_block)
    slopes = slopes + steps.sum(0) - np.einsum("vcd,vde,ev->cv", inverse, penalty, slopes)
    return slopes, slopes * np.maximum(0, 1 - DOUBT * BLOCKS * steps.var(0) / (slopes**2 + 1e-12))


def beyond_chance(news: np.ndarray, cause: np.ndarray) -> float:
    """How well `cause` goes with each series' `news`, as a multiple of what it reaches when moved in time.

    Args:
        news: (time, site, variable).
        cause: (time, site or 1).
    """
    rows = len(news)
    spectra = fft.rfft(news, axis=0) * fft.rfft(cause, axis=0).conj()[..., None]
    by_shift = np.square(fft.irfft(spectra, rows, axis=0)).mean((1, 2))
    near = max(len(DELAYS), rows // 20)
    if rows <= 4 * near:
        return 0.0
    return float(by_shift[DELAYS].max() / (np.quantile(by_shift[near:-near], CHANCE) + 1e-12))
