"""How much of each backward a run saw, and which gaps stood in its way."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from tapecheck.autograd.graph import Pass, Tensor, Write
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.gap_kinds import CHANGED_TORCH, SKIPPED_STEPS, UNSEEN_LOSS
from tapecheck.libraries.torch.state import BackwardCall
from tapecheck.runs.notebook_cells import Story
from tapecheck.runs.running import Run
from tapecheck.source.definitions import FUNCTIONS
from tapecheck.source.module import Module, Site, last_name, per_module

SCOPES = (*FUNCTIONS, ast.Lambda, ast.Module)
SETTING = frozenset({"step", "init", "load_state_dict"})  # writes that are no update by hand


class Status(StrEnum):
    """The best comes first."""

    FOLLOWED = "followed"
    PARTIAL = "partial"
    UNREACHED = "unreached"


class Sighting(NamedTuple):
    site: Site  # the call; of a framework's hidden one, what starts the framework
    status: Status
    gaps: tuple[Gap, ...] = ()
    hook: Site | None = None  # the method whose result a framework differentiates
    through: tuple[Site, ...] = ()  # calls of the user's own methods that are named `backward`

    @property
    def sites(self) -> list[Site]:
        places = [self.site, self.hook, *self.through, *(gap.site for gap in self.gaps)]
        return [site for site in places if site is not None]


@per_module
def written_backwards(module: Module) -> list[Site]:
    """The calls that look like a backward, without those of a class's own methods."""
    if "backward" not in module.source.text:
        return []
    nodes = Site(module, module.tree).nodes_mentioning("backward")
    found = [Site(module, node) for node in nodes if _looks_like_a_backward(node)]
    return sorted(found, key=lambda site: site.span.start)


def _looks_like_a_backward(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(ast.Name("self") | ast.Call(ast.Name("super")), "backward")):
            return False
        case ast.Call(ast.Attribute(_, name)):
            return name in syntax_clues.BACKWARDS
    return False


def is_written(site: Site) -> bool:
    """Whether the user's code calls this backward, and no framework does."""
    return isinstance(site.node, ast.Call) and last_name(site.node.func) in syntax_clues.BACKWARDS


def most_telling_first(run: Run) -> list[BackwardCall]:
    """The calls whose gradients were applied come first, and among equals the latest."""
    return sorted(run.state.backward_calls, key=_telling)[::-1]


def representatives(run: Run) -> dict[Site, BackwardCall]:
    """For each place, the call that says most."""
    return {call.moment.site: call for call in reversed(most_telling_first(run))}


def _telling(call: BackwardCall) -> tuple[bool, ...]:
    walk = call.walk
    return walk is not None, bool(walk and walk.reached), bool(walk and walk.steps)


def sightings(run: Run) -> list[Sighting]:
    reached = representatives(run)
    found = []
    for site, call in reached.items():
        hindrances = tuple(
            dict.fromkeys(placed_for_users(gap, site) for gap in _gaps_of(call, run))
        )
        through = tuple(outer for outer in call.moment.stack if _looks_like_a_backward(outer.node))
        status = Status.PARTIAL if hindrances else Status.FOLLOWED
        found.append(Sighting(site, status, hindrances, _hook_of(call, run), through))
    script = run.vm.importer.first.module
    entered = {*run.vm.called, *([] if run.entry.name else [Site(script, script.tree)])}
    for module, scope in entered if not run.scenario.flips else ():
        for site in backwards_by_scope(module).get(scope, ()) if module.path.is_absolute() else ():
            if site not in reached:
                gap = placed_for_users(_where_it_stopped(site, run), site)
                found.append(Sighting(site, Status.UNREACHED, (gap,)))
    return found


@per_module
def backwards_by_scope(module: Module) -> dict[ast.AST, list[Site]]:
    found: dict[ast.AST, list[Site]] = {}
    for site in written_backwards(module):
        scope = next(outer.node for outer in site.ancestors() if isinstance(outer.node, SCOPES))
        found.setdefault(scope, []).append(site)
    return found


def placed_for_users(gap: Gap, fallback: Site) -> Gap:
    """What a user can act on is where the unknown came from, if that is in their own code."""
    for each in (gap.origin, gap):
        if each.site.module.path.is_absolute() and not isinstance(each.site.node, ast.Module):
            return each._replace(cause=None)
    return Gap(gap.kind, fallback, gap.subject)


def _hook_of(call: BackwardCall, run: Run) -> Site | None:
    if is_written(call.moment.site):
        return None
    hooks = [
        site
        for site in run.vm.called
        if isinstance(site.node, FUNCTIONS) and site.node.name in syntax_clues.TRAINING_HOOKS
        if site.module.path.is_absolute()
    ]
    return min(hooks, key=lambda site: (site.module.path, site.span.start), default=None)


def _gaps_of(call: BackwardCall, run: Run) -> Iterator[Gap]:
    state, walk = run.state, call.walk
    yield from Story(run, [call.moment]).unread_before()
    yield from state.configurations.refusals
    nodes = walk.guesses if walk else []
    for node in nodes:
        if node.assumption is not None:
            yield node.assumption.gap
        elif node in state.unseen_members:
            yield state.unseen_values[node]
    yield from (
        gap
        for gap, time in state.lasting_gaps.items()
        if time < call.moment.time
        if gap.kind is CHANGED_TORCH
    )
    handed = (leaf.gap for leaf in walk.reached if leaf.gap) if walk else ()
    yield from (gap for gap in handed if gap.kind is gaps.UNSEEN_HOOK)
    if walk is None or not walk.reached:
        made = [state.unseen_values[node] for node in nodes if node in state.unseen_values]
        yield next(filter(None, [call.gap, *made]), Gap(UNSEEN_LOSS, call.moment.site))
    else:
        yield from _hiding_the_optimizer(walk, run)


def _hiding_the_optimizer(walk: Pass, run: Run) -> Iterator[Gap]:
    yield from (step.assumption.gap for step in walk.steps if step.assumption)
    later = [gap for time, gap in run.state.unseen_steps if time >= walk.moment.time]
    if walk.steps or updated_by_hand(walk):
        places = {step.moment.site for step in walk.steps}
        yield from (gap for gap in later if gap.kind is SKIPPED_STEPS and gap.site in places)
        return
    handed = [leaf.gap for leaf in walk.reached if leaf.gap is not None]
    uncalled = Gap(gaps.NOT_CALLED, walk.moment.sites[0], ".".join(run.entry.name))
    yield from [*later, *handed, *filter(None, [run.ended_at]), *[uncalled] * bool(run.entry.name)][
        :1
    ]


def updated_by_hand(walk: Pass) -> list[tuple[Tensor, Write]]:
    """The leaves that the program itself writes after this backward, each with the first write."""
    found = []
    for leaf in walk.reached:
        writes = (*leaf.counter.writes, *leaf.counter.untracked_writes)
        later = [
            w for w in writes if w.moment.time > walk.moment.time and w.operation not in SETTING
        ]
        found += [(leaf, write) for write in later[:1]]
    return found


def _where_it_stopped(site: Site, run: Run) -> Gap:
    """The run has entered the code that holds this call."""
    inner, around = site, []
    for outer in site.ancestors():
        if isinstance(outer.node, SCOPES):
            break
        if isinstance(outer.node, ast.If) and (branch := run.vm.branches.get(outer)) is not None:
            if (inner.node in outer.node.body) not in branch.taken:
                return Gap(gaps.BRANCH_NOT_TAKEN, outer.at(outer.node.test))
        around.append(inner := outer)
    return run.ended_at or Gap(gaps.BRANCH_NOT_TAKEN, _last_turn_before(site, around, run))


def _last_turn_before(site: Site, around: list[Site], run: Run) -> Site:
    """The nearest condition that left the block, or else the loop that had no round."""
    exits = [
        branch.at(branch.node.test)
        for branch, known in run.vm.branches.items()
        if isinstance(branch.node, ast.If) and branch.module is site.module
        if known.taken == {not known.arms.wanted} and branch.span.end <= site.span.start
        if any(branch.parent == block.parent for block in (site.statement, *around))
    ]
    loops = [each.at(each.node.iter) for each in around if isinstance(each.node, ast.For)]
    return max(exits, key=lambda test: test.span.start, default=next(iter(loops), site))


def never_entered(site: Site) -> Sighting:
    """For a call that no run came near."""
    function = next(
        (outer for outer in site.ancestors() if isinstance(outer.node, FUNCTIONS)), site
    )
    return Sighting(site, Status.UNREACHED, (Gap(gaps.NOT_CALLED, function),))
