"""Follow the row axis through a normalised graph, and cut the graph down to one row.

A one-row tensor keeps its row axis, at length 1. (Where a model flattens several cells of each
row into that axis, it keeps those cells.) So nearly every op applies to it unchanged.
"""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.normalise import as_check
from pymc_discpost.analysis.untraced import for_one_row, tested_axes
from pymc_discpost.graph.axes import Links, follow, has_links, links, rows_first
from pymc_discpost.graph.edit import constant, free_inputs, with_shape
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather, gather, identity_index
from pymc_discpost.graph.ops.named import Named

ROW_INDEXING = "indexing along the rows"


class RowsMixed(Exception):
    """An op makes one row depend on another."""


class RowsIndexed(RowsMixed):
    """An index picks among the rows, as it does in long data."""

    def __init__(self, index: TensorVariable) -> None:
        super().__init__(ROW_INDEXING)
        self.index = index


class RowSlicer:
    """Finds which tensors have a row axis, and gives their one-row forms.

    Attributes
    ----------
    inputs
        The row axis of each input found to have one. Seed it with the target.
    fixed
        Tensors with a row axis that cannot be traced to an input: plain arrays, mostly. Their
        one-row form looks up `row_number`, so it exists for the training rows alone.
    renumbered
        Index arrays, standing alone, that were read as "each row's own entry".
    inlined
        The Deterministics that were sliced.
    """

    def __init__(self, n: int, evaluate: Interpreter, random: Collection[Variable]) -> None:
        self.n = n
        self.inputs: dict[Variable, int] = {}
        self.fixed: list[tuple[TensorVariable, int]] = []
        self.renumbered: list[np.ndarray] = []
        self.inlined: set[str] = set()
        self.row_number = pt.lscalar("row_number")
        self._evaluate = evaluate
        self._random = random
        self._varying: dict[Variable, int] = {}
        self._aligned: dict[Variable, int] = {}
        self._links: dict[tuple[Variable, int], Links | None] = {}
        self._sliced: dict[tuple[Variable, int], TensorVariable] = {}

    def restart(self) -> None:
        """Forget what was derived from the inputs, since more of them may have been found."""
        self._varying = {}
        self._aligned = {}
        self._links = {}

    def trace(self, output: Variable) -> int | None:
        """The row axis of `output`, if it depends on a per-row random variable."""
        self._take_in_sources()
        for node in list(toposort([output], blockers=self._varying)):
            if check := as_check(node):
                # A check reduces over all rows; `one_row` gives each row its own.
                if check[0] in self._varying:
                    self._varying[node.outputs[0]] = self._varying[check[0]]
                elif check[1] in self._varying:
                    raise RowsMixed("all")
            elif any(operand in self._varying for operand in node.inputs):
                with suppress(_OnlyACheck):
                    self._advance(node, self._varying)
        return self._varying.get(output)

    def _take_in_sources(self) -> None:
        """In long data, each graph that looks up the rows may bring new ones."""
        self._varying |= {v: axis for v, axis in self.inputs.items() if v in self._random}

    def _advance(self, node: Apply, known: dict[Variable, int]) -> None:
        if isinstance(node.op, pt.math.All) and node.outputs[0].ndim == 0:
            raise _OnlyACheck
        if has_links(node.op):
            followed = follow(node, known, self.n)
            if followed is None:
                if (
                    isinstance(node.op, Gather)
                    and known.get(node.inputs[0], node.nin) < node.nin - 1
                ):
                    raise RowsIndexed(node.inputs[1 + known[node.inputs[0]]])
                raise RowsMixed(_describe(node))
            axes = dict.fromkeys(node.outputs, followed[0])
            found = followed[1]
        elif (tested := tested_axes(node, known, self.n, self._evaluate)) is not None:
            axes, found = tested
        else:
            raise RowsMixed(_describe(node))
        for output, axis in axes.items():
            known[output] = axis
            self._links[output, axis] = found
        for operand, source in zip(node.inputs, found, strict=True):
            if source is not None and operand not in known:
                self.align(operand, source)

    def align(self, variable: Variable, axis: int) -> None:
        """Record that this axis lines up with the rows, and look for the inputs behind it."""
        if (variable, axis) in self._links:
            return
        node = variable.owner
        self._aligned.setdefault(variable, axis)
        found = links(node, axis, self.n) if node and has_links(node.op) else None
        if node and not has_links(node.op) and len(node.outputs) == 1 and free_inputs([variable]):
            tested = tested_axes(node, {}, self.n, self._evaluate)
            found = tested[1] if tested and tested[0][variable] == axis else None
        self._links[variable, axis] = found
        if node is None and not isinstance(variable, Constant):
            if self.inputs.setdefault(variable, axis) != axis:
                raise RowsMixed(f'"{variable.name}", used along two axes')
        elif found is not None:
            for operand, source in zip(node.inputs, found, strict=True):
                if source is not None:
                    self.align(operand, source)

    def keep_whole(self, variable: Variable) -> None:
        """Treat an input with a row axis as one parameter, of which each row reads its entry."""
        axis = self.inputs[variable]
        self._sliced[variable, axis] = self._look_up(variable, axis)

    def one_row_of(self, variable: Variable) -> TensorVariable:
        """The one-row form of something built from traced tensors; itself if it has no rows."""
        self._take_in_sources()
        known = self._aligned | self._varying
        for node in list(toposort([variable], blockers=known)):
            if any(operand in known for operand in node.inputs):
                try:
                    self._advance(node, known)
                except (RowsMixed, _OnlyACheck):
                    if any(operand in self._varying for operand in node.inputs):
                        raise RowsMixed(_describe(node)) from None
                else:
                    if any(operand in self._varying for operand in node.inputs):
                        self._varying |= {out: known[out] for out in node.outputs if out in known}
        return self.one_row(variable, known[variable]) if variable in known else variable

    def one_row(self, variable: Variable, axis: int) -> TensorVariable:
        """The one-row form of a traced or aligned tensor."""
        if (variable, axis) not in self._sliced:
            self._sliced[variable, axis] = self._slice(variable, axis)
        return self._sliced[variable, axis]

    def _slice(self, variable: Variable, axis: int) -> TensorVariable:
        shape = self._one_row_shape(variable, axis)
        node = variable.owner
        if isinstance(variable, Constant):
            rows = rows_first(variable.data, axis, shape[axis])
            return constant(rows[0]) if np.all(rows == rows[0]) else self._look_up(variable, axis)
        if node is None:
            return pt.tensor(variable.name, dtype=variable.dtype, shape=shape)
        if check := as_check(node):
            return _check_each_cell(self.one_row(check[0], axis), self.one_row_of(check[1]))
        found = self._links[variable, axis]
        if found is None:
            return self._look_up(variable, axis)
        inputs = [
            operand if source is None else self.one_row(operand, source)
            for operand, source in zip(node.inputs, found, strict=True)
        ]
        if isinstance(node.op, Reshape):
            return inputs[0].reshape(shape)
        if isinstance(node.op, Alloc):
            return pt.alloc(inputs[0], *shape)
        if isinstance(node.op, Named):
            self.inlined.add(node.op.variable)
        if isinstance(node.op, SpecifyShape | Named):
            return inputs[0]
        if isinstance(node.op, Gather) and axis < inputs[1].ndim:
            identity = identity_index(node, axis, self.n)
            if identity is not None:
                index = inputs[1 + identity].data
                if len(inputs) == 2:
                    self.renumbered.append(index)
                inputs[1 + identity] = constant(index.take(range(shape[axis]), axis))
        if has_links(node.op):
            return with_shape(node.op.make_node(*inputs).outputs[variable.index], shape)
        return for_one_row(variable, axis, inputs, found, self._evaluate)

    def _one_row_shape(self, variable: Variable, axis: int) -> tuple[int, ...]:
        shape = list(variable.type.shape)
        if None in shape:
            shape = list(np.shape(self._evaluate(variable)))
        shape[axis] //= self.n
        return tuple(shape)

    def _look_up(self, variable: TensorVariable, axis: int) -> TensorVariable:
        self.fixed.append((variable, axis))
        block = variable.type.shape[axis] // self.n
        return gather(rows_first(variable, axis, block), self.row_number)


class _OnlyACheck(Exception):
    """A reduction with `all`: harmless if nothing but a parameter check reads it."""


def _check_each_cell(expression: TensorVariable, condition: TensorVariable) -> TensorVariable:
    """Fail only the cells that the condition speaks of, so that gaps and latents stay apart."""
    cells = expression.type.shape
    shape = condition.type.shape
    if len(shape) < len(cells) or any(n not in (1, m) for n, m in zip(shape, cells, strict=False)):
        condition = pt.all(condition)
    elif len(shape) > len(cells):
        condition = pt.all(condition, axis=tuple(range(len(cells), len(shape))))
    return pt.switch(condition, expression, -np.inf)


def _describe(node: Apply) -> str:
    op = getattr(node.op, "core_op", node.op)
    if isinstance(op, Gather | pt.subtensor.Subtensor | pt.subtensor.IncSubtensor):
        return ROW_INDEXING
    if isinstance(op, pt.elemwise.Elemwise):
        return "broadcasting rows against rows"
    return type(op).__name__
