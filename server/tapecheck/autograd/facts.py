"""What the tape saw go wrong. Rules turn facts into findings."""

from __future__ import annotations

from dataclasses import dataclass, field

from tapecheck.autograd.assumptions import Assumption
from tapecheck.autograd.graph import Cut, Moment, Node, Pass, Save, ViewKind, Write


@dataclass(eq=False, repr=False)
class Fact:
    moment: Moment  # where PyTorch raises, or where the harm is done
    assumptions: list[Assumption] = field(default_factory=list, kw_only=True)
    needs: Node | None = field(default=None, kw_only=True)  # it holds only if this has a graph
    # PyTorch stops at another failure first, so this one shows only once that is mended.
    masked: bool = field(default=False, kw_only=True)

    @property
    def moments(self) -> list[Moment]:
        """Those of its story, its own first."""
        return [self.moment, *filter(None, self._others())]

    def _others(self) -> tuple[Moment, ...]:
        return ()

    @property
    def nodes(self) -> list[Node]:
        """Those that it spoils."""
        return []

    @property
    def particulars(self) -> tuple[object, ...]:
        """What tells it from another fact of its kind at the same places."""
        return ()


@dataclass(eq=False, repr=False)
class Failure(Fact):
    """PyTorch raises."""


@dataclass(eq=False, repr=False)
class GraphFailure(Failure):
    during: Pass
    path: list[Node]  # from a root to the node that fails
    junctions: list[Node]  # the nodes by which this pass enters graphs that an earlier one used

    @property
    def node(self) -> Node:
        return self.path[-1]

    @property
    def nodes(self) -> list[Node]:
        return self.path


@dataclass(eq=False, repr=False)
class FreedGraph(GraphFailure):
    freed_by: Pass

    def _others(self) -> tuple[Moment, ...]:
        return self.freed_by.moment, self.node.moment


@dataclass(eq=False, repr=False)
class ModifiedSave(GraphFailure):
    save: Save
    write: Write
    retained_by: Pass | None  # the earlier pass that kept this node alive

    def _others(self) -> tuple[Moment, ...]:
        return self.write.moment, self.retained_by and self.retained_by.moment, self.node.moment


@dataclass(eq=False, repr=False)
class LeafWrite(Failure):
    operation: str
    created: Moment
    through_view: bool
    is_update: bool  # what is written depends on no other leaf, as in a gradient step
    node: Node
    is_parameter: bool
    follows_backward: bool  # one has reached this leaf

    def _others(self) -> tuple[Moment, ...]:
        return (self.created,)

    @property
    def nodes(self) -> list[Node]:
        return [self.node]


@dataclass(eq=False, repr=False)
class ViewWrite(Failure):
    operation: str
    kind: ViewKind
    viewed_at: Moment
    base_write: Write | None = None  # the write came earlier, and this is the view's next use
    node: Node | None = None  # of the write

    def _others(self) -> tuple[Moment, ...]:
        return self.viewed_at, self.base_write and self.base_write.moment

    @property
    def nodes(self) -> list[Node]:
        return [self.node] if self.node else []


@dataclass(eq=False, repr=False)
class NoGraph(Failure):
    cut: Cut | None
    of_input: bool = False  # it is an input of `grad` that needs no gradient
    earlier_pass: Pass | None = None
    needs_plain_data: bool = False  # values that we cannot see went into it, and may have graphs

    def _others(self) -> tuple[Moment, ...]:
        return self.cut and self.cut.moment, self.earlier_pass and self.earlier_pass.moment


@dataclass(eq=False, repr=False)
class ConstantLoss(Failure):
    """The loss has no graph for a batch that takes a certain branch."""

    taken: Moment
    conditions: list[Moment]
    constants: list[Moment]  # that stand in for the loss there

    @property
    def particulars(self) -> tuple[object, ...]:
        return tuple(self.constants[:1])


@dataclass(eq=False, repr=False)
class UnusedInput(Failure):
    created: Moment
    is_derived: bool  # a slice or function of something that the graph does use

    def _others(self) -> tuple[Moment, ...]:
        return (self.created,)


@dataclass(eq=False, repr=False)
class NonScalarRoot(Failure):
    shape: tuple[object, ...]
    created: Moment

    def _others(self) -> tuple[Moment, ...]:
        return (self.created,)


@dataclass(eq=False, repr=False)
class GraphInTheWay(Failure):
    """The operation takes only tensors that need no gradient."""

    operation: str
    created: Moment
    leaves: int  # those behind the tensors that it was given

    def _others(self) -> tuple[Moment, ...]:
        return (self.created,)


@dataclass(eq=False, repr=False)
class NotALeaf(Failure):
    operation: str
    node: Node
    only_with_a_gpu: bool = False

    def _others(self) -> tuple[Moment, ...]:
        return (self.node.moment,)

    @property
    def nodes(self) -> list[Node]:
        return [self.node]


@dataclass(eq=False, repr=False)
class InferenceUse(Failure):
    use: str  # "saved", "written" or "given gradients"
    created: Moment
    mode_set_at: Moment

    def _others(self) -> tuple[Moment, ...]:
        return self.created, self.mode_set_at


@dataclass(eq=False, repr=False)
class UntrackedWrite(Fact):
    during: Pass
    node: Node
    save: Save
    write: Write

    def _others(self) -> tuple[Moment, ...]:
        return self.node.moment, self.write.moment


@dataclass(eq=False, repr=False)
class StaleGradients(Fact):
    applied_at: Moment
    added_to_at: Moment

    def _others(self) -> tuple[Moment, ...]:
        return self.applied_at, self.added_to_at


@dataclass(eq=False, repr=False)
class LeakedGradients(Fact):
    """A step applies, with its own loss's gradients, those that another network's loss left."""

    foreign: Moment  # the backward of the other loss
    foreign_step: Moment  # that it was made for
    own: Moment  # the first backward that this step is for

    def _others(self) -> tuple[Moment, ...]:
        return self.foreign, self.foreign_step, self.own


@dataclass(eq=False, repr=False)
class InterruptedAccumulation(Fact):
    """Gradients are cleared after each backward, and applied only after some."""

    backward: Moment
    step: Moment
    is_supposed: bool  # the run skipped no step, as a setting may make it do

    def _others(self) -> tuple[Moment, ...]:
        return self.backward, self.step


@dataclass(eq=False, repr=False)
class StepWithoutGradients(Fact):
    backward: Moment
    cleared_at: Moment
    cut: Cut | None
    revived_at: Moment = None  # where the loss was given `requires_grad`

    def _others(self) -> tuple[Moment, ...]:
        return self.backward, self.cleared_at, self.cut and self.cut.moment, self.revived_at


@dataclass(eq=False, repr=False)
class DiscardedResult(Fact):
    operation: str
    is_of_a_weight: bool  # a leaf that needs gradients


@dataclass(eq=False, repr=False)
class Accumulation(Fact):
    in_list: bool
    freed_by: Pass | None
    forward: Moment = None  # where the graph that is kept begins
    of_weights: bool = False  # it is an average of the weights themselves

    def _others(self) -> tuple[Moment, ...]:
        return (self.freed_by and self.freed_by.moment,)


@dataclass(eq=False, repr=False)
class NeedlessRetain(Fact):
    pass
