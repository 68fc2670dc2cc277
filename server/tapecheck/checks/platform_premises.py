"""What a finding takes for granted of the device, the release of torch and its compiler."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Premise, quote
from tapecheck.libraries.torch.compiling import COMPILED
from tapecheck.libraries.torch.distributed import BROADCAST
from tapecheck.libraries.torch.platforms import Quirk
from tapecheck.libraries.torch.state import Runtime
from tapecheck.libraries.torch.weight_cache import REUSED_CAST


def platform_premises(fact: Fact, state: Runtime) -> Iterator[Premise]:
    platform = state.platform
    if (backend := _gpu_backend(fact, state)) is not None and isinstance(fact, facts.ModifiedSave):
        yield Premise(f"{backend} runs {quote(fact.node.operation)} on a GPU")
    elif _needs_a_gpu(fact, state):
        yield Premise("a GPU is available")
    if isinstance(fact, facts.FreedGraph) and fact.node.operation == COMPILED:
        yield Premise(f"`{COMPILED}` makes one graph of {quote(fact.node.moment.site)}")
    if platform.required_in and _hangs_on_the_release(fact, state):
        yield Premise(f"torch is {platform.release}, as {quote(platform.required_in)} allows")
    if isinstance(fact, facts.ModifiedSave) and fact.write.operation not in ("step", BROADCAST):
        if state.release.is_older:  # before 1.10, for one, ReLU saved its input
            yield Premise(f"torch {platform.release} saves what later releases do")


def _gpu_backend(fact: Fact, state: Runtime) -> str | None:
    if isinstance(fact, facts.ModifiedSave) and fact.save.role == "result":
        return state.gpu_kernels.get(fact.node)
    return None


def _needs_a_gpu(fact: Fact, state: Runtime) -> bool:
    if isinstance(fact, facts.NoGraph):
        return fact.cut in state.weight_cache.cuts_on_a_gpu and state.cuda_is_optional
    return isinstance(fact, facts.NotALeaf) and fact.only_with_a_gpu


def _hangs_on_the_release(fact: Fact, state: Runtime) -> bool:
    if isinstance(fact, facts.NoGraph):
        return fact.cut is not None and fact.cut.reason == REUSED_CAST
    if not isinstance(fact, facts.GraphFailure):
        return False
    if fact.node in state.recorded_otherwise:
        return True
    if not isinstance(fact, facts.ModifiedSave):
        return False
    leaves_zeros = Quirk.ZERO_GRAD_LEAVES_ZEROS in state.release.quirks
    return fact.write.operation == BROADCAST or (leaves_zeros and fact.write.is_of_zeros)
