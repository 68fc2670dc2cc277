"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

from tapecheck.interpreter import limits
from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.execution.assignment import assign, get_item, look_up
from tapecheck.interpreter.execution.control_flow import rounds_of
from tapecheck.interpreter.execution.generators import within
from tapecheck.interpreter.execution.unknown_syntax import evaluate_unknown
from tapecheck.interpreter.execution.unread_code import evaluate_unread
from tapecheck.interpreter.importing.import_time_dicts import new_dict
from tapecheck.interpreter.machine import Evaluators, Frame, Machine, Scope
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.paths.conditions import (
    decide,
    evaluate_comparison,
    negation,
    take_branch,
    test,
)
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance, contents_of
from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.containers import MOST_ITEMS, Container, List, as_tuple, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.iterators import Cursor, Generating, drain
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Call,
    Object,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.interpreter.values.partial_strings import joined
from tapecheck.interpreter.values.sets import Set
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of
from tapecheck.source.unread_code import UnreadCode

BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


def _constant(vm: Machine, node: ast.Constant) -> Value:
    return bounded(vm, node.value)


def _attribute(vm: Machine, node: ast.Attribute) -> Value:
    owner = vm.evaluate(node.value)
    vm.at(node)
    return vm.attribute(owner, node.attr)


def _call(vm: Machine, node: ast.Call) -> Value:
    callee = vm.evaluate(node.func)
    args: list[Value] = []
    keywords: dict[str, Value] = {}
    for part in node.args:
        if type(part) is ast.Starred:
            spread = collect(vm, vm.evaluate(part.value))
            args += spread.items
            if spread.absent != 0:
                keywords[UNSEEN_ARGUMENTS] = None
            if spread.absent is None and spread.items and isinstance(spread.items[-1], Instance):
                vm.at(part.value)  # it is taken for the last, and may not be
                vm.host.hand_over(vm.gap(gaps.SHORTENED_LOOP), spread.items[-1:])
        else:
            args.append(vm.evaluate(part))
    for keyword in node.keywords:
        if keyword.arg is None:
            _spread_keywords(vm.evaluate(keyword.value), keywords)
        else:
            keywords[keyword.arg] = vm.evaluate(keyword.value)
    vm.at(node)
    return vm.apply(callee, Call(vm, args, keywords))


def _spread_keywords(value: Value, keywords: dict[str, Value]) -> None:
    mapping = contents_of(value)
    if isinstance(mapping, Dict):
        keywords.update((k, v) for k, v in mapping.entries.items() if isinstance(k, str))
    if not isinstance(mapping, Dict) or mapping.absent != 0:
        keywords[UNSEEN_ARGUMENTS] = value if isinstance(value, Unknown) else None


def _subscript(vm: Machine, node: ast.Subscript) -> Value:
    owner, key = vm.evaluate(node.value), vm.evaluate(node.slice)
    vm.at(node)
    return get_item(vm, owner, key)


def _slice(vm: Machine, node: ast.Slice) -> Value:
    bounds = (node.lower, node.upper, node.step)
    return slice(*[resolve(vm.evaluate(bound)) if bound else None for bound in bounds])


def _binary(vm: Machine, node: ast.BinOp) -> Value:
    chain, first = [node], node.left  # a long sum nests to the left, deeper than we could recurse
    while type(first) is ast.BinOp:
        chain.append(first)
        first = first.left
    value = vm.evaluate(first)
    for link in reversed(chain):
        right = vm.evaluate(link.right)
        vm.at(link)
        value = arithmetic.binary(vm, BINARY[type(link.op)], value, right)
    return value


def _unary(vm: Machine, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return negation(vm, node.operand)
    operand = vm.evaluate(node.operand)
    vm.at(node)
    return arithmetic.unary(vm, UNARY[type(node.op)], operand)


def _boolean(vm: Machine, node: ast.BoolOp) -> Value:
    stops_at = isinstance(node.op, ast.Or)
    for part in node.values[:-1]:
        value = vm.evaluate(part)
        if decide(vm, part, value, wanted=True, matters=bool(vm.rounds)) == stops_at:
            return value
    return vm.evaluate(node.values[-1])


def _conditional(vm: Machine, node: ast.IfExp) -> Value:
    return vm.evaluate(node.body if take_branch(vm, node) else node.orelse)


def _elements(vm: Machine, node: ast.List | ast.Tuple | ast.Set, result: List) -> List:
    for element in node.elts[: limits.CONTAINER_ITEMS]:
        if type(element) is ast.Starred:
            result.do_extend(Call(vm, [vm.evaluate(element.value)], {}))
        else:
            result.items.append(vm.evaluate(element))
    _leave_out_the_rest(vm, result, len(node.elts))
    return result


def _leave_out_the_rest(vm: Machine, container: Container, count: int) -> None:
    container.leave_out(rest := max(count - limits.CONTAINER_ITEMS, 0))
    if rest:
        vm.gap(gaps.DETAIL_LIMIT, MOST_ITEMS)


def _tuple(vm: Machine, node: ast.Tuple) -> Value:
    if len(node.elts) > limits.CONTAINER_ITEMS or ast.Starred in map(type, node.elts):
        return as_tuple(_elements(vm, node, List()))
    return tuple([vm.evaluate(element) for element in node.elts])


def _dict(vm: Machine, node: ast.Dict) -> Value:
    result = Dict() if node.keys else new_dict(vm)
    for key, value in zip(node.keys[: limits.CONTAINER_ITEMS], node.values, strict=False):
        if key is None:
            result.do_update(Call(vm, [vm.evaluate(value)], {}))
        else:
            result.set_item(vm, vm.evaluate(key), vm.evaluate(value))
    _leave_out_the_rest(vm, result, len(node.keys))
    return result


def _formatted(vm: Machine, node: ast.JoinedStr) -> Value:
    parts: list[Value] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = resolve(vm.evaluate(part.value))
            if isinstance(value, Object):
                value.show(vm)
            if part.format_spec is not None or part.conversion != -1:
                value = None
            elif isinstance(value, (str, int)):
                value = str(value)
            parts.append(value if isinstance(value, (str, Unknown)) else None)
        else:
            parts.append(str(part.value) if isinstance(part, ast.Constant) else "")
    texts = [part for part in parts if isinstance(part, str)]
    return bounded(vm, "".join(texts)) if len(texts) == len(parts) else joined(parts)


def _named(vm: Machine, node: ast.NamedExpr) -> Value:
    assign(vm, node.target, value := vm.evaluate(node.value))
    return value


def _inner_frame(vm: Machine, first: ast.expr) -> Frame:
    """Of a class's own names, a comprehension sees only those in its `first` iterable."""
    outer = vm.frame
    scope = Scope({}, outer.scope)
    if outer.caller is None and outer.scope is not outer.namespace.scope:
        seen = summary_of(Site(outer.module, first)).names
        scope = Scope({n: v for n, v in outer.scope.names.items() if n in seen}, outer.scope.parent)
    frame = Frame(outer.namespace, scope, outer.stack, outer.function)
    frame.caller, frame.receiver, frame.origin = outer, outer.receiver, outer.origin
    return frame


def _comprehension(vm: Machine, node: ast.ListComp | ast.SetComp | ast.DictComp) -> Value:
    result = Dict() if isinstance(node, ast.DictComp) else List()
    result = Set(kind="set") if isinstance(node, ast.SetComp) else result

    def add() -> None:
        if isinstance(node, ast.DictComp):
            if node.value is not None:
                result.set_item(vm, vm.evaluate(node.key), vm.evaluate(node.value))
            elif isinstance(result, Dict):  # `{**d for d in ds}`
                result.do_update(Call(vm, [vm.evaluate(node.key)], {}))
        elif isinstance(result, List):
            if type(node.elt) is ast.Starred:
                result.do_extend(Call(vm, [vm.evaluate(node.elt.value)], {}))
            else:
                result.append(vm, vm.evaluate(node.elt))

    def run(clauses: list[ast.comprehension]) -> None:
        if not clauses:
            return add()
        cursor = vm.iterate(vm.evaluate(clauses[0].iter))
        with rounds_of(vm, node, cursor) as items:
            for item in items:
                assign(vm, clauses[0].target, item)
                if all(test(vm, condition, matters=False) for condition in clauses[0].ifs):
                    run(clauses[1:])
        return result.leave_out(0 if cursor.exact else None)

    outer, vm.frame = vm.frame, _inner_frame(vm, node.generators[0].iter)
    try:
        run(node.generators)
    finally:
        vm.frame = outer
    return result


def _generator(vm: Machine, node: ast.GeneratorExp) -> Value:
    def produce(clauses: list[ast.comprehension], cursor: Cursor) -> Iterator[Value]:
        barren = 0
        for item in drain(vm, cursor):
            assign(vm, clauses[0].target, item)
            if not all(test(vm, condition, matters=False) for condition in clauses[0].ifs):
                if (barren := barren + 1) > limits.CONTAINER_ITEMS:
                    return
            elif len(clauses) > 1:
                yield from produce(clauses[1:], vm.iterate(vm.evaluate(clauses[1].iter)))
            elif type(node.elt) is ast.Starred:
                spread = vm.iterate(vm.evaluate(node.elt.value))
                generator.exact &= spread.exact
                yield from drain(vm, spread)
            else:
                yield vm.evaluate(node.elt)

    first = vm.iterate(vm.evaluate(node.generators[0].iter))
    items = within(vm, _inner_frame(vm, node.generators[0].iter), produce(node.generators, first))
    is_one_for_one = len(node.generators) == 1 and type(node.elt) is not ast.Starred
    generator = Generating(items, first if is_one_for_one else None)
    generator.exact = first.exact
    return generator


def _nested_yield(vm: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    """`generators` follows only a `yield` that is all of a statement's value."""
    vm.at(node)
    return vm.unmodelled(vm.evaluate(node.value) if node.value else None)


def _template(vm: Machine, node: Any) -> Value:
    for part in node.values:
        if not isinstance(part, ast.Constant):
            vm.evaluate(part.value)
    return Unknown()


EXPRESSIONS: Evaluators = {
    **dict.fromkeys(ast.expr.__subclasses__(), evaluate_unknown),
    UnreadCode: evaluate_unread,
    ast.Constant: _constant,
    ast.Name: look_up,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: evaluate_comparison,
    ast.IfExp: _conditional,
    ast.Tuple: _tuple,
    ast.List: lambda vm, node: _elements(vm, node, List()),
    ast.Set: lambda vm, node: _elements(vm, node, Set(kind="set")),
    ast.Dict: _dict,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Lambda: Function,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: _generator,
    ast.Await: lambda vm, node: vm.evaluate(node.value),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _nested_yield),
    **({ast.TemplateStr: _template} if hasattr(ast, "TemplateStr") else {}),
}


def observed(handler: Callable[[Machine, Any], Value]) -> Callable[[Machine, Any], Value]:
    def evaluate(vm: Machine, node: ast.expr) -> Value:
        value = handler(vm, node)
        if vm.observer is not None and vm.frame.origin is USER:
            vm.observer.evaluated(Site(vm.frame.module, node), value)
        return value

    return evaluate


# The same, for a run that has an observer. Other runs pay nothing for it.
OBSERVED_EXPRESSIONS: Evaluators = {
    **EXPRESSIONS,
    **{
        kind: observed(EXPRESSIONS[kind])
        for kind in (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp)
    },
}
