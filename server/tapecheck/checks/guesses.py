"""The conditions that a run had to guess on its way to a fact."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Premise, quote, scope_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, defined_name, has_position
from tapecheck.source.summaries import summary_of

OUTCOMES = {True: "is true", False: "is false", None: "goes the other way"}


def condition(text: str, node: ast.AST | None, run: Run) -> Premise:
    outcome = run.vm.chooser.outcomes.get(node) if node else None
    is_one_answer = node not in run.vm.chooser.asked_again
    return Premise(f"{quote(text)} {OUTCOMES[outcome]}", text if is_one_answer else "")


def guesses_around(moments: list[Moment], run: Run, loops: bool = True) -> list[Premise]:
    guesses = run.vm.chooser.guesses
    found: list[tuple[Site, Premise]] = []
    for site in {site for moment in moments for site in moment.sites} if guesses else ():
        for outer in site.ancestors():
            if isinstance(outer.node, (ast.If, ast.IfExp)):
                tests = (outer.at(node) for node in ast.walk(outer.node.test) if node in guesses)
                found += [(test, condition(test.text, test.node, run)) for test in tests]
            elif loops and (loop := _guessed_loop(outer, guesses)):
                if _needs_repeats(outer, moments):
                    found.append((outer, Premise(loop)))
    found.sort(key=lambda pair: (pair[0].span.start, pair[1]))
    return list(dict.fromkeys(premise for _, premise in found))


def guessed_links(fact: Fact, run: Run) -> list[Premise]:
    """Conditions under which the code around a backward joins the failing graph to its loss."""
    if not isinstance(fact, facts.GraphFailure) or not run.vm.chooser.guesses:
        return []
    scope = scope_of(fact.moment.site)
    moments = (node.moment for node in fact.path if node.leaf is None)
    return guesses_around([m for m in moments if scope_of(m.site) == scope], run, loops=False)


def guessed_classes(fact: Fact, run: Run) -> list[Premise]:
    """Conditions under which the program picked the class in whose code it fails."""
    guesses = run.vm.chooser.guesses
    around = (outer.node for site in sites_of(fact) for outer in site.ancestors())
    classes = {node.name for node in around if isinstance(node, ast.ClassDef)} if guesses else ()
    found: list[Premise] = []
    for branch, known in run.vm.branches.items() if classes else ():
        if isinstance(node := branch.node, ast.If) and len(known.taken) == 1:
            tests = [branch.at(part) for part in ast.walk(node.test) if part in guesses]
            named = [
                {name for part in arm for name in summary_of(branch.at(part)).names}
                for arm in ((node.body, node.orelse) if tests else ((), ()))
            ]
            taken, other = named if True in known.taken else named[::-1]
            if not (taken - other).isdisjoint(classes):
                found += (condition(test.text, test.node, run) for test in tests)
    return found


def _guessed_loop(loop: Site, guesses: set[ast.AST]) -> str:
    match loop.node:
        case ast.For(_, items) if items in guesses:
            return f"the loop over {quote(loop.at(items))} repeats"
        case ast.While(test) if not guesses.isdisjoint(ast.walk(test)):
            return f"the loop on {quote(loop.at(test))} repeats"
        case ast.FunctionDef(name) if loop.node in guesses:
            return f"`{name}` is called again on the same object"
    return ""


def _needs_repeats(loop: Site, moments: list[Moment]) -> bool:
    """`moments` begins with that of the failure."""
    rounds = {r for moment in moments for r in moment.rounds if r.loop == loop}
    is_later = any(r.loop == loop and r.number > 1 for r in moments[0].rounds)
    return is_later or len({r.started for r in rounds}) < len(rounds)


def scopes_of(moments: list[Moment]) -> set[Site]:
    sites = (site for moment in moments for site in moment.sites)
    return {scope_of(site) for site in sites if not isinstance(site.node, ast.Module)}


def skipped_cures(fact: Fact, run: Run) -> list[Premise]:
    """Code near a failure that might have prevented it, and that we only took to be skipped."""
    if not isinstance(fact, facts.Failure):
        return []
    scopes = scopes_of(fact.moments)
    found = [
        condition(test.text, test.node, run)
        for test, arm in run.vm.chooser.skipping.items()
        if _is_a_skipped_cure([test.at(node) for node in arm], scope_of(test), scopes, fact)
    ]
    found += (Premise(f"{quote(test)} never changes") for test in _unturned_cures(run))
    found += (
        Premise(f"{quote(attempt.at(attempt.node.body[0]))} raises nothing")
        for attempt in run.vm.unfailed_tries
        if isinstance(attempt.node, ast.Try) and scope_of(attempt) in scopes
        if _may_go_otherwise(attempt, attempt.node, fact)
    )
    return found


def _is_a_skipped_cure(arm: list[Site], scope: Site, near: set[Site], fact: Fact) -> bool:
    """It is near the failure, or it is what a function that is called from there returns."""
    if scope in near:
        return may_prevent(arm, fact)
    if not any(isinstance(s.node, ast.Return) and syntax_clues.may_cure(s) for s in arm):
        return False
    return any(defined_name(scope.node) in summary_of(caller).called for caller in near)


def _may_go_otherwise(attempt: Site, node: ast.Try, fact: Fact) -> bool:
    """Whether an exception there would skip a cause of the failure, or run a cure for it."""
    sites = sites_of(fact)
    going_on = [each for each in node.handlers if not isinstance(each.body[-1], ast.Raise)]
    if going_on and not any(map(attempt.holds, fact.moment.sites)):
        if any(attempt.at(later).holds(site) for later in node.body[1:] for site in sites):
            return True
    return may_prevent([attempt.at(part) for each in going_on for part in each.body], fact)


def sites_of(fact: Fact) -> list[Site]:
    return [site for moment in fact.moments for site in moment.sites if has_position(site.node)]


def sites_and_layers(fact: Fact) -> list[Site]:
    """With the places where its layers were built."""
    layers = (moment.actor for moment in fact.moments if isinstance(moment.actor, Instance))
    built = (layer.created for layer in layers if isinstance(layer.created.node, ast.Call))
    return [*sites_of(fact), *built]


def may_prevent(skipped: list[Site], fact: Fact) -> bool:
    """Whether these statements hold a cure, or assign a name that the failing operations use."""
    operations = (site for site in sites_of(fact) if not isinstance(site.node, ast.FunctionDef))
    used = {name for site in operations for name in summary_of(site).names}
    assigned = (
        target.id
        for statement in skipped
        for target in ast.walk(statement.node)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
    )
    return any(map(syntax_clues.may_cure, skipped)) or not used.isdisjoint(assigned)


def _unturned_cures(run: Run) -> Iterator[Site]:
    """Conditions on a counter, in loops of which we ran only some rounds."""
    vm = run.vm
    for loop in vm.shortened_loops:
        for key in vm.moving_guards.get(loop, ()):
            is_turned = {(key, True), (key, False)} <= vm.guard_outcomes
            for branch in () if is_turned else vm.branches:
                if isinstance(branch.node, ast.If) and key in list(ast.walk(branch.node.test)):
                    if syntax_clues.may_cure(branch):
                        yield branch.at(branch.node.test)


def has_skipped(run: Run, method: str) -> bool:
    """Whether a guessed condition guards a call of this method."""
    guesses = run.vm.chooser.guesses | {site.node for site in run.vm.gaps.stale_reads}
    return any(
        method in summary_of(branch).attributes
        for branch in run.vm.branches
        if isinstance(branch.node, ast.If) and not guesses.isdisjoint(ast.walk(branch.node.test))
    )


def _sets_a_switch(statement: Site) -> bool:
    if isinstance(statement.node, ast.With):
        return any(
            syntax_clues.may_cure(statement.at(i.context_expr)) for i in statement.node.items
        )
    return isinstance(statement.node, (ast.Expr, ast.Assign)) and syntax_clues.may_cure(statement)


def stale_reads_for(fact: Fact, run: Run) -> Iterator[Gap]:
    """The gaps that may have changed a setting by which the run came to this fact."""
    reads = run.vm.gaps.stale_reads
    sites = set(sites_and_layers(fact)) if reads else set()
    scopes = scopes_of(fact.moments) if reads else set()
    for read, gap in reads.items():
        statement = read.statement if not isinstance(read.node, ast.Module) else read
        if isinstance(statement.node, (ast.If, ast.While)):
            is_near = scope_of(statement) in scopes and syntax_clues.diverts(statement)
            if is_near or any(statement.holds(site) for site in sites):
                yield gap
        elif any(site.holds(read) for site in sites) or _sets_a_switch(statement):
            yield gap
