"""Modules and imports.

A script runs from top to bottom. An imported module runs only the statements that a wanted name
depends on, when it is first wanted: running all of a large package would take seconds.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from tapecheck.interpreter import limits
from tapecheck.interpreter.execution.assignment import Deferred, bind_name
from tapecheck.interpreter.importing.outlines import outline
from tapecheck.interpreter.machine import Frame, Machine, Scope
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.objects import MISSING, Missing, Object, Raised, Unknown, Value
from tapecheck.interpreter.values.origins import INSTALLED, USER, Origin
from tapecheck.source.module import DEFINITIONS, Module

EVERYTHING = "*"  # as a name: all of a module's top-level statements
LONGEST_TAIL = 4  # of the parts of a folder on `sys.path`, that is sought in the project
DYNAMIC_BINDINGS = ("global", "exec(", "def __getattr__(name", "sys.modules")


class Loader(Protocol):
    def locate(
        self, name: str, level: int, importer: Path, also_in: tuple[Path, ...] = ()
    ) -> Path | None:
        """The file or package directory of one of the user's own modules."""

    def load(self, path: Path) -> Module | None: ...

    def listing(self, folder: Path) -> tuple[str, ...] | None:
        """The names in a folder of the project, sorted. None for any other path."""

    def may_define(self, path: Path, name: str) -> bool:
        """A cheap test, to spare parsing."""

    def note_read(self, module: Module, name: str) -> None:
        """The run depends on the top-level statements that concern this name."""


class Namespace(Object):
    """A module's globals."""

    def __init__(self, module: Module, name: str, origin: Origin = USER) -> None:
        self.module = module
        self.name = name
        self.origin = origin
        self.scope = Scope({"__name__": name, "__file__": str(module.path)}, None)
        self.is_lazy = name != "__main__"
        self.is_package = module.path.stem == "__init__"
        self.scope.names["__package__"] = name if self.is_package else name.rpartition(".")[0]
        if self.is_package:
            self.scope.names["__path__"] = (str(module.path.parent),)
        self._outline = outline(module)
        self.stars: list[ast.ImportFrom] = self._outline.stars if self.is_lazy else []
        self._executed: set[ast.stmt] = set()
        self._wanted: set[str] = set()
        self._unbound: dict[str, Value] = {}

    def defines(self, name: str) -> bool:
        statements = self._outline.concerning.get(name, ())
        return any(
            isinstance(s, (ast.FunctionDef, ast.ClassDef, ast.ImportFrom)) for s in statements
        )

    def find(self, vm: Machine, name: str) -> Value | Missing:
        if self.is_lazy and name not in self._wanted:
            self._wanted.add(name)
            if self.origin is USER:
                vm.importer.loader.note_read(self.module, name)
            if statements := self._outline.concerning.get(name):
                vm.host.at_import_time(lambda: self._execute(vm, name, statements))
            elif self.origin is USER and not vm.importer.is_builtin(name):
                for statement in self._outline.setting_any:
                    self.run(vm, statement)
        value = self.scope.names.get(name, MISSING)
        if isinstance(value, Deferred):
            self.scope.names[name] = Unknown()  # what an import cycle will find
            value = self.scope.names[name] = value.force(vm)
        return self._find_in_stars(vm, name) if value is MISSING else value

    def run(self, vm: Machine, statement: ast.stmt) -> None:
        """Run a top-level statement for its effects, unless it has run."""
        if isinstance(statement, (ast.ClassDef, ast.FunctionDef)):
            self.find(vm, statement.name)
        elif statement not in self._executed:
            vm.importer.loader.note_read(self.module, EVERYTHING)
            vm.host.at_import_time(lambda: self._execute(vm, "", [statement]))

    def names(self, vm: Machine) -> tuple[list[str], bool]:
        """Those that it has or may have, and whether they are all."""
        found: dict[str, None] = {}
        queue, is_complete = [self], True
        for namespace in queue:
            if namespace.origin is not USER:
                return list(namespace._outline.concerning), False
            vm.importer.loader.note_read(namespace.module, EVERYTHING)
            for statement in namespace._outline.setting_any if namespace.is_lazy else ():
                namespace.run(vm, statement)
            own = [*namespace._outline.concerning] * namespace.is_lazy + [*namespace.scope.names]
            found |= dict.fromkeys(n for n in own if namespace is self or not n.startswith("_"))
            for star in namespace.stars:
                path = vm.importer.locate(star.module or "", star.level, namespace)
                source = path and vm.importer.namespace(vm, path)
                is_complete &= isinstance(source, Namespace)
                queue += [source] if isinstance(source, Namespace) and source not in queue else []
        vm.tick(len(found) // 4)
        return list(found), is_complete

    def _execute(self, vm: Machine, name: str, statements: list[ast.stmt]) -> None:
        saved = vm.frame, vm.node, vm.module, vm.loop, vm.rounds, vm.catching, vm.chooser.asking
        vm.frame = Frame(self, self.scope, vm.frame.stack if self.origin is not USER else ())
        vm.loop, vm.rounds, vm.catching = None, (), []
        vm.import_depth += 1
        under = vm.under
        try:
            for statement in statements:
                if statement not in self._executed:
                    self._executed.add(statement)
                    vm.execute([statement])
        except Raised:
            pass
        finally:
            vm.frame, vm.node, vm.module, vm.loop, vm.rounds, vm.catching = saved[:-1]
            vm.chooser.asking, vm.under = saved[-1], under
            vm.import_depth -= 1
        value = self.scope.names.get(name)
        if isinstance(value, Container) and not value.size():
            # A registry, which code that we do not run may fill.
            value.leave_out(None)

    def _find_in_stars(self, vm: Machine, name: str) -> Value | Missing:
        importer = vm.importer
        if name.startswith("_") or self in importer.searching.get(name, ()):
            return MISSING
        is_outermost = name not in importer.searching
        importer.searching.setdefault(name, set()).add(self)
        try:
            for star in reversed(self.stars):
                path = importer.locate(star.module or "", star.level, self)
                if path is None:
                    member = Import(self, star.module or "", star.level, name).from_library(vm)
                    if not isinstance(member, Unknown) or self._is_passed_on(member):
                        return member
                elif importer.loader.may_define(path, name):
                    source = importer.namespace(vm, path)
                    if isinstance(source, Namespace):
                        found = source.find(vm, name)
                        if found is not MISSING:
                            return found
            return MISSING
        finally:
            if is_outermost:
                del importer.searching[name]

    def _is_passed_on(self, member: Unknown) -> bool:
        """In installed code, `*` also gives what the other module has imported."""
        package = self.name.partition(".")[0]
        return self.origin is INSTALLED and member.name.partition(".")[0] not in ("", package)

    def look_up_unbound(self, vm: Machine, name: str) -> Value:
        if (value := self._unbound.get(name, MISSING)) is not MISSING:
            return value
        is_builtin = vm.importer.is_builtin(name) and name not in self._outline.concerning
        if is_builtin:
            value = vm.library(f"builtins.{name}")
        elif (value := self.find(vm, name)) is MISSING:
            value = vm.host.undefined(name)
        self._unbound[name] = value
        return value

    def attribute(self, vm: Machine, name: str) -> Value:
        if (value := self.find(vm, name)) is not MISSING:
            return value
        if name == "__dict__":
            return vm.call(vm.library("builtins.vars"), self)
        if self.is_package:
            return Package(self.module.path.parent).attribute(vm, name)
        undefined = vm.unknown(gaps.UNDEFINED_NAME, f"{self.name}.{name}")
        return self._unbound.setdefault(name, undefined)

    def lacks(self, vm: Machine, name: str) -> bool:
        """Whether it certainly has no such attribute."""
        if self.find(vm, name) is not MISSING or name[:2] == "__" or self.origin is not USER:
            return False
        if self.is_package and vm.importer.locate(name, 1, self) is not None:
            return False
        mentions = partial(vm.importer.loader.may_define, self.module.path)
        is_dynamic = any(map(mentions, DYNAMIC_BINDINGS))
        return not is_dynamic and self.names(vm)[1]

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        self.find(vm, name)
        vm.store(self.scope.names, name, value)


class Package(Object):
    """A directory of modules."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def attribute(self, vm: Machine, name: str) -> Value:
        path = vm.importer.loader.locate(name, 1, self.directory / "__init__.py")
        return (
            vm.unknown(gaps.UNREAD_IMPORT, name)
            if path is None
            else vm.importer.namespace(vm, path)
        )


class Importer:
    first: Namespace  # where the run began

    def __init__(self, loader: Loader, is_builtin: Callable[[str], bool]) -> None:
        self.loader = loader
        self.is_builtin = is_builtin
        self.searching: dict[str, set[Namespace]] = {}  # where each name was sought among stars
        self.sought_keys: set[str] = set()  # in registries
        self.imports: dict[Namespace, list[Path]] = {}  # of those that were searched for a key
        self._namespaces: dict[Path, Value] = {}
        self._characters = 0
        self._added_folders: list[Path] = []

    def search_too(self, vm: Machine, folder: Path) -> None:
        """The program has put this folder on `sys.path`."""
        if len(self._added_folders) >= limits.ADDED_FOLDERS:
            vm.gap(gaps.DETAIL_LIMIT, f"{limits.ADDED_FOLDERS} folders added to `sys.path`")
            return
        for each in (folder, next(self._in_this_project(folder, vm.frame.module.path), folder)):
            if each not in self._added_folders:
                self._added_folders.append(each)

    def _in_this_project(self, folder: Path, importer: Path) -> Iterator[Path]:
        """A path on its author's machine means the project's folder that ends as it does."""
        if self.loader.listing(folder) is None:
            for start in range(max(len(folder.parts) - LONGEST_TAIL, 1), len(folder.parts)):
                places = (above.joinpath(*folder.parts[start:]) for above in importer.parents)
                yield from (place for place in places if self.loader.listing(place) is not None)

    def locate(self, name: str, level: int, importer: Namespace) -> Path | None:
        if importer.origin is not USER:
            return None
        return self.loader.locate(name, level, importer.module.path, tuple(self._added_folders))

    def namespace(self, vm: Machine, path: Path) -> Value:
        if path not in self._namespaces:
            if path.suffix not in (".py", ".ipynb"):
                self._namespaces[path] = Package(path)
            elif self._characters > limits.IMPORTED_CHARACTERS:
                limit = f"{limits.IMPORTED_CHARACTERS:,} characters of imported code"
                self._namespaces[path] = vm.unknown(gaps.LIMIT, limit)
            elif (module := self.loader.load(path)) is None:
                self._namespaces[path] = vm.unknown(gaps.UNREAD_IMPORT, path.stem)
            else:
                self._characters += len(module.source.text)
                self._namespaces[path] = Namespace(module, self._dotted_name(path))
        return self._namespaces[path]

    def _dotted_name(self, path: Path) -> str:
        parts = [] if path.stem == "__init__" else [path.stem]
        for folder in path.parents:
            own = folder / "__init__.py"
            if not folder.name or self.loader.locate("", 1, own) != own:
                break
            parts.insert(0, folder.name)
        return "main" if parts == ["__main__"] else ".".join(parts)

    def modules_in(self, folder: Path) -> dict[str, Path]:
        """The modules and packages in one of the project's folders, by name."""
        entries = self.loader.listing(folder) or ()
        names = (entry.removesuffix(".py") for entry in entries if not entry.startswith("__"))
        own = folder / "__init__.py"
        found = {name: self.loader.locate(name, 1, own) for name in names if name.isidentifier()}
        return {name: path for name, path in found.items() if path and path.suffix}

    def is_loaded(self, path: Path) -> bool:
        return path in self._namespaces

    @property
    def loaded(self) -> list[Namespace]:
        return [found for found in self._namespaces.values() if isinstance(found, Namespace)]

    def adopt(self, namespace: Namespace) -> None:
        self.first = self._namespaces[namespace.module.path] = namespace


class Import:
    def __init__(self, importer: Namespace, module: str, level: int, member: str = "") -> None:
        self.importer = importer
        self.module = module
        self.level = level
        self.member = member

    def bind_as(self, vm: Machine, name: str) -> None:
        bind_name(vm, name, Deferred(self.force, self.is_own))

    def is_own(self, vm: Machine) -> bool:
        if self.importer.origin is INSTALLED:
            return self.level > 0
        return vm.importer.locate(self.module, self.level, self.importer) is not None

    def from_library(self, vm: Machine) -> Value:
        if self.importer.origin is INSTALLED:
            return vm.host.imported_by_library(self.importer, self.module, self.level, self.member)
        return vm.library(f"{self.module}.{self.member}" if self.member else self.module)

    def _is_from_itself(self) -> bool:
        """A script may import its own class, so that it pickles under the module's name."""
        own = self.importer.module
        is_named = not self.level and self.module == own.path.stem
        statements = outline(own).concerning.get(self.member, ()) if is_named else ()
        return bool(statements) and all(isinstance(each, DEFINITIONS) for each in statements)

    def force(self, vm: Machine) -> Value:
        importer = vm.importer
        if self._is_from_itself():
            return self.importer.attribute(vm, self.member)
        path = importer.locate(self.module, self.level, self.importer)
        if path is None:
            if self.level and self.importer.origin is not INSTALLED:
                return vm.unknown(gaps.UNREAD_IMPORT, self.member or self.module)
            return self.from_library(vm)
        source = importer.namespace(vm, path)
        if source is self.importer and self.importer.is_package:  # `from . import sibling`
            source = Package(path.parent)
        return vm.attribute(source, self.member) if self.member else source


def imported_modules(node: ast.stmt) -> list[tuple[str, int]]:
    """The modules that a statement imports, each with its number of leading dots."""
    if isinstance(node, ast.ImportFrom):
        names = [node.module] if node.module else [alias.name for alias in node.names]
        return [(name, node.level) for name in names]
    return [(alias.name, 0) for alias in node.names] if isinstance(node, ast.Import) else []


def _note_imports(vm: Machine, node: ast.Import | ast.ImportFrom) -> None:
    namespace = vm.frame.namespace
    for name, level in () if namespace.is_lazy else imported_modules(node):
        if (path := vm.importer.locate(name, level, namespace)) is not None:
            vm.at(node)
            vm.host.note_import(path)


def execute_import(vm: Machine, node: ast.Import) -> None:
    _note_imports(vm, node)
    for alias in node.names:
        module = alias.name if alias.asname else alias.name.partition(".")[0]
        Import(vm.frame.namespace, module, 0).bind_as(vm, alias.asname or module)


def execute_import_from(vm: Machine, node: ast.ImportFrom) -> None:
    _note_imports(vm, node)
    namespace = vm.frame.namespace
    for alias in node.names:
        if alias.name != "*":
            member = Import(namespace, node.module or "", node.level, alias.name)
            member.bind_as(vm, alias.asname or alias.name)
        elif node not in namespace.stars:
            namespace.stars.append(node)
