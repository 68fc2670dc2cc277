"""The conditions that a run only supposed, and the code that they kept it from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from tapecheck.checks.data_parallel.batch_conditions import depends_on_the_batch
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values import gaps
from tapecheck.libraries.configs.locating import CHOSEN_FILE
from tapecheck.libraries.torch.data_parallel import Wrapper
from tapecheck.runs.running import Run
from tapecheck.source.branch_syntax import arm_of, condition_of, statements_before
from tapecheck.source.definitions import definitions
from tapecheck.source.module import Site, called_name, is_store, last_name
from tapecheck.source.summaries import summary_of

EXITS = (ast.Return, ast.Continue, ast.Break)
# What decides which parameters the reducer waits for.
CURES = frozenset(
    {
        *("requires_grad", "requires_grad_", "find_unused_parameters", "static_graph"),
        *("_set_static_graph", "_ddp_params_and_buffers_to_ignore"),
    }
)


class Conditions:
    def __init__(self, run: Run, wrapper: Wrapper) -> None:
        self.run = run
        self.wrapper = wrapper
        self.wrapped_at = wrapper.wrapped_at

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
    def functions_left_out(self) -> list[Site]:
        """Those that are named in an arm which a supposed branch left out."""
        left_out = [part for branch in self.supposed for part in self.left_out(branch)]
        called = {name for part in left_out for name in summary_of(part).called}
        modules = {site.module for site in (*self.run.vm.called, *left_out)} if called else ()
        return [
            function.site
            for module in modules
            if module.path.is_absolute()
            for function in definitions(module).values()
            if function.name[-1] in called
        ]

    @cached_property
    def may_skip_a_cure(self) -> bool:
        left_out = (part for branch in self.supposed for part in self.left_out(branch))
        mentioned = map(summary_of, (*left_out, *self.functions_left_out))
        return any(not CURES.isdisjoint(each.attributes | each.keywords) for each in mentioned)

    @cached_property
    def attributes_left_alone(self) -> set[str]:
        """Those that an arm which was left out would have replaced or deleted."""
        return {
            node.attr
            for branch in self.supposed
            for part in self.left_out(branch)
            for node in ast.walk(part.node)
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)
        }

    @cached_property
    def that_skip_code(self) -> list[Site]:
        """The supposed branches by which something that matters did not run."""
        branches = self.run.vm.branches
        return [
            branch
            for branch in self.supposed
            if branch in branches
            and not self._only_skips_the_end(branch)
            and (
                any(not isinstance(p.node, (*EXITS, ast.Raise)) for p in self.left_out(branch))
                or any(
                    isinstance(p.node, ast.Return) and p.node.value for p in self.left_out(branch)
                )
                or self.leaves_early(branch)
            )
        ]

    def _only_skips_the_end(self, branch: Site) -> bool:
        """The arm that was left out ends the program."""
        if self.run.vm.branches[branch].taken != {False} or not isinstance(branch.node, ast.If):
            return False
        match branch.node.body[-1]:
            case ast.Expr(call):
                return called_name(call) in ("exit", "quit")
        return isinstance(branch.node.body[-1], ast.Raise)

    def other_choices(self, scopes: set[Site]) -> Iterator[Site]:
        """The `try` statements with a way to go on that was not run, and the `match` statements."""
        for attempt in self.run.vm.unfailed_tries:
            handlers = attempt.node.handlers if isinstance(attempt.node, ast.Try) else []
            if any(not isinstance(each.body[-1], (ast.Raise, ast.Continue)) for each in handlers):
                yield attempt
        for scope in (scope for scope in scopes if ast.Match in summary_of(scope).kinds):
            yield from (scope.at(node) for node in ast.walk(scope.node) if type(node) is ast.Match)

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
            for earlier in statements_before(inner, outer):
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
                return test if depends_on_the_batch(test := branch.at(node), self.wrapper) else None
        return None


def _test_nodes(branch: Site) -> list[ast.AST]:
    return list(ast.walk(condition_of(branch).node))


def may_vary(branch: Site) -> bool:
    """Whether its condition reads a variable, which another round of a loop may change."""
    test, scope = condition_of(branch), scope_of(branch)
    match test.node:
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
            return any(is_store(node) and last_name(node) == name for node in ast.walk(scope.node))
    variables = {
        node.arg if isinstance(node, ast.arg) else last_name(node)
        for node in ast.walk(scope.node)
        if isinstance(node, ast.arg) or is_store(node)
    }
    read = summary_of(test)
    return not (variables - {"self"}).isdisjoint(read.names | read.attributes)
