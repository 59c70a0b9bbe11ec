"""The saved form of a classifier: one NetCDF file, described in docs/saved-format.md."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pymc_discpost.errors import DataError

FORMAT = "pymc-discpost classifier"
VERSION = 1
_GROUPS = ("posterior", "sample_stats", "training")


def write(path: str | os.PathLike, settings: dict, groups: Mapping[str, xr.Dataset]) -> None:
    """Write beside the path and then rename, so that a failure leaves any old file whole."""
    path, text = Path(path), json.dumps(settings, default=_plain)
    header = {"format": FORMAT, "format_version": VERSION, "settings": text}
    header["checksum"] = _checksum(text, groups)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        xr.Dataset(attrs=header).to_netcdf(draft, engine="h5netcdf")
        for name in _GROUPS:
            _with_text_coords(groups[name]).to_netcdf(draft, "a", group=name, engine="h5netcdf")
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike) -> tuple[dict, dict[str, xr.Dataset]]:
    """The settings and the groups, once the file is known to be whole."""
    Path(path).open("rb").close()  # A file that is absent or unreadable is not a damaged one.
    header = _load(path, None).attrs
    if header.get("format") != FORMAT:
        raise DataError(f"{path} was not written by DiscriminativeClassifier.save.")
    version = header.get("format_version")
    if isinstance(version, int | np.integer) and version > VERSION:
        raise DataError(
            f"{path} has format version {version}, which is newer than this release's {VERSION}. "
            "Upgrade pymc-discpost to open it."
        )
    groups, text = {name: _load(path, name) for name in _GROUPS}, str(header.get("settings"))
    if version != VERSION or header.get("checksum") != _checksum(text, groups):
        raise _damaged(path, "its contents do not match its header")
    return json.loads(text), groups


def _load(path: str | os.PathLike, group: str | None) -> xr.Dataset:
    import h5netcdf  # noqa: F401  (Its absence must not be reported as damage.)

    try:
        return xr.load_dataset(path, group=group, engine="h5netcdf")
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: str | os.PathLike, cause: str) -> DataError:
    return DataError(f"{path} is damaged, or no saved classifier ({cause}). Restore or refit it.")


def _checksum(settings: str, groups: Mapping[str, xr.Dataset]) -> str:
    digest = hashlib.sha256(settings.encode())
    for group in _GROUPS:
        for name in sorted(map(str, groups[group].data_vars)):
            values = groups[group][name].to_numpy()
            digest.update(f"{group}/{name}{values.shape}".encode())
            digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()


def _with_text_coords(dataset: xr.Dataset) -> xr.Dataset:
    names = [name for name, coord in dataset.coords.items() if coord.dtype.kind not in "iuf"]
    return dataset.assign_coords({name: [str(x) for x in dataset[name].values] for name in names})


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise DataError(f"The setting {value!r} cannot be saved. Use numbers, text and lists.")
