"""All that a finding takes for granted, in the words of its message."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd import facts
from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.facts import Fact
from tapecheck.autograd.returned_gradients import WrongGradients
from tapecheck.checks import file_settings, guesses
from tapecheck.checks.credibility import hangs_on_assumed_input
from tapecheck.checks.evidence import Premise, listed, quote, receiver
from tapecheck.checks.platform_premises import platform_premises
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import subject_of
from tapecheck.libraries.configs.locating import CHOSEN_FILE
from tapecheck.libraries.configs.settings import GIVEN
from tapecheck.runs.running import Run

# Of one subject, and of several.
WORDS = {
    Claim.PASSES_GRADIENTS: ("passes gradients on", "pass gradients on"),
    Claim.IS_TRAINABLE: ("is a trainable module", "are trainable modules"),
    Claim.OWNS_THE_WEIGHTS: ("is the optimizer of these weights", "hold these weights"),
    Claim.CHANGES_NOTHING: (
        "has no side effects",
        "have no side effects",
    ),
    Claim.SAVES_TENSORS: ("saves tensors for the backward", "save tensors for the backward"),
    Claim.KEEPS_RECORDING: ("leaves gradients enabled", "leave gradients enabled"),
}


def premises_of(fact: Fact, assumptions: list[Assumption], run: Run) -> list[Premise]:
    found = [*_flipped(run), *_worded(fact, assumptions, run)]
    if isinstance(fact, facts.InterruptedAccumulation) and fact.is_supposed:
        found.append(Premise("gradients accumulate over more than one batch"))
    elif isinstance(fact, facts.ConstantLoss):
        found += (guesses.condition(m.site.text, m.site.node, run) for m in fact.conditions)
    else:
        found += (
            guesses.guesses_around(fact.moments, run)
            or guesses.guessed_links(fact, run)
            or guesses.skipped_cures(fact, run)
            or guesses.guessed_classes(fact, run)
        )
    if isinstance(fact, facts.NoGraph) and fact.needs_plain_data:
        found.append(Premise("nothing else that goes into the loss needs gradients"))
    if hangs_on_assumed_input(fact, run):
        found.append(Premise(f"the input of `{run.entry.name[0]}` needs gradients"))
    elif run.entry.name[-1:] == ("forward",):
        found.append(Premise(f"`{run.entry.name[0]}` is trained"))
    elif run.entry.name[1:] == ("backward",) and isinstance(fact, WrongGradients):
        found.append(Premise(f"a backward goes through `{run.entry.name[0]}`"))
    elif run.entry.name and not found:
        title = run.entry.title
        found.append(Premise(f"{title} is called with gradients enabled", title))
    found += platform_premises(fact, run.state)
    return list(dict.fromkeys([*file_settings.guessed_files(run), *found]))


def _flipped(run: Run) -> Iterator[Premise]:
    for flip in sorted(run.scenario.flips, key=repr):
        if flip.subject == CHOSEN_FILE:
            continue
        if (setting := run.state.configurations.settings.get(flip.subject)) is not None:
            value = GIVEN if flip.answer == GIVEN else f"changed to {flip.answer!r}"
            yield Premise(f"{quote(setting.key)} is {value} in {quote(setting.file)}", flip.subject)
        elif flip.path is None:
            yield Premise(f"`{flip.subject}` is {flip.answer!r}", flip.subject)
        else:
            yield guesses.condition(flip.subject, run.vm.chooser.flipped_at.get(flip), run)
    for turn in sorted(run.scenario.turns):
        when = " in a later iteration" if turn.is_late else ""
        yield Premise(f"{quote(turn.test)} {guesses.OUTCOMES[turn.arm]}{when}", turn.test)


def _worded(fact: Fact, assumptions: list[Assumption], run: Run) -> Iterator[Premise]:
    subjects: dict[Claim, dict[str, None]] = {}
    for assumption in assumptions:
        if assumption.claim is Claim.SEVERAL_SAMPLES:
            yield Premise("the batch holds more than one sample")
        elif (name := run.vm.gaps.guessed_names.get(assumption.gap)) is not None:
            yield Premise(f"`{assumption.gap.subject}` is {name!r}", assumption.gap.subject)
        elif assumption.gap.kind is gaps.SHORTENED_LOOP:
            yield Premise(f"{_subject(assumption)} ends as it does in the rounds that were run")
        else:
            subjects.setdefault(assumption.claim, {})[_subject(assumption)] = None
    for claim, names in subjects.items():
        words = WORDS[claim][len(names) > 1]
        is_freed = isinstance(fact, facts.FreedGraph) and fact.node.assumption in assumptions
        if claim is Claim.IS_TRAINABLE and is_freed and len(names) == 1:
            words += " that does not detach its result"
        yield Premise(f"{listed(names)} {words}")


def _subject(assumption: Assumption) -> str:
    gap = assumption.gap
    if assumption.claim is Claim.OWNS_THE_WEIGHTS and (optimizer := receiver(gap.site)):
        return quote(optimizer)
    is_written_there = isinstance(gap.site.node, ast.Call) and gap.kind is not gaps.UNSEEN_HOOK
    return quote(subject_of(gap._replace(subject="") if is_written_there else gap))
