"""Functions written in Python: binding their arguments and running their bodies."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.interpreter import limits
from tapecheck.interpreter.execution.generators import start_generator
from tapecheck.interpreter.execution.recursion import may_recurse
from tapecheck.interpreter.machine import Frame, Machine, Scope
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Bound,
    Builtin,
    Call,
    Missing,
    Object,
    Raised,
    Unknown,
    Value,
    ZeroOption,
)
from tapecheck.interpreter.values.origins import INSTALLED, USER
from tapecheck.source.module import Module, Site, last_name
from tapecheck.source.summaries import summary_of

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Signature:
    """What a definition's syntax says, worked out once for all runs."""

    def __init__(self, module: Module, node: Definition) -> None:
        spec = node.args
        self.site = Site(module, node)
        self.positional = [a.arg for a in spec.posonlyargs + spec.args]
        self.parameters = self.positional + [a.arg for a in spec.kwonlyargs]
        self.is_variadic = bool(spec.vararg or spec.kwarg)
        defaulted = zip(self.positional[::-1], spec.defaults[::-1], strict=False)
        keyword_only = zip((a.arg for a in spec.kwonlyargs), spec.kw_defaults, strict=True)
        self.defaults = [(name, value) for name, value in [*defaulted, *keyword_only] if value]
        self.is_generator = (
            not isinstance(node, ast.Lambda)
            and "yield" in self.site.text
            and any(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in own_nodes(node))
        )


class Function(Object):
    decorated_by: tuple[Gap, ...] = ()  # the unseen decorators that we took to return it

    def __init__(self, vm: Machine, node: Definition) -> None:
        frame = vm.frame
        self.node = node
        self.namespace = frame.namespace
        self.closure = frame.scope
        self.owner: Value = frame.function.owner if frame.function else None  # its class
        name = "<lambda>" if isinstance(node, ast.Lambda) else node.name
        self.attributes: dict[str, Value] = {"__name__": name}
        module = frame.module
        if (signature := module.derived.get(node)) is None:
            signature = module.derived[node] = Signature(module, node)
        self.signature: Signature = signature
        self.defaults: dict[str, Value] = {}
        for name, default in signature.defaults:
            self.defaults[name] = vm.evaluate(default)

    @property
    def positional(self) -> list[str]:
        return self.signature.positional

    def outer_variables(self) -> Iterator[tuple[str, Scope]]:
        """Those that it names, each with the scope that has it now."""
        for name in sorted(summary_of(self.signature.site).names - set(self.signature.parameters)):
            scope: Scope | None = self.closure
            while scope is not None and name not in scope.names:
                scope = scope.parent
            if scope is not None:
                yield name, scope

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name == "__get__":
            return Builtin(lambda call: Bound(self, call.get(0)))
        if name == "__kwdefaults__":
            return Dict(self.defaults)
        return self.attributes.get(name, Unknown() if name.startswith("__") else MISSING)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if name in ("__defaults__", "__kwdefaults__"):
            self.defaults = {each: vm.unknown(gaps.UNMODELLED) for each in self.defaults}
        elif name == "__code__":
            self.decorated_by += (vm.gap(gaps.UNMODELLED),)
        vm.store(self.attributes, name, value)

    def bind(self, vm: Machine, instance: Value | Missing, owner: Value) -> Value:
        return self if instance is MISSING else Bound(self, instance)

    def call(self, call: Call, is_admitted: bool = False) -> Value:
        """The host decides whether to follow installed code, and then admits the call."""
        origin = self.namespace.origin
        if origin is INSTALLED and not is_admitted:
            return call.vm.host.call_installed(self, call)
        vm, node, is_generator = call.vm, self.node, self.signature.is_generator
        # A generator is not active between its items, so only the calls that led here show it.
        repeats = vm.frame.stack.count(vm.site) if is_generator else vm.active.count(self)
        if len(vm.active) >= limits.CALL_DEPTH or repeats >= limits.CALL_DEPTH:
            kind = gaps.DETAIL_LIMIT if origin is INSTALLED else gaps.LIMIT
            unseen = vm.unknown(kind, f"calls nested {limits.CALL_DEPTH} deep")
            return vm.host.call_unknown(unseen, call)
        if repeats and not may_recurse(self, call, repeats):
            return vm.host.call_unknown(vm.unknown(gaps.DETAIL_LIMIT, "recursion"), call)
        if type(node) is ast.AsyncFunctionDef and not _is_awaited_at_once(vm.site):
            return vm.unmodelled(self, *call.values)  # it runs when an event loop gets to it
        caller = vm.frame
        stack = caller.stack if origin is not USER else (*caller.stack, vm.site)
        frame = Frame(self.namespace, Scope(self._bind(call), self.closure), stack, self, call)
        if origin is not USER and caller.origin is INSTALLED:
            origin = frame.origin = INSTALLED
        vm.called.add(self.signature.site)
        if is_generator and not isinstance(node, ast.Lambda):
            generator = start_generator(vm, frame, node.body)
            if self.decorated_by:
                generator.contexts.append(lambda: vm.inside(self.decorated_by))
            return generator
        position = vm.node, vm.module, vm.actor
        vm.frame = frame
        vm.actor = vm.actor if frame.origin is not USER else None
        vm.active.append(self)
        under = vm.under
        if self.decorated_by:
            vm.under += self.decorated_by
        try:
            if isinstance(node, ast.Lambda):
                return vm.evaluate(node.body)
            vm.execute(node.body)
            return frame.result
        except Raised as raised:
            # Another file's checks fail more often for what we could not see than for a fault.
            if vm.catching or self.namespace is caller.namespace or origin is INSTALLED:
                raise
            gap = vm.gaps.note(Gap(gaps.RAISED, raised.site))
            vm.host.hand_over(gap, call.values)
            return Unknown(gap=gap)
        finally:
            vm.active.pop()
            vm.frame = caller
            if origin is not INSTALLED or self.decorated_by:  # a doubt there outlasts the call
                vm.under = under
            vm.node, vm.module, vm.actor = position

    def _bind(self, call: Call) -> dict[str, Value]:
        signature, args = self.signature, call.args
        names = dict(zip(signature.positional, args, strict=False))
        if len(names) == len(signature.parameters) and not (call.keywords or signature.is_variadic):
            return names
        spec, keywords = self.node.args, dict(call.keywords)
        unseen = keywords.get(UNSEEN_ARGUMENTS)
        if isinstance(unseen, Unknown):
            call.vm.gap(gaps.UNSEEN_CONFIGURATION)
        for name in signature.parameters[len(names) :]:
            if name in keywords:
                names[name] = keywords.pop(name)
            elif name not in self.defaults:
                cause = unseen.gap if isinstance(unseen, Unknown) else None
                gap = Gap(gaps.UNSEEN_ARGUMENT, signature.site, name)
                names[name] = Unknown(gap=cause or call.vm.gaps.note(gap))
            elif UNSEEN_ARGUMENTS in keywords:
                names[name] = overridable(call.vm, name, self.defaults[name])
            else:
                names[name] = self.defaults[name]
        if spec.vararg:
            names[spec.vararg.arg] = tuple(args[len(signature.positional) :])
        if spec.kwarg:
            names[spec.kwarg.arg] = Dict.of_keywords(keywords)
        return names


def _is_awaited_at_once(call: Site) -> bool:
    user = call.parent.node if isinstance(call.node, ast.Call) else None
    if isinstance(user, ast.Call):
        return last_name(user.func) in ("run", "run_until_complete")
    return user is None or isinstance(user, (ast.Await, ast.AsyncFor, ast.withitem))


def overridable(vm: Machine, label: str, default: Value) -> Value:
    """A default that may have been replaced. A switch or a zero keeps it only in the first run."""
    if isinstance(default, float) and default == 0:
        zero = ZeroOption()
        zero.flag = label
        return vm.chooser.option(label, zero)
    return Unknown(prior=default) if default is None or isinstance(default, bool) else default


def may_return_true(function: Definition) -> bool:
    answers = (node.value for node in own_nodes(function) if isinstance(node, ast.Return))
    return any(each and (not isinstance(each, ast.Constant) or each.value) for each in answers)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The syntax of a scope, without the insides of the scopes nested in it."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending.extend(ast.iter_child_nodes(node))
