"""`torch.distributed`'s gathering, and what `DistributedDataParallel` does to buffers."""

from __future__ import annotations

from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import Call, Model, Object, Unknown, Value
from tapecheck.libraries.torch import data_parallel
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.libraries.torch.platforms import Quirk
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor

BROADCAST = "broadcast_buffers"  # the operation of such a write


class BufferBroadcast(Object):
    """Made with the wrapper, and called with its module before a forward."""

    def __init__(self, call: Call) -> None:
        self.wrapped_at = call.vm.site

    def call(self, call: Call) -> None:
        vm, state, root = call.vm, runtime(call.vm), call.get(0)
        if Quirk.DDP_WRITES_BUFFERS not in state.release.quirks or not isinstance(
            root, ModuleValue
        ):
            return
        if "_ddp_params_and_buffers_to_ignore" in root.attributes:
            return
        outer, vm.actor = vm.actor, self
        try:
            for _, module in root.tree():
                if isinstance(module, ModuleValue) and not _may_be_synchronized(module):
                    for buffer in map(module.attributes.get, sorted(module.buffers)):
                        if isinstance(buffer, TensorValue) and buffer.gap is None:
                            state.tape.write(buffer, BROADCAST, None)
        finally:
            vm.actor = outer


def _may_be_synchronized(module: ModuleValue) -> bool:
    """Across several processes, `SyncBatchNorm` saves none of its buffers while it trains."""
    is_evaluating = module.attributes.get("training") is False
    return module.cls.derives_from("torch.nn.SyncBatchNorm") and not is_evaluating


def _all_gather(call: Call) -> Value:
    """It copies numbers, also from this process's own tensor."""
    slots, source = call.get(0, "tensor_list"), known_tensor(call.get(1, "tensor"))
    if not isinstance(slots, List):
        return call.vm.unmodelled(slots)
    tape = runtime(call.vm).tape
    for slot in slots.items:
        if isinstance(slot, TensorValue) and not slot.may_need_grad:
            slot.cut = tape.cut_from(filter(None, [source]), "all_gather")
            tape.write(slot, "all_gather", None)
        else:
            call.vm.unmodelled(slot)
    return None if call.get(3, "async_op", False) is False else Unknown()


MODELS: dict[str, Model] = {
    **data_parallel.MODELS,
    "tapecheck.buffer_broadcast": BufferBroadcast,
    "torch.distributed.all_gather": _all_gather,
}
