"""wrong-gradient-count: a custom `Function` does not return one gradient for each input."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.returned_gradients import WrongGradients
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Cause, Rule
from tapecheck.source.module import Site, arguments_of, elements_of
from tapecheck.source.text import Edit


def diagnose(fact: WrongGradients, evidence: Evidence) -> Diagnosis:
    returned, applied, inputs = fact.returned_at.site, fact.node.moment.site, len(fact.are_tensors)
    subject, place = f"`{fact.node.operation}.backward`", evidence.line(applied)
    related = [Mark(applied, "gives the inputs"), Mark(fact.moment.site, "raises here", True)]
    if isinstance(applied.node, ast.FunctionDef):  # no call was seen
        counts = _counted(fact.count, "gradient"), _counted(inputs, "input")
        message, related = "{} returns {}, but its forward takes {}".format(subject, *counts), []
    elif fact.misplaced is None:
        message = (
            f"{subject} returns {_counted(fact.count, 'gradient')}, but {place} "
            f"gives its forward {_counted(inputs, 'input')}"
        )
    else:
        given = arguments_of(applied.node)
        is_named = len(given) == inputs and ast.Starred not in map(type, given)
        name = quote(applied.at(given[fact.misplaced])) if is_named else "it"
        message = (
            f"{subject} returns a gradient for input {fact.misplaced + 1}, "
            f"but on {place} {name} is no tensor"
        )
    advice = "return one value for each input of `forward`, in order, with `None` for the others"
    culprit = Mark(returned, "returned here")
    return Diagnosis(message, culprit, related, advice, lambda: _proposals(fact, returned))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _proposals(fact: WrongGradients, statement: Site) -> Iterator[Proposal]:
    """Only where it is plain which input each gradient is for."""
    if not isinstance(statement.node, ast.Return) or statement.node.value is None:
        return
    value = statement.at(statement.node.value)
    parts = [value.at(part) for part in elements_of(value.node)]
    if isinstance(value.node, ast.List) and len(parts) == len(fact.are_tensors) > 1:
        edit = inline_edits.replace(value, f"({value.text[1:-1]})")
        yield Proposal("Return a tuple; a list counts as one gradient", [edit], False)
        return
    if not isinstance(value.node, ast.Tuple):
        parts = [value]
    if len(parts) != fact.count or any(isinstance(p.node, (ast.Starred, ast.List)) for p in parts):
        return
    title = "Return `None` for the inputs that need no gradient; the others get theirs"
    gradients = [part.text for part in parts if part.text != "None"]
    wanting = [place for place, needs in enumerate(fact.need_gradients) if needs]
    tensors = [place for place, kind in enumerate(fact.are_tensors) if kind is not False]
    given = [place for place, part in enumerate(parts) if part.text != "None"]
    missing = len(fact.are_tensors) - fact.count
    if missing > 0 and set(wanting) <= set(given) <= set(tensors):
        end = parts[-1].span.end if isinstance(value.node, ast.Tuple) else statement.span.end
        yield Proposal(title, [Edit(value.module.path, end, end, ", None" * missing)], False)
    elif len(gradients) == len(tensors) and "#" not in value.text:
        placed = dict(zip(tensors, gradients, strict=True))
        text = ", ".join(placed.get(place, "None") for place in range(len(fact.are_tensors)))
        yield Proposal(title, [inline_edits.replace(value, text)], False)


def _its_return(fact: WrongGradients) -> Cause:
    return fact.returned_at.site, None


RULE = Rule("wrong-gradient-count", WrongGradients, diagnose, cause=_its_return)
