"""Runs a program on a forgiving tape, and writes down each use that it makes of a tensor.

The tape sees measured operations. This adds every other use, such as a `print`, a condition or a
call of unseen code, and learns which names held each tensor.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tapecheck.autograd.graph import Tensor
from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes.inline_edits import STORABLE
from tapecheck.checks.fixes.verification.forgiving import Event, ForgivingTape
from tapecheck.checks.fixes.verification.unseen_effects import (
    UnseenEffects,
    can_hold_numbers,
    is_array_or_object,
)
from tapecheck.checks.fixes.verification.value_numbering import (
    GRADIENT,
    Reading,
    Subject,
    escape,
    literals,
)
from tapecheck.checks.fixes.verification.visits import Visits
from tapecheck.incremental.programs import Reader
from tapecheck.interpreter.execution.expressions import EXPRESSIONS, observed
from tapecheck.interpreter.machine import Frame, Machine
from tapecheck.interpreter.paths.loops import Pace
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    Bound,
    Builtin,
    Unknown,
    Value,
    function_of,
    is_constant,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.registry import Effect, effect_of
from tapecheck.libraries.torch.nested_values import HOLDERS, parts, tensors_in
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.usage_of_unknowns import is_graphless, known_tensor, usage
from tapecheck.runs import running
from tapecheck.runs.backward_status import SCOPES
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.module import Module, Site, arguments_of, defined_name, is_store, last_name

ALL_OBSERVED = {kind: observed(handler) for kind, handler in EXPRESSIONS.items()}
# These only hand a value on.
PASSING = (
    *(ast.Assign, ast.AnnAssign, ast.NamedExpr, ast.Expr, ast.Attribute, ast.Lambda, ast.withitem),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp),
)
OPERATIONS = (ast.Call, ast.BinOp, ast.AugAssign, ast.Subscript, ast.Compare)
SAME_VALUES = frozenset({"clone", "detach"})
# What these give shares no memory with the tensor.
COPYING = frozenset({"item", "tolist", "float", "int", "len", "size", "dim", "numel", "str"})
SHARING = frozenset({"from_numpy", "as_tensor", "asarray", "from_dlpack", "frombuffer", "Tensor"})
FOLLOWED_LIBRARIES = ("torch.", "copy.")
# Others, such as `max` and `filter`, may give back a tensor of which we only know that it is one.
FOLLOWED_BUILTINS = frozenset(
    {"print", "isinstance", "range", "round", "abs", "bool", "format", "repr", "sum", "len"}
    | {"float", "int", "str", "list", "tuple", "dict", "zip", "enumerate", "reversed"}
)
ABOUT_THE_GRAPH = frozenset({"requires_grad", "grad_fn", "is_leaf", "backward"})
BOUND_TO_THE_TENSOR = frozenset({"retain_grad", "register_hook"})


class Holder(NamedTuple):
    """A variable or, without a path, an attribute of that name on any object."""

    name: str
    path: Path | None = None
    function: str = ""  # empty for a global, and for a variable of an enclosing function


class _Begun(NamedTuple):
    """An operation whose operands are evaluated."""

    readings: tuple[Reading, ...]
    operations: int  # how many the tape had measured by then


class Transcript:
    def __init__(self, run: Run, tape: ForgivingTape) -> None:
        self.run = run
        self.tape = tape
        self.numbers = tape.numbers
        self.visits = Visits()
        self.copied: dict[ast.AST, bool] = {}  # calls of `clone` or `detach`: always on a tensor?
        self.hooks: list[Value] = []
        self.unseen = UnseenEffects(tape)
        self.holders: dict[Subject, set[Holder]] = {}  # filled at the end, from `_held`
        self.returned: set[Subject] = set()
        self.watched: dict[ast.AST, set[Subject]] = {}  # all that these expressions gave
        self._values: dict[tuple[Frame, ast.AST], Value] = {}  # the latest of each expression
        self._begun: dict[tuple[Frame, ast.AST], _Begun] = {}
        self._functions_around: dict[ast.AST, str] = {}
        self._held: dict[Holder, set[Subject]] = {}
        self._operands = cache(_operands)
        self._objects: dict[Instance, None] = {}  # whose attributes the program has used

    @property
    def events(self) -> list[Event]:
        return self.tape.events

    def bound(self, target: Site, value: Value) -> None:
        self._note_holder(target, value)
        if not isinstance(target.node, ast.Name):
            self.tape.stored = list(self.tape.read(self.numbers.subjects(value)))
        if isinstance(target.parent.node, ast.AugAssign):
            self._finish(target.parent.node, value)

    def evaluated(self, expression: Site, value: Value) -> None:
        node, frame = expression.node, self.run.vm.frame
        self.visits.evaluated.add(node)
        self._values[frame, node] = value
        if _is_a_function(value):
            self.visits.functions.add(node)
        elif type(value) is Unknown:
            self.visits.unknowns.add(node)
        elif isinstance(value, Container) and value.absent != 0:
            self.unseen.lose_sight_of(value)
        self._note_holder(expression, value)
        if isinstance(node, OPERATIONS):
            self._finish(node, value)
        elif isinstance(node, ast.Attribute) and node.attr == "grad":
            self._spread(value, GRADIENT, (), may_alias=False)
        if node in self.watched:
            self.watched[node].update(self.numbers.subjects(value))
        user = _user_of(expression.module, node)
        if isinstance(user, ast.Attribute) and user.attr == "_base":
            self._use((user.attr,), [value])
        elif isinstance(user, ast.Attribute) and user.attr in ABOUT_THE_GRAPH:
            self._use(("graph",), [value])
        elif isinstance(user, ast.Match):
            self.unseen.lose_sight_of(value)  # a pattern may capture any part of it
        if isinstance(user, OPERATIONS):
            if node is self._operands(user)[-1]:
                self._operate(user)
        elif isinstance(user, ast.Attribute) and isinstance(user.ctx, ast.Store):
            if user.attr == "requires_grad":
                self._use((user.attr,), [value])
            else:
                self.unseen.write(value, self.tape.stored)
                if (tensor := known_tensor(value)) is not None and user.attr not in (
                    "data",
                    "grad",
                ):
                    self.numbers.mark(tensor)
        elif user and (not isinstance(user, PASSING) or self._is_shown(expression.at(user))):
            readings = self._use((type(user).__name__,), [value])
            if isinstance(user, (ast.Return, ast.Yield)):
                self.returned.update(reading.subject for reading in readings)
                self.visits.returns |= {(c.node, scope_of(expression)) for c in frame.stack[-1:]}
        if isinstance(value, Instance) and isinstance(user, ast.Attribute):
            self._objects[value] = None

    def finish(self) -> None:
        """What outlives the run can be read by the next cell, or by a caller."""
        self.numbers.is_running = False
        for holder, subjects in self._held.items():
            for subject in subjects:
                self.holders.setdefault(subject, set()).add(holder)
        self.visits.called = {site.node for site in self.run.vm.called}
        names = self.run.vm.frame.namespace.scope.names
        self._use(("globals",), [names[name] for name in sorted(names)], instances=True)
        for instance in self._objects:
            self._use(
                ("attributes",), [instance.attributes[n] for n in sorted(instance.attributes)]
            )

    def _is_shown(self, statement: Site) -> bool:
        """A notebook displays the expression that ends a cell."""
        source = statement.module.source
        if source.cells is None or not isinstance(statement.node, ast.Expr):
            return False
        return not isinstance(statement.node.value, ast.Call)

    def _note_holder(self, site: Site, value: Value) -> None:
        node = site.node
        while isinstance(node, ast.Subscript):
            node = node.value
        if not isinstance(node, (ast.Name, ast.Attribute)):
            return
        if subjects := self.numbers.subjects(value):
            holder = Holder(last_name(node))
            if isinstance(node, ast.Name):
                frame = self.run.vm.frame
                is_bound_here = isinstance(site.node, ast.Name) and type(node.ctx) is ast.Store
                is_own = node.id in frame.scope.names or is_bound_here
                is_own &= node.id not in (frame.scope.declared or ())
                function = self._function_around(site) if is_own else ""
                holder = Holder(node.id, site.module.path, function)
            self._held.setdefault(holder, set()).update(subjects)

    def _function_around(self, site: Site) -> str:
        """Each link of a long chain would otherwise climb the whole chain."""
        climbed, known = [], self._functions_around
        for outer in site.ancestors():
            if outer.node in known or isinstance(outer.node, SCOPES):
                break
            climbed.append(outer.node)
        name = known.get(outer.node, defined_name(outer.node))
        known.update(dict.fromkeys(climbed, name))
        return name

    def _value_of(self, node: ast.AST) -> Value:
        frame = self.run.vm.frame
        while isinstance(node, ast.BinOp) and (frame, node) not in self._values:
            node = node.left  # the inner links of a chain are not evaluated on their own
        return self._values.get((frame, node))

    def _use(
        self, label: tuple[object, ...], values: list[Value], instances: bool = False
    ) -> tuple[Reading, ...]:
        found = [part for value in values for part in self.numbers.parts(value, instances)]
        readings = self.tape.read(self.numbers.subjects_among(found))
        if readings or any(isinstance(value, Container) for value in values):
            constants = literals(chain.from_iterable(map(parts, values)) if instances else found)
            differentiates = label[0] in ("grad", "backward", "graph")
            self.events.append(Event((*label, *constants), readings, differentiates))
        return readings

    def _operate(self, node: ast.AST) -> None:
        """All of its operands are evaluated, and it is about to read them."""
        frame, name = self.run.vm.frame, _name(node)
        values = [self._value_of(operand) for operand in self._operands(node)]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            values[0] = self._value_of(node.func.value)
        first = values[0]
        if isinstance(node, ast.Subscript) and isinstance(first, (Tensor, Container, tuple)):
            values = values[1:]  # a view reads nothing, and a container only hands its item on
            if not isinstance(first, Tensor) and not is_constant(values[0]):
                self.unseen.lose_sight_of(first)
                escape(self.tape.stored if isinstance(node.ctx, ast.Store) else ())
        if name in SAME_VALUES:
            is_tensor = known_tensor(first) is not None
            self.copied[node] = self.copied.get(node, True) and is_tensor
            if is_tensor:
                return
        is_unseen = isinstance(node, ast.Call) and not self._calls_the_program(node)
        if isinstance(node, ast.Call) and name in SHARING:
            for argument in node.args:
                self.unseen.share_with_a_tensor(array := self._value_of(argument))
                self._note_holder(Site(frame.module, argument), array)
        readings = self._use((name,), values, instances=is_unseen)
        self._begun[frame, node] = _Begun(readings, self.tape.operations)
        if isinstance(node, ast.Call):
            self._note_call(node, values, readings)
        elif type(first) is Unknown and not _is_seen_as_tensor(first):
            if isinstance(node, ast.AugAssign) or is_store(node):
                self.unseen.write(first, self.tape.stored)

    def _note_call(self, call: ast.Call, values: list[Value], given: tuple[Reading, ...]) -> None:
        callee, name, owner = self._value_of(call.func), _name(call), values[0]
        if isinstance(callee, Class):
            self.visits.constructions.add(call)
        if _may_be_an_empty_sequence(callee):
            escape(given)
        if name.endswith("hook"):
            self.hooks += values[-1:]
        if name in BOUND_TO_THE_TENSOR:
            for subject in self.numbers.subjects(owner):
                self.numbers.mark(subject)
        if type(callee) is not Unknown:
            return
        self.unseen.give([owner, *(v for v in values if isinstance(v, Container))], given)
        written = [self._value_of(k.value) for k in call.keywords if k.arg == "out"]
        if isinstance(self.run.vm.frame.module.parent(call), ast.Expr):  # called for its effect
            written += [owner] if is_graphless(owner) else []
            written += values[1:2] if callee.name.startswith("numpy.") else []
        for array in filter(is_array_or_object, written):
            self.unseen.write(array, given)

    def _may_keep(self, call: ast.Call) -> bool:
        """Whether a call that ran no measured operation may keep a tensor out of our sight."""
        callee = self._value_of(call.func)
        owner = self._value_of(call.func.value) if isinstance(call.func, ast.Attribute) else None
        function = function_of(callee)
        if isinstance(function, Function):
            return function.namespace.origin is not USER
        if isinstance(callee, Class):
            return True  # a base that we do not see, such as `Exception`, may take the arguments
        if known_tensor(owner) is not None:
            return _name(call) not in table.tensor_attribute_names()
        if isinstance(callee, Builtin):
            if callee.name == "torch.save":
                return True  # whether a tensor needs gradients is saved with it
            is_followed = isinstance(owner, (Container, Instance)) or callee.functions
            return not (
                is_followed
                or callee.name.startswith(FOLLOWED_LIBRARIES)
                or effect_of(callee.name) is Effect.NUMBERS
                or callee.name.removeprefix("builtins.") in FOLLOWED_BUILTINS
            )
        return type(callee) is Unknown and effect_of(callee.name) is not Effect.NUMBERS

    def _calls_the_program(self, node: ast.AST) -> bool:
        callee = self._value_of(node.func) if isinstance(node, ast.Call) else None
        return isinstance(function_of(callee), (Function, Instance, Class))

    def _finish(self, node: ast.AST, result: Value) -> None:
        readings, operations = self._begun.pop((self.run.vm.frame, node), _Begun((), 0))
        taint, name = self.tape.take_lost(readings), _name(node)
        taint |= self.unseen.taint_in(map(self._value_of, self._operands(node)))
        taint |= self.unseen.through_files(name, taint) if isinstance(node, ast.Call) else 0
        if isinstance(node, ast.Call):
            self._note_result(node, result, readings, operations != self.tape.operations)
        is_incomplete = isinstance(result, Container) and result.absent != 0
        if is_incomplete or (isinstance(node, ast.BinOp) and is_array_or_object(result)):
            for operand in map(self._value_of, self._operands(node)):  # as in `[x] * unknown`
                self.unseen.lose_sight_of(operand if isinstance(operand, HOLDERS) else None)
        if not self._calls_the_program(node):
            taint |= GRADIENT if name == "grad" else 0
            may_alias = name not in COPYING and isinstance(node, (ast.Call, ast.Subscript))
            self._spread(result, taint, readings, may_alias)
            if isinstance(node, ast.Call) and any(
                keyword.arg == "out" for keyword in node.keywords
            ):
                for target in self.numbers.subjects(result):
                    self.numbers.write(target, Reading(None, 0, None, taint, ()))

    def _note_result(
        self, call: ast.Call, result: Value, given: tuple[Reading, ...], has_operated: bool
    ) -> None:
        visits, callee = self.visits, self._value_of(call.func)
        is_builtin = isinstance(callee, Builtin) and callee.name.startswith("builtins.")
        if tensors_in(result) and not is_builtin:
            visits.tensors.add(call)
        if has_operated and not is_builtin and not _is_a_function(callee):
            visits.measured.add(call)
        if self._calls_the_program(call) and any(isinstance(a, STORABLE) for a in call.args):
            for reading in self.tape.read([t for t in tensors_in(result) if self.numbers.has(t)]):
                reading.memories[0].is_a_result = True
        is_named = isinstance(callee, Builtin) and bool(callee.name)
        if (is_named or not has_operated) and self._may_keep(call):
            escape(given)
            arguments = map(self._value_of, self._operands(call)[1:])
            visits.handed_over |= {v.created.node for v in arguments if isinstance(v, Instance)}

    def _spread(
        self, result: Value, taint: int, readings: tuple[Reading, ...], may_alias: bool
    ) -> None:
        """Number what the tape has not, and pass the taint on."""
        given = {reading.subject for reading in readings}
        for part in parts(result) if readings or taint else ():
            subject = known_tensor(part) or part
            if not can_hold_numbers(subject):
                continue
            if not (self.numbers.subjects(part) and self.numbers.has(subject)):
                # A tensor that torch makes from tensors, unseen by the tape, is like `zeros_like`.
                sources = [r for r in readings if part is not subject or type(part) is Unknown]
                sources = sources or [r for r in readings if type(r.subject) is Unknown]
                self.numbers.derive(subject, sources, may_alias)
            if subject not in given:
                self.numbers.taint(subject, taint)


def _is_a_function(value: Value) -> bool:
    value = value.function if isinstance(value, Bound) else value
    return isinstance(value, Function) or (isinstance(value, Builtin) and bool(value.functions))


def _may_be_an_empty_sequence(callee: Value) -> bool:
    """With a computed number of layers, a `Sequential` may give back what it is given."""
    if not (isinstance(callee, Instance) and callee.cls.derives_from("torch.nn.Sequential")):
        return False
    return all(isinstance(a, ast.Starred) for a in arguments_of(callee.created.node))


def _is_seen_as_tensor(unknown: Unknown) -> bool:
    tensor = known_tensor(unknown)
    return tensor is not None and (usage(unknown).is_tensor or tensor.needs_grad)


def _user_of(module: Module, node: ast.AST) -> ast.AST | None:
    """The syntax that takes this expression's value. None for an arm of `a if c else b`."""
    user = module.parent(node)
    if isinstance(user, (ast.keyword, ast.Starred)):
        return module.parent(user)
    return None if isinstance(user, ast.IfExp) and node is not user.test else user


def _operands(node: ast.AST) -> list[ast.expr]:
    """In the order of their evaluation."""
    match node:
        case ast.Call(callee, args, keywords):
            given = [arg.value if isinstance(arg, ast.Starred) else arg for arg in args]
            return [callee, *given, *(keyword.value for keyword in keywords)]
        case ast.Compare(left, _, comparators):
            return [left, *comparators]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return last_name(node.func).removesuffix("_")
    if isinstance(node, (ast.AugAssign, ast.BinOp, ast.BoolOp, ast.UnaryOp)):
        return type(node.op).__name__
    return type(node).__name__


def _call_began(vm: Machine) -> int:
    frame = vm.frame
    while frame.caller is not None and (frame.origin is not USER or frame.call is None):
        frame = frame.caller
    return frame.started


def transcribe(
    scenario: Scenario,
    reader: Reader,
    cancelled: Callable[[], bool],
    refused_at: frozenset[Site],
    in_step_with: Transcript | None,
    watched: Iterable[ast.AST],
) -> Transcript:
    """`in_step_with` makes each loop run as many rounds as it did there."""
    run = running.start(scenario, reader, cancelled, ForgivingTape)
    tape, vm = run.state.tape, run.vm
    assert isinstance(tape, ForgivingTape)
    tape.refused_at, run.state.around_operations = refused_at, tape.perform
    tape.call_began = partial(_call_began, vm)
    transcript = vm.observer = Transcript(run, tape)
    transcript.watched = {node: set() for node in watched}
    vm.expressions = ALL_OBSERVED
    vm.pace = Pace(in_step_with.run.vm.pace if in_step_with else None)
    running.finish(run, None)
    transcript.finish()
    return transcript
