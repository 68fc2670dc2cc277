"""When a breach of a scaler's protocol is the program's, and not an effect of how we ran it."""

from __future__ import annotations

import ast

from tapecheck.autograd.scaling import Breach, Misuse, Scaler, ScalerRefusal, WrongScale
from tapecheck.checks.evidence import Premise, quote, receiver
from tapecheck.checks.fixes.inline_edits import keyword_value
from tapecheck.checks.untaken_code import doubtful_branches, untaken_calls
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.objects import Unknown
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, last_name
from tapecheck.source.summaries import summary_of

PROTOCOL = frozenset({"scale", "backward", "unscale_", "step", "update"})
OF_A_SCALER = frozenset({"scale", "unscale_"})
CLIPPING = frozenset({"clip_grad_norm", "clip_grad_norm_", "clip_grad_value_"})
# These say that some call was not made, which an unseen caller may have made.
OF_ABSENCE = (Breach.NOTHING_SCALED_YET, Breach.NO_GRADIENTS, Breach.NOTHING_TO_UPDATE)


def premises(scaler: Scaler) -> list[Premise]:
    found = []
    if scaler.switch is not None and not _is_on_by_default(scaler):
        switch = keyword_value(scaler.created.site, "enabled")
        found.append(Premise(f"{quote(switch)} is true" if switch else "the scaler is enabled"))
    return found + [Premise("a GPU is available")] * scaler.needs_a_gpu


def _is_on_by_default(scaler: Scaler) -> bool:
    switch = scaler.switch
    return isinstance(switch, Unknown) and True in (switch.prior, resolve(switch))


def is_credible(fact: ScalerRefusal | WrongScale, run: Run) -> bool:
    misuse = fact.misuse
    return not (
        _would_go_otherwise_if_enabled(misuse.scaler, run)
        or _hangs_on_guesses(fact, run)
        or _supposes_a_missing_input(misuse, run)
        or _follows_a_shortened_loop(fact.moment, misuse, run)
        or _needs_an_unseen_caller(fact.moment, misuse, run)
        or _may_be_called_unseen(misuse.scaler, run)
    )


def _names_of(scaler: Scaler) -> set[str]:
    owners = (receiver(call.moment.site) for call in scaler.calls)
    return {last_name(owner.node) for owner in owners if owner}


def _is_of_the_protocol(call: tuple[str, str], scaler: Scaler) -> bool:
    """Schedulers have a `step` too, and meters an `update`."""
    owner, method = call
    return method in (*OF_A_SCALER, "backward") or (
        method in PROTOCOL and owner in _names_of(scaler)
    )


def _would_go_otherwise_if_enabled(scaler: Scaler, run: Run) -> bool:
    """A scaler is taken to be on, even in a run whose branches took it to be off."""
    switches = [scaler.switch, run.state.has_cuda if scaler.needs_a_gpu else None]
    is_off = any(
        isinstance(each, Unknown) and (each.answer is False or not resolve(each))
        for each in switches
    )
    return is_off and any(
        method in CLIPPING or _is_of_the_protocol((owner, method), scaler)
        for branch in run.vm.branches
        if not _only_counts(branch)
        for owner, method in untaken_calls(branch, run)
    )


def _only_counts(branch: Site) -> bool:
    """As `if steps > 0 and steps % 4 != 0` does, which no switch changes."""
    test = branch.node.test if isinstance(branch.node, ast.If) else None
    parts = test.values if isinstance(test, ast.BoolOp) else [test]
    return all(isinstance(part, ast.Compare) for part in parts) and any(
        isinstance(node, ast.Mod) for part in filter(None, parts) for node in ast.walk(part)
    )


def _supposes_a_missing_input(misuse: Misuse, run: Run) -> bool:
    """A forward that is given no labels computes no loss, but training gives them."""
    match run.vm.chooser.flipped_node:
        case ast.Compare(_, [ast.Is() | ast.IsNot()]):
            return misuse.breach is Breach.NO_GRADIENTS
    return False


def _hangs_on_guesses(fact: ScalerRefusal | WrongScale, run: Run) -> bool:
    """Two conditions that guard the protocol's calls may well be related."""
    scaler = fact.misuse.scaler

    def concerns_it(calls: set[tuple[str, str]]) -> bool:
        return any(_is_of_the_protocol(call, scaler) for call in calls)

    tests, flipped = set(), run.vm.chooser.flipped_node
    for branch, test in doubtful_branches(run):
        if concerns_it(summary_of(branch).called_methods):
            tests.add(test.text)
            is_flipped = any(node is flipped for node in ast.walk(test.node))
            if not is_flipped and concerns_it(untaken_calls(branch, run)):
                return True
        elif "zero_grad" in summary_of(branch).attributes:
            tests.add(test.text)
    return len(tests) > 1


def _follows_a_shortened_loop(now: Moment, misuse: Misuse, run: Run) -> bool:
    """Where a loop ends decides what it leaves pending."""
    if misuse.earlier is None or misuse.cut or misuse.cause:
        return False
    ended = {r[:2] for r in misuse.earlier.rounds} - {r[:2] for r in now.rounds}
    is_by_count = any(loop in run.vm.moving_guards for loop, _ in ended)
    is_short = any(loop in run.vm.shortened_loops for loop, _ in ended)
    return is_by_count and is_short and misuse.breach in OF_ABSENCE


def _needs_an_unseen_caller(now: Moment, misuse: Misuse, run: Run) -> bool:
    if not run.entry.name:
        return False
    if misuse.earlier is None:
        return True
    if len(run.entry.name) == 1 or misuse.earlier.rounds[:1] == now.rounds[:1]:
        return False
    is_not_updated = misuse.breach in (Breach.STEPPED_TWICE, Breach.UNSCALED_AFTER_STEP)
    module = now.site.module
    written = summary_of(Site(module, module.tree)).called_methods
    return not is_not_updated or any((n, "update") in written for n in _names_of(misuse.scaler))


def _may_be_called_unseen(scaler: Scaler, run: Run) -> bool:
    """By a name that we could not tell to be the scaler's, or in code that was not read."""
    ledger, names = run.vm.gaps, _names_of(scaler)
    return any(
        isinstance(gap.site.node, ast.Call)
        and any(
            method in OF_A_SCALER or (method in PROTOCOL and owner in names)
            for owner, method in summary_of(gap.site).called_methods
            if method == last_name(gap.site.node.func)
        )
        for gap in ledger.of_kind(gaps.UNSEEN_CALL)
    )
