"""Classes, their instances, and descriptors."""

from __future__ import annotations

from typing import TypeGuard

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import Container, List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function, may_return_true
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.iterators import Counting, Cursor, Zipping
from tapecheck.interpreter.values.objects import (
    MISSING,
    Bound,
    Builtin,
    Call,
    Missing,
    Object,
    ReceiverMethod,
    Unknown,
    Value,
    name_of,
    wrapped_by,
)
from tapecheck.interpreter.values.origins import INSTALLED, STUB, USER
from tapecheck.source.module import Site

CONTAINER_BASES = {"dict": Dict, "OrderedDict": Dict, "defaultdict": Dict, "list": List}
# Bases of the standard library that give their subclasses nothing we could miss.
EMPTY_BASES = frozenset({"object", "ABC", "Generic", "Protocol"})
PLAIN_METACLASSES = ("builtins.type", "abc.ABCMeta")
DESCRIPTIONS = ("__doc__", "__module__", "__qualname__", "__annotations__")


class Class(Object):
    gap: Gap | None = None  # the latest at which code that we do not follow was given it
    is_decorated = False  # by something that we cannot see
    definition: Site | None = None
    module_name = ""
    origin = STUB

    def __init__(self, name: str, bases: list[Value], attributes: dict[str, Value]) -> None:
        self.name = name
        self.attributes = attributes
        self.is_frozen = False  # its instances refuse new values, as named tuples do
        self.fields: list[str] = []  # the annotated names of its body
        self.subclasses: list[Class] = []  # those that have been defined so far
        parents = [base for base in bases if isinstance(base, Class)]
        # Each class keeps its last place, which agrees with C3 on ordinary hierarchies.
        ancestors = [ancestor for parent in parents for ancestor in parent.order]
        self.order: list[Class] = [self, *reversed(dict.fromkeys(reversed(ancestors)))]
        foreign = [name_of(base) for base in bases if not isinstance(base, Class)]
        self.foreign_bases: list[str] = foreign + [n for p in parents for n in p.foreign_bases]
        names = [name.rpartition(".")[2] for name in self.foreign_bases]
        self.is_open = any(n not in EMPTY_BASES and n not in CONTAINER_BASES for n in names)
        self.container_type = next(
            (CONTAINER_BASES[n] for n in names if n in CONTAINER_BASES), None
        )
        self.metaclass: Value = next((p.metaclass for p in parents if p.metaclass), None)
        # Those that decide what an instance's attribute is, even if it has one of that name.
        self.descriptors: set[str] = {
            name
            for name in {*attributes, *(name for parent in parents for name in parent.descriptors)}
            if isinstance(found := self.find(name), Instance)
            and MISSING not in (found.cls.find("__get__"), found.cls.find("__set__"))
        }
        self.instance_type: type[Instance] = next(
            (p.instance_type for p in parents if p.instance_type is not Instance), Instance
        )
        for value in attributes.values():
            if type(value) is Function:
                value.owner = self
            for function in wrapped_by(value):
                if isinstance(function, Function):
                    function.owner = self

    @property
    def full_name(self) -> str:
        return self.name

    @property
    def may_convert_fields(self) -> bool:
        """A library of records may validate or convert what is assigned to them."""
        return self.instance_type is Instance and (self.is_open or self.is_decorated)

    @property
    def is_metaclass(self) -> bool:
        """One that we can follow."""
        return bool(self.foreign_bases) and set(self.foreign_bases) <= set(PLAIN_METACLASSES)

    def complete(self, vm: Machine, metaclass: Value) -> None:
        """Do what Python does once the body has run. An unseen metaclass may wrap any method."""
        if metaclass is not None and name_of(metaclass) not in PLAIN_METACLASSES:
            self.metaclass = metaclass
        if self.metaclass is not None and not _is_followed(self.metaclass):
            self.is_open = True
            gap = vm.gap(gaps.UNSEEN_CONTEXT, name_of(self.metaclass) or "its metaclass")
            for value in self.attributes.values():
                if isinstance(value, Function):
                    value.decorated_by += (gap,)
        for name, value in list(self.attributes.items()):
            if isinstance(value, Instance):
                value.special(vm, "__set_name__", self, name)

    def find(self, name: str, after: Class | None = None) -> Value | Missing:
        order = self.order
        if after is not None and after in order:
            order = order[order.index(after) + 1 :]
        for ancestor in order:
            if name in ancestor.attributes:
                return ancestor.attributes[name]
        return MISSING

    def peek(self, name: str) -> Value | Missing:
        return self.find(name)

    def class_names(self) -> list[str]:
        return [ancestor.name for ancestor in self.order] + self.foreign_bases

    def is_exported_as(self, full_name: str) -> bool:
        """An installed package offers a class under several paths."""
        if self.origin is not INSTALLED:
            return False
        own, other = self.name.split("."), full_name.split(".")
        return (own[0], own[-1]) == (other[0], other[-1])

    def derives_from(self, name: str) -> bool:
        return any(ancestor.name == name for ancestor in self.order)

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if (found := self.find(name)) is not MISSING:
            return found.bind(vm, MISSING, self) if isinstance(found, Object) else found
        if _is_followed(metaclass := self.metaclass):
            if (found := metaclass.find(name)) is not MISSING:
                return found.bind(vm, self, metaclass) if isinstance(found, Object) else found
            if isinstance(fallback := metaclass.find("__getattr__"), Function) and name[:2] != "__":
                return vm.call(fallback, self, name)
        if name == "__name__":
            return self.name.rpartition(".")[2]
        if name == "__class__" and self.metaclass is None and not self.is_open:
            return vm.library("builtins.type")
        if name == "__module__" and self.module_name:
            return self.module_name
        if name == "__init__":
            return Builtin(lambda call: None)
        if name == "__new__" and not self.is_open:
            return vm.library("builtins.object.__new__")
        if name == "__subclasses__":
            return Builtin(lambda call: vm.call(vm.library("builtins.type.__subclasses__"), self))
        if name == "__dict__" and (metaclass is None or _is_followed(metaclass)):
            return Dict(dict(self.attributes))
        if self.is_open:
            return vm.unknown(gaps.UNSEEN_ATTRIBUTE)
        if name in DESCRIPTIONS:
            return Unknown()
        return vm.unknown(gaps.UNMODELLED) if name.startswith("__") else MISSING

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        vm.store(self.attributes, name, value)

    def item(self, vm: Machine, key: Value) -> Value:
        return self

    def call(self, call: Call) -> Value:
        if _is_followed(metaclass := self.metaclass):
            if isinstance(method := metaclass.find("__call__"), Function):
                return method.call_on(self, call)
        return self.construct(call)

    def construct(self, call: Call) -> Value:
        """`type.__call__`."""
        vm, new = call.vm, self.find("__new__")
        is_hidden = isinstance(self.metaclass, Class) and not _is_followed(self.metaclass)
        if new is None or is_hidden or self.find("__getattribute__") is not MISSING:
            return vm.host.call_unknown(vm.unknown(gaps.UNMODELLED, self.name), call)
        made: Value
        if new is not MISSING:
            made = vm.apply((*wrapped_by(new), new)[0], call.after(self))
        elif self.is_metaclass:
            made = vm.apply(vm.library("builtins.type.__new__"), call.after(self))
        else:
            made = self.instance_type(vm, self)
        if isinstance(made, Instance) and self in made.cls.order:
            vm.apply(Super(None, made).attribute(vm, "__init__"), call)
        elif isinstance(made, Class) and made.metaclass is self:
            if isinstance(initialize := self.find("__init__"), Function):
                initialize.call_on(made, call)
        elif isinstance(made, Unknown) and made.gap is not None:
            vm.host.hand_over(made.gap, call.values)  # its `__init__` was not run
        if (finalizer := self.find("__del__")) is not MISSING:
            vm.host.hand_over(vm.gap(gaps.UNMODELLED, f"{self.name}.__del__"), [finalizer])
        return made


def _is_followed(metaclass: Value) -> TypeGuard[Class]:
    return isinstance(metaclass, Class) and metaclass.is_metaclass


class Instance(Object):
    gap: Gap | None = None  # the latest at which code that we do not follow was given it
    stale: set[str]  # with a gap: the attributes that it had then, and has not been given anew
    managed: frozenset[str] = frozenset()  # attributes that no configuration sets

    def __init__(self, vm: Machine, cls: Class) -> None:
        vm.instances += 1
        self.cls = cls
        self.created = vm.site
        self.is_a_librarys_part = vm.frame.origin is INSTALLED  # `created` made the whole
        self.born = vm.steps
        self.attributes: dict[str, Value] = {}
        self.is_open = cls.is_open  # it may have attributes that we never saw set
        self.guessed = Unknown()  # holds what we answered for those
        self.contents: Container | None = cls.container_type() if cls.container_type else None

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        found = self.attributes.get(name, MISSING)
        if found is not MISSING and name not in self.cls.descriptors:
            if self.gap is not None and name in self.stale and _is_setting(found):
                vm.gaps.stale_reads[vm.site] = self.gap
            return found
        if (found := self.cls.find(name)) is not MISSING:
            if self.gap is not None and not isinstance(found, Object):
                vm.gaps.stale_reads[vm.site] = self.gap
            return found.bind(vm, self, self.cls) if isinstance(found, Object) else found
        if (private := _mangled(vm, name)) != name and private in self.attributes:
            return self.attributes[private]
        if name == "__class__":
            return self.cls
        if name == "__dict__":
            return AttributeDict(self)
        if self.contents is not None and name in self.contents.methods:
            if (found := self.method_of_contents(vm, name)) is not MISSING:
                return found
        if (fallback := self.special(vm, "__getattr__", name)) is not MISSING:
            return fallback
        return self.inherited_unknown(vm, name) if self.is_open else MISSING

    def method_of_contents(self, vm: Machine, name: str) -> Value | Missing:
        """Unlike a dict, an `OrderedDict` is filled through its subclass's `__setitem__`."""
        if name == "update" and "collections.OrderedDict" in self.cls.foreign_bases:
            return Builtin(self._update_by_items)
        return MISSING if self.contents is None else self.contents.attribute(vm, name)

    def _update_by_items(self, call: Call) -> None:
        (given := Dict()).do_update(call)
        for key, value in given.entries.items():
            self.set_item(call.vm, key, value)
        if self.contents is not None:
            self.contents.leave_out(given.absent)

    def peek(self, name: str) -> Value | Missing:
        return self.attributes.get(name, MISSING)

    def class_names(self) -> list[str]:
        return self.cls.class_names()

    def predates(self, time: int) -> bool:
        return self.born < time

    def held_container(self) -> Container | None:
        return self.contents

    def bind(self, vm: Machine, instance: Value | Missing, owner: Value) -> Value:
        found = self.special(vm, "__get__", None if instance is MISSING else instance, owner)
        return self if found is MISSING else found

    @property
    def has_own_equality(self) -> bool:
        is_a_value = self.cls.is_frozen or self.contents is not None
        return is_a_value or self.cls.find("__eq__") is not MISSING

    @property
    def may_swallow_exceptions(self) -> bool:
        method = self.cls.find("__exit__")
        if not isinstance(method, Function) or method.namespace.origin is not USER:
            return False
        return may_return_true(method.node)

    def inherited_unknown(self, vm: Machine, name: str) -> Unknown:
        if type(known := self.guessed.derived.get(name)) is not Unknown:
            known = self.guessed.derived[name] = vm.unmodelled_attribute(
                self, name, gaps.UNSEEN_ATTRIBUTE, f"{self.cls.name}.{name}"
            )
        return known

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if self.cls.is_frozen:
            vm.fail("AttributeError")
        elif isinstance(found := self.cls.find(name), Property) and not found.cached:
            if found.setter is not None:
                vm.call(found.setter, self, value)
        elif isinstance(found, Instance) and found.cls.find("__set__") is not MISSING:
            found.special(vm, "__set__", self, value)
        elif name == "__class__":
            if isinstance(value, Class):
                self.cls = value
            else:
                vm.unmodelled(self)
        elif name == "__dict__":
            if isinstance(contents := contents_of(value), Dict):
                self.attributes = contents.as_attributes()
            if not isinstance(contents, Dict) or contents.absent != 0:
                self.override_any(vm)
        elif self.special(vm, "__setattr__", name, value) is MISSING:
            if name in self.cls.fields and self.cls.may_convert_fields:
                vm.unmodelled(*filter(vm.host.has_history, [value]))
            vm.store(
                self.attributes, name if name in self.cls.attributes else _mangled(vm, name), value
            )
            if self.gap is not None:
                self.stale.discard(name)
            if (
                vm.loop is not None
                and isinstance(value, (Object, tuple))
                and vm.host.has_history(value)
            ):
                vm.loop.note_keeper(self, self.born)

    def override_any(self, vm: Machine) -> None:
        """An attribute with a name that we cannot see was set, as from a configuration file."""
        self.is_open = True
        gap = vm.gap(gaps.UNSEEN_CONFIGURATION)
        if not self.managed:
            self.doubt_settings(gap)
        for name, value in [*self.cls.attributes.items(), *self.attributes.items()]:
            if isinstance(value, bool) and name not in self.managed:
                self.attributes[name] = Unknown(prior=value)

    def doubt_settings(self, gap: Gap) -> None:
        self.gap, self.stale = gap, set(self.attributes)

    def delete_attribute(self, vm: Machine, name: str) -> None:
        found = self.cls.find(name)
        if isinstance(found, Property) and found.deleter is not None:
            vm.call(found.deleter, self)
        elif isinstance(found, Instance) and found.cls.find("__delete__") is not MISSING:
            found.special(vm, "__delete__", self)
        elif self.special(vm, "__delattr__", name) is MISSING:
            self.attributes.pop(name, None)

    def special(self, vm: Machine, name: str, *args: Value) -> Value | Missing:
        """Call a special method, or return MISSING if the class has none."""
        method = self.cls.find(name)
        if method is MISSING or not isinstance(method, Object):
            return MISSING
        if isinstance(method, Builtin) and method.name.startswith("builtins.dict."):
            args = (self, *args)
        return vm.call(method.bind(vm, self, self.cls), *args)

    def call(self, call: Call) -> Value:
        if type(method := self.cls.find("__call__")) is ReceiverMethod:
            return method.call_on(self, call)
        if method is MISSING or not isinstance(method, Object):
            return call.vm.host.call_unknown(self.inherited_unknown(call.vm, "__call__"), call)
        return call.vm.apply(method.bind(call.vm, self, self.cls), call)

    @property
    def _inherited(self) -> Object:
        """What answers for the special methods that its class lacks."""
        return self.contents or self.guessed

    def item(self, vm: Machine, key: Value) -> Value:
        if (found := self.special(vm, "__getitem__", key)) is not MISSING:
            return found
        if isinstance(self.contents, Dict) and self.contents.find(key) is MISSING:
            found = self.special(vm, "__missing__", key)
        return self._inherited.item(vm, key) if found is MISSING else found

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        if self.special(vm, "__setitem__", key, value) is MISSING:
            if self.cls.is_open and isinstance(key, str) and key in self.attributes:
                self.attributes[key] = vm.unknown(gaps.UNSEEN_ATTRIBUTE, key)  # it may mirror items
            self._inherited.set_item(vm, key, value)

    def delete_item(self, vm: Machine, key: Value) -> None:
        if self.special(vm, "__delitem__", key) is MISSING:
            self._inherited.delete_item(vm, key)

    def length(self, vm: Machine) -> Value:
        found = self.special(vm, "__len__")
        return self._inherited.length(vm) if found is MISSING else found

    def contains(self, vm: Machine, value: Value) -> Value:
        found = self.special(vm, "__contains__", value)
        return self._inherited.contains(vm, value) if found is MISSING else found

    def iterate(self, vm: Machine) -> Cursor:
        iterator = self.special(vm, "__iter__")
        if isinstance(iterator, Instance) and iterator.cls.find("__next__") is not MISSING:
            return vm.repeat(lambda: iterator._next_item(vm), Unknown())
        if iterator is not MISSING and not isinstance(iterator, Instance):
            return vm.iterate(iterator)
        if self.contents is None and self.cls.find("__getitem__") is not MISSING:
            indices = Counting(0, 1, vm.settle_length(self.length(vm)))
            return Zipping([indices], lambda index: self.item(vm, index[0]))
        return self._inherited.iterate(vm)

    def _next_item(self, vm: Machine) -> Value:
        found = self.special(vm, "__next__")
        return vm.unmodelled(self) if found is MISSING else found

    def truth(self, vm: Machine) -> bool | Unknown:
        for name in ("__bool__", "__len__"):
            if (result := self.special(vm, name)) is not MISSING:
                return result.truth(vm) if isinstance(result, Object) else bool(result)
        return True if self.contents is None else self.contents.truth(vm)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        result = self.special(vm, method, *others)
        if result is MISSING and method == "__ne__":
            if (equal := self.special(vm, "__eq__", *others)) is not MISSING:
                return equal.derive("not") if isinstance(equal, Unknown) else not vm.truth(equal)
        if result is MISSING and self.contents is not None and method.endswith(("add__", "or__")):
            result = self.contents.operate(vm, method, *map(contents_of, others))
            return self if result is self.contents else result
        is_refused = result is not MISSING and name_of(result) == "builtins.NotImplemented"
        return MISSING if is_refused else result

    def show(self, vm: Machine) -> None:
        for name in ("__format__", "__str__", "__repr__"):
            if self.special(vm, name, *[""] * (name == "__format__")) is not MISSING:
                return

    def overrides(self, other: Value, method: str) -> bool:
        if not isinstance(other, Instance) or other.cls not in self.cls.order[1:]:
            return False
        return self.cls.find(method) is not other.cls.find(method)

    def is_instance(self, class_name: str) -> bool | None:
        if class_name in self.cls.foreign_bases or self.cls.derives_from(class_name):
            return True
        if any(base.is_exported_as(class_name) for base in self.cls.order):
            return True
        if self.contents is not None:
            return self.contents.is_instance(class_name)
        is_abstract = class_name.startswith(("collections.", "typing."))
        return None if self.cls.is_open or is_abstract else False


def _is_setting(value: Value) -> bool:
    """A constant, or a switch that has its declared default."""
    return (
        value.prior is not MISSING if isinstance(value, Unknown) else not isinstance(value, Object)
    )


def _mangled(vm: Machine, name: str) -> str:
    """Each class's `self.__name` is an attribute of its own."""
    if name[:2] != "__" or name.endswith("__") or vm.frame.function is None:
        return name
    return f"_{owner.name}{name}" if isinstance(owner := vm.frame.function.owner, Class) else name


def contents_of(value: Value) -> Value:
    """The container inside an instance of a container's subclass, or else the value itself."""
    return value.contents if isinstance(value, Instance) and value.contents else value


class AttributeDict(Dict):
    """An instance's `__dict__`."""

    def __init__(self, instance: Instance) -> None:
        super().__init__(instance.attributes, None if instance.is_open else 0)
        self.instance = instance

    def leave_out(self, count: int | None) -> None:
        self.instance.is_open |= count != 0

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        if isinstance(resolve(key), Unknown):
            self.instance.override_any(vm)
            if isinstance(value, Object) and not isinstance(value, Unknown):
                vm.unmodelled(self.instance, value)
        else:
            super().set_item(vm, key, value)

    def do_update(self, call: Call) -> None:
        super().do_update(call)
        if isinstance(call.get(0, default=None), Unknown):
            self.instance.override_any(call.vm)


class Super(Object):
    def __init__(self, after: Class | None, receiver: Instance | Class) -> None:
        self.after = after
        self.receiver = receiver

    def attribute(self, vm: Machine, name: str) -> Value:
        receiver = self.receiver
        cls = receiver if isinstance(receiver, Class) else receiver.cls
        if self.after is not None and self.after.is_metaclass and isinstance(receiver, Class):
            return self._of_metaclass(vm, self.after, receiver, name)
        if (found := cls.find(name, self.after)) is not MISSING:
            instance = MISSING if receiver is cls else receiver
            return found.bind(vm, instance, cls) if isinstance(found, Object) else found
        if name == "__new__" and (not cls.is_open or cls.instance_type is not Instance):
            return vm.library("builtins.object.__new__")
        if isinstance(receiver, Class):
            is_hook = name == "__init_subclass__"
            return Builtin(lambda call: None) if is_hook else vm.unknown(gaps.UNSEEN_ATTRIBUTE)
        if name == "__init__":
            is_dict = isinstance(receiver.contents, Dict)
            fill = receiver.method_of_contents(vm, "update" if is_dict else "extend")
            return Builtin(
                lambda call: vm.apply(fill, call) if fill is not MISSING and call.values else None
            )
        if name == "__setattr__":
            setter = vm.library("builtins.object.__setattr__")
            return setter if not isinstance(setter, Object) else Bound(setter, receiver)
        if name == "__delattr__":
            return Builtin(
                lambda call: (
                    receiver.attributes.pop(key, None)
                    if isinstance(key := call.get(0), str)
                    else None
                )
            )
        if (found := receiver.method_of_contents(vm, name)) is not MISSING:
            return found
        if name in ("__reduce__", "__reduce_ex__"):
            return Builtin(lambda call: Unknown())
        return receiver.inherited_unknown(vm, f"super().{name}")

    @staticmethod
    def _of_metaclass(vm: Machine, after: Class, receiver: Class, name: str) -> Value:
        """The receiver is a class that it made or, in `__new__`, the metaclass itself."""
        metaclass = receiver.metaclass if _is_followed(receiver.metaclass) else receiver
        if isinstance(found := metaclass.find(name, after), Object):
            return found.bind(vm, MISSING if name == "__new__" else receiver, metaclass)
        if name == "__new__":
            return vm.library("builtins.type.__new__")
        if name == "__init__":
            return Builtin(lambda call: None)
        is_call = name == "__call__"
        return Builtin(receiver.construct) if is_call else vm.unmodelled_attribute(receiver, name)


class Property(Object):
    def __init__(
        self, getter: Value, setter: Value = None, deleter: Value = None, cached: bool = False
    ) -> None:
        self.getter = getter
        self.setter = setter
        self.deleter = deleter
        self.cached = cached

    def wrapped(self) -> tuple[Value, ...]:
        return self.getter, self.setter, self.deleter

    def is_instance(self, class_name: str) -> bool | None:
        return class_name == ("functools.cached_property" if self.cached else "builtins.property")

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "getter":
                return Builtin(lambda call: Property(call.get(0), self.setter, self.deleter))
            case "setter":
                return Builtin(lambda call: Property(self.getter, call.get(0), self.deleter))
            case "deleter":
                return Builtin(lambda call: Property(self.getter, self.setter, call.get(0)))
            case "fget":
                return self.getter
            case "fset":
                return self.setter
        return vm.unknown(gaps.UNMODELLED)

    def bind(self, vm: Machine, instance: Value | Missing, owner: Value) -> Value:
        if instance is MISSING:
            return self
        value = vm.call(self.getter, instance)
        if self.cached and isinstance(self.getter, Function):
            name = self.getter.attributes["__name__"]
            if isinstance(instance, (Instance, Class, Function)) and isinstance(name, str):
                instance.attributes[name] = value
        return value


class ClassLevel(Object):
    """A static method or, with `takes_class`, a class method."""

    def __init__(self, function: Value, takes_class: bool) -> None:
        self.functions = (function,)
        self.takes_class = takes_class

    def wrapped(self) -> tuple[Value, ...]:
        return self.functions

    def bind(self, vm: Machine, instance: Value | Missing, owner: Value) -> Value:
        (function,) = self.functions
        if self.takes_class and isinstance(function, Object):
            return Bound(function, owner)
        return function
