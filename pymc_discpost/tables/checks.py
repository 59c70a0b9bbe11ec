"""Say when data are usable but probably not what was meant.

The rules read plain columns, floats with NaN for gaps, so they serve a table and a user's own model
alike. Each rule gives at most one `DataWarning` a call, which names every column that broke it.
"""

import itertools
import numbers
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pymc_discpost.errors import DataWarning, warn

Key = TypeVar("Key", bound=Hashable)

# Fewer values say too little about what is usual.
_FEWEST_FOR_TELLTALE = 8
_FEWEST_VALUES = 12
# The chance, in one call, that a rule based on a test fires on sound data.
_FALSE_ALARM = 1e-4
_FAR_IN_RANGES = 4.0
_MOST_FAR_VALUES = 2
_STRONG_DEPENDENCE = 0.3
_QUANTILES = 21
_DESCRIBED = 3
_NAMED = 30


@dataclass(frozen=True)
class ColumnProfile:
    """What new rows are compared with: a few `quantiles` of the `seen` training values.

    A category has no quantiles. JSON can hold the fields, so a profile outlives the rows.
    """

    quantiles: Sequence[float]
    seen: int
    complete: bool


def profile_columns(
    columns: Mapping[Key, np.ndarray], categories: Collection[Key] = ()
) -> dict[Key, ColumnProfile]:
    """Summarise the training rows for `check_new_rows`, without warning."""
    profiles = {}
    for name, cells in columns.items():
        values = _sorted_values(cells)
        quantiles = []
        if name not in categories and len(values) >= _FEWEST_VALUES:
            usual = _usual(values)
            quantiles = usual[np.linspace(0, len(usual) - 1, _QUANTILES, dtype=int)].tolist()
        profiles[name] = ColumnProfile(quantiles, len(values), not np.isnan(cells).any())
    return profiles


def check_training(
    columns: Mapping[Key, np.ndarray],
    codes: np.ndarray | None = None,
    *,
    categories: Collection[Key] = (),
    classes: Sequence | np.ndarray | None = None,
) -> None:
    """Warn of far values, row counters, gaps that follow the class, and a measurement as the class.

    Parameters
    ----------
    columns : dict of ndarray of shape (rows,)
    codes : ndarray of shape (rows,), optional
        Each row's class, from 0, or NaN if it has no label.
    categories : collection, optional
        The columns that hold codes, of which only the gaps are examined.
    classes : sequence, optional
        The classes' names.
    """
    far = {}
    counters = {}
    for name, cells in columns.items():
        if name in categories or len(values := _sorted_values(cells)) < _FEWEST_VALUES:
            continue
        if len(usual := _usual(values)) < len(values):
            value = values[0] if values[0] < usual[0] else values[-1]
            far[name] = f"holds {value:g}, far from its other values, {_span(usual)}"
        if _counts_rows(values):
            counters[name] = f"gives each row its own number, {_span(values)}"
    _warn(far, "If that is a code for a gap, a slip or a total, replace it with NaN.")
    _warn(counters, "A column that counts the rows says nothing of new ones: drop it.")
    if codes is not None and (labelled := ~np.isnan(codes)).any():
        known = codes[labelled].astype(np.intp)
        _check_classes(np.bincount(known), classes)
        unmarked = _unmarked(columns)
        _check_gaps({name: gaps[labelled] for name, gaps in unmarked.items()}, known, classes)
        marked = {n: np.isnan(x[labelled]) for n, x in columns.items() if n not in unmarked}
        _check_telltale_gaps(marked, known, classes)


def check_new_rows(
    columns: Mapping[Key, np.ndarray],
    profiles: Mapping[Key, ColumnProfile],
    *,
    purely_discriminative: bool = False,
) -> None:
    """Warn of far values, of columns that left their training range, and of lost columns.

    A lost column matters only to a `purely_discriminative` fit, which on complete rows cannot
    tell that column's normaliser from the intercept.
    """
    far = {}
    shifted = {}
    lost = {}
    for name, cells in columns.items():
        if (profile := profiles.get(name)) is None:
            continue
        values = _sorted_values(cells)
        gaps = int(np.isnan(cells).sum())
        if purely_discriminative and profile.complete and _mostly(gaps, len(cells), 0.5, 1e-3):
            lost[name] = f"was complete in training, but is missing in {gaps} of {len(cells)} rows"
        known = np.asarray(profile.quantiles)
        if not (len(known) and known[0] < known[-1]):
            continue
        outside = values[(values < known[0]) | (values > known[-1])]
        if not len(outside):
            continue
        expected = max(0.1, 4 / profile.seen)
        # Copies of one row, as in a grid of what-ifs, are no more evidence than that row.
        excess = max(known[0] - values[0], values[0] - known[-1])
        is_one_near_value = values[0] == values[-1] and 2 * excess < known[-1] - known[0]
        if not is_one_near_value and _mostly(len(outside), len(values), expected, _FALSE_ALARM):
            shifted[name] = (
                f"lies outside its training range, {_span(known)}, in {len(outside)} of "
                f"{len(values)} new rows, with values such as {outside[len(outside) // 2]:g}"
            )
        elif (value := _far_new_value(values, known)) is not None:
            far[name] = f"holds {value:g}, far from its training values, {_span(known)}"
    _warn(far, "Check its units. If that is a code for a gap, replace it with NaN.")
    _warn(shifted, "Check that the new rows use the same units and codes.")
    _warn(
        lost,
        "A purely discriminative fit never learnt what such a gap implies, so every probability "
        "may be shifted. Fit again without the column, with generative_weight=0.1, or with hide= "
        "on the rewrite.",
    )


def check_marked_gaps(marks: Mapping[Key, np.ndarray], rates: Mapping[Key, float]) -> None:
    """Warn of columns that a whole batch lacks, where a gap is evidence and `rates` were usual."""
    _warn(
        {
            name: f"is missing in all {len(cells)} rows, but in {rates[name]:.0%} in training"
            for name, cells in marks.items()
            if len(cells) >= 10 and (cells == 1).all() and rates[name] ** len(cells) < _FALSE_ALARM
        },
        "Each gap counts as evidence of the class. If the values are merely unknown, list the "
        "column in hide=.",
    )


def check_lone_classes(codes: np.ndarray, classes: np.ndarray) -> None:
    """Warn of a class of one row among well-filled ones, which is often a garbled label."""
    sizes = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(classes))
    if (sizes == 1).any() and sizes.max() >= _FEWEST_VALUES:
        warn_of_data(
            f"Only one row has the label {classes[sizes == 1].tolist()[0]!r}, which makes it a "
            "class of its own. If that is a slip, correct it."
        )


def check_spellings(names: Collection[str], where: str) -> None:
    """Warn of two classes or levels that only a closing full stop, comma or semicolon separates."""
    for name in names:
        if (bare := name.rstrip(".,;")) != name and bare in names:
            warn_of_data(
                f"{name!r} and {bare!r} both occur in {where}, and count as different. If that is "
                "a slip, spell them alike."
            )
            return


def warn_of_data(message: str) -> None:
    """Give a `DataWarning`."""
    warn(message, DataWarning)


def _warn(findings: Mapping[Key, str], remedy: str) -> None:
    names = list(findings)
    sentences = [f"Column {name!r} {findings[name]}." for name in names[:_DESCRIBED]]
    if others := names[_DESCRIBED:]:
        more = f" and {len(others) - _NAMED} more" if len(others) > _NAMED else ""
        sentences.append(f"The same goes for {others[:_NAMED]}{more}.")
    if sentences:
        warn_of_data(" ".join([*sentences, remedy]))


def _sorted_values(cells: np.ndarray) -> np.ndarray:
    return np.sort(cells[np.isfinite(cells)]).astype(float, copy=False)


def _span(values: np.ndarray) -> str:
    return f"{values[0]:g} to {values[-1]:g}"


def _mostly(count: int, total: int, expected: float, chance: float) -> bool:
    """Whether `count` is over half of `total`, and too many for a share of `expected`."""
    from scipy import stats

    return 2 * count > total and stats.binom.sf(count - 1, total, expected) < chance


def _usual(values: np.ndarray) -> np.ndarray:
    """Sorted values, less the few at either end that lie far from all the rest."""
    starts = np.append(np.flatnonzero(np.append(True, values[1:] != values[:-1])), len(values))
    cuts = range(min(_MOST_FAR_VALUES + 1, len(starts) - 2))
    for low, high in itertools.product(reversed(cuts), repeat=2):
        start = starts[low]
        stop = starts[-1 - high]
        rest = values[start:stop]
        if not (low or high) or 2 * len(rest) <= len(values) or rest[0] == rest[-1]:
            continue
        below = rest[0] - values[start - 1] if low else np.inf
        above = values[stop] - rest[-1] if high else np.inf
        width = rest[-1] - rest[0]
        # Among values that are never negative, a negative one needs less distance to stand out.
        if low and values[start - 1] < 0 <= rest[0] and below > width:
            below = np.inf
        if (gap := min(below, above)) > _FAR_IN_RANGES * width and gap > _reach(rest):
            return rest
    return values


def _reach(values: np.ndarray) -> float:
    """How far the next value may lie from these, which is further the heavier their tail."""
    width = values[-1] - values[0]
    typical = np.abs(values - values[len(values) // 2]).mean()
    return width * max(_FAR_IN_RANGES, width / typical / 2)


def _far_new_value(values: np.ndarray, known: np.ndarray) -> float | None:
    # The other new rows count as company: a long tail fills in as more rows are seen.
    pooled = np.sort(np.concatenate([values, known]))
    usual = _usual(pooled)
    if pooled[0] < min(usual[0], known[0]):
        return pooled[0]
    if pooled[-1] > max(usual[-1], known[-1]):
        return pooled[-1]
    # A smaller unit brings a value near zero, which is far only on the log scale.
    is_positive = values[0] > 0 and known[0] > 0
    if is_positive and np.log(known[0] / values[0]) > max(_reach(np.log(known)), np.log(10)):
        return values[0]
    return None


def _counts_rows(values: np.ndarray) -> bool:
    """Whether whole numbers lie so close that, as measurements, some would have been equal."""
    steps = np.diff(values)
    if not steps.all() or (values % 1).any() or np.abs(values).max() > 2**53:
        return False
    places = (values[-1] - values[0]) / np.gcd.reduce(steps.astype(np.int64)) + 1
    return np.log1p(-np.arange(len(values)) / places).sum() < np.log(_FALSE_ALARM)


def _check_classes(sizes: np.ndarray, classes: Sequence | np.ndarray | None) -> None:
    sizes = sizes[sizes > 0]
    are_rare = len(sizes) > 10 and np.median(sizes) <= 2
    # Codes run on without a break, and would be about as common at the ends as in the middle.
    are_amounts = (
        len(sizes) > 20
        and classes is not None
        and isinstance(classes[0], numbers.Real)
        and (np.ptp(classes) >= len(classes) or 5 * sizes[-3:].mean() < sizes.mean())
    )
    if are_rare or are_amounts:
        example = "" if classes is None else f", such as {classes[-1]}"
        warn_of_data(
            f"The {sizes.sum()} labels hold {len(sizes)} classes{example}, which looks like a "
            "measurement or an identifier. Cut it into a few classes, or use a regression."
        )


def _unmarked(columns: Mapping[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """The gaps of each column, unless another column marks them, and so models what they say."""
    flags = [cells for cells in columns.values() if np.isin(cells, (0, 1)).all()]
    marks = {(cells == level).tobytes() for cells in flags for level in (0, 1)}
    gaps = {name: np.isnan(cells) for name, cells in columns.items()}
    return {name: is_gap for name, is_gap in gaps.items() if is_gap.tobytes() not in marks}


def _check_telltale_gaps(
    gaps: Mapping[Key, np.ndarray], codes: np.ndarray, classes: Sequence | np.ndarray | None
) -> None:
    """Modelled gaps need no warning, unless they all but repeat the label."""
    findings = {}
    for k in np.flatnonzero(np.bincount(codes) >= _FEWEST_FOR_TELLTALE).tolist():
        is_member = codes == k
        for name, is_gap in gaps.items():
            if is_gap[is_member].all() and np.sum(is_gap & ~is_member) < 0.05 * np.sum(~is_member):
                label = k if classes is None else classes[k]
                findings[name] = (
                    f"is missing in every row of class {label}, and in hardly any other"
                )
    _warn(findings, "Its gaps will decide that class. If the class caused them, drop the column.")


def _check_gaps(
    gaps: Mapping[Key, np.ndarray], codes: np.ndarray, classes: Sequence | np.ndarray | None
) -> None:
    from scipy import stats

    sizes = np.bincount(codes)
    findings = {}
    gappy = {name: is_gap for name, is_gap in gaps.items() if is_gap.any()}
    for name, is_gap in gappy.items():
        counts = np.bincount(codes[is_gap], minlength=len(sizes))
        inside = counts / np.maximum(sizes, 1)
        outside = (counts.sum() - counts) / np.maximum(len(codes) - sizes, 1)
        for k in np.argsort(outside - inside):
            if abs(inside[k] - outside[k]) < _STRONG_DEPENDENCE:
                continue
            drawn = (len(codes), counts.sum(), sizes[k])
            tail = stats.hypergeom.sf if inside[k] > outside[k] else stats.hypergeom.cdf
            chance = tail(counts[k] - (inside[k] > outside[k]), *drawn)
            if chance * len(sizes) * len(gappy) < _FALSE_ALARM:
                findings[name] = (
                    f"is missing in {inside[k]:.0%} of the rows of class "
                    f"{k if classes is None else classes[k]}, and in {outside[k]:.0%} of the others"
                )
                break
    _warn(
        findings,
        "Gaps are taken to say nothing of the class. If new rows will lack it for the same "
        'reason, model them: pass gaps="auto" to the family, or observe a variable that marks '
        "them. If the class caused them, drop the column.",
    )
