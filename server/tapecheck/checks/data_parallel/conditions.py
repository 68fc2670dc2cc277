"""The conditions that a run only supposed, and which of them depend on the batch."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values import gaps
from tapecheck.libraries.configs.locating import CHOSEN_FILE
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, called_name, is_store, last_name, method_name
from tapecheck.source.summaries import imported_names, summary_of

EXITS = (ast.Return, ast.Continue, ast.Break)
# What decides which parameters the reducer waits for.
CURES = frozenset(
    {
        *("requires_grad", "requires_grad_", "find_unused_parameters", "static_graph"),
        *("_set_static_graph", "_ddp_params_and_buffers_to_ignore"),
    }
)
READING_VALUES = frozenset({"any", "all", "sum", "count_nonzero"})
SELECTING = frozenset({"nonzero", "where", "masked_select", "argwhere", "unique"})
# A check for these is a defence against what should never happen.
DEFENCES = frozenset({"isnan", "isinf", "isfinite"})
DRAWING = frozenset({"random", "rand", "uniform", "uniform_"})
DEEPEST_DEFINITION = 3


class Conditions:
    def __init__(self, run: Run, wrapped_at: Moment) -> None:
        self.run = run
        self.wrapped_at = wrapped_at

    @cached_property
    def flipped(self) -> set[Site]:
        """The branches that a further run's one answer decides."""
        vm = self.run.vm
        decided = (vm.chooser.alternatives.get(flip, ()) for flip in self.run.scenario.flips)
        found = set[Site]().union(*decided)
        return found | {b for b in vm.branches if vm.chooser.flipped_node in _test_nodes(b)}

    @cached_property
    def supposed(self) -> set[Site]:
        """The branches that may as well go the other way."""
        vm = self.run.vm
        unsure = vm.chooser.guesses | {site.node for site in vm.gaps.stale_reads}
        return self.flipped | {b for b in vm.branches if not unsure.isdisjoint(_test_nodes(b))}

    @cached_property
    def is_as_configured(self) -> bool:
        """Whether the run supposes no more than that training is distributed."""
        flips = [flip for flip in self.run.scenario.flips if flip.subject != CHOSEN_FILE]
        return not flips or any(b.holds(s) for b in self.flipped for s in self.wrapped_at.sites)

    @cached_property
    def knows_the_configuration(self) -> bool:
        run, files = self.run, self.run.state.configurations
        is_guessed = files.is_guessed or files.guessed or files.lacks_a_path or files.refusals
        is_unseen = run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION) or run.vm.gaps.guessed_names
        return not (run.entry.name or is_guessed or is_unseen)

    @cached_property
    def may_skip_a_cure(self) -> bool:
        mentioned = (summary_of(part) for b in self.supposed for part in self.left_out(b))
        return any(not CURES.isdisjoint(each.attributes | each.keywords) for each in mentioned)

    @cached_property
    def that_skip_code(self) -> list[Site]:
        """The supposed branches by which something that matters did not run."""
        branches = self.run.vm.branches
        return [
            branch
            for branch in self.supposed
            if branch in branches
            and (
                any(not isinstance(p.node, (*EXITS, ast.Raise)) for p in self.left_out(branch))
                or any(
                    isinstance(p.node, ast.Return) and p.node.value for p in self.left_out(branch)
                )
                or self.leaves_early(branch)
            )
        ]

    def left_out(self, branch: Site) -> Iterator[Site]:
        """The statements of an arm, if the other was ever taken."""
        known = self.run.vm.branches.get(branch)
        for answer in known.taken if known else ():
            yield from arm_of(branch, not answer)

    def leaves_early(self, branch: Site) -> bool:
        known = self.run.vm.branches.get(branch)
        arms = (arm_of(branch, answer) for answer in (known.taken if known else ()))
        return any(arm and isinstance(arm[-1].node, EXITS) for arm in arms)

    def skipping(self, site: Site) -> Iterator[tuple[Site, bool]]:
        """The branches that have kept the run from this code, and whether each always did."""
        branches, inner, scope = self.run.vm.branches, site, scope_of(site)
        for outer in site.ancestors():
            if (known := branches.get(outer)) is not None:
                for answer in known.taken:
                    if inner in arm_of(outer, not answer):
                        yield outer, len(known.taken) == 1
            for earlier in _statements_before(inner, outer):
                if earlier in branches and self.leaves_early(earlier):
                    yield earlier, len(branches[earlier].taken) == 1
            if (inner := outer) == scope:
                return

    def lead_to(self, moment: Moment) -> bool:
        """Whether a supposed branch holds this, and not the training as a whole."""
        around = {outer for site in moment.sites for outer in site.ancestors()} & self.supposed
        return any(not any(map(branch.holds, self.wrapped_at.sites)) for branch in around)

    def may_set(self, test: Site) -> bool:
        """Whether a supposed branch assigns something that this condition reads."""
        summary = summary_of(test)
        read = summary.names | summary.attributes
        return any(
            is_store(node) and last_name(node) in read
            for branch in self.supposed
            for node in ast.walk(branch.node)
        )

    @cached_property
    def on_the_batch(self) -> Site | None:
        """The condition that this run flips, if it can differ from one batch to the next."""
        node = self.run.vm.chooser.flipped_node
        for branch in self.flipped:
            if node is not None and node in _test_nodes(branch):
                return test if _depends_on_the_batch(test := branch.at(node)) else None
        return None


def arm_of(branch: Site, answer: bool) -> list[Site]:
    if not isinstance(branch.node, (ast.If, ast.IfExp)):
        return []
    arm = branch.node.body if answer else branch.node.orelse
    return [branch.at(node) for node in (arm if isinstance(arm, list) else [arm])]


def condition_of(branch: Site) -> Site:
    return branch.at(branch.node.test) if isinstance(branch.node, (ast.If, ast.IfExp)) else branch


def _test_nodes(branch: Site) -> list[ast.AST]:
    return list(ast.walk(condition_of(branch).node))


def _statements_before(inner: Site, outer: Site) -> list[Site]:
    for _, block in ast.iter_fields(outer.node):
        if isinstance(block, list) and inner.node in block:
            return [outer.at(node) for node in block[: block.index(inner.node)]]
    return []


def _depends_on_the_batch(test: Site) -> bool:
    """It counts the entries of a mask, asks whether a selection is empty, or draws a number."""
    behind = list(_with_definitions(test, DEEPEST_DEFINITION))
    if any(called_name(site.node) in DEFENCES for site in behind):
        return False
    near = list(_with_definitions(test, 1))
    if any(map(_reads_values, near)) or _is_a_draw(test):
        return True
    return any(map(_is_a_size, near)) and _asks_for_zero(test) and any(map(_selects, behind))


def _with_definitions(expression: Site, depth: int) -> Iterator[Site]:
    """Its parts, and those of what its function has assigned to its variables."""
    yield from (expression.at(node) for node in ast.walk(expression.node))
    names, scope = summary_of(expression).names, scope_of(expression)
    for node in scope.nodes_mentioning(*names) if depth and names else ():
        if isinstance(node, ast.Assign) and scope.at(node).span.end <= expression.span.start:
            targets = (each for target in node.targets for each in ast.walk(target))
            if any(type(t) is ast.Name and is_store(t) and t.id in names for t in targets):
                yield from _with_definitions(scope.at(node.value), depth - 1)


def _reads_values(site: Site) -> bool:
    """As `mask.any()` does, where the mask is no attribute, which may be a constant buffer."""
    if method_name(site.node) not in READING_VALUES:
        return False
    return bool(summary_of(site).names - imported_names(site.module).keys() - {"self"})


def _is_a_draw(test: Site) -> bool:
    """Only a literal probability is known to be neither 0 nor 1."""
    match test.node:
        case ast.Compare(drawn, [_], [ast.Constant(float(probability))]) if 0 < probability < 1:
            parts = _with_definitions(test.at(drawn), 1)
            return any(called_name(part.node) in DRAWING for part in parts)
    return False


def _is_a_size(site: Site) -> bool:
    return called_name(site.node) in ("len", "numel", "size") or last_name(site.node) == "shape"


def _asks_for_zero(test: Site) -> bool:
    match test.node:
        case ast.Compare(_, [_], [ast.Constant(0)]):
            return True
        case ast.Compare(_, [ast.Lt() | ast.GtE()], [ast.Constant(1)]):
            return True
    return not isinstance(test.node, ast.Compare)


def _selects(site: Site) -> bool:
    if isinstance(site.node, ast.Subscript):
        keys = _with_definitions(site.at(site.node.slice), 1)
        return any(isinstance(key.node, ast.Compare) for key in keys)
    return called_name(site.node) in SELECTING
