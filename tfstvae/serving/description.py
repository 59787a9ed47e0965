"""What an export says about itself, and the tensors that follow from it."""

import json
import zlib
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Self

from tfstvae.data.schema import Schema

FORMAT = 1
SURPRISE_PATHS = 999
"""With the observed frame they make 1,000, so the smallest p-value is 0.001."""

Layout = dict[str, tuple[str, tuple[int, ...]]]
"""Tensors by name, each with its dtype and the shape of one row of a batch."""


class Fault(IntEnum):
    """Why a row has no answer. The graph cannot raise: that would fail other clients' rows of the batch."""

    NONE = 0
    INFINITE = 1
    NEGATIVE = 2
    TIME = 3
    COVARIATES = 4


@dataclass(frozen=True)
class Description:
    """All that a client needs to write a request and to label the reply."""

    schema: Schema
    history_needed: int
    shortest_history: int
    horizon: int
    samples: int
    quantiles: tuple[float, ...]
    groups: int

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields = json.loads(text)
        if (found := fields.pop("format", None)) != FORMAT:
            raise ValueError(
                f"The export has format {found}, and this tfstvae reads format {FORMAT}: "
                "use one release of tfstvae on both sides."
            )
        schema = Schema.from_config(fields["schema"])
        return cls(**(fields | {"schema": schema, "quantiles": tuple(fields["quantiles"])}))

    @property
    def checksum(self) -> int:
        """Every reply carries it, so that a client notices when a new version has other sites or sizes."""
        return zlib.crc32(self.to_json().encode())

    def rows(self, signature: str) -> tuple[int, int]:
        """The rows of history that a signature takes, and the steps after them that covariates cover."""
        if signature == "surprise":
            return self.history_needed + 1, 0
        return self.history_needed, self.horizon

    def inputs(self) -> dict[str, Layout]:
        """Each signature's inputs. No size is free: TF-Serving fails a batch of differing shapes."""
        schema = self.schema
        *places, variables = schema.shape
        further: dict[str, Layout] = {
            "summary": {},
            "paths": {},
            "exceedance": {"threshold": ("float32", (self.horizon, *schema.shape))},
            "totals": {
                "groups": ("bool", (self.groups, *places)),
                "threshold": ("float32", (self.horizon, self.groups, variables)),
            },
            "surprise": {},
        }
        for signature, layout in further.items():
            past, ahead = self.rows(signature)
            layout["history"] = ("float32", (past, *schema.shape))
            layout["time"], layout["seed"] = ("int64", ()), ("int32", (2,))
            if schema.covariates:
                by_site = places if schema.covariates_by_site else ()
                layout["covariates"] = ("float32", (past + ahead, *by_site, len(schema.covariates)))
        return further | {"describe": {"unused": ("int32", ())}}
