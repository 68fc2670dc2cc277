"""trains-in-eval-mode: nothing undoes validation's `eval()` before training goes on."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.evaluation_modes import TrainsInEvalMode
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, receiver
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.guesses import scopes_of
from tapecheck.checks.rule import Cause, Rule
from tapecheck.checks.untaken_code import doubtful_branches
from tapecheck.interpreter.values.functions import own_nodes
from tapecheck.libraries.torch.nn.train_and_eval import Modes
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, callee_of
from tapecheck.source.summaries import summary_of


def diagnose(fact: TrainsInEvalMode, evidence: Evidence) -> Diagnosis:
    switch, used = fact.switched_at.site, fact.used_at.site
    if not fact.layer:
        effect = f"which changes what {evidence.line(used)} computes"
    elif "Norm" in fact.layer:
        effect = f"where `{fact.layer}` uses its running statistics and stops updating them"
    else:
        effect = f"where `{fact.layer}` draws nothing at random"
    message = (
        f"nothing undoes {quote(switch)} after validation, so {evidence.line(fact.moment)} "
        f"goes on training in eval mode, {effect}"
    )
    related = [Mark(used, "runs in eval mode"), Mark(fact.moment.site, "trains on that")]
    advice = "call `train()` after validation, or at the start of each epoch"
    culprit = Mark(switch, "is never undone")
    return Diagnosis(message, culprit, related, advice, lambda: _proposals(fact), Severity.WARNING)


def _proposals(fact: TrainsInEvalMode) -> Iterator[Proposal]:
    if fact.had_parts_in_eval_mode:
        return
    names = [receiver(fact.switched_at.site)]
    names += (site.at(c) for site in fact.used_at.sites if (c := callee_of(site.node)))
    named = [name.text for name in names if name and inline_edits.is_repeatable(name)]
    for statement in _places(fact):
        known = inline_edits.names_read(statement)
        for name in filter(known.__contains__, dict.fromkeys(named)):
            line = f"{name}.train()"
            title = f"Call `{line}` before training goes on; its layers then act as at first"
            yield Proposal(title, statement_edits.insert_before(statement, [line]), False)


def _places(fact: TrainsInEvalMode) -> Iterator[Site]:
    """The loop over the batches, or else the training's own call of the module."""
    later = [each for each in fact.moment.rounds if each.started > fact.switched_at.time]
    for loop in later[:1]:
        if isinstance(loop.loop.node, (ast.For, ast.While)):
            yield loop.loop
    for site in fact.used_at.sites:
        if isinstance(site.node, ast.expr) and site not in fact.validated_at.sites:
            yield site.statement


def _is_credible(fact: TrainsInEvalMode, run: Run) -> bool:
    if not _goes_on_training(fact) or not _is_in_one_call(fact, run):
        return False
    if any("train" in summary_of(branch).methods for branch in _unsettled_branches(fact, run)):
        return False
    seen = run.state.part(Modes).calls | {s for moment in fact.moments for s in moment.sites}
    seen |= {site for backward in run.state.tape.passes for site in backward.moment.stack}
    return all(call in seen or _was_passed_by(call, run) for call in _written_switches(fact, run))


def _goes_on_training(fact: TrainsInEvalMode) -> bool:
    now, earlier = fact.during, fact.earlier
    if earlier is None:
        return any(step.leaves & fact.leaves for step in now.steps)
    if now.moment.sites == earlier.moment.sites:
        return True
    optimizers = [step.optimizer for step in earlier.steps]
    return any(
        step.leaves & fact.leaves
        and (step.optimizer in optimizers or now.moment.site == earlier.moment.site)
        for step in now.steps
    )


def _is_in_one_call(fact: TrainsInEvalMode, run: Run) -> bool:
    """Between two calls of a method, its unseen caller may set the mode."""
    return len(run.entry.name) < 2 or fact.switched_at.rounds[:1] == fact.moment.rounds[:1]


def _unsettled_branches(fact: TrainsInEvalMode, run: Run) -> Iterator[Site]:
    """Those that we guessed, or that went both ways, unless all of the training lies in them."""
    both = (site for site, branch in run.vm.branches.items() if len(branch.taken) > 1)
    for branch in (*(branch for branch, _ in doubtful_branches(run)), *both):
        if not any(map(branch.holds, fact.moment.sites)) or branch.holds(fact.switched_at.site):
            yield branch


def _written_switches(fact: TrainsInEvalMode, run: Run) -> Iterator[Site]:
    """What looks like a `train()`, in the code around the story. We may not know its receiver."""
    for scope in scopes_of(fact.moments):
        for node in own_nodes(scope.node) if "train(" in scope.module.source.text else ():
            match node:
                case ast.Call(ast.Attribute(_, "train"), [] | [_], [] | [ast.keyword("mode")]):
                    yield scope.at(node)


def _was_passed_by(call: Site, run: Run) -> bool:
    """It lies in an arm that was not taken, or past a `return` that was."""
    inner = call
    for outer in call.ancestors():
        if isinstance(outer.node, ast.If) and (branch := run.vm.branches.get(outer)) is not None:
            if (inner.node in outer.node.body) not in branch.taken:
                return True
        if isinstance(outer.node, ast.FunctionDef):
            returns = (node for node in own_nodes(outer.node) if isinstance(node, ast.Return))
            return any(outer.at(node).span.end < call.span.start for node in returns)
        inner = outer
    return False


def _its_switch(fact: TrainsInEvalMode) -> Cause:
    return fact.switched_at.site, fact.moment.site


RULE = Rule(
    "trains-in-eval-mode",
    TrainsInEvalMode,
    diagnose,
    _is_credible,
    _its_switch,
    is_about_absence=True,
    holds_on_any_path=True,
)
