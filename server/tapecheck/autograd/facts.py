"""What the tape saw go wrong. Rules turn facts into findings."""

from __future__ import annotations

from dataclasses import dataclass, field

from tapecheck.autograd.graph import Cut, Moment, Node, Pass, Save, ViewKind, Write


@dataclass(eq=False, repr=False)
class Fact:
    moment: Moment  # where PyTorch raises, or where the harm is done
    assumptions: list[str] = field(default_factory=list, kw_only=True)
    # PyTorch stops at another failure first, so this one shows only once that is mended.
    masked: bool = field(default=False, kw_only=True)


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


@dataclass(eq=False, repr=False)
class FreedGraph(GraphFailure):
    freed_by: Pass


@dataclass(eq=False, repr=False)
class ModifiedSave(GraphFailure):
    save: Save
    write: Write
    retained_by: Pass | None  # the earlier pass that kept this node alive


@dataclass(eq=False, repr=False)
class LeafWrite(Failure):
    operation: str
    created: Moment
    through_view: bool
    is_update: bool  # what is written depends on no other leaf, as in a gradient step
    node: Node
    is_parameter: bool
    follows_backward: bool  # one has reached this leaf


@dataclass(eq=False, repr=False)
class ViewWrite(Failure):
    operation: str
    kind: ViewKind
    viewed_at: Moment
    base_write: Write | None = None  # the write came earlier, and this is the view's next use
    node: Node | None = None  # of the write


@dataclass(eq=False, repr=False)
class NoGraph(Failure):
    cut: Cut | None
    of_input: bool = False  # it is an input of `grad` that needs no gradient
    earlier_pass: Pass | None = None


@dataclass(eq=False, repr=False)
class UnusedInput(Failure):
    created: Moment
    is_derived: bool  # a slice or function of something that the graph does use


@dataclass(eq=False, repr=False)
class NonScalarRoot(Failure):
    shape: tuple[object, ...]
    created: Moment


@dataclass(eq=False, repr=False)
class GraphInTheWay(Failure):
    """The operation takes only tensors that need no gradient."""

    operation: str
    created: Moment
    leaves: int  # those behind the tensors that it was given


@dataclass(eq=False, repr=False)
class NotALeaf(Failure):
    operation: str
    node: Node


@dataclass(eq=False, repr=False)
class InferenceUse(Failure):
    use: str  # "saved", "written" or "given gradients"
    created: Moment
    mode_set_at: Moment


@dataclass(eq=False, repr=False)
class UntrackedWrite(Fact):
    during: Pass
    node: Node
    save: Save
    write: Write


@dataclass(eq=False, repr=False)
class StaleGradients(Fact):
    applied_at: Moment
    added_to_at: Moment


@dataclass(eq=False, repr=False)
class StepWithoutGradients(Fact):
    backward: Moment
    cleared_at: Moment
    cut: Cut | None
    revived_at: Moment = None  # where the loss was given `requires_grad`


@dataclass(eq=False, repr=False)
class DiscardedResult(Fact):
    operation: str
    is_of_a_weight: bool  # a leaf that needs gradients


@dataclass(eq=False, repr=False)
class Accumulation(Fact):
    in_list: bool
    freed_by: Pass | None


@dataclass(eq=False, repr=False)
class NeedlessRetain(Fact):
    pass
