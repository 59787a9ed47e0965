"""Search spaces: which models are tried, and which values of their settings."""

import json
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfstvae import zoo
from tfstvae.files import PathLike, bundled

FORMAT_VERSION = 1
FIT_KEYS = ("batch_size", "steps_per_epoch")
"""Keys of a neural model that go to `fit`, not to `create`."""


class Range(NamedTuple):
    """The numbers from `min` to `max`: whole ones, if both are."""

    min: float
    max: float
    log: bool = False


type Dimension = list[Any] | Range
type Space = dict[str, dict[str, Dimension]]
"""By model and key, the values to try. A list of one value is a fixed setting."""


def is_neural(model: str) -> bool:
    return hasattr(zoo.model_class(model), "train_step")


def plain(value: Any) -> Any:
    """`value` as it comes back from JSON, so that it equals its stored form."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda array: array.tolist()))
    except AttributeError, TypeError, ValueError:
        raise ValueError(f"A search takes finite numbers, text and lists as values, got {value!r}.") from None


def fixed(dimensions: Mapping[str, Dimension]) -> dict[str, Any]:
    return {key: values[0] for key, values in dimensions.items() if len(values) == 1}


def read_space(
    source: PathLike | Mapping[str, Any] | None = None,
    models: str | Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Space:
    """A checked space, from a TOML file, a bundled file's name or the same content as a dict.

    Args:
        source: By default each model's ranges come from `baselines` where that has them, else from `default`.
        models: The models to try, in place of those that the source names.
        settings: Fixed values by `KEY` or `MODEL.KEY`, which override the source.
    """
    chosen = _names(models) if models else []
    if source is None and chosen:
        baselines = _document("baselines")
        space = {
            name: _parse(baselines if name in baselines else _document("default"), [name])[name]
            for name in chosen
        }
    else:
        space = _parse(_document("default" if source is None else source), chosen)
    for key, value in (settings or {}).items():
        only, _, keyword = key.rpartition(".")
        if only and only not in space:
            raise ValueError(f"The setting {key!r} is for a model that is not searched: {', '.join(space)}.")
        for name in _takers(keyword, [only] if only else list(space)):
            space[name][keyword] = [plain(value)]
    return space


def _document(source: PathLike | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return plain(dict(source))
    path, known = Path(source), {file.stem: file for file in sorted(bundled("tuning").glob("*.toml"))}
    if not path.is_file():
        if str(source) not in known:
            raise ValueError(f"The space {source} is neither a file nor one of {', '.join(known)}.")
        path = known[str(source)]
    try:
        return plain(tomllib.loads(path.read_text("utf-8-sig")))
    except ValueError as error:
        raise ValueError(f"The space {path} must be TOML in UTF-8: {error}") from error


def _names(models: Any) -> list[str]:
    names = list(map(str, models)) if isinstance(models, list | tuple) else [str(models)]
    if not names:
        raise ValueError("The space's list of models is empty.")
    for name in names:
        zoo.model_class(name)
    return list(dict.fromkeys(names))


def _parse(document: Mapping[str, Any], chosen: list[str]) -> Space:
    shared = dict(document)
    if (version := shared.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ValueError(f"The space has format {version!r}, and this tfstvae reads format {FORMAT_VERSION}.")
    tables = {name: shared.pop(name) for name in document if name in zoo.MODELS}
    listed = shared.pop("model", list(tables) or zoo.DEFAULT)
    space: Space = {name: {} for name in chosen or _names(listed)}
    for key, values in shared.items():
        for name in _takers(key, list(dict.fromkeys([*space, *_names(listed)]))):
            if name in space:
                space[name][key] = _dimension(key, values)
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise ValueError(f"{name} names a model, so it must be a table of settings: [{name}].")
        for key, values in table.items() if name in space else ():
            _takers(key, [name])
            space[name][key] = _dimension(key, values)
    return space


def _takers(key: str, models: list[str]) -> list[str]:
    known = {name: [*zoo.keywords(name), *(FIT_KEYS if is_neural(name) else ())] for name in models}
    if takers := [name for name in models if key in known[name]]:
        return takers
    offered = ", ".join(dict.fromkeys(keyword for keywords in known.values() for keyword in keywords))
    raise ValueError(f"{key!r} is no setting of {' or '.join(models)}. The settings: {offered}.")


def _dimension(key: str, values: Any) -> Dimension:
    if not isinstance(values, dict):
        choices = values if isinstance(values, list) else [values]
        if not choices:
            raise ValueError(f"The space gives {key} no value to choose from.")
        return [value for at, value in enumerate(choices) if value not in choices[:at]]
    low, high = (values[end] if type(values.get(end)) in (int, float) else math.nan for end in ("min", "max"))
    span = Range(low, high, values.get("log", False))
    if set(values) - set(Range._fields) or not span.min < span.max or not isinstance(span.log, bool):
        raise ValueError(f"{key} needs a range such as {{ min = 1, max = 8, log = true }}, got {values}.")
    if span.log and span.min <= 0:
        raise ValueError(f"{key} has a log range, so its min must be above 0, got {span.min}.")
    return span
