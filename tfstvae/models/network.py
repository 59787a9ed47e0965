"""What all neural forecasters share apart from training: the domain, sampling in chunks, the saved file."""

import json
import random as python_random
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tfstvae.backend import Batch, ObjectiveModel, Tensor, compiled, keras, ops, scan
from tfstvae.data.schema import Schema
from tfstvae.files import PathLike, replacing
from tfstvae.layers import random
from tfstvae.layers.clock import holiday_dates
from tfstvae.layers.domain import Domain, unix_seconds
from tfstvae.layers.likelihoods import LIKELIHOODS
from tfstvae.layers.stochastic import one_of
from tfstvae.models.forecaster import Forecaster, whole_number
from tfstvae.models.storage import write_manifest
from tfstvae.models.windows import Cutter, Table


class Network(ObjectiveModel, Forecaster):
    """A Keras model that is fitted on a labelled array and forecasts joint sample paths.

    A subclass writes `build_network`, `cutter`, `objective`, `history_needed` and `path_sampler`, and adds
    its keywords to `settings`.

    Args:
        likelihood: a name from `LIKELIHOODS`, or `"auto"` to choose from the training data.
        holidays: a country's code, such as `"US"` or `"AU-VIC"`, to learn the effect of its public holidays.
        learning_rate: the peak rate.
        seed: fixes the first weights, the windows and the noise of training.
    """

    logged: Sequence[str] = ("loss",)
    """The terms of `objective` that `fit` logs."""
    root_scale = False
    """Whether non-negative data is modelled on a square-root scale whatever the likelihood."""
    paths_per_chunk = 100

    def __init__(
        self,
        *,
        likelihood: str = "auto",
        holidays: str | None = None,
        learning_rate: float = 1e-3,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.likelihood = one_of("likelihood", likelihood, ["auto", *LIKELIHOODS])
        if holidays is not None:
            holiday_dates(str(holidays), range(0))
        if not isinstance(learning_rate, int | float) or not learning_rate > 0:
            raise ValueError(f"learning_rate must be a positive number, got {learning_rate!r}.")
        self.holidays, self.learning_rate, self.seed = holidays, learning_rate, whole_number("seed", seed, 0)
        self.epochs_fitted, self._graphs = 0, _Untracked()
        self.trackers = {name: keras.metrics.Mean(name) for name in self.logged}
        self.compile()

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("likelihood", "holidays", "learning_rate", "seed")}

    def build_network(self) -> None:
        """Make the layers, for `self.domain`. Those left unbuilt are built by a first call of `objective`."""
        raise NotImplementedError

    def adapt(self, table: Table) -> None:
        """Set any weights that come straight from the training rows."""

    def cutter(self) -> Cutter:
        raise NotImplementedError

    def path_sampler(self, request: Batch, horizon: Tensor) -> Callable[[Tensor], Tensor]:
        """Do the work that all paths share, and return a function from a seed to one chunk of paths.

        A chunk is (step, `paths_per_chunk`, series) raw values. `request` is as `Domain.cut` describes.
        """
        raise NotImplementedError

    def default_optimizer(self) -> keras.optimizers.Optimizer:
        return keras.optimizers.Adam(self.learning_rate, beta_2=0.99, global_clipnorm=1.0)

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """As in Keras, but there is no loss to name: the model's own objective is minimised."""
        if kwargs.get("loss") is not None or kwargs.get("metrics"):
            raise ValueError("This model has its own objective and metrics: pass neither to compile.")
        super().compile(optimizer or self.default_optimizer(), **kwargs)

    def call(self, batch: Batch, training: bool = False) -> Batch:
        return self.objective(batch, training)

    def start(
        self,
        schema: Schema,
        times: pd.DatetimeIndex,
        values: np.ndarray,
        covariates: np.ndarray,
        positions: Any,
    ) -> None:
        """Build the network for its first training rows."""
        described = Domain.describe(schema, times[0], values, self.likelihood, self.root_scale, self.holidays)
        self._assemble(described)
        self.domain.adapt(values, covariates, positions)
        self.adapt(Table(values, covariates, 0))

    def _assemble(self, described: dict[str, Any]) -> None:
        state = python_random.getstate()
        python_random.seed(self.seed)  # Keras's initialisers take their seeds from here.
        try:
            with self.variable_scope():
                self.domain = Domain(**described)
                self.build_network()
                self.first_call(self._blank_window())
        finally:
            python_random.setstate(state)
        self._described = json.dumps(described)
        self.schema, self.built = self.domain.schema, True

    def first_call(self, batch: Batch) -> None:
        """Make the weights of the layers that wait for their first input."""
        self.objective(batch)

    def _blank_window(self) -> Batch:
        rows, _ = self.cutter().rows(np.zeros(1, int), None)
        batch = {
            "values": np.ones((*rows.shape, self.domain.series), "float32"),
            "covariates": np.zeros((*rows.shape, *self.domain.schema.covariate_shape), "float32"),
            "rows": rows.astype("int32"),
            "seed": np.zeros((1, 2), "int32"),
            "kl_weight": np.ones(1, "float32"),
        }
        return {name: ops.convert_to_tensor(array) for name, array in batch.items()}

    def sample_paths(
        self, history: Tensor, covariates: Tensor, origin: Tensor, seed: Tensor, horizon: Any, samples: Any
    ) -> Tensor:
        """(sample, step, series) raw paths: a pure function, which `forecast` calls and `export` wraps.

        Args:
            history: (`history_needed`, series) raw values, NaN where missing.
            covariates: (`history_needed` + `horizon`, *`Schema.covariate_shape`) raw values.
            origin: the int32 `domain.clock` row of the first step to forecast.
            seed: an int32 pair.
        """
        draw = self.path_sampler({"history": history, "covariates": covariates, "origin": origin}, horizon)

        def chunk(_: Any, index: Tensor) -> tuple[Any, list[Tensor]]:
            paths = self.domain.scaling.settle(draw(random.fold(seed, index)), history)
            return (), [ops.swapaxes(paths, 0, 1)]

        # Chunks have one size and a seed each, so asking for more paths leaves the first ones as they were.
        chunks = ops.arange(-(-samples // self.paths_per_chunk), dtype="int32")
        # A loop that reads no variable is stateless, and only then does TensorFlow run two chunks at once.
        with keras.StatelessScope([(weight, ops.copy(weight)) for weight in self.weights]):
            _, (paths,) = scan(chunk, (), chunks)
        return ops.reshape(paths, (-1, horizon, self.domain.series))[:samples]

    def graph(self, name: str, **shapes: Sequence[str]) -> Callable[..., Any]:
        """The method `name`, compiled once."""
        graphs = self._graphs.known
        if name not in graphs:
            # A traced graph would demand the arguments that the method has defaults for.
            graphs[name] = compiled(self, lambda **given: getattr(self, name)(**given), **shapes)
        return graphs[name]

    def check_support(self, values: np.ndarray) -> None:
        below = (values < 0).any(0) & self.domain.output_kind.support.nonnegative
        if below.any():
            raise ValueError(
                f"The data has negative values (down to {np.nanmin(values[:, below]):g}), and the model was "
                "fitted on none. Mark them as missing if they are codes, or fit on data that has some."
            )

    def paths(
        self, history: np.ndarray, times: pd.DatetimeIndex, covariates: np.ndarray, samples: int, seed: int
    ) -> np.ndarray:
        self.check_support(history)
        paths = self.graph("sample_paths", sizes=("horizon", "samples"), any_length=("covariates",))(
            history=history,
            covariates=covariates,
            origin=np.int32(self.domain.clock.row(unix_seconds(times[len(history) - 1])) + 1),
            seed=np.array([seed, 0], "int32"),
            horizon=len(times) - len(history),
            samples=samples,
        )
        if np.isnan(paths[0]).any():
            self.check_weights()
        return paths

    def check_weights(self) -> None:
        if not all(np.isfinite(weight.numpy()).all() for weight in self.trainable_weights):
            raise ValueError(
                "Training diverged, and the weights are NaN. Fit a new model with a lower learning_rate."
            )

    def get_config(self) -> dict[str, Any]:
        return self.settings()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def get_build_config(self) -> dict[str, Any] | None:
        if self.schema is None:
            return None
        return {"domain": self._described, "span": list(self.fitted_span or ()), "epochs": self.epochs_fitted}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._assemble(json.loads(config["domain"]))
        self.fitted_span, self.epochs_fitted = tuple(config["span"]) or None, config["epochs"]

    def get_compile_config(self) -> dict[str, Any]:
        # XLA is left out: it is chosen anew by the device that loads the file.
        return {"optimizer": keras.optimizers.serialize(self.optimizer)}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(keras.optimizers.deserialize(config["optimizer"]))
        self.optimizer.build(self.trainable_weights)

    def save(self, path: PathLike, overwrite: bool = True) -> None:
        """Write everything to one `.keras` file. An interrupted save leaves an older file whole."""
        self.fitted_schema()
        self.check_weights()
        if Path(path).suffix != ".keras":
            raise ValueError(f"A model's file name ends in .keras, got {path}.")
        if not overwrite and Path(path).exists():
            raise FileExistsError(path)
        with replacing(path) as scratch:
            super().save(scratch)
            with zipfile.ZipFile(scratch, "a") as archive:
                write_manifest(archive, self)

    @classmethod
    def restore(cls, path: PathLike) -> Self:
        return keras.saving.load_model(path)


class _Untracked:
    """Holds what neither Keras nor TensorFlow should save with the model."""

    def __init__(self) -> None:
        self.known: dict[str, Callable[..., Any]] = {}
