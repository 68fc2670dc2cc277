"""Why a part may have got no gradient, once a traceback has shown that some part got none."""

from __future__ import annotations

from tapecheck.autograd.graph import ancestry
from tapecheck.checks.data_parallel import mentions
from tapecheck.checks.data_parallel.iterations import Iteration
from tapecheck.checks.data_parallel.unused_parts import (
    Part,
    Reason,
    Unused,
    cut_of,
    is_ever_reached,
)
from tapecheck.source.branch_syntax import condition_of


def suspected(part: Part, iteration: Iteration) -> Unused | None:
    """What the run shows, though a gap or a guess may hide a use of the part."""
    result = iteration.result
    if ends := iteration.dead_ends(part.leaves):
        bits = iteration.run.state.training.mask(part.leaves)
        returned = [node for node in result.outputs if node.leaves & bits]
        if (cut := cut_of(part, iteration)) is not None:
            return cut
        if last := next((node for node in ancestry(returned) if node.leaf is None), None):
            return Unused(part, Reason.OUTPUT_LEFT_OUT, last.moment.site)
        return Unused(part, Reason.RESULT_DROPPED, ends[-1].moment.site)
    if all(leaf in result.frozen for leaf in part.leaves):
        return Unused(part, Reason.FROZEN_LATE, result.frozen[part.leaves[0]].site)
    called = max((result.called_at.get(module, 0) for module in part.modules), default=0)
    if called > iteration.forward.moment.time:
        return Unused(part, Reason.UNRECORDED)
    return _not_run(part, iteration)


def _not_run(part: Part, iteration: Iteration) -> Unused | None:
    conditions, (owner, name, _) = iteration.conditions, part.path[-1]
    if "_members" in owner.attributes:
        return None  # an item of a container, of whose loop the run may have left rounds out
    uses = mentions.uses(owner, str(name), conditions)
    tests = [condition_of(branch) for use in uses for branch, _ in conditions.skipping(use)]
    if not tests:
        return None if uses else Unused(part, Reason.NEVER_USED)
    varies = is_ever_reached(part, iteration) or tests[0] in map(condition_of, conditions.supposed)
    return Unused(part, Reason.SOMETIMES_SKIPPED if varies else Reason.SKIPPED, tests[0])
