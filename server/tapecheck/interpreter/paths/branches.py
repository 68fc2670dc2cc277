"""Which arm of an `if` to prefer, and whether its other arm is worth a further run or round."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from tapecheck.interpreter.execution.assignment import Deferred
from tapecheck.interpreter.paths.validation import is_a_check
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.objects import MISSING, Builtin, Object, Unknown, Value
from tapecheck.source.module import Site
from tapecheck.source.summaries import imported_names

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine, Scope

EXITS = (ast.Raise, ast.Return, ast.Break, ast.Continue)
Path = tuple[str, ...]  # `self.encoder.reset`, in parts


class Survey(NamedTuple):
    wanted: bool  # the arm that does not leave
    leaves_loop: bool | None  # the arm that does
    is_a_check: bool
    certainly_matters: bool
    breaks: bool
    sets_attribute: bool
    gives_a_result: bool  # an arm returns or assigns something
    mentioned: tuple[Path, ...]
    called: tuple[Path, ...]
    handed: tuple[tuple[Path, Path], ...]  # by a call that is a statement, with its callee
    latch: Path  # the attribute that the condition reads and its first arm changes


class Branch:
    """What a run knows of one `if`."""

    def __init__(self, vm: Machine, node: ast.If | ast.IfExp) -> None:
        self.arms = _remembered_survey(vm, node)
        self.matters = _matters(vm, node, self.arms)
        self.met_in = vm.rounds
        self.taken: set[bool] = set()
        self.first_taken: dict[bool, int] = {}  # the time of each
        self.has_passed = False  # a check that fails after that is one of the program's state


REMEMBERED_SURVEYS = 8192
_BY_TEXT: dict[int, Survey] = {}  # an edit leaves most branches as they were


def _remembered_survey(vm: Machine, node: ast.If | ast.IfExp) -> Survey:
    module = vm.frame.module
    if (known := module.derived.get(node)) is None:
        if len(_BY_TEXT) > REMEMBERED_SURVEYS:
            _BY_TEXT.clear()
        if (known := _BY_TEXT.get(key := hash(module.text_of(node)))) is None:
            known = _BY_TEXT[key] = _survey(node, vm.host.is_significant)
        module.derived[node] = known
    result: Survey = known
    return result


def _survey(node: ast.If | ast.IfExp, is_significant: Callable[[str], bool]) -> Survey:
    wanted, leaves_loop, matters = True, None, False
    is_check = is_a_check(node)
    pending: list[ast.AST] = []
    if isinstance(node, ast.IfExp):
        pending += [node.body, node.orelse]
        matters = isinstance(node.body, ast.Constant) and isinstance(node.body.value, bool)
    else:
        ends = [arm[-1] if arm else None for arm in (node.body, node.orelse)]
        exits = [is_an_exit(end) for end in ends]
        wanted = not isinstance(ends[0], ast.Raise) if all(exits) else not exits[0]
        leaves = [isinstance(end, (ast.Break, ast.Return)) for end in ends]
        leaves_loop = leaves[0] if any(leaves) else None
        matters = any(_called_name(end) in ("exit", "quit") for end in ends) and not is_check
        if not any(isinstance(end, ast.Raise) for end in ends):
            pending += node.body + node.orelse
    mentioned, called, handed = set[Path](), set[Path](), set[tuple[Path, Path]]()
    breaks = sets_attribute = False
    while pending and not matters:
        part = pending.pop()
        if isinstance(part, ast.Name):
            mentioned.add(_path(part))
        elif isinstance(part, ast.Attribute):
            matters = is_significant(part.attr)
            mentioned.add(_path(part))
            sets_attribute |= type(part.ctx) is ast.Store
            pending.append(part.value)
        elif isinstance(part, ast.Expr) and isinstance(call := part.value, ast.Call):
            # What is only shown to a library, as to a logger, changes nothing.
            pending += [call.func, *(ast.keyword(k.arg, ast.Constant(0)) for k in call.keywords)]
            inner = list(ast.walk(call))
            called.update(_path(each.func) for each in inner if isinstance(each, ast.Call))
            handed.update((_path(call.func), _path(each)) for each in inner)
        elif not isinstance(part, (ast.Constant, ast.Assert, ast.Raise)):
            breaks |= type(part) is ast.Break
            matters = _certainly_matters(part, is_significant)
            if isinstance(part, ast.Call):
                called.add(_path(part.func))
            pending += ast.iter_child_nodes(part)
    names, callees = (tuple(filter(None, found)) for found in (mentioned, called))
    given = tuple(pair for pair in handed if all(pair))
    return Survey(
        wanted,
        leaves_loop,
        is_check,
        matters,
        breaks,
        sets_attribute,
        isinstance(node, ast.IfExp) or any(map(_gives_a_result, node.body + node.orelse)),
        names,
        callees,
        given,
        _latched(node),
    )


def is_an_exit(statement: ast.AST | None) -> bool:
    return isinstance(statement, EXITS) or _called_name(statement) in ("exit", "quit")


def _gives_a_result(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Return, ast.Assign))


def _certainly_matters(node: ast.AST, is_significant: Callable[[str], bool]) -> bool:
    match node:
        case ast.Return(None) | ast.Continue() | ast.Delete() | ast.Yield():
            return True
        case ast.Assign(value=ast.Constant(None | bool() | int())):
            return True  # a switch or a counter, for a later condition
        case ast.keyword(str(name)):
            return is_significant(name)
    return False


def _latched(node: ast.If | ast.IfExp) -> Path:
    for statement in node.body if isinstance(node, ast.If) else ():
        match statement:
            case ast.Assign([target]) | ast.AugAssign(target):
                changed = _path(target.value if isinstance(target, ast.Subscript) else target)
            case ast.Expr(ast.Call(ast.Attribute(target, method))) if method.endswith("_"):
                changed = _path(target)
            case _:
                continue
        for read in map(_path, ast.walk(node.test)):
            if len(read) > 1 and changed[: len(read)] == read:
                return read
    return ()


def latch(vm: Machine, node: ast.AST, arms: Survey) -> object:
    """Names a branch that runs once for each object, as `if not self.ready:` with its setting."""
    return node, id(_peek(vm, arms.latch[:1]))


def _called_name(statement: ast.AST | None) -> str:
    match statement:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name))):
            return name
    return ""


def _path(node: ast.AST) -> Path:
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return (node.id, *reversed(names)) if isinstance(node, ast.Name) else ()


def _matters(vm: Machine, node: ast.AST, arms: Survey) -> bool:
    """Whether the arms can change the host's history, by themselves or through the user's code."""
    return (
        arms.certainly_matters
        or (arms.breaks and not _ends_the_round(vm, node))
        or (arms.sets_attribute and not _is_constructing(vm))
        or any(vm.host.has_history(_peek(vm, path)) for path in arms.mentioned)
        or any(_is_significant_import(vm, path[0]) for path in arms.mentioned)
        or any(_is_program(vm, _peek(vm, path)) for path in arms.called)
        or any(
            isinstance(_peek(vm, callee), Container) and _is_worth_keeping(vm, path)
            for callee, path in arms.handed
        )
        or (arms.gives_a_result and vm.chooser.hangs_on_data(Site(vm.frame.module, node)))
    )


def _ends_the_round(vm: Machine, node: ast.AST) -> bool:
    """Leaving a `for` loop from its last statement is no different from its coming to an end."""
    last = vm.rounds[-1].loop.node if vm.rounds else None
    if not isinstance(last, ast.For) or last.orelse:
        return False
    last = last.body[-1]
    while last is not node and isinstance(last, ast.If):
        last = last.body[-1]
    return last is node


def _is_constructing(vm: Machine) -> bool:
    return not vm.active or any(f.attributes["__name__"] == "__init__" for f in vm.active)


def _is_worth_keeping(vm: Machine, path: Path) -> bool:
    return (
        vm.host.has_history(_peek(vm, path))
        or any(map(vm.host.is_significant, path[1:]))
        or _is_significant_import(vm, path[0])
    )


def _is_significant_import(vm: Machine, name: str) -> bool:
    imports = imported_names(vm.frame.module)
    is_library = name in imports or not (imports or _peek(vm, (name,)) is not None)
    return is_library and any(map(vm.host.is_significant, imports.get(name, name).split(".")))


def _is_program(vm: Machine, callee: Value) -> bool:
    if isinstance(callee, Deferred):
        return callee.is_own(vm)
    if isinstance(callee, Builtin):
        return bool(callee.functions)
    return isinstance(callee, Object) and not isinstance(callee, (Unknown, Container))


def _peek(vm: Machine, path: Path) -> Value:
    """As much of a dotted name as can be read without running anything."""
    scope: Scope | None = vm.frame.scope
    while scope is not None and path[0] not in scope.names:
        scope = scope.parent
    if scope is None:
        return vm.frame.namespace if vm.frame.namespace.defines(path[0]) else None
    value = scope.names[path[0]]
    for name in path[1:]:
        if not isinstance(value, Object) or (found := value.peek(name)) is MISSING:
            break
        value = found
    return value
