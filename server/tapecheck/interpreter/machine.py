"""The state of one run, and the operations that every part of the interpreter shares."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.chooser import Chooser, resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.constants import constant_attribute
from tapecheck.interpreter.values.containers import Container, List
from tapecheck.interpreter.values.gaps import Gap, GapKind
from tapecheck.interpreter.values.iterators import Cursor, Repeating, cursor_over_constant
from tapecheck.interpreter.values.objects import (
    MISSING,
    Call,
    Formula,
    Missing,
    Object,
    Option,
    Raised,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import INSTALLED, USER, Origin
from tapecheck.source.module import Module, Site

if TYPE_CHECKING:
    from tapecheck.interpreter.importing.namespaces import Importer, Namespace
    from tapecheck.interpreter.paths.branches import Branch
    from tapecheck.interpreter.paths.loops import Loop, Pace, Round
    from tapecheck.interpreter.paths.precedents import Precedent
    from tapecheck.interpreter.values.classes import Class
    from tapecheck.interpreter.values.functions import Function

STEPS_BETWEEN_POLLS = 500
ASSUMED_ROUNDS = f"{limits.ASSUMED_LENGTH:,} rounds for a loop of unknown length"
Key = TypeVar("Key")
COUNTERS = frozenset({int, float})


class SeenEnough(Exception):
    """Ends a run whose rest nobody needs."""


class Signal(Enum):
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()


class Moment(NamedTuple):
    """A point on the run's path, in the user's own code."""

    site: Site
    stack: tuple[Site, ...]  # the calls that led here, outermost first
    rounds: tuple[Round, ...]
    time: int
    actor: Value = None  # the library object at work, such as a layer
    origin: Origin = USER  # of the code that is running
    under: tuple[Gap, ...] = ()  # of the unseen contexts, and the changed objects, that it is in

    @property
    def sites(self) -> tuple[Site, ...]:
        return (*self.stack, self.site)

    @property
    def in_library(self) -> bool:
        """Whether the site is a call into a library."""
        return self.origin is not USER


class Host(Protocol):
    """What gives meaning to libraries, and to the use of unknown values."""

    disjoint_classes: frozenset[str]  # no value is an instance of two of these

    @property
    def runtime(self) -> object:
        """What its libraries keep during one run."""

    @property
    def is_recording(self) -> bool:
        """Whether what runs now can add to its history."""

    def is_significant(self, name: str) -> bool:
        """Whether code that uses this attribute or keyword can change the host's history."""

    def hand_over(self, gap: Gap, values: Iterable[Value]) -> None:
        """Code that we do not follow may have changed these in any way."""

    def note_import(self, path: Path) -> None:
        """The script imports one of the user's files, which runs only in part."""

    def is_harmless(self, unknown: Unknown) -> bool:
        """Whether it is known to change nothing that it is given, or that it wraps."""

    def is_computed_data(self, unknown: Unknown) -> bool:
        """Whether it is known to be mere numbers, and so no stream of batches."""

    def imported_by_library(self, importer: Namespace, module: str, level: int, name: str) -> Value:
        """What an import in installed code gives."""

    def call_installed(self, function: Function, call: Call) -> Value: ...
    def guess_key(self, key: Unknown | Option, entries: Mapping[Value, Value]) -> str | None:
        """The entry that this run takes the key to mean, if any. Others may be worth a run."""

    def has_history(self, value: Value) -> bool: ...
    def looked_back(self, since: int) -> bool:
        """Whether a milestone after that time depended on anything from before it."""

    def member(self, full_name: str) -> Value: ...
    def undefined(self, name: str) -> Value: ...
    def library_bases(self, base: Unknown, defined: Iterable[str]) -> list[Value]: ...
    def finish_class(self, cls: Class) -> Class:
        """Do what the metaclass of a library's base would."""

    def call_unknown(self, callee: Unknown, call: Call) -> Value: ...
    def unknown_attribute(self, owner: Unknown, name: str) -> Value: ...
    def set_unknown_attribute(self, owner: Unknown, name: str, value: Value) -> bool: ...
    def unknown_item(self, owner: Unknown, key: Value) -> Value: ...
    def set_unknown_item(self, owner: Unknown, key: Value, value: Value) -> None: ...
    def operate_on_unknown(
        self, operand: Unknown, method: str, *others: Value
    ) -> Value | Missing: ...
    def part_of(self, whole: Unknown) -> Value: ...
    def appended(self, container: List, value: Value) -> None: ...
    def at_import_time(self, action: Callable[[], object]) -> None: ...


class Observer(Protocol):
    def bound(self, target: Site, value: Value) -> None: ...
    def evaluated(self, expression: Site, value: Value) -> None: ...


class Scope:
    __slots__ = ("declared", "names", "parent")

    def __init__(self, names: dict[str, Value], parent: Scope | None) -> None:
        self.names = names
        self.parent = parent
        self.declared: dict[str, dict[str, Value]] | None = None  # by `global` and `nonlocal`


class Frame:
    __slots__ = (
        "call",
        "caller",
        "function",
        "items_yielded",
        "module",
        "namespace",
        "origin",
        "receiver",
        "result",
        "scope",
        "stack",
        "started",
    )

    def __init__(
        self,
        namespace: Namespace,
        scope: Scope,
        stack: tuple[Site, ...],
        function: Function | None = None,
        call: Call | None = None,
    ) -> None:
        """`call` is that of `function`. A comprehension's frame has none."""
        self.namespace = namespace
        self.module = namespace.module
        self.origin = namespace.origin
        self.scope = scope
        self.stack = stack
        self.function = function
        self.call = call
        self.caller: Frame | None = call.vm.frame if call else None
        self.started = call.vm.steps if call else 0
        self.receiver: Value = call.args[0] if call and call.args else None
        self.result: Value = None
        self.items_yielded = 0


# Each handler takes nodes of the type that is its key, which no annotation can say.
Evaluators = Mapping[type, Callable[["Machine", Any], Value]]
Executors = Mapping[type, Callable[["Machine", Any], Signal | None]]


class Machine:
    # Past thirty attributes, Python looks each one up in a dict unless they are slots.
    __slots__ = """frame host importer expressions statements chooser cancelled observer module node
        actor discarded rounds loop active called catching branches gaps under
        moving_guards guard_outcomes in_branch idle_branches closed_latches asked
        import_depth steps _next_poll _library fetches instances effects growth milestones
        precedents foundations has_seen_enough shortened_loops unfailed_tries updates
        pace installed_steps installed_doubts""".split()  # noqa: SIM905

    frame: Frame
    host: Host
    importer: Importer

    def __init__(
        self,
        module: Module,
        expressions: Evaluators,
        statements: Executors,
        chooser: Chooser,
        cancelled: Callable[[], bool],
    ) -> None:
        self.expressions = expressions
        self.statements = statements
        self.chooser = chooser
        self.cancelled = cancelled
        self.has_seen_enough: Callable[[], bool] | None = None  # asked between some statements
        self.observer: Observer | None = None
        self.module = module
        self.node: ast.AST = module.tree
        self.actor: Value = None
        self.discarded: ast.AST | None = None  # the latest expression that stood as a statement
        self.rounds: tuple[Round, ...] = ()
        self.loop: Loop | None = None
        self.pace: Pace | None = None
        self.active: list[Function] = []  # those that are running
        self.called: set[Site] = set()
        self.catching: list[frozenset[str]] = []  # exception names, for each open `try`
        self.branches: dict[Site, Branch] = {}  # those that the run has come to
        self.gaps = chooser.gaps
        self.shortened_loops: dict[Site, None] = {}  # some of whose rounds were not run
        self.precedents: dict[object, Precedent] = {}  # how each loop went when it last ran
        self.unfailed_tries: dict[Site, None] = {}  # no handler of these ran
        self.under: tuple[Gap, ...] = ()
        self.moving_guards: dict[Site | None, set[object]] = {}  # those that each loop changes
        self.guard_outcomes: set[tuple[object, bool]] = set()
        self.in_branch = False  # a condition is being evaluated for an `if` or a `while`
        self.idle_branches: set[ast.AST] = set()
        self.closed_latches: set[object] = set()
        self.asked: dict[object, tuple[Unknown, bool]] = {}  # guessed conditions, by their words
        self.import_depth = 0  # modules whose top-level statements are running
        self.steps = 0
        self.installed_steps = 0  # those among them that calls into installed code took
        self.installed_doubts = 0  # conditions that were guessed there
        self._next_poll = STEPS_BETWEEN_POLLS
        self._library: dict[str, Value] = {}
        # Counters by which loops tell what a round did. The host advances the last five.
        self.fetches = 0  # items taken from containers
        self.instances = 0
        self.effects = 0  # changes to anything but numbers and strings
        self.foundations = 0  # new things that the host's history can start from, such as layers
        self.growth = 0  # additions to the host's history
        self.milestones = 0  # events that a loop must repeat to show all it can do
        self.updates = 0  # events that it must show twice, however seldom they come

    def evaluate(self, node: ast.expr) -> Value:
        self.steps += 1
        return self.expressions[type(node)](self, node)

    def execute(self, body: list[ast.stmt]) -> Signal | None:
        for statement in body:
            self.steps += 1
            if self.steps > self._next_poll:
                self.tick(0)
            signal = self.statements[type(statement)](self, statement)
            if signal is not None:
                return signal
        return None

    def tick(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > self._next_poll:
            self._next_poll = self.steps + STEPS_BETWEEN_POLLS
            if self.cancelled():
                raise limits.Cancelled
            if self.has_seen_enough is not None and steps:
                self._next_poll = self.steps  # so that the next statement asks
            elif self.has_seen_enough is not None and self.has_seen_enough():
                raise SeenEnough
            if self.steps - min(self.installed_steps, 2 * limits.INSTALLED_STEPS) > limits.STEPS:
                raise limits.LimitReached(f"{limits.STEPS:,} steps")

    def at(self, node: ast.AST) -> None:
        """Say which syntax is responsible for what happens next."""
        frame = self.frame
        if frame.origin is USER:
            self.node = node
            self.module = frame.module

    @property
    def site(self) -> Site:
        return Site(self.module, self.node)

    def now(self) -> Moment:
        self.steps += 1
        stack, origin = self.frame.stack, self.frame.origin
        return Moment(self.site, stack, self.rounds, self.steps, self.actor, origin, self.under)

    @contextmanager
    def inside(self, wrappers: tuple[Gap, ...]) -> Iterator[None]:
        under, self.under = self.under, self.under + wrappers
        try:
            yield
        finally:
            self.under = under

    def gap(self, kind: GapKind, subject: str = "", cause: Gap | None = None) -> Gap:
        """Give up at the present place."""
        return self.gaps.note(Gap(kind, self.site, subject, cause))

    def unknown(self, kind: GapKind, subject: str = "") -> Unknown:
        return Unknown(gap=self.gap(kind, subject))

    def unmodelled(self, *touched: Value) -> Unknown:
        """The result of an operation on these that we have no model of."""
        self.host.hand_over(gap := self.gap(gaps.UNMODELLED), touched)
        return Unknown(gap=gap)

    def unmodelled_attribute(
        self, owner: Value, name: str, kind: GapKind = gaps.UNMODELLED, subject: str = ""
    ) -> Unknown:
        """Calling it is a gap on its owner."""
        return Unknown(formula=Formula("attribute", owner, (name,)), gap=self.gap(kind, subject))

    def missing_attribute(self, owner: Value, name: str) -> Unknown:
        self.fail("AttributeError")
        return self.unmodelled_attribute(owner, name, gaps.MISSING_ATTRIBUTE, name)

    def library(self, full_name: str) -> Value:
        if (known := self._library.get(full_name, MISSING)) is MISSING:
            known = self._library[full_name] = self.host.member(full_name)
        return known

    def call(self, callee: Value, *args: Value, **keywords: Value) -> Value:
        return self.apply(callee, Call(self, list(args), keywords))

    def apply(self, callee: Value, call: Call) -> Value:
        return (callee if isinstance(callee, Object) else Unknown()).call(call)

    def call_method(self, owner: Value, name: str, /, *args: Value, **keywords: Value) -> Value:
        return self.apply(self.attribute(owner, name), Call(self, list(args), keywords))

    def find_attribute(self, owner: Value, name: str) -> Value | Missing:
        if isinstance(owner, Object):
            return owner.attribute(self, name)
        return constant_attribute(self, owner, name)

    def attribute(self, owner: Value, name: str) -> Value:
        found = self.find_attribute(owner, name)
        return self.missing_attribute(owner, name) if found is MISSING else found

    def iterate(self, value: Value) -> Cursor:
        if value is None:
            self.gap(gaps.PYTHON_ERROR, "TypeError")
        return value.iterate(self) if isinstance(value, Object) else cursor_over_constant(value)

    def repeat(self, make_item: Callable[[], Value], length: Value) -> Cursor:
        return Repeating(make_item, self.settle_length(length))

    def settle_length(self, length: Value) -> int:
        if not isinstance(resolve(length), int):
            self.gap(gaps.DETAIL_LIMIT, ASSUMED_ROUNDS)
        return self.chooser.settle_length(length)

    def truth(self, value: Value, wanted: bool = True) -> bool:
        """Decide a condition. `wanted` is the answer to take where nothing says otherwise."""
        known = value.truth(self) if isinstance(value, Object) else bool(value)
        if isinstance(known, bool):
            return known
        if self.frame.origin is INSTALLED and self.chooser.is_worth_flipping and _is_guess(known):
            self.doubt_installed_code()
        return self.chooser.decide(known, wanted)

    def doubt_installed_code(self) -> None:
        """The rest of the present call into a library hangs on a guess."""
        self.installed_doubts += 1
        if (gap := self.gap(gaps.UNSURE_LIBRARY)) not in self.under:
            self.under += (gap,)

    def fail(self, exception: str) -> Unknown:
        """Raise a built-in exception if the program expects it.

        Otherwise our picture of the program is likelier wrong than the program, so carry on.
        """
        result = self.unknown(gaps.PYTHON_ERROR, exception)
        if any(exception in names for names in self.catching):
            raise Raised(Unknown(f"builtins.{exception}"), self.site)
        if self.frame.origin is INSTALLED:
            self.doubt_installed_code()
        return result

    def store(self, names: dict[Key, Value], key: Key, value: Value) -> None:
        if isinstance(value, Container) or (
            key in names and isinstance(names[key], (Object, tuple))
        ):
            self.effects += 1
        names[key] = value
        if self.loop is not None and type(value) in COUNTERS:
            self.loop.counters[id(names), key] = names


def _is_guess(condition: Unknown) -> bool:
    """What a program passes to a library is not `None`, unless that is its default."""
    match condition.formula:
        case Formula("not", Unknown() as subject):
            return _is_guess(subject)
        case Formula("eq", Unknown() as subject, [None]):
            return subject.prior is not MISSING
    return resolve(condition) is condition
