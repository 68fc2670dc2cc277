"""Edits that keep in torch what the program took out of it and turned into a tensor again."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Cut
from tapecheck.checks.evidence import Proposal, quote
from tapecheck.checks.fixes import inline_edits
from tapecheck.libraries.torch.tensor.conversions import LEGACY_TYPES
from tapecheck.source.module import (
    Site,
    arguments_of,
    called_name,
    callee_of,
    elements_of,
    last_name,
)
from tapecheck.source.text import Edit

FLOWS = "gradients then flow through it"
SEQUENCES = (ast.List, ast.Tuple, ast.ListComp)
CONSTRUCTORS = frozenset({"tensor", "as_tensor", "from_numpy", "Tensor", *LEGACY_TYPES})
# NumPy's functions that torch has under the same name, with the same meaning for these arguments.
SHARED_FUNCTIONS = {
    **dict.fromkeys(("abs", "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "square"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos"), 1),
    **dict.fromkeys(("arctan", "sum", "mean"), 1),
    "clip": 3,
}


def reconnected(call: Site, cut: Cut) -> Iterator[Proposal]:
    """For `torch.tensor(data)` and its kin, with the shape and the dtype that those give."""
    if not isinstance(call.node, ast.Call) or not call.node.args:
        return
    data, conversion = call.at(call.node.args[0]), _conversion(call)
    if not cut.item_ranks:
        edit = inline_edits.replace(call, inline_edits.operand_text(data) + conversion)
        yield Proposal(f"Use {quote(data)} itself; {FLOWS}", [edit], False)
        return
    # Each item gives one number, whatever its shape.
    stack, imports = inline_edits.torch_member(call.module, "stack")
    if cut.item_ranks == {1}:
        join, more = inline_edits.torch_member(call.module, "cat")
        imports, template = imports + more, f"{join}({{}})"
    elif cut.item_ranks == {0}:
        join, template = stack, f"{stack}({{}})"
    else:
        item = "item" if "item" not in data.text else "element"
        join, template = stack, f"{stack}([{item}.reshape(()) for {item} in {{}}])"
    edit = inline_edits.replace(call, _joined(data, template, stack) + conversion)
    yield Proposal(f"Use `{join}`; {FLOWS}", [*imports, edit], False)


def _joined(data: Site, template: str, stack: str) -> str:
    """`template` joins a flat list. The rows of a nested one are then stacked."""
    items = [data.node.elt] if isinstance(data.node, ast.ListComp) else elements_of(data.node)
    rows = [data.at(i) for i in items if isinstance(i, SEQUENCES)]
    if not rows:
        return template.replace("{}", data.text)
    edits = [inline_edits.replace(row, _joined(row, template, stack)) for row in rows]
    return f"{stack}({inline_edits.text_after(data, edits)})"


def _conversion(call: Site) -> str:
    """What gives a tensor the dtype and the device that this constructor would."""
    given = (inline_edits.keyword(call, name) for name in ("device", "dtype"))
    if arguments := ", ".join(argument.text for argument in given if argument):
        return f".to({arguments})"
    name = called_name(call.node)
    name = "FloatTensor" if name == "Tensor" else name
    return f".{name.removesuffix('Tensor').lower()}()" if name in LEGACY_TYPES else ""


def without_numbers(conversion: Site, tensor: Site) -> Proposal | None:
    """`torch.tensor(x.item())` as `x`."""
    outer = conversion.parent
    if called_name(outer.node) not in CONSTRUCTORS or arguments_of(outer.node) != [conversion.node]:
        return None
    edit = inline_edits.replace(outer, inline_edits.operand_text(tensor) + _conversion(outer))
    return Proposal(f"Use {quote(tensor)} itself; {FLOWS}", [edit], False)


def without_numpy(conversion: Site) -> Proposal | None:
    """`torch.from_numpy(np.tanh(h.numpy()))` as `torch.tanh(h)`."""
    for outer in conversion.ancestors():
        match outer.node:
            case ast.Call(callee, [data]) if last_name(callee) in CONSTRUCTORS:
                array = outer.at(data)
                if (edits := _in_torch(array)) is None:
                    return None
                imports = [edit for edit in edits if edit.start < array.span.start]
                text = inline_edits.text_after(
                    array, [edit for edit in edits if edit not in imports]
                )
                text = text if isinstance(data, inline_edits.ATOMS) else f"({text})"
                edit = inline_edits.replace(outer, text + _conversion(outer))
                title = f"Write {quote(edit.new_text)}, without NumPy; {FLOWS}"
                return Proposal(title, [*imports, edit], False)
            case ast.stmt():
                break
    return None


def _in_torch(array: Site) -> list[Edit] | None:
    """None unless all of the expression has a meaning in torch."""
    edits: list[Edit] = []
    operands: list[ast.expr]
    match array.node:
        case ast.Call(ast.Attribute(tensor, "numpy"), [], []):
            if isinstance(moving := callee_of(tensor), ast.Attribute) and moving.attr == "cpu":
                tensor = moving.value
            return [inline_edits.replace(array, inline_edits.operand_text(array.at(tensor)))]
        case ast.Call(ast.Attribute(ast.Name(), name) as callee, args, []) if SHARED_FUNCTIONS.get(
            name
        ) == len(args):
            function, edits = inline_edits.torch_member(array.module, name)
            edits, operands = [*edits, inline_edits.replace(array.at(callee), function)], args
        case ast.BinOp(left, _, right):
            operands = [left, right]
        case ast.UnaryOp(_, operand):
            operands = [operand]
        case ast.Constant() | ast.Name() | ast.Attribute():
            operands = []
        case _:
            return None
    for operand in operands:
        if (more := _in_torch(array.at(operand))) is None:
            return None
        edits += more
    return edits
