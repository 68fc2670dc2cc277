"""One flip for each arm of an `if` with `elif`s, however many conditions lie on the way to it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.chooser import PAST_THE_ARM, TO_THE_ARM, Chooser, Flip
from tapecheck.source.module import Site


def suggest_later_arms(chooser: Chooser, taken: Site) -> None:
    """The first arm was a guess. Flipping that guess leads to the second, but to no later one."""
    if not isinstance(taken.node, ast.If) or chooser.guesses.isdisjoint(ast.walk(taken.node.test)):
        return
    if len(later := list(_elifs(taken.node))) >= limits.LATER_ARMS:
        return
    answers = [(node, TO_THE_ARM) for node in later[1:]]
    if later and later[-1].orelse and not isinstance(later[-1].orelse[-1], ast.Raise):
        answers.append((later[-1], PAST_THE_ARM))
    for node, answer in answers:
        flip = Flip(taken.module.path, taken.at(node.test).text, answer)
        chooser.alternatives.setdefault(flip, set()).add(taken.at(node))


def wanted_on_the_way(chooser: Chooser, branch: Site, wanted: bool) -> bool:
    """The answer that leads to the arm which this run is to take, if it lies in this chain."""
    if isinstance(first := branch.node, ast.If):
        for flip in chooser.descents:
            if flip.path == branch.module.path and flip not in chooser.flipped:
                _seek(chooser, flip, branch, [first, *_elifs(first)])
    return chooser.on_the_way.get(first, wanted)


def _seek(chooser: Chooser, flip: Flip, branch: Site, chain: list[ast.If]) -> None:
    for place, node in enumerate(chain):
        if branch.at(node.test).text == flip.subject:
            chooser.note_flip(flip, node.test)
            chooser.on_the_way |= dict.fromkeys(chain[:place], False)
            chooser.on_the_way[node] = chooser.outcomes[node.test] = flip.answer == TO_THE_ARM
            return


def _elifs(node: ast.If) -> Iterator[ast.If]:
    for _ in range(limits.LATER_ARMS):
        if len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
            yield (node := node.orelse[0])
        else:
            return
