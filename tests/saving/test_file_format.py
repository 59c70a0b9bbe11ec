import errno
import os

import h5py
import numpy as np
import pytest
import xarray as xr

from pymc_discpost.errors import DataError
from pymc_discpost.saving.file_format import FileFormat

FORMAT = FileFormat("a test", 2, "this test")
GROUPS = {
    "b": xr.Dataset({"flag": ("row", [True, False])}, {"row": ["é", "x"]}),
    "a": xr.Dataset({"model::mu": ("row", [1.5, np.nan, 3])}),
}


@pytest.fixture
def path(tmp_path):
    FORMAT.write(tmp_path / "fit.nc", {"n": np.int64(3)}, GROUPS)
    return tmp_path / "fit.nc"


def test_everything_comes_back(path):
    settings, groups, version = FileFormat("a test", 3, "").read(path)
    assert (settings, version) == ({"n": 3}, 2)
    assert all(groups[name].equals(group) for name, group in GROUPS.items())


def test_damaged_newer_and_foreign_files(path):
    with pytest.raises(DataError, match="newer"):
        FileFormat("a test", 1, "").read(path)
    with pytest.raises(DataError, match="not written by another"):
        FileFormat("other", 2, "another").read(path)
    with h5py.File(path, "a") as file:
        file["a/model::mu"][0] += 1
    changed = path.read_bytes()
    for damaged in (changed, changed[: len(changed) // 2], b"", b"a,b\n1,2\n"):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="damaged"):
            FORMAT.read(path)


def test_a_full_disk_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"No space.*fit\.nc"):
        FORMAT.write(path, {}, GROUPS)
    assert FORMAT.read(path).settings == {"n": 3}
    assert list(path.parent.iterdir()) == [path]


def test_the_home_folder_permissions_and_links(path, monkeypatch):
    monkeypatch.setenv("HOME", str(path.parent))
    path.chmod(0o600)
    path.with_name("link.nc").symlink_to(path)
    FORMAT.write("~/link.nc", {"n": 4}, GROUPS)
    assert FORMAT.read("~/fit.nc").settings == {"n": 4}
    assert path.stat().st_mode & 0o777 == 0o600


def test_absent_and_open_files_are_not_called_damaged(path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        FORMAT.write(path.parent / "absent" / "fit.nc", {}, GROUPS)
    with pytest.raises(FileNotFoundError):
        FORMAT.read(path.with_name("absent.nc"))
    with h5py.File(path, "a"):
        assert FORMAT.read(path).settings == {"n": 3}
