"""A Gaussian's distance over the seen cells, in NumPy, by an m × m correction for a row's m gaps.

With Λ the precision and r the residual, set r to 0 in the gaps. Their conditional mean is then
-Λₘₘ⁻¹ (Λr)ₘ, and with that filled in, the whole vector's distance is that of its seen cells. The
log determinant of the seen cells' covariance is the whole one's plus log det Λₘₘ.
"""

from dataclasses import dataclass

import numpy as np

# Past this variance inflation of a column, the precision has lost too many digits.
_MOST_INFLATION = 1e6
# The cells of an array that stays in the processor's cache.
_CHUNK_CELLS = 60_000


@dataclass(frozen=True)
class _Group:
    """The rows with m gaps: their patterns' gaps, (m, patterns), and which pattern each row has."""

    rows: np.ndarray
    gaps: np.ndarray
    pattern: np.ndarray


def corrected_distance(
    value: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    pattern: np.ndarray,
    distinct: np.ndarray,
) -> list[np.ndarray] | None:
    """The squared distance, half the log determinant, and ones; None for a poor covariance.

    `pattern` picks each row's mask from `distinct`. It varies along at most one axis, that of the
    rows, and the others have the same leading axes as it.
    """
    axis = next((a + 2 for a, n in enumerate(pattern.shape) if n != 1), 0)
    # Two more axes, so that there is one for the rows and one along which to take chunks.
    value, mean = (np.moveaxis(x[None, None], axis, -1) for x in (value, mean))
    covariance = covariance[None, None].squeeze(axis).astype(float)
    try:
        factor = np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return None
    whitener = np.linalg.inv(factor)
    precision = whitener.mT @ whitener
    if not np.all(_diagonal(precision) * _diagonal(covariance) < _MOST_INFLATION):
        return None

    groups = _groups(pattern.ravel(), distinct)
    rows = pattern.size
    log_root = np.repeat(np.log(_diagonal(factor)).sum(axis=-1)[..., None], rows, axis=-1)
    inverses = []
    for group in groups:
        inverse, log_det = _inverted(precision[..., group.gaps[:, None], group.gaps])
        log_root[..., group.rows] += log_det[..., group.pattern] / 2
        inverses.append(inverse)

    value = np.ascontiguousarray(value, float)
    shape = np.broadcast_shapes(value.shape, mean.shape, (*covariance.shape[:-1], rows))
    distance = np.empty((*shape[:-2], rows))
    along = int(np.argmax(shape[:-2]))
    step = max(1, _CHUNK_CELLS * shape[along] // max(1, int(np.prod(shape))))
    for start in range(0, shape[along], step):
        chunk = (slice(None),) * along + (slice(start, start + step),)
        x, mu, root, whole, *blocks = (
            array if array.shape[along] == 1 else array[chunk]
            for array in (value, mean, whitener, precision, *inverses)
        )
        residual = np.empty((*distance[chunk].shape[:-1], *shape[-2:]))
        np.subtract(x, mu, out=residual)
        _fill_gaps(residual, whole, groups, blocks)
        white = root @ residual
        distance[chunk] = np.einsum("...ij,...ij->...j", white, white)
    results = [np.moveaxis(x, -1, axis)[0, 0] for x in (distance, log_root)]
    return [*results, np.ones(results[1].shape, bool)]


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _groups(pattern: np.ndarray, distinct: np.ndarray) -> list[_Group]:
    counts = (~distinct[pattern]).sum(axis=1)
    groups = []
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        patterns, which = np.unique(pattern[rows], return_inverse=True)
        groups.append(_Group(rows, np.nonzero(~distinct[patterns])[1].reshape(-1, count).T, which))
    return groups


def _inverted(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Minus the inverse of each matrix (..., m, m, pattern), and its log determinant.

    The sweep operator takes m steps over all the matrices, where LAPACK would take each in turn.
    """
    log_det = np.zeros_like(blocks[..., 0, 0, :])
    for j in range(blocks.shape[-2]):
        column = blocks[..., j, :].copy()
        pivot = column[..., j, :]
        scaled = column / pivot[..., None, :]
        blocks -= column[..., None, :] * scaled[..., None, :, :]
        blocks[..., j, :] = blocks[..., j, :, :] = scaled
        blocks[..., j, j, :] = -1 / pivot
        log_det += np.log(pivot)
    return blocks, log_det


def _fill_gaps(
    residual: np.ndarray, precision: np.ndarray, groups: list[_Group], inverses: list[np.ndarray]
) -> None:
    """Put the gaps' conditional means into residuals of shape (..., columns, rows)."""
    flat = residual.reshape(*residual.shape[:-2], -1)
    cells = [group.gaps[:, group.pattern] * residual.shape[-1] + group.rows for group in groups]
    for gaps in cells:
        flat[..., gaps] = 0.0
    slopes = (precision @ residual).reshape(flat.shape)
    for group, gaps, inverse in zip(groups, cells, inverses, strict=True):
        by_row = inverse.take(group.pattern, axis=-1)
        flat[..., gaps] = np.einsum("...ijr,...jr->...ir", by_row, slopes.take(gaps, axis=-1))
