"""One history on its way to a served model: aligned to the model's sites, sent, and its answer labelled."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tfstvae import places
from tfstvae.data.schema import Covariates, times_of
from tfstvae.forecast import Forecast
from tfstvae.layers.domain import unix_seconds
from tfstvae.models.forecaster import check_request, request_arrays
from tfstvae.serving.connection import Connection
from tfstvae.serving.description import Description, Fault
from tfstvae.serving.protocol import Arrays

_FAULTS = {
    Fault.INFINITE: "The data holds an infinite value. Mark missing values with NaN.",
    Fault.NEGATIVE: "The data has negative values, and the model was fitted on none. Mark them as missing "
    "if they are codes; otherwise fit a new model on data that has them.",
    Fault.TIME: "The data's last stamp is too far from the years of the model's fit: check its dates.",
    Fault.COVARIATES: "The covariates lack a value, or hold an infinite one.",
}


class Outdated(Exception):
    """The version that answered is not the one that was described."""


class Question:
    """One history, aligned to one description of the model."""

    def __init__(
        self,
        connection: Connection,
        description: Description,
        signature: str,
        data: xr.DataArray,
        covariates: Covariates | None,
        seed: int,
    ) -> None:
        self.connection, self.description, self.signature = connection, description, signature
        self.schema, (past, ahead) = description.schema, description.rows(signature)
        check_request(self.schema.series, description.horizon, description.samples, seed)
        least = description.shortest_history + past - description.history_needed
        if (rows := len(times_of(data))) < least:
            raise ValueError(f"The history is too short: {rows} rows, and the model needs {least}.")
        self.recent = data.isel(time=slice(-max(past, least), None))
        times, values = self.schema.align(self.recent)
        history, _, known = request_arrays(self.schema, times, values, covariates, past, ahead)
        self.inputs = {"history": history, "time": unix_seconds(times[-1]), "seed": [seed, 0]}
        if self.schema.covariates:
            self.inputs["covariates"] = known

    def send(self, **further: Any) -> Arrays:
        given = self.inputs | further
        inputs = {
            name: np.asarray(given[name], dtype).reshape(shape)
            for name, (dtype, shape) in self.description.inputs()[self.signature].items()
        }
        outputs, self.version = self.connection.predict(self.signature, inputs)
        if outputs.get("checksum") != self.description.checksum:
            raise Outdated
        if outputs["fault"]:
            raise ValueError(_FAULTS[Fault(int(outputs["fault"]))])
        return outputs

    def label(self, values: np.ndarray) -> xr.DataArray:
        """(sample, step, ...) values with the data's labels, in the data's order."""
        return self.schema.label(values, self.recent)

    def label_steps(self, values: np.ndarray) -> xr.DataArray:
        return self.label(values[None]).isel(sample=0)

    def label_frame(self, values: np.ndarray) -> xr.DataArray:
        return self.label_steps(values[None]).isel(time=0, drop=True)

    def positions(self) -> xr.DataArray:
        """For each series of the data, its position among the model's."""
        return self.label_frame(np.arange(self.schema.series))

    def dataset(self, **arrays: Any) -> xr.Dataset:
        return xr.Dataset(arrays, attrs={"version": self.version})


def served_totals(question: Question, data: xr.DataArray, over: Any) -> Forecast:
    description, positions = question.description, question.positions()
    if not isinstance(over, str | Mapping | pd.Series):
        raise ValueError(f"Add up over 'site', a coordinate's name or a mapping, got {over!r}.")
    groups = places.groups_of(positions, [over] if isinstance(over, str) and over == "site" else over)
    if set(groups.dims) != set(places.place_dims(positions)) or not groups.members:
        raise ValueError(f"{over!r} does not put the sites or cells in groups: use forecast(data).sum.")
    variables, size = positions.sizes["variable"], description.groups
    place_of = positions.transpose(*groups.dims, "variable").to_numpy()[..., 0].ravel() // variables
    parts, answered_by = [], set()
    # More groups than a request holds take several requests. The one seed keeps their paths joint.
    for first in range(0, len(groups.members), size):
        masks, members = np.zeros((size, len(place_of)), bool), groups.members[first : first + size]
        for mask, own in zip(masks, members, strict=False):
            mask[place_of[own]] = True
        outputs = question.send(
            groups=masks, threshold=np.full((description.horizon, size, variables), np.nan)
        )
        parts.append(outputs["paths"][:, :, : len(members)])
        answered_by.add(question.version)
    if len(answered_by) > 1:
        raise Outdated
    paths = np.concatenate(parts, 2)[..., positions.to_numpy().reshape(-1, variables)[0] % variables]

    # One blank path goes through `Forecast.sum`, for the totals' labels, capacity and history.
    blank = np.where(outputs["counted"], 0, np.nan)
    shape = (1, description.horizon, *question.schema.shape)
    labelled = Forecast(question.label(np.broadcast_to(blank, shape)), history=data).sum(over)
    frame = labelled.samples.isel(sample=np.zeros(len(paths), int))
    return Forecast(frame.copy(data=paths.reshape(frame.shape)), labelled.history)
