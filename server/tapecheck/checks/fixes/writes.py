"""Edits that keep a write away from a tensor that autograd still needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from tapecheck.checks.evidence import Proposal, quote
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.interpreter.importing.outlines import outline
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.origins import INSTALLED
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.libraries.torch.operators import table
from tapecheck.source.module import Site, last_name
from tapecheck.source.text import Edit

SAME_GRADIENTS = "gradients are unchanged"


def written_by(write: Moment) -> Site | None:
    """The expression whose tensor the write changes."""
    site = write.site
    if write.origin is INSTALLED:
        return None
    if (out := inline_edits.keyword_value(site, "out")) is not None:
        return out
    match site.node:
        case ast.AugAssign(target):
            return site.at(target)
        case ast.Subscript(value) if isinstance(site.node.ctx, ast.Store):
            return site.at(value)
        case ast.Call(ast.Attribute(value, name)) if _is_in_place_method(name) and not write.actor:
            is_function = site.node.args and _is_torch(site.at(value))
            return site.at(site.node.args[0] if is_function else value)
        case ast.Call(args=[first, *_]):
            return site.at(first)
    return None


def _is_torch(owner: Site) -> bool:
    """Whether this name is an imported module, as in `torch.relu_(x)`, and so no tensor."""
    root = owner.text.partition(".")[0]
    statements = outline(owner.module).concerning.get(root, ())
    is_imported = any(isinstance(s, (ast.Import, ast.ImportFrom)) for s in statements)
    return is_imported and all("torch" in owner.at(s).text for s in statements[:1])


def _is_in_place_method(name: str) -> bool:
    return name.endswith("_") and name in table.tensor_attribute_names()


def inplace_switch(write: Moment) -> Site | None:
    """The argument that made a layer or a function work in place."""
    layer = write.actor if isinstance(write.actor, ModuleValue) else None
    call = layer.created if layer else write.site
    if not isinstance(call.node, ast.Call):
        return None
    if (given := inline_edits.keyword(call, "inplace")) is not None:
        return given
    if layer.is_a_librarys_part if layer else write.origin is INSTALLED:
        return None
    last = call.node.args[-1] if call.node.args else None
    is_switch = isinstance(last, ast.Constant) and last.value is True
    if layer and last and "inplace" in layer.given:
        return call.at(last) if is_switch or not call.node.keywords else None
    function = table.operator(f"torch.nn.functional.{last_name(call.node.func)}")
    names = function.parameters[: len(call.node.args)] if function and not write.actor else ()
    return call.at(last) if last and "inplace" in names[-1:] else None


def out_of_place(write: Moment) -> Proposal | None:
    site = write.site
    if (switch := inplace_switch(write)) is not None:
        flag = switch.at(switch.node.value) if isinstance(switch.node, ast.keyword) else switch
        title = f"Use `inplace=False` in {quote(switch.parent)}; {SAME_GRADIENTS}"
        return _keeping_result(write, Proposal(title, [inline_edits.replace(flag, "False")], True))
    match site.node:
        case ast.AugAssign(target, _, value) if inline_edits.is_repeatable(site.at(target)):
            name, right = site.at(target), site.at(value)
            sign = site.module.source.text[name.span.end : right.span.start].strip(" \t\\\r\n()=")
            binds_tighter = isinstance(value, ast.BinOp) and (
                sign in "+-" and isinstance(value.op, (ast.Mult, ast.Div, ast.MatMult, ast.Pow))
            )
            operand = right.text if binds_tighter else inline_edits.operand_text(right)
            operand = f"({operand})" if "\n" in operand and binds_tighter else operand
            return _rewrite(site, f"{name.text} = {name.text} {sign} {operand}")
        case ast.Call(ast.Attribute(_, method) as function) if _has_twin(method):
            end = site.at(function).span.end
            title = f"Use `{method[:-1]}`, which writes nothing; {SAME_GRADIENTS}"
            if not is_result_used(write):
                title = f"Assign the result of `{method[:-1]}` instead; {SAME_GRADIENTS}"
            edit = Edit(site.module.path, end - 1, end, "")
            return _keeping_result(write, Proposal(title, [edit], True))
    return None


def _keeping_result(write: Moment, proposal: Proposal) -> Proposal | None:
    """A call that stood as a statement worked only by its write, so it now needs assigning."""
    target = written_by(write)
    if is_result_used(write):
        return proposal
    if target is None or not inline_edits.is_repeatable(target):
        return None
    return proposal._replace(edits=[inline_edits.assigned_to(target, write.site), *proposal.edits])


def is_result_used(write: Moment) -> bool:
    """Whether the write is a call whose result goes further than a chain of writes."""
    call = write.site
    while isinstance(call.parent.node, ast.Attribute) and _is_in_place_method(
        call.parent.node.attr
    ):
        call = call.parent.parent
    return isinstance(call.node, ast.Call) and not isinstance(call.parent.node, ast.Expr)


def _has_twin(method: str) -> bool:
    if method == "bernoulli_":
        return False  # it ignores the values, which its twin takes for probabilities
    names = (f"{package}.{method[:-1]}" for package in ("torch.Tensor", "torch.nn.functional"))
    return method.endswith("_") and any(map(table.operator, names))


def _rewrite(site: Site, text: str) -> Proposal:
    title = f"Write {quote(text)}, which makes a new tensor; {SAME_GRADIENTS}"
    return Proposal(title, [inline_edits.replace(site, text)], True)


def clones_before(write: Moment, is_unrecorded: bool = False) -> Iterator[Proposal]:
    """Let the write go to a copy."""
    if (target := written_by(write)) is None:
        return
    site, statement = write.site, write.site.statement
    if isinstance(site.node, ast.AugAssign) and isinstance(target.node, ast.Subscript):
        if (plain := out_of_place(write)) is not None:
            text = plain.edits[0].new_text.replace(
                f"= {target.text}", f"= {target.text}.clone()", 1
            )
            yield _rewrite(site, text)
    is_expression = isinstance(site.node, ast.Call) and not isinstance(statement.node, ast.Expr)
    if is_expression:
        title = f"Clone {quote(target)} before it is written; {SAME_GRADIENTS}"
        yield Proposal(title, inline_edits.suffixed(target, ".clone()"), True)
        if not isinstance(target.node, ast.Name):
            return
    for outer in statement.ancestors() if is_unrecorded else ():
        if isinstance(outer.node, ast.With):  # a clone in there would have no graph
            statement = outer
            break
    while inline_edits.is_repeatable(target):
        where = "this statement" if is_expression else "it is written"
        title = f"Clone {quote(target)} before {where}; {SAME_GRADIENTS}"
        if not isinstance(target.node, ast.Subscript) or not isinstance(site.node, ast.AugAssign):
            line = f"{target.text} = {target.text}.clone()"
            yield Proposal(title, statement_edits.insert_before(statement, [line]), True)
        if not isinstance(target.node, ast.Subscript):
            return
        target = target.at(target.node.value)


def without_recording(statement: Site, action: str, effect: str = SAME_GRADIENTS) -> Proposal:
    name, imports = inline_edits.torch_member(statement.module, "no_grad")
    edits = statement_edits.wrap(statement, f"with {name}():")
    title = f"{action} under `{name}()`; {effect}"
    return Proposal(title, edits and imports + edits, effect == SAME_GRADIENTS)


def in_place_instead(call: Site, method: str) -> Iterator[Proposal]:
    """`weight.method()` as a statement, made to take effect on the weight."""
    if isinstance(call.node, ast.Call) and _is_in_place_method(f"{method}_"):
        callee = call.at(call.node.func).text
        wrapped = without_recording(call.statement, f"Use `{method}_`", "it then takes effect")
        yield wrapped._replace(
            edits=[
                replace(edit, new_text=edit.new_text.replace(callee, f"{callee}_", 1))
                for edit in wrapped.edits
            ]
        )


def rebind_instead(call: Site, method: str) -> Iterator[Proposal]:
    """`x.method()` as a statement, made to take effect by assignment."""
    statement = call.statement
    if not isinstance(call.node, ast.Call) or not isinstance(call.node.func, ast.Attribute):
        return
    target, loop = call.at(call.node.func.value), statement.parent
    arguments = call.module.source.text[call.at(call.node.func).span.end : call.span.end]
    effect = "gradients stop there" if method == "detach" else "it then takes effect"
    rebinds = any(
        isinstance(outer.node, ast.For)
        and target.text in inline_edits.names_bound(outer.at(outer.node.target))
        for outer in statement.ancestors()
    )
    match loop.node:
        case ast.For(_, ast.Tuple(items) | ast.List(items), [_], []) if rebinds:
            if all(isinstance(item, inline_edits.STORABLE) for item in items):
                names = [loop.at(item).text for item in items]
                values = ", ".join(f"{name}.{method}{arguments}" for name in names)
                text = f"{', '.join(names)} = {values}"
                yield Proposal(
                    f"Write {quote(text)}; {effect}", [inline_edits.replace(loop, text)], False
                )
    is_last = rebinds and statement_edits.block_of(statement)[-1] == statement
    if (
        isinstance(statement.node, ast.Expr)
        and isinstance(target.node, inline_edits.STORABLE)
        and not is_last
    ):
        text = f"{target.text} = {target.text}.{method}{arguments}"
        yield Proposal(
            f"Write {quote(text)}; {effect}", [inline_edits.replace(statement, text)], False
        )
