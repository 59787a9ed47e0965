"""Names to models, and names to trained presets."""

import inspect
import pkgutil
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from tfstvae.files import PathLike, bundled
from tfstvae.models.storage import read_manifest


class Entry(NamedTuple):
    home: str
    """Where the class lives, as `module:Class`. It is imported on first use."""
    summary: str


_VARIATIONAL = "tfstvae.models.variational"
_BASELINES = "tfstvae.models.baselines"
_CLASSICAL = "tfstvae.models.classical"

MODELS = {
    "dsi_var_convlstm": Entry(
        f"{_VARIATIONAL}:DSIVarConvLSTM", "semi-implicit posterior and prior (the default)"
    ),
    "si_var_convlstm": Entry(f"{_VARIATIONAL}:SIVarConvLSTM", "semi-implicit posterior, explicit prior"),
    "si_prior_var_convlstm": Entry(
        f"{_VARIATIONAL}:SIPriorVarConvLSTM", "explicit posterior, semi-implicit prior"
    ),
    "var_convlstm": Entry(f"{_VARIATIONAL}:VarConvLSTM", "explicit posterior and prior"),
    "mlp": Entry(f"{_BASELINES}.mlp:MLP", "dense layers over all sites"),
    "cnn": Entry(f"{_BASELINES}.cnn:CNN", "convolutions over maps of lagged values"),
    "lstm": Entry(f"{_BASELINES}.lstm:LSTM", "an LSTM over all sites"),
    "convlstm": Entry(f"{_BASELINES}.convlstm:ConvLSTM", "a ConvLSTM with no latent"),
    "st_ann": Entry(f"{_BASELINES}.st_ann:STANN", "dense layers over a site and its neighbours"),
    "deepst": Entry(f"{_BASELINES}.deepst:DeepST", "convolutions over recent, daily and weekly lags"),
    "st_resnet": Entry(f"{_BASELINES}.st_resnet:STResNet", "a residual network for each kind of lag"),
    "deep_predictor": Entry(
        f"{_BASELINES}.deep_predictor:DeepPredictor", "penalised dense layers with Monte Carlo dropout"
    ),
    "historical_average": Entry(f"{_CLASSICAL}.averages:HistoricalAverage", "the mean of the last seasons"),
    "seasonal_naive": Entry(f"{_CLASSICAL}.averages:SeasonalNaive", "the last season again"),
    "elastic_net": Entry(f"{_CLASSICAL}.elastic_net:ElasticNet", "seasonal means and a penalised regression"),
    "arima": Entry(f"{_CLASSICAL}.arima:ARIMA", "ARIMA for each series, with no season"),
    "sarima": Entry(f"{_CLASSICAL}.arima:SARIMA", "seasonal ARIMA for each series"),
    "holt_winters": Entry(f"{_CLASSICAL}.holt_winters:HoltWinters", "smoothed level, trend and season"),
    "var": Entry(f"{_CLASSICAL}.var:VAR", "seasonal means and a vector autoregression across sites"),
    "model_average": Entry("tfstvae.bma.forecaster:ModelAverage", "other models, weighted as they perform"),
}
DEFAULT = "dsi_var_convlstm"


def model_class(name: str) -> Any:
    if name not in MODELS:
        raise ValueError(f"Unknown model {name!r}. The known ones: {', '.join(MODELS)}.")
    return pkgutil.resolve_name(MODELS[name].home)


def keywords(name: str) -> list[str]:
    """The settings that `create(name, ...)` takes."""
    found: list[str] = []
    for base in model_class(name).__mro__:
        if base.__module__.startswith("tfstvae.") and "__init__" in vars(base):
            parameters = list(inspect.signature(base.__init__).parameters.values())[1:]
            found += [p.name for p in parameters if p.kind is not p.VAR_KEYWORD and p.name not in found]
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
    return found


def create(name: str = DEFAULT, **settings: Any) -> Any:
    """An unfitted model, ready for `fit`."""
    known = keywords(name)
    if unknown := [key for key in settings if key not in known]:
        raise ValueError(f"{name} has no setting {unknown[0]!r}. Its settings: {', '.join(known)}.")
    return model_class(name)(**settings)


def _preset_folders() -> dict[str, Path]:
    return {recipe.parent.name: recipe.parent for recipe in sorted(bundled("zoo").glob("*/recipe.toml"))}


def presets() -> dict[str, str]:
    """The trained presets' names, each with a line on what it forecasts."""
    folders = _preset_folders()
    return {
        name: tomllib.loads((folders[name] / "recipe.toml").read_text("utf-8"))["summary"] for name in folders
    }


def load(source: PathLike) -> Any:
    """A fitted model, from a saved file or a preset's name."""
    path, folders = Path(source), _preset_folders()
    if not path.is_file():
        if str(source) not in folders:
            raise ValueError(f"{source} is neither a file nor a preset. The presets: {', '.join(folders)}.")
        path = folders[str(source)] / "model.keras"
    saved = read_manifest(path)["class"]
    # Only classes of the zoo are imported: a file never chooses what code runs.
    for name, entry in MODELS.items():
        if entry.home.endswith(f":{saved}"):
            return model_class(name).restore(path)
    raise ValueError(f"{path} holds a {saved}, which is not a model of the zoo.")
