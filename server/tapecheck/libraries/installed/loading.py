"""The values that installed packages define, evaluated name by name like the user's own."""

from __future__ import annotations

from tapecheck.interpreter import limits
from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, contents_of
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import MISSING, Missing, Object, Unknown, Value
from tapecheck.interpreter.values.origins import INSTALLED, STUB
from tapecheck.libraries.registry import Policy, library_of
from tapecheck.source.installed_definitions import InstalledCode, Place

# What a checkpoint holds is not read, and decides the architecture.
LOADERS = ("from_pretrained", "from_config", "from_single_file")


class InstalledModule(Object):
    """A module of a package, as that package's own code sees it."""

    def __init__(self, packages: Packages, name: str) -> None:
        self.packages = packages
        self.name = name

    def attribute(self, vm: Machine, name: str) -> Value:
        return self.packages.member(f"{self.name}.{name}")


class Packages:
    """What one run has loaded of them."""

    def __init__(self, vm: Machine, code: InstalledCode) -> None:
        self.vm = vm
        self.code = code
        self._namespaces: dict[str, Namespace | None] = {}
        self._characters = 0
        self._wanted: dict[str, Class | Function | None] = {}

    def imported(self, importer: Namespace, module: str, level: int, member: str) -> Value:
        """Another package is followed no more readily than it is for the user."""
        name = ".".join(filter(None, [self.code.absolute(importer.name, module, level), member]))
        is_own = name.partition(".")[0] == importer.name.partition(".")[0]
        return self.member(name) if is_own else self.vm.library(name)

    def member(self, full_name: str) -> Value:
        modelled = self.vm.library(full_name)
        if not isinstance(modelled, Unknown) or (place := self._place_of(full_name)) is None:
            return modelled
        if not place.name:
            is_followed = _is_followed(place.module)
            return (
                InstalledModule(self, place.module)
                if is_followed
                else self.vm.library(place.module)
            )
        found = self._value_at(place)
        return modelled if found is MISSING else found

    def worth_following(self, full_name: str) -> Class | Function | None:
        """A module's class, what goes with one, or a function that may build one."""
        if full_name not in self._wanted:
            self._wanted[full_name] = None
            if not full_name.endswith(LOADERS) and (place := self._place_of(full_name)):
                if not place.rest and self._may_concern_modules(place):
                    self._wanted[full_name] = _if_worth_following(self._value_at(place))
        return self._wanted[full_name]

    def table(self, full_name: str) -> Value | Missing:
        """A dict in a file of modules, such as one of activations by name."""
        place = self._place_of(full_name)
        if place and not place.rest and self._may_concern_modules(place):
            if isinstance(found := self._value_at(place), Object):
                return found if isinstance(contents_of(found), Dict) else MISSING
        return MISSING

    def _place_of(self, full_name: str) -> Place | None:
        return self.code.place_of(full_name) if _is_followed(full_name) else None

    def _may_concern_modules(self, place: Place) -> bool:
        """Told from the text, which spares parsing all that is no such thing."""
        text = self.code.text(place.module) if place.name else ""
        if f"class {place.name}" not in text:
            return "def forward" in text
        return "torch" in text or bool(library_of(place.module)[1].stub and "Config" in place.name)

    def _value_at(self, place: Place) -> Value | Missing:
        full_name = f"{place.module}.{place.name}"
        found: Value | Missing = self.vm.library(full_name)
        if isinstance(found, Unknown) and _is_followed(full_name):
            namespace = self._namespace(place.module)
            found = namespace.find(self.vm, place.name) if namespace else MISSING
        for name in place.rest:
            found = MISSING if found is MISSING else self.vm.attribute(found, name)
        return found

    def _namespace(self, name: str) -> Namespace | None:
        if name not in self._namespaces:
            if self._characters > limits.INSTALLED_CHARACTERS:
                limit = f"{limits.INSTALLED_CHARACTERS:,} characters of installed code"
                self.vm.gap(gaps.DETAIL_LIMIT, limit)
                return None
            module = self.code.parsed(name)
            self._characters += len(module.source.text) if module else 0
            self._namespaces[name] = Namespace(module, name, INSTALLED) if module else None
        return self._namespaces[name]


def _is_followed(full_name: str) -> bool:
    return library_of(full_name)[1].policy is Policy.INSTALLED


def _if_worth_following(value: Value | Missing) -> Class | Function | None:
    if not isinstance(value, Class):
        return value if isinstance(value, Function) else None
    # A base that we model is a module, or something that modules take or give.
    package = value.name.partition(".")[0]
    has_modelled_base = any(
        base.name == "torch.nn.Module" or (base.module_name == package and base.origin is STUB)
        for base in value.order
    )
    return value if has_modelled_base else None
