"""Run a grid of tasks into a tidy CSV file, from which an interrupted run resumes."""

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError
from pymc_discpost.fitting.jobs import run_jobs

Task = Mapping[str, object]


def run_resumably(
    function: Callable[..., list[dict]],
    shared: tuple,
    tasks: Sequence[Task],
    path: str | os.PathLike,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """The rows of `function(*shared, **task)` for each task, running those not yet in the file."""
    path, keys = Path(path), list(tasks[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = _read(path, keys)
    done = {_key(row, keys) for row in rows}
    waiting = [task for task in tasks if _key(task, keys) not in done]
    call, jobs = partial(_call, function, shared), [(task,) for task in waiting]
    results = run_jobs(call, jobs, n_jobs, path.stem if progressbar else None)
    for task, new_rows in zip(waiting, results, strict=True):
        rows += [{key: str(task[key]) for key in keys} | row for row in new_rows]
        # A task's rows arrive together or not at all.
        draft = path.with_suffix(".tmp")
        pd.DataFrame(rows).to_csv(draft, index=False)
        draft.replace(path)
    by_key: dict[tuple, list[dict]] = {}
    for row in rows:
        by_key.setdefault(_key(row, keys), []).append(row)
    return pd.DataFrame([row | dict(task) for task in tasks for row in by_key[_key(task, keys)]])


def generator_for(*names: object) -> np.random.Generator:
    """Random numbers that depend on these names alone, not on the order or place of a run."""
    return np.random.default_rng([zlib.crc32(str(name).encode()) for name in names])


def _call(function: Callable[..., list[dict]], shared: tuple, task: Task) -> list[dict]:
    return function(*shared, **task)


def _key(task: Task, keys: list[str]) -> tuple:
    return tuple(str(task[key]) for key in keys)


def _read(path: Path, keys: list[str]) -> list[dict]:
    if not path.exists():
        return []
    frame = pd.read_csv(path, dtype=dict.fromkeys(keys, str))
    if not set(keys) <= set(frame.columns):
        raise DataError(f"{path} holds the results of another study. Choose another place.")
    return frame.to_dict("records")
