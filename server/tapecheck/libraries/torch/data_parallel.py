"""What each `DistributedDataParallel` of a run was given, and what happened to it.

Nothing is judged here: whether a parameter is surely unused shows only once the run is over.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from tapecheck.autograd.graph import Node, Pass, Tensor
from tapecheck.autograd.reducer import Arming, Check
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.gaps import UNSEEN_CONFIGURATION, Gap, GapKind
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Model,
    Object,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch.nested_values import parts, tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, is_parameter, named_tensors
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.usage_of_unknowns import is_graphless, known_tensor
from tapecheck.source.module import Site
from tapecheck.source.summaries import imported_names, summary_of

IGNORED = "_ddp_params_and_buffers_to_ignore"


class Member(NamedTuple):
    """A child or a parameter, where a module held it when it was wrapped."""

    owner: ModuleValue
    name: Value
    value: Value


class Sight(NamedTuple):
    """What the run had given up on by some time."""

    gap_counts: Counter[GapKind]
    handed: dict[Tensor, Gap]  # the expected parameters that unseen code had been given
    exposed_graphs: int


class Forward(NamedTuple):
    moment: Moment
    first_node: int  # its place among the tape's nodes
    sight: Sight
    is_compiled: bool


@dataclass
class Result:
    """Of a forward that arms the reducer."""

    outputs: list[Node]
    is_plain: bool  # tensors in tuples, lists and dicts, where the search for them finds them all
    is_hidden: bool  # in an object of the program's own class, where it finds none
    frozen: dict[Tensor, Moment]
    called_at: dict[Value, int]


class Wrapper(Object):
    """`reducer(module, settings, is_supposed)`. A stub tells it of each forward."""

    def __init__(self, call: Call) -> None:
        vm, root = call.vm, call.get(0)
        self.state = runtime(vm)
        self.root = root
        self.wrapped_at = vm.now()
        settings = call.get(1, default=None)  # the object of a framework that holds the switches
        self.configured_at = settings.created if isinstance(settings, Instance) else vm.site
        self.is_supposed = call.get(2, default=False) is True  # a single process would not wrap
        self.is_seen = isinstance(root, ModuleValue)
        self.members = _members(root)
        held = (root, *(member.value for member in self.members))
        self.modules = [value for value in held if isinstance(value, ModuleValue)]
        self.keeps_a_default = False  # of an option that could switch the search on
        self.expected = self._expected(vm)
        self.first_sight = self._sight()
        self.events: list[Check | Arming] = []
        self.forwards: list[Forward] = []
        self.results: dict[int, Result] = {}  # by the time of the arming
        self.sights: dict[Pass, Sight] = {}
        for leaf in self.expected:
            self.state.tape.accumulator(leaf).nested = self._note_backward
        self.state.part(Wrappers).all.append(self)

    @property
    def class_name(self) -> str:
        return self.root.cls.name.rpartition(".")[2] if isinstance(self.root, Instance) else ""

    def _expected(self, vm: Machine) -> list[Tensor]:
        if not isinstance(self.root, ModuleValue):
            return []
        ignored = collect(vm, self.root.attributes.get(IGNORED, ()))
        if ignored.absent != 0 or not all(isinstance(name, str) for name in ignored.items):
            self.is_seen = False
        return [
            leaf
            for name, leaf in named_tensors(vm, self.root)
            if is_parameter(leaf) and leaf.requires_grad
            if not (name in ignored.items if isinstance(name, str) else ignored.items)
        ]

    def _sight(self) -> Sight:
        handed = {leaf: leaf.gap for leaf in self.expected if leaf.gap is not None}
        return Sight(self.state.vm.gaps.counts.copy(), handed, self.state.tape.exposed_graphs)

    def _note_backward(self, backward: Pass) -> None:
        if backward not in self.sights:
            self.sights[backward] = self._sight()

    def attribute(self, vm: Machine, name: str) -> Value:
        return Builtin(getattr(self, f"do_{name}"))

    def do_lose_sight(self, call: Call) -> None:
        self.is_seen = False

    def do_begin_forward(self, call: Call) -> None:
        """`begin_forward(the wrapping module)`."""
        if self.state.tape.recording:
            self.do_check(call)
            is_compiled = isinstance(outer := call.get(0), ModuleValue) and outer.is_compiled
            start = self.events[-1].moment, len(self.state.tape.nodes)
            self.forwards.append(Forward(*start, self._sight(), is_compiled))

    def do_check(self, call: Call) -> None:
        self.events.append(Check(call.vm.now()))

    def do_expect_backward(self, call: Call) -> None:
        """`expect_backward(output, synchronizes, find_unused_parameters, static_graph)`."""
        tape, output = self.state.tape, call.get(0)
        synchronizes, searches, is_static = map(self._switch, call.args[1:])
        if self.state.is_known_to_fail:
            synchronizes, searches, is_static = synchronizes is not False, bool(searches), False
        if None in (synchronizes, searches) or is_static is not False:
            self.is_seen = False
        if not (self.is_seen and synchronizes and tape.recording):
            return
        outputs = [
            edge
            for tensor in tensors_in(output, instances=True)
            if (edge := tensor.node or tensor.accumulator) is not None
        ]
        is_hidden = _hides_its_tensors(output)
        searched = ([] if is_hidden else outputs) if searches else None
        self.events.append(arming := Arming(call.vm.now(), searched))
        self.results[arming.moment.time] = Result(
            outputs,
            all(map(_is_plain, parts(output))),
            is_hidden,
            {p: p.cut.moment for p in self.expected if not p.requires_grad and p.cut is not None},
            {module: module.called_at for module in self.modules},
        )

    def _switch(self, given: Value) -> bool | None:
        if isinstance(value := resolve(given), Unknown):
            if value.prior is MISSING or self.state.vm.gaps.has(UNSEEN_CONFIGURATION):
                return None
            self.keeps_a_default |= self.state.launch is None
            return bool(value.prior) if value.answer is None else value.answer
        return None if isinstance(value, Object) else bool(value)


class Wrappers:
    """Those of one run."""

    def __init__(self) -> None:
        self.all: list[Wrapper] = []


def may_wrap(branch: Site) -> bool:
    summary, imports = summary_of(branch), imported_names(branch.module)
    imported = (imports.get(name, "").rpartition(".")[2] for name in summary.called_names)
    return "DistributedDataParallel" in (*summary.methods, *imported)


def _members(root: Value) -> list[Member]:
    return [
        Member(owner, name, value)
        for _, owner in (root.tree() if isinstance(root, ModuleValue) else ())
        if isinstance(owner, ModuleValue)
        for name, value in owner.members()
        if type(value) is ModuleValue or is_parameter(value)
    ]


def _hides_its_tensors(output: Value) -> bool:
    if type(output) is not Instance or output.contents is not None:
        return False
    return all(
        cls.origin is USER and not (cls.is_open or cls.is_decorated or cls.fields)
        for cls in output.cls.order
    )


def _is_plain(part: Value) -> bool:
    if isinstance(part, Unknown):
        return known_tensor(part) is not None or is_graphless(part)
    if isinstance(part, List):
        return part.absent == 0
    return not isinstance(part, Instance) or part.contents is not None


MODELS: dict[str, Model] = {"tapecheck.reducer": Wrapper}
