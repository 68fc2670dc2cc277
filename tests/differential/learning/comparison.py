"""Wherever `flow` says `followed`, it names the weights that PyTorch reaches and changes."""

from contextlib import suppress
from unittest.mock import patch

import torch

from tapecheck.workspace.flow import Status
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.workspace import Workspace
from tests.differential.comparison import Kind, Verdict
from tests.differential.learning.observing import Observer, without_made_up_zeros

IN_PART = " (in part)"


class Observed:
    """The calls of one backward in the program."""

    def __init__(self, observer, line):
        self._observer = observer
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
                tensors = [value] if isinstance(value, torch.Tensor) else value.parameters()
                found |= set(map(self._observer.weight, tensors)) & call.trainable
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
    with patch("tapecheck.workspace.naming.MOST_PARTS", 1000):  # so that names are exact
        backwards = {each.span.position.line: each for each in workspace.flow(report.backwards)}
    followed = {line: each for line, each in backwards.items() if each.status is Status.FOLLOWED}
    if difference := _first_difference(followed, whole, path):
        with without_made_up_zeros():
            (whole := Observer(path, {})).run()
            remaining = _first_difference(followed, whole, path)
        return Verdict(Kind.OTHER_WEIGHTS if remaining else Kind.ZEROS, *remaining or difference)
    if gaps := [gap for each in backwards.values() for gap in each.gaps]:
        return Verdict(Kind.NOT_FOLLOWED, gaps[0].kind, gaps[0].message)
    return Verdict(Kind.SAME_WEIGHTS, "DDP" if "DistributedDataParallel(" in text else "plain")


def _first_difference(followed, whole, path):
    by_term = Observer(path, {line: [t.text for t in b.terms] for line, b in followed.items()})
    if followed and (outcome := by_term.run()).rule is not None:
        return "text of a term", outcome.message
    for line, backward in followed.items():
        observed = Observed(whole, line), Observed(by_term, line)
        for subject, detail in _differences(backward, *observed):
            return subject, f"line {line}: {detail}"
    return None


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
        real = by_term.union(lambda call, text=term.text: call.terms[text])
        trained = real & by_term.applied if by_term.applied else real
        yield from by_term.differences("term", term.trains, trained)
        yield from by_term.differences("term", term.passes_through, real - trained)
