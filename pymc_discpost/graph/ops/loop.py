"""What the package's loops have in common."""

from collections.abc import Callable, Sequence

from pytensor.graph.basic import Apply, Variable, equal_computations
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import HasPullback
from pymc_discpost.graph.edit import clone, reapply, rebuild, with_shape
from pymc_discpost.graph.nodes import lengths, spread


class Loop(HasPullback, Op):
    """A `body` that is a graph of the placeholders `state` and `operands`, and renews the state.

    A node's inputs are the first state, and then the values behind the operands. Unlike a Scan, a
    loop gains an axis by giving one to its body.
    """

    def __init__(
        self, state: list[Variable], operands: list[Variable], body: list[Variable]
    ) -> None:
        self.state = state
        self.operands = operands
        self.body = body

    @property
    def placeholders(self) -> list[Variable]:
        return [*self.state, *self.operands]

    def body_at(self, *given: Variable) -> list[TensorVariable]:
        """A copy of the body that reads these, in the place of the placeholders."""
        pairs = zip(self.placeholders, given, strict=True)
        return rebuild(
            self.body, {old: with_shape(new, old.type.shape) for old, new in pairs}, clone
        )

    def batched_body(self, batcher: Callable[..., list], *given: Variable) -> list[TensorVariable]:
        """The body of these, of which some have an axis that their placeholders lack."""
        pairs = list(zip(self.placeholders, given, strict=True))
        body = batcher(self.body, {old: new for old, new in pairs if new.ndim > old.ndim})
        return rebuild(body, {old: new for old, new in pairs if new.ndim == old.ndim}, reapply)

    def batched_start(self, node: Apply, inputs: Sequence[Variable]) -> list[TensorVariable]:
        """The first state, along the whole of the leading axis that some inputs have gained."""
        grown = [new for new, old in zip(inputs, node.inputs, strict=True) if new.ndim > old.ndim]
        longest = next((x for x in grown if x.type.shape[0] != 1), grown[0])
        return [
            spread(new, [lengths(longest)[0], *lengths(new)[new.ndim - old.ndim :]])
            for new, old in zip(inputs, self.state, strict=False)
        ]

    def __eq__(self, other: object) -> bool:
        """Equal loops let the folds of a cross-validation share one compilation."""
        return (
            isinstance(other, Loop)
            and self._form == other._form
            and equal_computations(self.body, other.body, self.placeholders, other.placeholders)
        )

    def __hash__(self) -> int:
        return hash(self._form)

    @property
    def _form(self) -> tuple:
        settings = [x for x in vars(self).values() if isinstance(x, int)]
        return type(self), len(self.body), *settings, *(x.type for x in self.placeholders)
