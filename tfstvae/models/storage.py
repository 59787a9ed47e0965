"""The saved model: a zip file whose manifest names the model and the format's version.

A neural model's file is a Keras archive with the manifest added. Nothing in it is pickled.
"""

import json
import zipfile
from typing import Any

from tfstvae.files import PathLike

FORMAT_VERSION = 1
MANIFEST = "tfstvae.json"


def write_manifest(archive: zipfile.ZipFile, model: object, **fields: Any) -> None:
    """Add the manifest. `tfstvae.load` calls `restore(path)` on the class that it names."""
    manifest = {"format": FORMAT_VERSION, "class": type(model).__name__, **fields}
    archive.writestr(MANIFEST, json.dumps(manifest))


def read_manifest(path: PathLike) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(MANIFEST))
    except (zipfile.BadZipFile, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged, or is not a model that tfstvae saved.") from error
    if manifest["format"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {manifest['format']}, and this tfstvae reads up to {FORMAT_VERSION}: "
            "upgrade it."
        )
    return manifest
