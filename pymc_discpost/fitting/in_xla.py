"""One chain inside XLA. Between chunks of draws, Python reports progress and sets the metric."""

import time

import numpy as np

from pymc_discpost.fitting.chains import Chain, Report
from pymc_discpost.fitting.kernel import CHUNK, STATISTICS, Kernel, state_at, step_size_of
from pymc_discpost.fitting.metric import Metric, Tuned, diagonal_metric, suits, whitening_metric

# A chunk grows until it takes about this long, which is also how long Ctrl-C waits.
_CHUNK_SECONDS = 0.25
_FIRST_STEP_SIZE = 0.25
_FIRST_WINDOW = 8
# While the metric is rough, small steps would only waste gradients.
_EARLY_TARGET = 0.8
# The draws in which a warm chain finds the posterior, and then in which it sets its step size.
_WARM_DRAWS = 50


class XlaChain:
    """A chain, with room for `tune + draws` draws.

    Attributes
    ----------
    positions, statistics
        Of each draw, those of tuning first. The first `made` are filled in.
    """

    def __init__(
        self, kernel: Kernel, chain: Chain, report: Report, *, tune: int, draws: int
    ) -> None:
        self.positions = np.empty((tune + draws, chain.start.size))
        self.statistics: dict[str, np.ndarray] = {
            name: np.empty(tune + draws, kind) for name, kind in STATISTICS.items()
        }
        self.made = 0
        self._gradients = np.empty((tune, chain.start.size))
        self._kernel = kernel
        self._seed = chain.seed
        self._report = report
        self._tune = tune
        self._draws = draws
        self._chunk = 1
        value, gradient = kernel(chain.start)
        self._point = (chain.start, value, gradient)
        scales = np.maximum(np.abs(gradient), 1) ** -0.5
        self._restart(Metric.diagonal(chain.start, scales), _FIRST_STEP_SIZE)

    def tune(self, target_accept: float, warm: Tuned | None = None) -> Tuned:
        """Tune in full, or briefly if what was tuned for a like posterior suits this one."""
        if warm is None or not self._takes_over(warm, target_accept):
            self._tune_in_full(target_accept)
        self._report(self._tune - self.made)
        self._gradients = self._gradients[:0].copy()
        return Tuned(self._metric, step_size_of(self._state))

    def sample(self) -> None:
        """Make the draws that are kept."""
        self._advance(self.made + self._draws, None)

    def _takes_over(self, warm: Tuned, target_accept: float) -> bool:
        if self._tune < 4 * _WARM_DRAWS:
            return False
        self._restart(warm.metric, warm.step_size)
        self._advance(_WARM_DRAWS, min(target_accept, _EARLY_TARGET))
        if not suits(warm.metric, *self._since(_WARM_DRAWS // 2)):
            return False
        self._restart(warm.metric, warm.step_size)
        self._advance(2 * _WARM_DRAWS, target_accept)
        return True

    def _tune_in_full(self, target_accept: float) -> None:
        """Windows for the metric, then a trial of it while the step size settles."""
        ends = [end for end in _window_ends(self._tune) if end > self.made]
        diagonal, dense = self._metric, None
        for end in ends:
            is_early = end < ends[-1]
            self._advance(end, min(target_accept, _EARLY_TARGET) if is_early else target_accept)
            diagonal = diagonal_metric(*self._since(end // 3), self._metric)
            dense = whitening_metric(*self._since(end // 3), self._metric)
            self._restart(dense or diagonal, step_size_of(self._state))
        if dense is not None:
            begin = self.made
            self._advance((begin + 2 * self._tune) // 3, target_accept)
            if self._has_diverged(begin):
                self._restart(diagonal, step_size_of(self._state))
        self._advance(self._tune, target_accept)

    def _has_diverged(self, begin: int) -> bool:
        """Tuning tries steps that are far too long, and their divergences say nothing."""
        trial = {name: values[begin : self.made] for name, values in self.statistics.items()}
        return bool(np.any(trial["diverging"] & (trial["step_size"] < step_size_of(self._state))))

    def _since(self, begin: int) -> tuple[np.ndarray, np.ndarray]:
        return self.positions[begin : self.made], self._gradients[begin : self.made]

    def _restart(self, metric: Metric, step_size: float) -> None:
        self._metric = metric
        self._state = state_at(metric, *self._point, step_size)

    def _advance(self, end: int, target_accept: float | None) -> None:
        while draws := range(self.made, min(end, self.made + self._chunk)):
            began = time.perf_counter()
            self._state, chunk = self._kernel.advance(
                self._state, self._metric, draws, seed=self._seed, target_accept=target_accept
            )
            pace = len(draws) / (time.perf_counter() - began)
            self._chunk = int(np.clip(pace * _CHUNK_SECONDS, 1, min(CHUNK, 4 * self._chunk)))
            new = slice(draws.start, draws.stop)
            self.positions[new] = self._metric.restore(chunk.positions)
            for name, values in chunk.statistics.items():
                self.statistics[name][new] = values
            if target_accept is not None:
                self._gradients[new] = self._metric.restore_gradient(chunk.gradients)
                last = draws[-1]
                lp = self.statistics["lp"][last]
                self._point = (self.positions[last], lp, self._gradients[last].copy())
            self.made = draws.stop
            self._report(len(draws))


def _window_ends(tune: int) -> list[int]:
    """Each window is half as long as all before it. The rest of tuning is for the step size."""
    last = tune - max(tune // 4, min(tune // 2, 20))
    ends = []
    end = _FIRST_WINDOW
    while 5 * end < 4 * last:
        ends.append(end)
        end += max(_FIRST_WINDOW, end // 2)
    return [*ends, last] if last >= _FIRST_WINDOW else []
