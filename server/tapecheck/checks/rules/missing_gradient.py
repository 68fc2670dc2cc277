"""missing-gradient: a gradient that is `None` is used as a tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.absent_gradients import Absence, Lack, MissingGradient
from tapecheck.checks import hooks_without_a_graph
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Premise, Proposal, quote, receiver
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.guesses import has_skipped
from tapecheck.checks.rule import Cause, Rule
from tapecheck.checks.rules.no_graph import explain_cut, reconnect, where_cut
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, is_store, method_name

LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
MATERIALIZES_SINCE = (2, 1)
GUARD = "skip the tensors whose `grad` is `None`"
RESTART = ".detach().requires_grad_()"


def diagnose(fact: MissingGradient, evidence: Evidence) -> Diagnosis:
    absence, use, read = fact.absence, fact.moment.site, fact.absence.read_at.site
    culprit = _culprit(absence)
    subject = f"{quote(read)} is `None`"
    if absence.lack is Lack.UNUSED_INPUT:
        subject = f"{quote(read)} gives `None`"
    if culprit.statement != use.statement:
        subject += f" on {evidence.line(use)}" if read.statement == use.statement else ""
    reason, label, advice = _explanation(absence, evidence)
    related = [Mark(absence.because.site, label)] if absence.because else []
    related += [Mark(read, "`None` here")] * (read.statement != use.statement)
    return Diagnosis(
        f"{subject}: {reason}",
        Mark(culprit, "`None` here" if culprit == read else label),
        [*related, Mark(use, "raises here", raises=True)],
        advice,
        lambda: _proposals(fact, evidence),
        premises=[Premise("a GPU is available")] * absence.tensor.is_copy_on_a_gpu,
    )


def _culprit(absence: Absence) -> Site:
    if absence.cut is not None:
        return where_cut(absence.cut)
    is_the_cause = absence.lack is Lack.ASKED_TOO_LATE or _is_meant_as_a_leaf(absence)
    site: Site = (absence.asked_at or (absence.because if is_the_cause else absence.read_at)).site
    return site.statement if is_store(site.node) else site


def _is_meant_as_a_leaf(absence: Absence) -> bool:
    """It is one of the program's own leaves, only moved, scaled or updated."""
    node = absence.tensor.node
    if absence.lack is not Lack.NOT_A_LEAF or node is None:
        return False
    if not isinstance(node.moment.site.node, (ast.expr, ast.stmt)):
        return False
    statement = node.moment.site.statement
    while len(parents := {parent for parent in node.parents if parent.real}) == 1:
        [node] = parents
    leaf = node.leaf
    if leaf is None or leaf.created is None or not isinstance(statement.node, ast.Assign):
        return False
    if not isinstance(leaf.created.site.node, ast.expr):
        return False
    name = statement.at(statement.node.targets[0]).text
    made = leaf.created.site.statement
    first_names = inline_edits.names_read(made) | inline_edits.names_bound(made)
    return made == statement or name in first_names


def _explanation(absence: Absence, evidence: Evidence) -> tuple[str, str, str]:
    """The reason, a label for the place that it names, and the advice."""
    place = evidence.line(absence.because) if absence.because else "an earlier line"
    match absence.lack:
        case Lack.NOT_A_LEAF if absence.asked_at:
            reason = f"{quote(absence.asked_at.site)} makes no leaf of what {place} has computed"
            return reason, "it has a graph, so it is no leaf", "call `detach()` first"
        case Lack.NOT_A_LEAF:
            advice = "call `retain_grad()` on it before the backward"
            if _is_meant_as_a_leaf(absence):
                advice = "ask for gradients after this step, or make the step under `no_grad`"
            reason = f"only leaves keep their gradients, and this tensor is computed on {place}"
            return reason, "its result is no leaf", advice
        case Lack.NEEDS_NONE:
            return "the tensor needs no gradients", "", "set `requires_grad` before the forward"
        case Lack.FROZEN:
            return f"{place} has frozen the tensor", "frozen here", GUARD
        case Lack.ASKED_TOO_LATE:
            reason = "the tensor is asked for gradients only after the forward"
            return reason, "too late", "set `requires_grad` before the forward"
        case Lack.NO_BACKWARD_YET:
            return "no `backward()` has filled it yet", "", f"use it after the backward, or {GUARD}"
        case Lack.CLEARED:
            return f"{place} has cleared it", "cleared here", "use it before it is cleared"
        case Lack.UNUSED_INPUT:
            advice = "pass `materialize_grads=True`, or skip the results that are `None`"
            return "the output does not depend on one of the inputs", "", advice
    if absence.cut is not None:
        effect, advice = explain_cut(absence.cut)
        return f"the backward on {place} does not reach it, as {effect}", "cut off", advice
    return f"the backward on {place} does not reach the tensor", "does not reach it", GUARD


def _proposals(fact: MissingGradient, evidence: Evidence) -> Iterator[Proposal | None]:
    absence = fact.absence
    if absence.cut is not None:
        yield from reconnect(absence.cut, absence.because)
    elif absence.lack is Lack.NOT_A_LEAF:
        yield from _keep_the_gradient(absence)
    elif absence.lack is Lack.UNUSED_INPUT:
        if evidence.state.platform.version >= MATERIALIZES_SINCE:
            edits = inline_edits.set_keyword(absence.read_at.site, "materialize_grads", "True")
            yield Proposal("Pass `materialize_grads=True`; unused inputs get zeros", edits, False)
    elif _may_be_skipped(fact):
        test = f"{absence.read_at.site.text} is not None"
        edits = statement_edits.wrap(fact.moment.site.statement, f"if {test}:")
        yield Proposal(f"Do this only if {quote(test)}; the others are skipped", edits, False)


def _keep_the_gradient(absence: Absence) -> Iterator[Proposal]:
    if absence.asked_at is not None:
        call = absence.asked_at.site
        if (tensor := receiver(call)) is not None:
            edits = inline_edits.suffixed(tensor, ".detach()")
            if isinstance(call.parent.node, ast.Expr) and inline_edits.is_repeatable(tensor):
                edits.append(inline_edits.assigned_to(tensor, call))
            title = f"Make a new leaf of {quote(tensor)}; gradients then stop there"
            yield Proposal(title, edits, False, narrows=True)
    for site in reversed(absence.because.sites):
        statement = site.statement if isinstance(site.node, ast.expr) else site
        match statement.node:
            case ast.Assign([target], value) if inline_edits.is_repeatable(statement.at(target)):
                name = statement.at(target)
                if _is_meant_as_a_leaf(absence):
                    edits = inline_edits.suffixed(statement.at(value), RESTART)
                    title = f"Make a new leaf of {quote(name)}; gradients then stop there"
                    yield Proposal(title, edits, False, restructures=True)
                elif not absence.asked_at:
                    line = f"{name.text}.retain_grad()"
                    edits = statement_edits.insert_after(statement, [line])
                    yield Proposal(f"Call {quote(line)}; its gradient is then kept", edits, False)


def _may_be_skipped(fact: MissingGradient) -> bool:
    """Zeroing what is not there, or a step for one of many tensors. Other guards only hide."""
    read, statement = fact.absence.read_at.site, fact.moment.site.statement
    if not isinstance(read.node, ast.Attribute) or not statement.holds(read):
        return False
    if isinstance(statement.node, ast.Expr) and method_name(statement.node.value) == "zero_":
        return True
    loop = next((outer for outer in read.ancestors() if isinstance(outer.node, LOOPS)), None)
    return (
        fact.absence.lack in (Lack.FROZEN, Lack.UNREACHED)
        and isinstance(statement.node, (ast.Expr, ast.AugAssign))
        and loop is not None
        and isinstance(loop.node, ast.For)
        and read.at(read.node.value).text in inline_edits.names_bound(loop.at(loop.node.target))
    )


def _is_credible(fact: MissingGradient, run: Run) -> bool:
    absence = fact.absence
    if not needs_no_guess(fact, run) or _is_picked_by_a_guess(fact, run):
        return False
    if absence.lack is Lack.NOT_A_LEAF:
        is_in_one_call = len(run.entry.name) < 2 or (
            absence.because.rounds[:1] == fact.moment.rounds[:1] != ()
        )
        return is_in_one_call and not has_skipped(run, "retain_grad")
    if absence.lack in (Lack.UNREACHED, Lack.UNUSED_INPUT):
        return fact in run.state.unguessed
    if absence.lack is Lack.CLEARED and not _surely_sets_to_none(absence):
        return False
    skippable = ("backward", "grad", "requires_grad", "requires_grad_")
    is_amid_a_pass = any(p.moment.site in fact.moment.stack for p in run.state.tape.passes)
    return not (is_amid_a_pass or any(has_skipped(run, name) for name in skippable))


def _surely_sets_to_none(absence: Absence) -> bool:
    """A computed `set_to_none` may leave zeros."""
    call = absence.because and absence.because.site.node
    if not isinstance(call, ast.Call) or method_name(call) != "zero_grad":
        return call is not None
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    return all(isinstance(each, ast.Constant) for each in given)


def _is_picked_by_a_guess(fact: MissingGradient, run: Run) -> bool:
    """A condition on a name may leave out just the tensors that have no gradient."""
    for site in (fact.absence.read_at.site, fact.moment.site):
        loop = next((outer for outer in site.ancestors() if isinstance(outer.node, LOOPS)), None)
        if loop is not None and not run.vm.chooser.guesses.isdisjoint(ast.walk(loop.node)):
            return True
    return False


def _its_reason(fact: MissingGradient) -> Cause:
    """The uses that follow one cause are one finding."""
    return (fact.absence.because or fact.absence.read_at).site, None


RULE = Rule(
    "missing-gradient", MissingGradient, diagnose, _is_credible, _its_reason, is_about_absence=True
)
VARIANTS = (hooks_without_a_graph.RULE,)
