"""Wherever `flow` says `followed`, it names the weights that PyTorch reaches and changes."""

from contextlib import suppress
from itertools import chain
from unittest.mock import patch

from tapecheck.workspace.insight.flow import Status
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.workspace import Workspace
from tests.differential.comparison import Kind, Verdict
from tests.differential.learning.claims import false_claim
from tests.differential.learning.observing import (
    Observer,
    affect_the_loss,
    tensors_of,
    without_made_up_zeros,
)

IN_PART = " (in part)"


class Observed:
    """The calls of one backward in the program."""

    def __init__(self, observer, line):
        self.observer = observer
        self.calls = [call for call in observer.calls if call.line == line]
        self.reached = self.union(lambda call: call.reached)
        self.applied = self.union(lambda call: set().union(*call.applied.values()))

    def union(self, of_call):
        return set().union(*map(of_call, self.calls))

    def weights(self, name):
        """Those that it stands for in any call. A module's frozen weights are left aside."""
        found = set()
        for call in self.calls:
            with suppress(NameError):
                value = eval(name.removesuffix(IN_PART), {}, call.names)
                found |= set(map(self.observer.weight, tensors_of(value))) & call.trainable
        return found

    def differences(self, subject, names, real):
        named = set().union(*(self.weights(name) for name in names if IN_PART not in name))
        bounds = [self.weights(name) for name in names if IN_PART in name]
        missing, extra = real.difference(named, *bounds), named - real
        if missing or extra or not all(real & bound for bound in bounds):
            yield subject, f"{names} lacks {_listed(missing)}; adds {_listed(extra)}"


def _listed(weights):
    return ", ".join(sorted({weight.name for weight in weights})) or "nothing"


def compare_flow(text, path):
    path.write_text(text, encoding="utf-8")
    whole = Observer(path, {})
    if (outcome := whole.run()).rule is not None or not whole.calls:
        return Verdict(Kind.INVALID, None, outcome.message)
    workspace = Workspace()
    report = workspace.check(path)
    for note in report.notes:
        if note.kind is NoteKind.INTERNAL:
            raise RuntimeError(note.message)
    with patch("tapecheck.workspace.insight.naming.MOST_PARTS", 1000):  # so that names are exact
        backwards = {each.span.position.line: each for each in workspace.flow(report.backwards)}
    followed = {line: each for line, each in backwards.items() if each.status is Status.FOLLOWED}
    if difference := _first_difference(followed, whole, path):
        with without_made_up_zeros():
            (whole := Observer(path, {})).run()
            remaining = _first_difference(followed, whole, path)
        return Verdict(Kind.OTHER_WEIGHTS if remaining else Kind.ZEROS, *remaining or difference)
    for finding in report.findings:
        if fault := false_claim(finding, path):
            return Verdict(Kind.FALSE_ALARM, finding.rule, f"{finding.message}\n{fault}")
    if gaps := [gap for each in backwards.values() for gap in each.gaps]:
        return Verdict(Kind.NOT_FOLLOWED, gaps[0].kind, gaps[0].message)
    return Verdict(Kind.SAME_WEIGHTS, "DDP" if "DistributedDataParallel(" in text else "plain")


def _first_difference(followed, whole, path):
    by_term = Observer(path, {line: _expressions(each) for line, each in followed.items()})
    if followed and (outcome := by_term.run()).rule is not None:
        return "text of a term", outcome.message
    for line, backward in followed.items():
        observed = Observed(whole, line), Observed(by_term, line)
        idle = _idle_differences(backward, *observed, path)
        for subject, detail in chain(_differences(backward, *observed), idle):
            return subject, f"line {line}: {detail}"
    return None


def _expressions(backward):
    texts = [term.text for term in (*backward.terms, *backward.dead_terms)]
    return [text for text in texts if not text.startswith("a part of")]


def _differences(backward, whole, by_term):
    names = [name for term in backward.terms for name in (*term.trains, *term.passes_through)]
    yield from whole.differences("gradients", names, whole.reached)
    steps = {line: [] for call in whole.calls for line in call.applied}
    for update in backward.updates:
        steps.setdefault(update.span.position.line, []).extend(update.modules)
    for line, names in steps.items():
        real = whole.union(lambda call, line=line: call.applied.get(line, ()))
        yield from whole.differences("step", names, real)
    for term in backward.terms:
        real = by_term.union(lambda call, text=term.text: call.terms[text] & call.reached)
        trained = real & by_term.applied if by_term.applied else real
        yield from by_term.differences("term", term.trains, trained)
        yield from by_term.differences("term", term.passes_through, real - trained)


def _idle_differences(backward, whole, by_term, path):
    for text in {term.text for term in backward.dead_terms}.intersection(_expressions(backward)):
        reached = by_term.union(lambda call, text=text: call.terms[text])
        if trained := reached & by_term.observer.held:
            yield "dead term", f"{text} reaches {_listed(trained)}"
    idle = [*(name for part in backward.cut_off for name in part.modules), *backward.unused]
    named = set().union(*map(whole.weights, idle))
    if reached := named & whole.reached:
        yield "idle weights", f"{idle} has {_listed(reached)}, which it reaches"
    held = whole.union(lambda call: () if call.is_restricted else call.stepped & call.trainable)
    if untold := held - whole.reached - named - whole.observer.changed:
        yield "idle weights", f"{idle} lacks {_listed(untold)}"
    if backward.unused and affect_the_loss(path, whole.calls[0].line, backward.unused):
        yield "unused weights", f"the loss depends on {backward.unused}"
