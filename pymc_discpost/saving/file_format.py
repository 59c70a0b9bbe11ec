"""One NetCDF file, written atomically and checked on reading; see docs/saved-format.md.

HDF5 only ever sees a buffer in memory. Python moves the bytes, so a full disk, a missing folder
or a forbidden file gives the usual `OSError`, and never a crash or a report of damage.
"""

import errno
import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from pymc_discpost.errors import DataError


class Contents(NamedTuple):
    """What a file holds, and the version of the format that it was written in."""

    settings: dict
    groups: dict[str, xr.Dataset]
    version: int


@dataclass(frozen=True)
class FileFormat:
    """A kind of file: its `name` in the header, its newest `version`, and the call that writes it.

    A file holds settings that JSON can express, and named groups of numeric arrays. Coords that
    are not numbers are saved as text.
    """

    name: str
    version: int
    writer: str

    def write(
        self, path: str | os.PathLike, settings: Mapping, groups: Mapping[str, xr.Dataset]
    ) -> None:
        """Write the file. A failure leaves any old one whole, and no other behind."""
        text = json.dumps(settings, default=_plain)
        header = {"format": self.name, "format_version": self.version, "settings": text}
        header["checksum"] = _checksum(text, groups)
        nodes = {name: _with_text_coords(group) for name, group in groups.items()}
        buffer = io.BytesIO()
        tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=header), **nodes})
        tree.to_netcdf(buffer, engine="h5netcdf")
        _replace(Path(path).expanduser().resolve(), buffer.getvalue())

    def read(self, path: str | os.PathLike) -> Contents:
        """Read a file of this version or an earlier one; raise `DataError` unless it is whole."""
        header, groups = _parse(Path(path).expanduser().read_bytes(), path)
        if header.get("format") != self.name:
            raise DataError(f"{path} was not written by {self.writer}.")
        version = header.get("format_version")
        text = str(header.get("settings"))
        if not isinstance(version, int | np.integer) or version < 1:
            raise _damaged(path, "it has no format version")
        if version > self.version:
            raise DataError(
                f"{path} has format version {version}, which is newer than this release's "
                f"{self.version}. Upgrade pymc-discpost to open it."
            )
        if header.get("checksum") != _checksum(text, groups):
            raise _damaged(path, "its contents do not match its header")
        return Contents(json.loads(text), groups, int(version))


def _replace(path: Path, content: bytes) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The folder does not exist", str(path.parent))
    if path.exists() and not os.access(path, os.W_OK):  # Renaming would get round it.
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # By the name that the caller knows.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _parse(content: bytes, path: str | os.PathLike) -> tuple[dict, dict[str, xr.Dataset]]:
    import h5netcdf  # noqa: F401  (Its absence must not be reported as damage.)

    try:
        with xr.open_datatree(io.BytesIO(content), engine="h5netcdf") as tree:
            return tree.attrs, {
                name: node.to_dataset().load() for name, node in tree.children.items()
            }
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: str | os.PathLike, cause: str) -> DataError:
    return DataError(f"{path} is damaged, or is not a saved fit ({cause}). Restore or refit it.")


def _checksum(settings: str, groups: Mapping[str, xr.Dataset]) -> str:
    digest = hashlib.sha256(settings.encode())
    for group in sorted(groups):
        for name in sorted(map(str, groups[group].data_vars)):
            values = groups[group][name].to_numpy()
            digest.update(f"{group}/{name}{values.shape}".encode())
            digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()


def _with_text_coords(dataset: xr.Dataset) -> xr.Dataset:
    names = [name for name, coord in dataset.indexes.items() if coord.dtype.kind not in "iuf"]
    return dataset.assign_coords({name: [str(x) for x in dataset[name].values] for name in names})


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise DataError(f"The setting {value!r} cannot be saved. Use numbers, text and lists.")
