"""Edits that bring weights to the optimizer that should hold them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.learning_facts import Omission, UnheldWeights
from tapecheck.checks.evidence import Proposal, in_scope, quote, scope_of
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, is_parameter
from tapecheck.source.module import Module, Site, arguments_of, called_name
from tapecheck.source.summaries import imported_names
from tapecheck.source.text import Edit

LEARNS = "the optimizer then trains it"


def proposals(fact: UnheldWeights) -> Iterator[Proposal | None]:
    place: Site = fact.place.site
    match fact.omission, place.node:
        case Omission.PLAIN_CONTAINER, ast.Assign([ast.Attribute()], value):
            yield _as_container(place.at(value), fact.holder)
        case Omission.PLAIN_TENSOR | Omission.DERIVED_ATTRIBUTE, ast.Assign(
            [ast.Attribute()], value
        ):
            yield _as_parameter(place.at(value))
        case Omission.BUILT_LATER | Omission.OTHER_MODEL, _:
            yield _optimizer_afterwards(place.statement, fact)
        case Omission.DROPPED_GROUP, _:
            yield _append_group(str(fact.holder), place, fact)


def _nn_member(module: Module, name: str) -> tuple[str, list[Edit]]:
    for alias, meaning in imported_names(module).items():
        if meaning == "torch.nn":
            return f"{alias}.{name}", []
    return inline_edits.torch_member(module, f"nn.{name}")


def _as_container(value: Site, held: object) -> Proposal | None:
    if isinstance(held, Dict):
        shape, items = "Dict", list(held.entries.values())
        if not all(isinstance(key, str) and key and "." not in key for key in held.entries):
            return None
    elif isinstance(held, (List, tuple)):
        shape, items = "List", list(held.items if isinstance(held, List) else held)
    else:
        return None
    if all(isinstance(item, ModuleValue) for item in items):
        name, imports = _nn_member(value.module, f"Module{shape}")
    elif all(map(is_parameter, items)):
        name, imports = _nn_member(value.module, f"Parameter{shape}")
    else:
        return None
    is_bare_tuple = isinstance(value.node, ast.Tuple) and not value.text.startswith("(")
    content = f"[{value.text}]" if is_bare_tuple else value.text
    content = "" if content in ("[]", "{}", "list()", "dict()") else content
    edits = [*imports, inline_edits.replace(value, f"{name}({content})")]
    return Proposal(f"Use `{name}`; {LEARNS}", edits, False, restructures=True)


def _as_parameter(value: Site) -> Proposal:
    name, edits = _nn_member(value.module, "Parameter")
    inner: list[Edit] = []
    for call in (value.at(node) for node in ast.walk(value.node) if isinstance(node, ast.Call)):
        if called_name(call.node) in ("Parameter", "Variable") and arguments_of(call.node):
            data = call.at(arguments_of(call.node)[0])
            text = data.text if call == value else inline_edits.operand_text(data)
            inner = [inline_edits.replace(call, text)]
            break
        inner = inner or inline_edits.drop_keyword(call, "requires_grad")
    text = f"{name}({inline_edits.text_after(value, inner)})"
    edits = [*edits, inline_edits.replace(value, text)]
    return Proposal(f"Write {quote(text)}; {LEARNS}", edits, False, restructures=True)


def _optimizer_afterwards(built: Site, fact: UnheldWeights) -> Proposal | None:
    """Only a statement that directly follows the optimizer's can safely change places with it."""
    optimizer = in_scope(fact.optimizer_built, scope_of(built))
    block = statement_edits.block_of(built)
    if optimizer is None or optimizer.statement not in block[: block.index(built)]:
        return None
    between = block[block.index(optimizer.statement) : block.index(built)]
    bound = {name for statement in between for name in inline_edits.names_bound(statement)}
    if len(between) > 1 and bound & inline_edits.names_read(built):
        return None
    if not (edits := statement_edits.insert_before(between[0], statement_edits.lines_of(built))):
        return None
    title = f"Move {quote(built)} before the optimizer is built; {LEARNS}"
    return Proposal(title, edits + statement_edits.remove(built), False, restructures=True)


def _append_group(name: str, assignment: Site, fact: UnheldWeights) -> Proposal | None:
    if (optimizer := in_scope(fact.optimizer_built, scope_of(assignment))) is None:
        return None
    match arguments_of(optimizer.node):
        case [ast.Name(groups), *_]:
            line = f"{groups}.append({name})"
            edits = statement_edits.insert_before(optimizer.statement, [line])
            return Proposal(f"Add {quote(line)}; {LEARNS}", edits, False, restructures=True)
    return None
