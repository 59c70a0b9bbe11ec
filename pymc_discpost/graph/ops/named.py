"""A Deterministic's name, kept in a graph so that the rewritten model can read its value."""

from collections.abc import Iterable

from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort

from pymc_discpost.graph.axes import Links, OutputAxis, op_links
from pymc_discpost.graph.batch import batch_node
from pymc_discpost.graph.lower import lower_node


class Named(TypeCastingOp):
    """The identity. Nothing simplifies past it, so `pm.do` can replace all that it stands for."""

    __props__ = ("variable",)

    def __init__(self, variable: str) -> None:
        self.variable = variable

    def make_node(self, value: Variable) -> Apply:
        return Apply(self, [value], [value.type()])


def named_in(outputs: Iterable[Variable]) -> dict[Variable, str]:
    """The named parts of some graphs."""
    nodes = toposort(outputs)
    return {node.outputs[0]: node.op.variable for node in nodes if isinstance(node.op, Named)}


@op_links.register(Named)
def _links(op: Named, output: OutputAxis) -> Links:
    return [output.axis]


@batch_node.register(Named)
@lower_node.register(Named)
def _drop(op: Named, node: Apply, inputs: list[Variable]) -> list[Variable]:
    return inputs
