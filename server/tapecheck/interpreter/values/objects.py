"""The values that programs compute with.

Numbers, strings, `None`, slices, ranges and tuples stand for themselves. Everything else is an
`Object`, whose methods are the operations that syntax can apply to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum, auto
from types import EllipsisType
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias, TypeGuard, final

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine
    from tapecheck.interpreter.values.gaps import Gap
    from tapecheck.interpreter.values.iterators import Cursor
    from tapecheck.source.module import Site

Constant: TypeAlias = int | float | complex | str | bytes | range | EllipsisType | None
Value: TypeAlias = "Object | Constant | tuple[Value, ...] | slice[Value, Value, Value]"


class Missing(Enum):
    """There is no value at all, not even `None`. A program never gets hold of this."""

    MISSING = auto()


MISSING: Final = Missing.MISSING
# The keyword that stands for arguments we cannot see, as in `f(**unknown)`.
UNSEEN_ARGUMENTS: Final = "**"


class Formula(NamedTuple):
    """How an unknown was computed, such as ("add", x, (1,)) for `x + 1`."""

    operation: str
    subject: Value
    operands: tuple[Value, ...] = ()


NO_FORMULA: Final = Formula("", None)
GUESSED: Final = "guessed"  # what decided a name that was picked from its candidates


class Object:
    """By default an operation is not understood: it is a gap on what it touches."""

    __slots__ = ()

    @property
    def full_name(self) -> str:
        return ""

    @property
    def has_own_equality(self) -> bool:
        """Whether another object may be equal to it."""
        return False

    @property
    def may_swallow_exceptions(self) -> bool:
        """As a context manager."""
        return False

    def class_names(self) -> list[str]:
        """Of a class or an instance: the full names of the class and its bases."""
        return [self.full_name]

    def peek(self, name: str) -> Value | Missing:
        """An attribute that can be read without running anything, or MISSING."""
        return MISSING

    def wrapped(self) -> tuple[Value, ...]:
        """The program's own functions that it stands for, as a property does."""
        return ()

    def held_container(self) -> Object | None:
        """Of an instance of a container's subclass."""
        return None

    def predates(self, time: int) -> bool:
        """Whether it is known to have been made before that step of the run."""
        return False

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        """The attribute, or MISSING when there certainly is none."""
        return vm.unmodelled_attribute(self, name)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        vm.unmodelled(self, value)

    def delete_attribute(self, vm: Machine, name: str) -> None:
        vm.unmodelled(self)

    def call(self, call: Call) -> Value:
        return call.vm.host.call_unknown(Unknown(), call)

    def call_on(self, receiver: Value, call: Call) -> Value:
        """Call it as a method."""
        return self.call(call.after(receiver))

    def item(self, vm: Machine, key: Value) -> Value:
        return vm.unmodelled(self)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        vm.unmodelled(self, value)

    def delete_item(self, vm: Machine, key: Value) -> None:
        vm.unmodelled(self)

    def iterate(self, vm: Machine) -> Cursor:
        return Unknown().iterate(vm)

    def length(self, vm: Machine) -> Value:
        return Unknown()

    def truth(self, vm: Machine) -> bool | Unknown:
        return True

    def contains(self, vm: Machine, value: Value) -> Value:
        return Unknown()

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        """Apply a special method such as `__radd__`, or return MISSING."""
        return MISSING

    def show(self, vm: Machine) -> None:
        """It is turned into text."""

    def overrides(self, other: Value, method: str) -> bool:
        """Whether it is of a subclass of the other's class, with its own such method."""
        return False

    def is_instance(self, class_name: str) -> bool | None:
        """Whether this is of the library class with that full name; None if we cannot tell."""
        return False

    def bind(self, vm: Machine, instance: Value | Missing, owner: Value) -> Value:
        """What a class attribute gives when read from `instance`, or from the class (MISSING)."""
        return self


@final
class Unknown(Object):
    """Something we cannot see. Asking it the same thing twice gives the same answer.

    One without a gap is only data that we do not compute, such as a batch or a formatted string.
    """

    __slots__ = (
        "answer",
        "decided_by",
        "derived",
        "formula",
        "gap",
        "is_guess",
        "name",
        "prior",
        "usage",
        "value",
    )

    def __init__(
        self,
        name: str = "",
        formula: Formula = NO_FORMULA,
        prior: Value | Missing = MISSING,
        gap: Gap | None = None,
    ) -> None:
        self.name = name  # the full name of a library's member, if it is one
        self.formula = formula
        self.gap = gap  # that made it
        self.prior = prior  # the default that the program itself declares
        self.derived: dict[object, Value] = {}
        self.answer: bool | None = None  # its truth, once chosen
        self.value: Value | Missing = MISSING  # the constant it equals, once chosen
        self.decided_by: object = None  # the flip that would choose otherwise
        self.is_guess = False  # chosen without a declared default
        self.usage: object = None  # the host's idea of it

    @property
    def full_name(self) -> str:
        return self.name

    @property
    def has_own_equality(self) -> bool:
        return True

    def derive(self, operation: str, *operands: Value) -> Unknown:
        key: tuple[object, ...] = (operation,)
        for operand in operands:
            key += (operand if is_hashable(operand) else id(operand),)
        if type(known := self.derived.get(key)) is not Unknown:
            known = self.derived[key] = self.giving(operation, *operands)
        return known

    def giving(self, operation: str, *operands: Value) -> Unknown:
        """A new unknown that is computed from this one."""
        return Unknown("", Formula(operation, self, operands), MISSING, self.gap)

    def attribute(self, vm: Machine, name: str) -> Value:
        if self.decided_by is GUESSED and isinstance(self.value, str):
            return vm.attribute(self.value, name)
        if (known := self.derived.get(name, MISSING)) is not MISSING:
            return known
        if self.name:
            known = self.derived[name] = vm.library(f"{self.name}.{name}")
            return known
        return vm.host.unknown_attribute(self, name)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if not vm.host.set_unknown_attribute(self, name, value):
            vm.store(self.derived, name, value)

    def delete_attribute(self, vm: Machine, name: str) -> None:
        self.derived.pop(name, None)

    def delete_item(self, vm: Machine, key: Value) -> None:
        self.set_item(vm, key, Unknown())

    def call(self, call: Call) -> Value:
        return call.vm.host.call_unknown(self, call)

    def item(self, vm: Machine, key: Value) -> Value:
        return vm.host.unknown_item(self, key)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        vm.host.set_unknown_item(self, key, value)

    def iterate(self, vm: Machine) -> Cursor:
        if vm.host.is_computed_data(self):
            vm.chooser.guesses.add(vm.node)  # it may have a single item
        return vm.repeat(lambda: vm.host.part_of(self), self.length(vm))

    def length(self, vm: Machine) -> Value:
        return self.derive("len")

    def truth(self, vm: Machine) -> bool | Unknown:
        return self

    def contains(self, vm: Machine, value: Value) -> Value:
        return self.derive("contains", value)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        return vm.host.operate_on_unknown(self, method, *others)

    def is_instance(self, class_name: str) -> bool | None:
        return None


class NotedNone(Object):
    """`None` as a library gives it, when that library wants to hear how it is used."""

    def truth(self, vm: Machine) -> bool:
        return False

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        if method in ("__eq__", "__ne__") and not isinstance(others[0], Unknown):
            return (bare(others[0]) is None) == (method == "__eq__")
        return MISSING

    def is_instance(self, class_name: str) -> bool:
        return class_name.endswith((".NoneType", ".object"))


def bare(value: Value) -> Value:
    return None if isinstance(value, NotedNone) else value


class Call:
    """The arguments of one call."""

    __slots__ = ("args", "keywords", "vm")

    def __init__(self, vm: Machine, args: list[Value], keywords: dict[str, Value]) -> None:
        self.vm = vm
        self.args = args
        self.keywords = keywords

    def get(
        self, position: int | None, name: str = "", default: Value | Missing = MISSING
    ) -> Value:
        """One argument. Without a default, an absent one is unknown."""
        if position is not None and position < len(self.args):
            return self.args[position]
        if name in self.keywords:
            return self.keywords[name]
        return Unknown() if default is MISSING else default

    def after(self, first: Value) -> Call:
        return Call(self.vm, [first, *self.args], self.keywords)

    def rest(self) -> Call:
        return Call(self.vm, self.args[1:], self.keywords)

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.keywords.values()]


Model = Callable[[Call], Value]


class Builtin(Object):
    """A function that we model. With a `name`, it also serves as that class in `isinstance`."""

    __slots__ = ("functions", "model", "name")

    def __init__(self, model: Model, name: str = "") -> None:
        self.model = model
        self.functions: tuple[Value, ...] = ()  # the program's own functions that it wraps
        self.name = name

    @property
    def full_name(self) -> str:
        return self.name

    def wrapped(self) -> tuple[Value, ...]:
        return self.functions

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "__name__" and self.name:
            return self.name.rpartition(".")[2]
        return vm.library(f"{self.name}.{name}") if self.name else Unknown()

    def call(self, call: Call) -> Value:
        return self.model(call)


class BuiltinMethod(Builtin):
    __slots__ = ()

    def bind(self, vm: Machine, instance: Value | Missing, owner: Value) -> Value:
        return self if instance is MISSING else Bound(self, instance)


class ReceiverMethod(BuiltinMethod):
    """Its model takes the receiver apart from the arguments, which spares copying them."""

    __slots__ = ("method",)

    def __init__(self, method: Callable[[Value, Call], Value]) -> None:
        super().__init__(lambda call: method(call.get(0), call.rest()))
        self.method = method

    def call_on(self, receiver: Value, call: Call) -> Value:
        return self.method(receiver, call)


class Bound(Object):
    __slots__ = ("function", "receiver")

    def __init__(self, function: Object, receiver: Value) -> None:
        self.function = function
        self.receiver = receiver

    def attribute(self, vm: Machine, name: str) -> Value:
        found = self.function.attribute(vm, name)
        return Unknown() if found is MISSING else found

    def call(self, call: Call) -> Value:
        return self.function.call_on(self.receiver, call)


class Raised(Exception):
    """The program raised `value`."""

    def __init__(self, value: Value, site: Site) -> None:
        self.value = value
        self.site = site


class Residue(int):
    """The result of `dividend % modulus`, so that a loop can tell when it will change."""

    dividend: int
    modulus: int


class Quotient(int):
    """Likewise, of `dividend // divisor` in a condition."""

    dividend: int
    divisor: int


class Option(str):
    """The default of a command-line option, which a further run may set to something else."""

    flag: str


class ZeroOption(float):
    """Likewise, of a weight or a rate that is off unless it is given."""

    flag: str


class SingleCount(int):
    """Likewise, of a 1 that may say how often a loop runs."""

    flag: str


def name_of(value: Value) -> str:
    """The full name of a class or of a library's member; empty for other values."""
    return value.full_name if isinstance(value, Object) else ""


def shown(vm: Machine, values: Iterable[Value]) -> Unknown:
    """Their text, which we do not compute."""
    for value in values:
        if isinstance(value, Object):
            value.show(vm)
    return Unknown()


def wrapped_by(value: Value) -> tuple[Value, ...]:
    return value.wrapped() if isinstance(value, Object) else ()


def is_constant(value: Value) -> bool:
    if isinstance(value, Object):
        return False
    if isinstance(value, tuple):
        return len(value) <= 64 and all(
            not isinstance(v, (Object, tuple)) or _is_flat(v) for v in value
        )
    if isinstance(value, slice):
        return _is_flat((value.start, value.stop, value.step))
    return True


def _is_flat(value: Value) -> bool:
    return isinstance(value, tuple) and not any(isinstance(v, (Object, tuple)) for v in value)


def is_hashable(value: Value) -> bool:
    """Whether it may be a key. Deep tuples may not: hashing them can take exponential time."""
    if isinstance(value, tuple):
        return all(_is_flat(v) if isinstance(v, tuple) else is_hashable(v) for v in value)
    return not isinstance(value, slice)


def is_number(value: Value | Missing) -> TypeGuard[int | float]:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def function_of(callee: Value) -> Value:
    """What a bound method calls, or else the value itself."""
    return callee.function if isinstance(callee, Bound) else callee


def is_seen(value: Value) -> bool:
    return not isinstance(value, Unknown)
