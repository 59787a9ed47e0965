"""Labelled arrays to a served model, and labelled answers back."""

from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from grpc import StatusCode

from tfstvae import places
from tfstvae.data.schema import Covariates
from tfstvae.forecast import Forecast
from tfstvae.serving.connection import Connection, ServingError, Tls
from tfstvae.serving.description import Description
from tfstvae.serving.question import Outdated, Question, served_totals

Answer = TypeVar("Answer")
ATTEMPTS = 4


class Client:
    """A model on TF-Serving or `tfstvae serve`. Threads may share one client.

    The horizon, the number of paths and the quantile levels are those of the export. Every method takes the
    history as `tfstvae.read` gives it, with sites in any order. One seed gives the same paths in all.

    Args:
        address: `host:port`.
        name: the model's name on the server.
        version: a number or a label; by default the latest.
        timeout: seconds that a request may take, with its retries.
        retries: further tries while the server is unreachable or its queue is full.
        tls: True to trust the usual authorities, the path of a PEM file with yours, or gRPC credentials.
    """

    def __init__(
        self,
        address: str,
        name: str,
        *,
        version: int | str | None = None,
        timeout: float = 30.0,
        retries: int = 3,
        tls: Tls = False,
    ) -> None:
        self._connection = Connection(address, name, version, timeout, retries, tls)
        self._description: Description | None = None

    def describe(self) -> Description:
        """Ask the server for the model's sites, variables, step, zone and sizes."""
        outputs, _ = self._connection.predict("describe", {"unused": np.zeros((), "int32")})
        self._description = description = Description.from_json(bytes(outputs["description"]))
        return description

    def forecast(
        self, data: xr.DataArray, *, seed: int = 0, covariates: Covariates | None = None
    ) -> Forecast:
        """The paths that the model's own `forecast` gives."""

        def answer(question: Question) -> Forecast:
            return Forecast(question.label(question.send()["paths"]), history=data)

        return self._ask("paths", answer, data, covariates, seed)

    def summary(
        self, data: xr.DataArray, *, seed: int = 0, covariates: Covariates | None = None
    ) -> xr.Dataset:
        """`["mean"]` and `["quantiles"]` of each step and series, without the paths' bytes."""

        def answer(question: Question) -> xr.Dataset:
            outputs, levels = question.send(), list(question.description.quantiles)
            both = question.label(np.concatenate([outputs["mean"][None], outputs["quantiles"]]))
            quantiles = both[1:].rename(sample="quantile").assign_coords(quantile=levels)
            return question.dataset(mean=both[0], quantiles=quantiles)

        return self._ask("summary", answer, data, covariates, seed)

    def exceedance(
        self,
        data: xr.DataArray,
        threshold: Any = "capacity",
        *,
        seed: int = 0,
        covariates: Covariates | None = None,
    ) -> xr.Dataset:
        """The `probability` of lying above `threshold` at each step, and that of doing so at `any_step`.

        The threshold takes the forms of `Forecast.exceedance`. `any_step` skips steps at which it is NaN.
        """

        def answer(question: Question) -> xr.Dataset:
            limits = np.zeros((question.description.horizon, question.schema.series))
            found = places.threshold_for(threshold, question.label_steps(limits))
            limits[:, question.positions().to_numpy()] = found
            outputs = question.send(threshold=limits)
            return question.dataset(
                probability=question.label_steps(outputs["probability"]).drop_attrs(deep=False),
                any_step=question.label_frame(outputs["any_step"]).drop_attrs(deep=False),
            )

        return self._ask("exceedance", answer, data, covariates, seed)

    def totals(
        self,
        data: xr.DataArray,
        over: str | Mapping[Any, Any] | pd.Series = "site",
        *,
        seed: int = 0,
        covariates: Covariates | None = None,
    ) -> Forecast:
        """`forecast(data).sum(over)`, added up on the server: all sites, or by a coordinate or mapping."""
        return self._ask(
            "totals", lambda question: served_totals(question, data, over), data, covariates, seed
        )

    def surprise(
        self, data: xr.DataArray, *, seed: int = 0, covariates: Covariates | None = None
    ) -> xr.Dataset:
        """How unusual the last row is, given the rows before it.

        `score` is each series' signed surprise, on the scale of a standard normal. `overall` is their root
        mean square, and `p_value` the model's chance of a frame with at least that.
        """

        def answer(question: Question) -> xr.Dataset:
            outputs = question.send()
            score = question.label_frame(outputs["score"]).drop_attrs(deep=False)
            return question.dataset(score=score, overall=outputs["overall"], p_value=outputs["p_value"])

        return self._ask("surprise", answer, data, covariates, seed)

    def _ask(self, signature: str, answer: Callable[[Question], Answer], *request: Any) -> Answer:
        """`answer`, asked anew if the server has meanwhile moved to a version with another description."""
        for _ in range(ATTEMPTS):
            description = self._description or self.describe()
            try:
                return answer(Question(self._connection, description, signature, *request))
            except Outdated:
                self.describe()
            except (ValueError, ServingError) as error:
                misfit = isinstance(error, ValueError) or error.code == StatusCode.INVALID_ARGUMENT
                if not misfit or self.describe() == description:
                    raise
        raise ServingError("Versions with different sites or sizes answer in turn: choose one with version=.")

    def close(self) -> None:
        self._connection.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
