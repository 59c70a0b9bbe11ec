"""Test a rewritten model against PyMC's own simulation of the original."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
import pymc as pm
from scipy.special import softmax

from pymc_discpost.checking.calibration import (
    Discrepancy,
    class_scores,
    discrepancies,
    place_scores,
)
from pymc_discpost.checking.simulation import CANNOT_DRAW, Parameters, Simulator
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.joint.blocks import footprint, in_blocks
from pymc_discpost.joint.integration_error import PROBABILITY_TOLERANCE
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.request import Request
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.screening import column_names
from pymc_discpost.types import Fit, Seed

_FALSE_ALARM = 5e-4
_POINTS = 3
_ATTEMPTS = 20
# A target without classes is ranked among this many draws from its prediction.
_RIVALS = 3
# The rows are as many as keep the largest array of all their work within this many cells.
_CELLS = 6_000_000
_FEWEST_ROWS = 1_500
_MOST_ROWS = 30_000
_MOST_DATASETS = 3_000
_MOST_COLUMNS = 12
# Rounding can put a rare draw on a bound, where a right density is zero or infinite.
_MOST_IMPOSSIBLE = 0.02
# An error this many standard deviations past the limit is seen nine times in ten.
_POWER = 1.28


@dataclass(frozen=True)
class Verification:
    """The result of :func:`verify`. Print it to see what was tested.

    Attributes
    ----------
    target : str
    rows, points, tests : int
        The number of simulated rows, of values of the parameters, and of tests.
    resolution : float
        The smallest error that would be seen nine times in ten, if it ran through all the rows of
        one value of the parameters. It is in a class probability, or else in the target's quantile.
    failures : list of str
        The tests that failed, worst first.
    """

    target: str
    rows: int
    points: int
    tests: int
    resolution: float
    failures: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the predictions agree with the simulation."""
        return not self.failures

    def __str__(self) -> str:
        lines = [
            f'The predictions of "{self.target}" {"agree" if self.ok else "DO NOT agree"} with '
            "PyMC's simulation of the original model.",
            f"Tested: calibration overall, against the predictions and against the features, in "
            f"{self.tests} tests on {self.rows:,} simulated rows at {self.points} "
            f"{'value' if self.points == 1 else 'values'} of the parameters.",
            f"An error of {self.resolution:.3f} in a probability would have been seen. A right "
            "model fails less than once in a thousand.",
        ]
        if not self.ok:
            lines += [f"  - {failure}" for failure in self.failures[:5]]
            lines.append(
                "Check that the logp and the generator of any CustomDist agree. If they do, and "
                "integration_error is small, please report this."
            )
        return "\n".join(lines)

    __repr__ = __str__


def verify(
    model: pm.Model,
    idata: "Fit | None" = None,
    *,
    target: str | None = None,
    rows: int | None = None,
    random_seed: Seed = None,
) -> Verification:
    """Test that a rewritten model's predictions are calibrated on data drawn from the original.

    PyMC's forward sampling draws the target and the features anew, for the model's own covariates,
    visits and pattern of gaps. It uses the distributions' generators, where the rewrite uses their
    densities. This tests the arithmetic, and not whether the model suits the real data.

    Parameters
    ----------
    model, target
        As in :func:`predict_proba`.
    idata : InferenceData, DataTree, PointEstimate or dict, optional
        Up to three of its draws are tested. By default they come from the prior. A vague prior can
        make the classes so easy to tell apart that errors do not show.
    rows : int, optional
        The number of rows to simulate in all. By default, as many as take some seconds.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    Verification
        ``.ok`` says whether it passed, and printing it gives the smallest error that it could see.

    Raises
    ------
    ModelError
        If PyMC cannot simulate the model, as when a Potential reads the rows.

    Examples
    --------
    >>> import pymc_discpost as dp
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 1] * 20)
    ...     x = pm.Normal("x", pm.Normal("mu", shape=2)[c], 1, observed=[-1.2, 0.8] * 20)
    >>> verify(dp.discriminative(model, "c"), rows=3000, random_seed=0).ok
    True
    """
    if rows is not None and not (isinstance(rows, int | np.integer) and rows >= 100):
        raise DataError(f"rows is {rows!r}; use an integer of 100 or more, or None.")
    rewrite = rewrite_of(model, target)
    rng = np.random.default_rng(random_seed)
    simulator = Simulator(rewrite, rng)
    points = simulator.prior_points(_ATTEMPTS) if idata is None else _points_of(rewrite, idata)
    wanted = _POINTS if idata is None else min(len(rewrite.draws(idata)), _POINTS)
    count = (rows or _affordable_rows(rewrite)) // wanted

    results: list[list[Discrepancy]] = []
    cause = "no value of the parameters could be drawn"
    impossible = 0
    for point in points:
        try:
            table = simulator.rows(point, count)
        except ModelError:
            raise
        except CANNOT_DRAW as error:
            cause = str(error).splitlines()[0]
            continue
        draws = Draws.at(point)
        request = Request(rewrite.analysis.for_table(table), table, draws, rewrite.integration)
        if (found := _test(request, rng)) is None:
            impossible += 1
        else:
            results.append(found)
        if len(results) == wanted:
            break
    if not results and not impossible:
        raise ModelError(
            f"PyMC cannot simulate this model at these values of the parameters ({cause}). Pass a "
            "fit as idata, since a vague prior can give values that overflow."
        )
    # A vague prior can give values at which draws underflow, but a fit has no such excuse.
    has_impossible_rows = impossible > 0 and (idata is not None or not results)
    return _verdict(rewrite, results, count, has_impossible_rows=has_impossible_rows)


def _points_of(rewrite: Rewrite, fit: Fit) -> Iterator[Parameters]:
    draws = rewrite.draws(fit).thinned(_POINTS)
    for position in range(len(draws)):
        yield {parameter: values[position] for parameter, values in draws.values.items()}


def _affordable_rows(rewrite: Rewrite) -> int:
    table = rewrite.table()
    joint = build_joint(rewrite.analysis, table, rewrite.integration)
    if joint.is_monte_carlo:
        raise ModelError(
            'integration="monte_carlo" is approximate, and would fail for that alone. Verify the '
            "model with quadrature."
        )
    cells = max(
        footprint(part, part.outputs, rewrite.analysis.row.probe)[1] for part in joint.parts
    )
    cells *= 1 if rewrite.analysis.target.classes else 1 + _RIVALS
    most = min(_MOST_ROWS, _MOST_DATASETS * len(table))
    return max(min(_CELLS // cells, most), _FEWEST_ROWS)


def _test(request: Request, rng: np.random.Generator) -> list[Discrepancy] | None:
    """The tests at one value of the parameters; None if too many rows have no density."""
    log_joint = request.zeros(len(request.table), request.target.n_columns)
    for block in in_blocks(request.joint.parts, request.draws, slice(1)):
        log_joint[block.rows] = block.outputs[0][0]
    is_possible = np.isfinite(log_joint.max(axis=1))
    if np.mean(~is_possible) > _MOST_IMPOSSIBLE:
        return None
    request = replace(request.take(np.flatnonzero(is_possible)), integration=request.rule)
    if request.target.classes:
        probabilities = softmax(log_joint[is_possible], axis=1)
        outcomes = request.analysis.label_codes(request.table)
        scores = class_scores(probabilities, request.target.class_names)
    else:
        probabilities = np.full((len(request.table), _RIVALS + 1), 1 / (_RIVALS + 1))
        outcomes = _ranks(request, rng)
        scores = place_scores(probabilities)
    return list(discrepancies(probabilities, outcomes, scores, _columns(request, rng)))


def _ranks(request: Request, rng: np.random.Generator) -> np.ndarray:
    """The rank of each true value among draws from its prediction, with ties broken at random."""
    values = {p: x.repeat(_RIVALS, axis=0) for p, x in request.draws.values.items()}
    repeated = replace(request, draws=Draws(values, np.arange(1), np.arange(_RIVALS)))
    [rivals] = drawn_values(repeated.without_labels(), [request.analysis.row.target], rng)
    rivals = rivals.reshape(_RIVALS, -1)
    truth = request.analysis.labels(request.table)
    return (rivals < truth).sum(axis=0) + rng.integers((rivals == truth).sum(axis=0) + 1)


def _columns(request: Request, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Some columns of the features and covariates, as means over each row's observations."""
    row = request.analysis.row
    table = request.table
    arrays = [*row.features, *row.covariates]
    cells = [(array, j) for array in arrays for j in range(prod(array.value.type.shape))]
    columns = {}
    gaps = np.zeros(len(table))
    for position in rng.permutation(len(cells))[:_MOST_COLUMNS]:
        array, j = cells[position]
        holder = table.holder(array)
        owners = holder.index.to_numpy() if array.observations else np.arange(len(table))
        seen = ~table.gaps_of(array).reshape(len(holder), -1)[:, j]
        values = np.asarray(holder.values[array.value]).reshape(len(holder), -1)[:, j]
        totals = np.bincount(owners[seen], values[seen], len(table))
        counts = np.bincount(owners[seen], minlength=len(table))
        columns[f'"{column_names(array)[j]}"'] = totals / np.where(counts, counts, np.nan)
        gaps -= counts
    return columns | {"the number of gaps": gaps}


def _verdict(
    rewrite: Rewrite, results: list[list[Discrepancy]], count: int, *, has_impossible_rows: bool
) -> Verification:
    tests = [test for result in results for test in result]

    def limit(test: Discrepancy) -> float:
        return test.limit(_FALSE_ALARM / len(tests)) + PROBABILITY_TOLERANCE * test.weight

    failed = [test for test in tests if abs(test.total) > limit(test)]
    failures = [
        f"{test.name}: off by {test.total / test.weight:+.3f}, where chance allows "
        f"{limit(test) / test.weight:.3f}"
        for test in sorted(failed, key=lambda test: -abs(test.total) / limit(test))
    ]
    if has_impossible_rows:
        failures.insert(0, "many simulated rows have no density under the rewritten model")
    overall = [test for test in tests if test.name.endswith("overall")]
    resolutions = [(limit(x) + _POWER * np.sqrt(x.variance)) / x.weight for x in overall]
    return Verification(
        rewrite.analysis.target.name,
        rows=count * len(results),
        points=len(results),
        tests=len(tests),
        resolution=float(max(resolutions, default=1.0)),
        failures=failures,
    )
