"""Whether a tensor's `.grad` is `None` for certain, or unseen code may have filled it."""

from __future__ import annotations

from tapecheck.autograd.graph import Tensor
from tapecheck.libraries.torch.gap_kinds import UNSEEN_BACKWARD
from tapecheck.libraries.torch.state import Runtime


def surely_lacks_a_gradient(state: Runtime, leaf: Tensor) -> bool:
    """Since the run began. Unknown data hides no gradient, but what a gap has made may."""
    if leaf.gradient is not None or not leaf.is_leaf:
        return False
    if state.tape.may_have_unseen_gradient(leaf) or state.vm.gaps.has(UNSEEN_BACKWARD):
        return False
    if any(call.walk is None or call.gap for call in state.backward_calls):
        return False
    return not any(
        node in state.unseen_values for backward in state.tape.passes for node in backward.guesses
    )
