"""Why a part of a wrapped module got no gradient. One that we cannot explain is not told."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from tapecheck.autograd.graph import Cut, Node, Tensor, ancestry
from tapecheck.autograd.severances import severances_behind
from tapecheck.checks.data_parallel import mentions
from tapecheck.checks.data_parallel.iterations import Iteration
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.checkpoints import IdleCheckpoints
from tapecheck.libraries.torch.data_parallel import Member
from tapecheck.libraries.torch.nn.module_tree import POOLED_WEIGHTS, ModuleValue, is_parameter
from tapecheck.source.branch_syntax import condition_of
from tapecheck.source.module import Site, attribute_name, has_position, is_store, last_name
from tapecheck.source.summaries import summary_of

ASSIGNMENTS = (ast.Assign, ast.AugAssign)
# The arguments of a layer that decide which parameters it has.
SHAPING = ("bias", "affine", "elementwise_affine", "_freeze")
# These come at a module's parts without naming them.
FINDING_LAYERS = frozenset(
    {
        *("getattr", "vars", "__dict__", "_modules", "get_submodule"),
        *("children", "named_children", "modules", "named_modules"),
    }
)
REFLECTION = FINDING_LAYERS | {"_parameters", "parameters", "named_parameters"}


class Reason(Enum):
    NEVER_USED = auto()
    SKIPPED = auto()  # by a branch that the configuration decides
    SOMETIMES_USED = auto()
    SOMETIMES_SKIPPED = auto()  # by a branch on the batch or on a counter
    FROZEN_LATE = auto()
    REPLACED = auto()
    IDLE_CHECKPOINT = auto()
    UNRECORDED = auto()
    CUT = auto()
    OUTPUT_LEFT_OUT = auto()
    TERM_SKIPPED = auto()  # by a branch around the loss
    RESULT_DROPPED = auto()


class Part(NamedTuple):
    """A largest module, or a parameter, all of which is missing."""

    path: tuple[Member, ...]
    leaves: list[Tensor]
    modules: list[Value]

    @property
    def name(self) -> str:
        names = (member.name for member in self.path if member.name != POOLED_WEIGHTS)
        return ".".join(name if isinstance(name, str) else "*" for name in names)

    @property
    def built(self) -> Site:
        """The innermost assignment of the user's own that it comes from."""
        made = self.leaves[0].created
        for owner, name, _ in reversed(self.path):
            found = mentions.assignments(owner, name) if isinstance(name, str) else []
            if own := [site for site in found if site.module.path.is_absolute()]:
                return next((s for s in own if made and any(map(s.holds, made.sites))), own[0])
        return made.site if made else self.path[0].owner.created


class Unused(NamedTuple):
    part: Part
    reason: Reason
    place: Site | None = None  # the branch's condition, the freezing, or the last operation
    cut: Cut | None = None


def parts_of(missing: list[Tensor], iteration: Iteration) -> Iterator[Part]:
    wrapper, lacking, told = iteration.wrapper, set(missing), set[Tensor]()
    expected, held = set(wrapper.expected), dict[Value, list[Member]]()
    for member in wrapper.members:
        held.setdefault(member.owner, []).append(member)

    def within(whole: Value) -> list[Value]:
        found = {whole: None}
        for value in (queue := [whole]):
            inner = [member.value for member in held.get(value, ()) if member.value not in found]
            found.update(dict.fromkeys(inner))
            queue += inner
        return list(found)

    pending: list[tuple[Member, ...]] = [(m,) for m in reversed(held.get(wrapper.root, []))]
    visited = {wrapper.root}
    while pending:
        path = pending.pop()
        if (value := path[-1].value) in visited:
            continue
        visited.add(value)
        inside = within(value)
        leaves: list[Tensor] = [v for v in inside if is_parameter(v) and v in expected]
        if leaves and lacking.issuperset(leaves) and not told.issuperset(leaves):
            told.update(leaves)
            yield Part(path, leaves, [each for each in inside if isinstance(each, ModuleValue)])
        elif not lacking.isdisjoint(leaves):
            pending += [(*path, member) for member in reversed(held.get(value, []))]


def explained(missing: list[Tensor], iteration: Iteration) -> Iterator[Unused]:
    conditions = iteration.conditions
    for part in parts_of(missing, iteration):
        if not _surely_exists(part, iteration):
            continue
        if conditions.on_the_batch is not None:
            found = _skipped_for_this_batch(part, iteration, conditions.on_the_batch)
        elif conditions.is_as_configured and not any(map(iteration.was_handed_over, part.leaves)):
            found = _as_configured(part, iteration)
        else:
            found = None
        if found is not None:
            yield found


def _surely_exists(part: Part, iteration: Iteration) -> bool:
    layers = [each for each in (part.path[-1].owner, *part.modules) if type(each) is ModuleValue]
    if any(isinstance(layer.given.get(name), Unknown) for layer in layers[:2] for name in SHAPING):
        return False
    conditions = iteration.conditions
    if _may_be_tied(part):
        return False
    if not conditions.attributes_left_alone.isdisjoint(member.name for member in part.path):
        return False
    return not all(leaf.created is None or conditions.lead_to(leaf.created) for leaf in part.leaves)


def _may_be_tied(part: Part) -> bool:
    """An unseen base may tie the weights that its subclass lists by name."""
    names = [str(member.name) for member in part.path]
    return any(
        isinstance(node, ast.Constant)
        and {names[depth], names[-1]} <= set(re.split(r"\W", str(node.value)))
        for depth, member in enumerate(part.path)
        if _has_an_unseen_base(member.owner)
        for body in mentions.class_bodies(member.owner)
        for node in body.nodes_mentioning(names[depth])
    )


def _skipped_for_this_batch(part: Part, iteration: Iteration, test: Site) -> Unused | None:
    """A flip changes one iteration. The run's next shows what the other answer leads to."""
    wrapper, end = iteration.wrapper, iteration.passes[-1].moment.time
    following = next((each for each in wrapper.sights if each.moment.time > end), None)
    if following is None or not set(following.reached).issuperset(part.leaves):
        return None
    if iteration.passes[0] is not next(iter(wrapper.sights)):
        return None
    before = iteration.forward.sight.handed
    if any(iteration.sight.handed.get(leaf) is not before.get(leaf) for leaf in part.leaves):
        return None
    if iteration.dead_ends(part.leaves) and not iteration.gap_kinds_are_bridged:
        return None
    if iteration.may_call_any_part or not wrapper.first_sight.handed.keys().isdisjoint(part.leaves):
        return None
    return Unused(part, Reason.SOMETIMES_SKIPPED, test)


def _as_configured(part: Part, iteration: Iteration) -> Unused | None:
    result, conditions = iteration.result, iteration.conditions
    if ends := iteration.dead_ends(part.leaves):
        return _left_behind(part, iteration, ends)
    if all(leaf in result.frozen for leaf in part.leaves):
        frozen = result.frozen[part.leaves[0]]
        is_sure = conditions.knows_the_configuration and not conditions.lead_to(frozen)
        return Unused(part, Reason.FROZEN_LATE, frozen.site) if is_sure else None
    called = max((result.called_at.get(module, 0) for module in part.modules), default=0)
    if called > iteration.forward.moment.time:
        return _unrecorded(part, iteration, called)
    return _unmentioned(part, iteration) or _not_run(part, iteration)


def is_seen_whole(part: Part, iteration: Iteration) -> bool:
    """The iteration, and the building of the part and of what holds it."""
    conditions, shortened = iteration.conditions, iteration.run.vm.shortened_loops
    made = [leaf.created for leaf in part.leaves if leaf.created]
    bodies = {body for member in part.path for body in mentions.class_bodies(member.owner)}
    return (
        iteration.is_seen_whole
        and conditions.knows_the_configuration
        and not any(each.loop in shortened for moment in made for each in moment.rounds)
        and all(bodies.isdisjoint(branch.ancestors()) for branch in conditions.that_skip_code)
    )


def _has_an_unseen_base(module: ModuleValue) -> bool:
    bases = module.cls.foreign_bases
    return module.cls.is_open and not (bases and all(b.startswith("torch.nn.") for b in bases))


def _unmentioned(part: Part, iteration: Iteration) -> Unused | None:
    """The text shows that nothing can use it, however little of the iteration was followed."""
    (owner, name, value), conditions = part.path[-1], iteration.conditions
    if not isinstance(name, str) or not mentions.assignments(owner, name):
        return None
    is_shared = sum(member.value is value for member in iteration.wrapper.members) > 1
    if is_shared or "_members" in owner.attributes or _has_an_unseen_base(owner):
        return None
    if mentions.may_have_another_name(owner, name) or _may_be_reflected_on(owner, iteration):
        return None
    readings = mentions.readings(owner, name, conditions)
    if any(
        attribute_name(s.parent.node) in REFLECTION for s in filter(iteration.may_hold, readings)
    ):
        return None
    if any(
        branch.holds(s) for branch in conditions.supposed for s in mentions.assignments(owner, name)
    ):
        return None
    if (branches := mentions.always_skipped_by(owner, name, conditions)) is None:
        return None
    if not branches:
        return Unused(part, Reason.NEVER_USED)
    tests = list(map(condition_of, branches))
    if not conditions.knows_the_configuration or any(map(conditions.may_set, tests)):
        return None
    if any(map(iteration.may_turn_later, branches)):
        return None
    return Unused(part, Reason.SKIPPED, tests[0])


def _may_be_reflected_on(owner: ModuleValue, iteration: Iteration) -> bool:
    """By code that a guess has left out, or in a way that the run did not follow."""
    conditions, bodies = iteration.conditions, mentions.class_bodies(owner)
    code = [
        scope for scope in iteration.scopes if has_position(scope.node) and scope.parent in bodies
    ]
    if iteration.may_call_any_part:
        if any(site for body in bodies for site in _findings_of_layers(body)):
            return True
        if any(iteration.may_hold(s) for f in iteration.scopes for s in _findings_of_layers(f)):
            return True
    for branch in filter(iteration.may_hold, conditions.that_skip_code):
        code += conditions.left_out(branch)
    return any(not REFLECTION.isdisjoint(s.names | s.attributes) for s in map(summary_of, code))


def _findings_of_layers(code: Site) -> Iterator[Site]:
    nodes = code.nodes_mentioning(*FINDING_LAYERS)
    return (code.at(node) for node in nodes if last_name(node) in FINDING_LAYERS)


def _not_run(part: Part, iteration: Iteration) -> Unused | None:
    if iteration.lacks_layers or not is_seen_whole(part, iteration):
        return None
    if any(_has_an_unseen_base(member.owner) for member in part.path):
        return None  # which may call it
    (owner, name, value), conditions = part.path[-1], iteration.conditions
    if all(each is not value for _, each in owner.members()):
        return Unused(part, Reason.REPLACED)
    named = next(
        ((o, n) for o, n, _ in reversed(part.path) if "_members" not in o.attributes), None
    )
    uses = mentions.uses(named[0], str(named[1]), conditions) if named else []
    tests = [condition_of(branch) for use in uses for branch, _ in conditions.skipping(use)]
    if any(map(conditions.may_set, tests)):
        return None
    is_named = bool(mentions.assignments(owner, str(name))) and "_members" not in owner.attributes
    ran = (use for use in uses if scope_of(use) in iteration.scopes)
    if is_named and mentions.may_have_another_name(owner, str(name)):
        return None
    if is_named and any(not any(conditions.skipping(use)) for use in ran):
        return None  # it was given to something, and the tape may not know what that does
    if is_ever_reached(part, iteration):
        reason = Reason.SOMETIMES_SKIPPED if tests else Reason.SOMETIMES_USED
    else:
        reason = Reason.SKIPPED if tests else Reason.NEVER_USED
    return Unused(part, reason, tests[0] if tests else None)


def is_ever_reached(part: Part, iteration: Iteration) -> bool:
    return any(part.leaves[0] in backward.reached for backward in iteration.wrapper.sights)


def cut_of(part: Part, iteration: Iteration) -> Unused | None:
    """The loss is computed from it, across this cut."""
    bits = iteration.run.state.training.mask(part.leaves)
    roots = (root for backward in iteration.passes for root in backward.roots)
    cut = next((each.cut for each in severances_behind(roots) if each.leaves & bits), None)
    return None if cut is None else Unused(part, Reason.CUT, cut.moment.site, cut)


def _branch_in_the_loss(iteration: Iteration) -> Site | None:
    """The only one after the forward that leaves out an assignment, if there is just one."""
    bodies = {b for module in iteration.wrapper.modules for b in mentions.class_bodies(module)}
    found = [
        branch
        for branch, known in iteration.run.vm.branches.items()
        if known.matters and iteration.may_hold(branch) and bodies.isdisjoint(branch.ancestors())
        if any(type(p.node) in ASSIGNMENTS for p in iteration.conditions.left_out(branch))
    ]
    return condition_of(found[0]) if len(found) == 1 else None


def _unrecorded(part: Part, iteration: Iteration, called: int) -> Unused | None:
    if any(node.nested and node.leaf is None for node in iteration.differentiated):
        return None  # a custom backward may run it again
    if not is_seen_whole(part, iteration):
        return None
    for began, ended in iteration.run.state.part(IdleCheckpoints).spans:
        if began.time < called <= ended:
            return Unused(part, Reason.IDLE_CHECKPOINT, began.site)
    return Unused(part, Reason.UNRECORDED)


def _left_behind(part: Part, iteration: Iteration, ends: list[Node]) -> Unused | None:
    """It was used, and what came of it did not reach the loss."""
    if not is_seen_whole(part, iteration) or any(
        map(iteration.may_be_differentiated_unseen, part.leaves)
    ):
        return None
    if iteration.forward.is_compiled or any(m.is_compiled for m in iteration.wrapper.modules):
        return None  # a compiled backward gives zeros for the outputs that the loss leaves out
    if not all(node.real for node in ends) or any(map(_may_be_stored_unseen, ends)):
        return None
    if not iteration.lacks_layers and (cut := cut_of(part, iteration)) is not None:
        return cut
    bits = iteration.run.state.training.mask(part.leaves)
    if returned := [node for node in iteration.result.outputs if node.leaves & bits]:
        if (test := _branch_in_the_loss(iteration)) is not None:
            return Unused(part, Reason.TERM_SKIPPED, test)
        last = next((n for n in ancestry(returned) if n.leaf is None), None)
        return Unused(part, Reason.OUTPUT_LEFT_OUT, last.moment.site if last else None)
    if iteration.lacks_layers:
        return None  # one of those may take the result in
    return Unused(part, Reason.RESULT_DROPPED, ends[-1].moment.site)


def _may_be_stored_unseen(end: Node) -> bool:
    """A write may go through an alias, or into an unknown, of which the tape knows nothing."""
    name = end.operation
    if "setitem" in name or name.startswith("__i") or (name.endswith("_") and name[:2] != "__"):
        return True
    for site in (site for site in end.moment.sites if has_position(site.node)):
        statement = site.statement
        names = {n.id for n in ast.walk(statement.node) if type(n) is ast.Name and is_store(n)}
        for node in ast.walk(scope_of(site).node):
            if _assigns_an_item(node) and (
                node is statement.node or not names.isdisjoint(summary_of(site.at(node)).names)
            ):
                return True
    return False


def _assigns_an_item(node: ast.AST) -> bool:
    """Other than an entry that a string names."""
    match node:
        case ast.Assign([ast.Subscript(_, key), *_]) | ast.AugAssign(ast.Subscript(_, key)):
            return not (isinstance(key, ast.Constant) and isinstance(key.value, str))
    return False
