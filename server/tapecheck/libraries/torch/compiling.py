"""`torch.compile`, which makes one node of all that a call computes.

We run the code as it is, and tie its results to one more node, which the first backward frees.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from tapecheck.autograd.graph import Node
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Builtin,
    BuiltinMethod,
    Call,
    Model,
    Value,
    function_of,
)
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.summaries import summary_of

COMPILED = "torch.compile"  # the operation of that node
JOINING_BACKENDS = ("inductor", "aot_eager", "cudagraphs")
# The compiler ends a graph at these, and begins another.
BREAKING_CALLS = frozenset({"print", "nonzero", "unique", "masked_select", "graph_break"})
BREAKING_OPERATIONS = frozenset({"RNN", "LSTM", "GRU", "index"})


def _makes_one_node(call: Call) -> bool:
    is_on = call.get(None, "disable", False) is False and UNSEEN_ARGUMENTS not in call.keywords
    return is_on and call.get(None, "backend", "inductor") in JOINING_BACKENDS


def _compile(call: Call) -> Value:
    if (model := call.get(0, "model", None)) is None:
        return Builtin(lambda later: _compile(Call(later.vm, later.args, call.keywords)))
    if not _makes_one_node(call):
        return model
    if isinstance(model, ModuleValue):
        return model.twin(is_compiled=True)
    if not isinstance(function_of(model), Function):
        return model
    kind = BuiltinMethod if isinstance(model, Function) else Builtin
    wrapper = kind(lambda later: run_compiled(later.vm, lambda: later.vm.apply(model, later)))
    wrapper.functions = (model,)
    return wrapper


def compile_in_place(module: ModuleValue, call: Call) -> None:
    module.is_compiled = _makes_one_node(call)


def run_compiled(vm: Machine, run: Callable[[], Value]) -> Value:
    tape = runtime(vm).tape
    start, before = tape.serial, _interruptions(vm)
    result = run()
    edges = dict.fromkeys(tape.edges(tensors_in(result, instances=True)))
    outputs = [edge for edge in edges if edge.real and edge.serial > start]
    if len(outputs) < 2 or _interruptions(vm) != before:
        return result
    inside = list(_made_since(start, outputs))
    if any(node.saved for node in inside) and not any(map(_may_break_the_graph, inside)):
        whole = Node(0, COMPILED, [], vm.now(), real=True)  # the last that a backward comes to
        whole.frees = True
        for output in outputs:
            output.parents.append(whole)
    return result


def _interruptions(vm: Machine) -> tuple[int, ...]:
    return vm.gaps.counts.total(), len(runtime(vm).tape.passes), runtime(vm).values_read


def _made_since(start: int, roots: list[Node]) -> Iterator[Node]:
    pending, seen = list(roots), set(roots)
    while pending:
        yield (node := pending.pop())
        parents = [p for p in dict.fromkeys(node.parents) if p.serial > start and p not in seen]
        seen.update(parents)
        pending += parents


def _may_break_the_graph(node: Node) -> bool:
    if node.operation in BREAKING_OPERATIONS or not node.real or node.nested is not None:
        return True
    scopes = (s for s in node.moment.site.ancestors() if isinstance(s.node, ast.FunctionDef))
    return any(not BREAKING_CALLS.isdisjoint(summary_of(scope).called) for scope in scopes)


MODELS: dict[str, Model] = {"torch.compile": _compile, "torch.compiler.compile": _compile}
