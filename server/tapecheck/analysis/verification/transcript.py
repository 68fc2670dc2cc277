"""Runs a program on a forgiving tape, and writes down each use that it makes of a tensor.

The tape sees measured operations. This adds every other use, such as a `print`, a condition or a
call of unseen code, and learns which names held each tensor.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tapecheck.analysis import runs
from tapecheck.analysis.outcomes import Witness
from tapecheck.analysis.programs import Reader
from tapecheck.analysis.runs import Run
from tapecheck.analysis.verification.forgiving import Event, ForgivingTape
from tapecheck.analysis.verification.numbering import GRADIENT, Reading, literals, taint_of
from tapecheck.autograd.graph import Tensor
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.classes import Class, Instance
from tapecheck.interpreter.containers import Container
from tapecheck.interpreter.expressions import EXPRESSIONS, observed
from tapecheck.interpreter.functions import Function
from tapecheck.interpreter.loops import Pace
from tapecheck.interpreter.machine import Frame
from tapecheck.interpreter.values import Bound, Builtin, Unknown, Value
from tapecheck.models.runtime import is_plain, known_tensor, parts
from tapecheck.source.module import Module, Site, last_name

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
BOUND_TO_THE_TENSOR = frozenset({"retain_grad", "register_hook"})


class Holder(NamedTuple):
    """A variable or, without a path, an attribute of that name on any object."""

    name: str
    path: Path | None = None
    function: str = ""  # empty for a global, and for a variable of an enclosing function


class Transcript:
    def __init__(self, run: Run, tape: ForgivingTape) -> None:
        self.run = run
        self.tape = tape
        self.numbers = tape.numbers
        self.evaluated_nodes: set[ast.AST] = set()
        self.constructions: set[ast.AST] = set()  # the calls that built an object
        self.functions: set[ast.AST] = set()  # the expressions that gave one of the program's
        self.has_written_a_lost_array = False
        self.holders: dict[Value, set[Holder]] = {}
        self.returned: set[Value] = set()
        self._values: dict[tuple[Frame, ast.AST], Value] = {}  # the latest of each expression
        self._readings: dict[tuple[Frame, ast.AST], tuple[Reading, ...]] = {}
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
        self.evaluated_nodes.add(node)
        self._values[frame, node] = value
        if _is_a_function(value):
            self.functions.add(node)
        self._note_holder(expression, value)
        if isinstance(node, OPERATIONS):
            self._finish(node, value)
        elif isinstance(node, ast.Attribute) and node.attr == "grad":
            self._spread(value, GRADIENT, (), may_alias=False)
        user = _user_of(expression.module, node)
        if isinstance(user, OPERATIONS):
            if node is _operands(user)[-1]:
                self._operate(user)
        elif isinstance(user, ast.Attribute) and isinstance(user.ctx, ast.Store):
            if not isinstance(value, Instance):
                self._change(value, f"set {user.attr}")
        elif user and (not isinstance(user, PASSING) or self._is_shown(expression.at(user))):
            readings = self._use((type(user).__name__,), [value])
            if isinstance(user, (ast.Return, ast.Yield)):
                self.returned.update(reading.subject for reading in readings)
        if isinstance(value, Instance) and isinstance(user, ast.Attribute):
            self._objects[value] = None

    def finish(self) -> None:
        """What outlives the run can be read by the next cell, or by a caller."""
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
                function = getattr(scope_of(site).node, "name", "") if is_own else ""
                holder = Holder(node.id, site.module.path, function)
            for subject in subjects:
                self.holders.setdefault(subject, set()).add(holder)

    def _value_of(self, node: ast.AST) -> Value:
        frame = self.run.vm.frame
        while isinstance(node, ast.BinOp) and (frame, node) not in self._values:
            node = node.left  # the inner links of a chain are not evaluated on their own
        return self._values.get((frame, node))

    def _use(
        self, label: tuple[object, ...], values: list[Value], instances: bool = False
    ) -> tuple[Reading, ...]:
        subjects = [s for value in values for s in self.numbers.subjects(value, instances)]
        readings = self.tape.read(subjects)
        if readings or any(isinstance(value, Container) for value in values):
            constants = literals(part for value in values for part in parts(value))
            differentiates = label[0] in ("grad", "backward")
            self.events.append(Event((*label, *constants), readings, differentiates))
        return readings

    def _operate(self, node: ast.AST) -> None:
        """All of its operands are evaluated, and it is about to read them."""
        frame, name = self.run.vm.frame, _name(node)
        values = [self._value_of(operand) for operand in _operands(node)]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            values[0] = self._value_of(node.func.value)
        first = values[0]
        if isinstance(node, ast.Subscript) and isinstance(first, (Tensor, Container, tuple)):
            values = values[1:]  # a view reads nothing, and a container only hands its item on
        if name in SAME_VALUES and known_tensor(first) is not None:
            return
        is_unseen = isinstance(node, ast.Call) and not self._calls_the_program(node)
        if isinstance(node, ast.Call) and name in SHARING:
            self._number_arrays(node)
        if isinstance(node, ast.Call) and isinstance(self._value_of(node.func), Class):
            self.constructions.add(node)
        self._readings[frame, node] = self._use((name,), values, instances=is_unseen)
        if name in BOUND_TO_THE_TENSOR:
            for subject in self.numbers.subjects(first):
                self.numbers.mark(subject)
        if isinstance(node, ast.Call):
            if is_unseen:
                self._hand_over(node, first, self._readings[frame, node])
        elif type(first) is Unknown and not _is_seen_as_tensor(first):
            if isinstance(node, ast.AugAssign) or type(getattr(node, "ctx", None)) is ast.Store:
                self._change(first, name)

    def _number_arrays(self, call: ast.Call) -> None:
        """A tensor is about to share the memory of these, so their later uses matter."""
        for argument in call.args:
            whole = array = self._value_of(argument)
            while type(whole) is Unknown and whole.formula[:1] == ("part",):
                whole = whole.formula[1]
            if type(array) is Unknown and _can_hold_numbers(whole) and not known_tensor(array):
                self.numbers.read(whole)
                self._note_holder(Site(self.run.vm.frame.module, argument), array)

    def _hand_over(self, call: ast.Call, owner: Value, given: tuple[Reading, ...]) -> None:
        """Unseen code may keep what it is given. Called for its effect, it may write an array."""
        is_statement = isinstance(self.run.vm.frame.module.parent(call), ast.Expr)
        is_object = type(owner) is Unknown and not owner.name and not known_tensor(owner)
        if is_object:
            self._absorb(owner, taint_of(given))
        written = [self._value_of(k.value) for k in call.keywords if k.arg == "out"]
        if is_statement and is_object and is_plain(owner):
            written.append(owner)
        elif is_statement and is_object and given:
            self.numbers.share(owner, given)
        elif is_statement and getattr(self._value_of(call.func), "name", "").startswith("numpy."):
            written += map(self._value_of, call.args[:1])
        self.tape.stored = list(given)
        for array in written:
            if type(array) is Unknown and not known_tensor(array):
                self._change(array, "write")

    def _change(self, owner: Value, label: str) -> None:
        """A write that the tape does not see, such as one to an array."""
        if _can_hold_numbers(owner):
            subject = known_tensor(owner) or owner
            if label == "set requires_grad":
                self._use((label,), [subject])
            else:
                written = self.numbers.result(self.tape.stored, False)
                self._note_written(subject)
                self.numbers.write(subject, written)
                self._absorb(owner, written.taint)

    def _note_written(self, array: Value) -> None:
        """The array from a refused conversion is a view, whose writes autograd does not notice."""
        self.numbers.subjects(array)
        reading = self.numbers.read(array)
        self.has_written_a_lost_array |= bool(reading.lost_leaves) and len(reading.memories) > 1

    def _absorb(self, owner: Value, taint: int) -> None:
        """An unseen object may keep what it is given, and so may whatever it is a part of."""
        while taint & ~GRADIENT and type(owner) is Unknown and not owner.name:
            self.numbers.taint(owner, taint & ~GRADIENT)
            owner = owner.formula[1] if owner.formula[:1] in (("attribute",), ("part",)) else None

    def _calls_the_program(self, node: ast.AST) -> bool:
        callee = self._value_of(node.func) if isinstance(node, ast.Call) else None
        return isinstance(getattr(callee, "function", callee), (Function, Instance, Class))

    def _finish(self, node: ast.AST, result: Value) -> None:
        readings = self._readings.pop((self.run.vm.frame, node), ())
        taint, name = self.tape.take_lost(readings), _name(node)
        if not self._calls_the_program(node):
            taint |= GRADIENT if name == "grad" else 0
            may_alias = name not in COPYING and isinstance(node, (ast.Call, ast.Subscript))
            self._spread(result, taint, readings, may_alias)
            if any(keyword.arg == "out" for keyword in getattr(node, "keywords", ())):
                for target in self.numbers.subjects(result):
                    self.numbers.write(target, Reading(None, 0, None, taint, ()))

    def _spread(
        self, result: Value, taint: int, readings: tuple[Reading, ...], may_alias: bool
    ) -> None:
        """Number what the tape has not, and pass the taint on."""
        given = {reading.subject for reading in readings}
        for part in parts(result) if readings or taint else ():
            subject = known_tensor(part) or part
            if not _can_hold_numbers(subject):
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


def _can_hold_numbers(value: Value) -> bool:
    return isinstance(value, Tensor) or (type(value) is Unknown and not value.name)


def _is_seen_as_tensor(unknown: Unknown) -> bool:
    tensor = known_tensor(unknown)
    return tensor is not None and (unknown.shadow.is_tensor or tensor.needs_grad)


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
    return type(getattr(node, "op", node)).__name__


def transcribe(
    witness: Witness,
    reader: Reader,
    cancelled: Callable[[], bool],
    *,
    refused_at: Site | None = None,
    in_step_with: Transcript | None = None,
) -> Transcript:
    """`in_step_with` makes each loop run as many rounds as it did there."""
    run = runs.start(*witness, reader, cancelled, ForgivingTape)
    tape, vm = run.state.tape, run.vm
    assert isinstance(tape, ForgivingTape)
    tape.refused_at, run.state.around_operations = refused_at, tape.perform
    transcript = vm.observer = Transcript(run, tape)
    vm.expressions = ALL_OBSERVED
    vm.pace = Pace(in_step_with.run.vm.pace if in_step_with else None)
    runs.finish(run, None)
    transcript.finish()
    return transcript
