"""Python's built-in functions."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable

from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.execution.class_definitions import make_class
from tapecheck.interpreter.importing.import_time_dicts import new_dict, run_registrations
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import (
    Class,
    ClassLevel,
    Instance,
    Property,
    Super,
    contents_of,
)
from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.containers import Container, List, as_tuple, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.iterators import (
    Counting,
    Generating,
    Walking,
    Zipping,
    drain,
    range_length,
)
from tapecheck.interpreter.values.objects import (
    MISSING,
    Bound,
    Builtin,
    Call,
    Model,
    Object,
    Raised,
    SingleCount,
    Unknown,
    Value,
    is_constant,
    is_hashable,
    is_number,
    is_seen,
    name_of,
    shown,
)
from tapecheck.interpreter.values.origins import INSTALLED, USER
from tapecheck.interpreter.values.sets import Set
from tapecheck.libraries.torch import syntax_clues

NAMES = frozenset(dir(builtins))
ONLY_READING = ("bin", "chr", "hash", "hex", "input", "oct", "open", "ord")
SHOWING = ("ascii", "format", "print", "repr")
ABSTRACT_CLASSES = {
    "Sequence": (tuple, str, range),
    "Iterable": (tuple, str, range),
    "Number": (int, float),
    "Real": (int, float),
    "Integral": (int,),
}


def _length(call: Call) -> Value:
    value = call.get(0)
    if isinstance(value, Object):
        return resolve(value.length(call.vm))
    if isinstance(value, range):
        return range_length(value)
    return len(value) if isinstance(value, (tuple, str, bytes)) else Unknown()


def _range(call: Call) -> Value:
    vm, bounds = call.vm, [resolve(value) for value in call.args[:3]] or [Unknown()]
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not (isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)):
        if vm.frame.origin is USER:
            vm.chooser.guesses.add(vm.node)
            vm.chooser.has_guessed = True
        start = start if isinstance(start, int) else 0
        step = step if isinstance(step, int) else 1
        if step < 0:
            start = vm.settle_length(bounds[0])
            stop = stop if isinstance(stop, int) else 0
        elif not isinstance(stop, int):
            stop = max(vm.settle_length(stop), start + 1)
    elif type(stop) is SingleCount and vm.frame.origin is USER:
        # Only a second round shows what a loop around a backward reuses.
        if isinstance((loop := vm.site.parent).node, ast.For) and syntax_clues.differentiates(loop):
            vm.chooser.suggest_repeating(stop, loop)
    return range(start, stop, step or 1)


def is_instance(vm: Machine, value: Value, kind: Value) -> Value:
    if isinstance(kind, tuple):
        answers = [is_instance(vm, value, one) if is_hashable(one) else Unknown() for one in kind]
        if any(answer is True for answer in answers):
            return True
        return next((answer for answer in answers if answer is not False), False)
    value, name = resolve(value), name_of(kind)
    if isinstance(value, Unknown):
        if vm.frame.origin is INSTALLED and (name == "torch.Tensor" or vm.host.has_history(value)):
            if not vm.host.has_history(value):
                vm.doubt_installed_code()
            return name == "torch.Tensor"
        answer = value.derive("isinstance", kind)
        if vm.frame.origin is INSTALLED:
            answer.prior = False  # the plain case is likelier than any that a library allows for
        return answer
    if isinstance(kind, Class) and isinstance(value, Instance) and kind in value.cls.order:
        return True
    if isinstance(value, Class) and (name == "builtins.type" or kind is value.metaclass):
        return True
    if isinstance(kind, Class) and _may_accept_strangers(kind):
        return Unknown()
    if isinstance(kind, Class) and isinstance(value, Instance):
        return False
    if not name:
        return Unknown()
    if isinstance(value, Object):
        known = value.is_instance(name)
        return Unknown() if known is None else known
    short = name.rpartition(".")[2]
    real = vars(builtins).get(short) if name.startswith("builtins.") else None
    return isinstance(value, real if isinstance(real, type) else ABSTRACT_CLASSES.get(short, ()))


def _may_accept_strangers(cls: Class) -> bool:
    """It may go by a value's attributes, or other classes may have been registered with it."""
    return (
        any(base.endswith(".Protocol") for base in cls.foreign_bases)
        or (cls.gap is not None and "abc.ABC" in cls.foreign_bases)
        or "__subclasshook__" in cls.attributes
        or (isinstance(cls.metaclass, Class) and "__instancecheck__" in cls.metaclass.attributes)
    )


def _is_subclass(call: Call) -> Value:
    cls, base = call.get(0), call.get(1)
    if not isinstance(cls, Class):
        return Unknown()
    bases = base if isinstance(base, tuple) else (base,)
    if any(each in cls.order or name_of(each) in cls.foreign_bases for each in bases):
        return True
    return not all(isinstance(each, Class) for each in bases) and Unknown()


def _new_object(call: Call) -> Value:
    cls = call.get(0)
    return cls.instance_type(call.vm, cls) if isinstance(cls, Class) else call.vm.unmodelled()


def _construct(call: Call) -> Value:
    if isinstance(cls := call.get(0), Class):
        return cls.construct(call.rest())
    return call.vm.unmodelled(*call.values)


def _subclasses(call: Call) -> Value:
    """Importing is lazy, so those that nothing has named are defined now."""
    if not isinstance(cls := call.get(0), Class) or cls.definition is None:
        return call.vm.unknown(gaps.UNMODELLED)
    run_registrations(call.vm, "")
    return List(cls.subclasses)


def _type(call: Call) -> Value:
    if len(call.args) == 3:
        made = make_class(call.after(None))
        return call.vm.host.finish_class(made) if isinstance(made, Class) else made
    if isinstance(value := resolve(call.get(0)), Instance):
        return value.cls
    if not isinstance(value, Object):
        plain = next(kind for kind in type(value).__mro__ if kind.__module__ == "builtins")
        return call.vm.library(f"builtins.{plain.__name__}")
    if isinstance(value, Container):
        module = "collections" if value.kind == "deque" else "builtins"
        return call.vm.library(f"{module}.{value.kind}")
    return call.vm.attribute(value, "__class__")


def _on_contents(method: str) -> Model:
    """A method of `dict`, applied to an instance of a subclass."""
    return lambda call: call.vm.apply(
        call.vm.attribute(contents_of(call.get(0)), method)
        if isinstance(contents_of(call.get(0)), Dict)
        else call.vm.unmodelled(call.get(0)),
        call.rest(),
    )


def _super(call: Call) -> Value:
    frame = call.vm.frame
    after = call.get(0, default=frame.function.owner if frame.function else None)
    receiver = call.get(1, default=frame.receiver)
    if isinstance(after, Class) and isinstance(receiver, (Instance, Class)):
        return Super(after, receiver)
    return call.vm.unknown(gaps.UNMODELLED)


def _dict(call: Call) -> Value:
    result = Dict() if call.values else new_dict(call.vm)
    result.do_update(call)
    return result


def _from_keys(call: Call) -> Value:
    result, keys = Dict(), collect(call.vm, call.get(0))
    for key in keys.items:
        result.set_item(call.vm, key, call.get(1, default=None))
    result.leave_out(keys.absent)
    return result


def _iterate(call: Call) -> Value:
    return call.vm.unmodelled(*call.args) if call.args[1:] else call.vm.iterate(call.get(0))


def _power(call: Call) -> Value:
    if len(call.args) != 2 or call.keywords:
        return call.vm.unmodelled(*call.values)
    return arithmetic.binary(call.vm, "pow", call.args[0], call.args[1])


def _set(call: Call) -> Value:
    result = Set(kind="set")
    result.do_extend(Call(call.vm, [call.get(0, default=())], {}))
    return result


def _listed(call: Call) -> List:
    return collect(call.vm, call.get(0, default=()))


def _keeping_unknown(model: Model) -> Model:
    """A copy of an unknown sequence has its length and its items."""
    return lambda call: (
        call.args[0] if isinstance(call.get(0, default=None), Unknown) else model(call)
    )


def _enumerate(call: Call) -> Value:
    start = call.get(1, "start", 0)
    numbers = Counting(start if isinstance(start, int) else 0, 1, None)
    return Zipping([numbers, call.vm.iterate(call.get(0, "iterable"))], tuple)


def _map(call: Call) -> Value:
    vm, function, site = call.vm, call.get(0), call.vm.site

    def apply(items: list[Value]) -> Value:
        consumer, (vm.module, vm.node) = vm.site, site
        result = vm.call(function, *items)
        vm.module, vm.node = consumer
        return result

    return Zipping([vm.iterate(value) for value in call.args[1:]], apply)


def _filter(call: Call) -> Value:
    vm, keep, items = call.vm, call.get(0), collect(call.vm, call.get(1))
    cursor = Walking(items.items, items.absent == 0)
    kept = (v for v in drain(vm, cursor) if vm.truth(v if keep is None else vm.call(keep, v)))
    return Generating(kept, cursor)


def _reversed(call: Call) -> Value:
    if isinstance(value := call.get(0), range):
        return call.vm.iterate(value[::-1])
    items = collect(call.vm, value)
    return Walking(items.items[::-1], items.absent == 0)


def _sorted(call: Call) -> Value:
    items = _listed(call)
    items.do_sort(call)
    return items


def _next(call: Call) -> Value:
    vm, iterator = call.vm, call.get(0)
    if isinstance(iterator, Instance):
        return vm.call_method(iterator, "__next__")
    if isinstance(iterator, Unknown):
        return vm.host.part_of(iterator)
    item = (cursor := vm.iterate(iterator)).next(vm)
    if isinstance(vm.node, ast.Call) and cursor.made_by in vm.node.args:
        cursor.close(vm)
    if item is not MISSING:
        return item
    return call.args[1] if len(call.args) > 1 else vm.fail("StopIteration")


def _sum(call: Call) -> Value:
    items, total = _listed(call), call.get(1, "start", 0)
    for item in items.items or [Unknown()] * (items.absent != 0):
        total = arithmetic.binary(call.vm, "add", total, item)
    return Unknown() if items.absent != 0 and is_constant(total) else total


def _extreme(choose: Callable[..., Value]) -> Model:
    def model(call: Call) -> Value:
        items = _listed(call) if len(call.args) == 1 else List(map(resolve, call.args))
        vm, key = call.vm, call.keywords.get("key")
        if not items.size() and items.absent == 0:
            return call.get(None, "default")
        keys = items.items if key is None else [vm.call(key, item) for item in items.items]
        if keys and items.absent == 0 and all(map(is_number, keys)):
            return items.items[keys.index(choose(keys))]
        if items.items and all(isinstance(v, Object) and is_seen(v) for v in items.items):
            if len(set(map(vm.host.has_history, items.items))) > 1:
                return items.some(vm)
            if key is None or vm.host.has_history(items.items[0]):
                return items.items[0]  # any is one that could be taken
        return items.some(vm) if key is not None else Unknown()

    return model


def _quantifier(combine: Callable[..., bool]) -> Model:
    def model(call: Call) -> Value:
        items = _listed(call)
        if items.absent != 0 or any(isinstance(item, Unknown) for item in items.items):
            return Unknown()
        return combine(call.vm.truth(item) for item in items.items)

    return model


def folding(function: Callable[..., Value]) -> Model:
    """A function of the standard library that is quick and has no effects."""

    def model(call: Call) -> Value:
        args = [resolve(value) for value in call.args]
        if args and isinstance(args[0], Object):
            result = args[0].operate(call.vm, f"__{function.__name__}__")
            if result is not MISSING:
                return result
            if isinstance(args[0], Unknown):
                keeps = function is int  # so that `range(int(n))` and `n` agree
                return args[0] if keeps else args[0].derive(function.__name__, *args[1:])
        if call.keywords or not all(isinstance(value, (int, float, str)) for value in args):
            return Unknown()
        try:
            return (
                Unknown() if function is round and args[1:] else bounded(call.vm, function(*args))
            )
        except (ArithmeticError, TypeError, ValueError):
            return Unknown()

    return model


def _callable(call: Call) -> Value:
    value = call.get(0)
    if isinstance(value, Unknown):
        return value.derive("callable")
    if isinstance(value, Instance):
        return value.is_open or value.cls.find("__call__") is not MISSING
    return isinstance(value, (Function, Builtin, Bound, Class))


def _identity(call: Call) -> Value:
    """Equal for the same object, and for no other."""
    return id(value) if isinstance(value := call.get(0), Object) and is_seen(value) else Unknown()


def _truth(call: Call) -> Value:
    value = call.get(0, default=False)
    return value.truth(call.vm) if isinstance(value, Object) else bool(value)


def some_text(call: Call) -> Value:
    """It is neither empty nor `None`."""
    (text := Unknown()).answer = True
    return text


def leave(call: Call) -> Value:
    raise Raised(Unknown("builtins.SystemExit"), call.vm.site)


_MODELS: dict[str, Model] = {
    "divmod": lambda call: tuple(
        arithmetic.binary(call.vm, name, call.get(0), call.get(1)) for name in ("floordiv", "mod")
    ),
    "id": _identity,
    "abs": folding(abs),
    "all": _quantifier(all),
    "any": _quantifier(any),
    "bool": _truth,
    "callable": _callable,
    "classmethod": lambda call: ClassLevel(call.get(0), takes_class=True),
    "dict": _dict,
    **{f"dict.{name}": _on_contents(name) for name in ("__getitem__", "__setitem__", "get")},
    "dict.fromkeys": _from_keys,
    "enumerate": _enumerate,
    "exit": leave,
    "filter": _filter,
    "float": folding(float),
    "frozenset": _set,
    "int": folding(int),
    "isinstance": lambda call: is_instance(call.vm, call.get(0), call.get(1)),
    "issubclass": _is_subclass,
    "iter": _keeping_unknown(_iterate),
    "len": _length,
    "list": _keeping_unknown(_listed),
    "map": _map,
    "max": _extreme(max),
    "min": _extreme(min),
    "next": _next,
    "object.__new__": _new_object,
    "pow": _power,
    "property": lambda call: Property(
        call.get(0, "fget"), call.get(1, "fset", None), call.get(2, "fdel", None)
    ),
    "quit": leave,
    "range": _range,
    "reversed": _keeping_unknown(_reversed),
    "round": folding(round),
    "set": _set,
    "slice": lambda call: slice(*call.args) if 1 <= len(call.args) <= 3 else Unknown(),
    "sorted": _keeping_unknown(_sorted),
    "staticmethod": lambda call: ClassLevel(call.get(0), takes_class=False),
    "str": folding(str),
    "sum": _sum,
    "super": _super,
    "tuple": _keeping_unknown(lambda call: as_tuple(_listed(call))),
    "type": _type,
    "type.__call__": _construct,
    "type.__init__": lambda call: None,
    "type.__new__": make_class,
    "type.__subclasses__": _subclasses,
    "zip": lambda call: Zipping([call.vm.iterate(value) for value in call.args], tuple),
    **dict.fromkeys(SHOWING, lambda call: shown(call.vm, call.args)),
    **dict.fromkeys(ONLY_READING, lambda call: Unknown()),
}
MODELS = {f"builtins.{name}": model for name, model in _MODELS.items()}
