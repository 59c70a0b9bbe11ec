"""A progress bar that can wait to appear until a job proves long."""

import multiprocessing
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import RenderableType
from rich.progress import MofNCompleteColumn, Progress

_PATIENCE = 5.0
# Held by the outermost job that may show a bar, so that a fold's bar does not overwrite the folds'.
_outermost = threading.Lock()


class _CountingBar(Progress):
    counts = np.zeros(0)

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.task_ids:
            self.update(task, completed=int(self.counts.sum()))
        return super().get_renderables()


@contextmanager
def progress(
    description: str, counts: np.ndarray, total: int, shown: bool | None
) -> Iterator[None]:
    """Follow the sum of `counts`. With `shown` None, only a long job in a terminal gets a bar."""
    if shown is False or multiprocessing.parent_process() or not _outermost.acquire(blocking=False):
        yield
        return
    bar = _CountingBar(*Progress.get_default_columns(), MofNCompleteColumn(), refresh_per_second=4)
    bar.counts = counts
    bar.add_task(description, total=total)
    timer = threading.Timer(_PATIENCE, bar.start)
    try:
        if shown:
            bar.start()
        elif bar.console.is_terminal or bar.console.is_jupyter:
            timer.start()
        yield
    finally:
        if timer.is_alive():
            timer.cancel()
            timer.join()
        if bar.live.is_started:
            bar.stop()
        _outermost.release()
