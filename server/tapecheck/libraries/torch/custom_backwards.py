"""What the `backward` of a custom `Function` returns."""

from __future__ import annotations

import ast

from tapecheck.autograd.graph import Cut, Node
from tapecheck.autograd.returned_gradients import WrongGradients
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.functions import Function, own_nodes
from tapecheck.interpreter.values.objects import NotedNone, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor, usage_so_far
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of

RETURNS_NONE = "custom backward"  # the reason of such a cut


def _returns(backward: Function) -> list[ast.Return]:
    found = (node for node in own_nodes(backward.node) if isinstance(node, ast.Return))
    return sorted(found, key=lambda node: node.lineno)


def _written(statement: ast.Return) -> list[ast.expr | None] | None:
    """Its gradients one by one; None if its syntax does not tell."""
    if isinstance(value := statement.value, ast.Tuple):
        return None if ast.Starred in map(type, value.elts) else list(value.elts)
    return [value] if _is_none(value) else None


def _is_none(node: ast.expr | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)


def _methods(cls: ast.ClassDef) -> dict[str, ast.FunctionDef]:
    return {each.name: each for each in cls.body if isinstance(each, ast.FunctionDef)}


def input_count(cls: ast.ClassDef) -> int | None:
    """None unless every call gives its forward the same number."""
    methods = _methods(cls)
    if (forward := methods.get("forward")) is None or not forward.decorator_list:
        return None
    spec = forward.args
    if spec.defaults or spec.vararg or spec.kwarg or spec.kwonlyargs:
        return None
    return len(spec.posonlyargs + spec.args) - ("setup_context" not in methods)


def looks_miscounted(cls: ast.ClassDef) -> bool:
    """Then it is worth a run of its own. One that gives only `None` is never differentiated."""
    if not (count := input_count(cls)):
        return False
    returns = (n for n in own_nodes(_methods(cls)["backward"]) if isinstance(n, ast.Return))
    return any(
        not all(map(_is_none, given))
        and (len(given) < count or not all(map(_is_none, given[count:])))
        for given in (_written(each) or [each.value] for each in returns)
    )


def cuts_of(vm: Machine, backward: Function, inputs: list[Value]) -> dict[int, Cut]:
    """The inputs for which it returns `None` on every path, unless it may serve them itself."""
    site = backward.signature.site
    if backward.namespace.origin is not USER or backward.decorated_by or "None" not in site.text:
        return {}
    returns = _returns(backward)
    written = [each for each in map(_written, returns) if each and len(each) >= len(inputs)]
    if not returns or len(written) < len(returns):
        return {}
    if not summary_of(site).attributes.isdisjoint(("grad", "backward", "data", "step")):
        return {}
    cuts, place = {}, (vm.module, vm.node)
    vm.module, vm.node = site.module, returns[-1]
    for position, value in enumerate(inputs):
        tensor = known_tensor(value)
        if tensor and tensor.needs_grad and all(_is_none(each[position]) for each in written):
            cuts[position] = runtime(vm).tape.cut_from([tensor], RETURNS_NONE)
    vm.module, vm.node = place
    return {position: cut for position, cut in cuts.items() if cut is not None}


def check(
    vm: Machine, backward: Function, node: Node, inputs: list[Value], returned: Value
) -> None:
    """PyTorch wraps what is no tuple in one, and drops surplus gradients that are all `None`."""
    if backward.decorated_by or backward.namespace.origin is not USER:
        return
    if isinstance(returned, List) and returned.kind == "tuple":
        if returned.absent != 0:
            return
        returned = tuple(returned.items)
    if not isinstance(returned, (tuple, List, NotedNone, type(None))) and not _is_a_tensor(
        returned
    ):
        return  # an unseen call may give a tuple
    gradients = returned if isinstance(returned, tuple) else (returned,)
    kinds = tuple(map(_is_a_tensor, inputs))
    misplaced = None
    if len(gradients) >= len(inputs) and not any(map(_is_a_tensor, gradients[len(inputs) :])):
        pairs = enumerate(zip(kinds, gradients, strict=False))
        misplaced = next((n for n, (kind, g) in pairs if kind is False and _is_a_tensor(g)), None)
        if misplaced is None:
            return
    now = vm.now()
    site = _return_that_ran(vm, backward, len(gradients))
    needing = tuple(bool((t := known_tensor(value)) and t.needs_grad) for value in inputs)
    returned_at = now._replace(site=site, stack=now.sites, origin=USER)
    fact = WrongGradients(now, node, returned_at, kinds, needing, len(gradients), misplaced)
    fact.needs = node
    runtime(vm).tape.report(fact)


def _is_a_tensor(value: Value) -> bool | None:
    if isinstance(value, Unknown):
        return True if (known := usage_so_far(value)) and known.is_tensor else None
    return None if isinstance(value, Instance) and value.is_open else isinstance(value, TensorValue)


def _return_that_ran(vm: Machine, backward: Function, count: int) -> Site:
    site = backward.signature.site

    def may_have_run(statement: ast.Return) -> bool:
        inner = site.at(statement)
        for outer in inner.ancestors():
            if isinstance(outer.node, ast.If) and site.holds(outer):
                branch = vm.branches.get(outer)
                if branch is None or (inner.node in outer.node.body) not in branch.taken:
                    return False
            inner = outer
        written = _written(statement)
        return written is None or len(written) == count

    last = backward.node.body[-1] if isinstance(backward.node.body, list) else backward.node
    return site.at(next(filter(may_have_run, _returns(backward)), last))
