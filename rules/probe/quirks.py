"""Runs a small program for each way in which releases differ, outside the operators."""

import os
import tempfile
from collections.abc import Callable

import torch
from torch import distributed, nn

from tapecheck.libraries.torch.platforms import Quirk


def measure_quirks() -> list[str]:
    return [quirk.value for quirk, shows in _PROGRAMS.items() if shows()]


def _zero_grad_leaves_zeros() -> bool:
    layer = nn.Linear(2, 2)
    layer(torch.rand(2)).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=0.1).zero_grad()
    return layer.weight.grad is not None


def _autocast_reuses_unrecorded_weights() -> bool:
    layer, batch = nn.Linear(2, 2), torch.rand(3, 2)
    with torch.autocast("cpu"):
        with torch.no_grad():
            layer(batch)
        return not layer(batch).requires_grad


def _ddp_writes_buffers() -> bool:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    layer, buffer = nn.Linear(2, 2), torch.ones(2)
    layer.register_buffer("buffer", buffer)
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("gloo", f"file://{folder}/store", rank=0, world_size=1)
        wrapped = nn.parallel.DistributedDataParallel(layer)
        before = buffer._version
        wrapped(torch.rand(3, 2))
        distributed.destroy_process_group()
    return buffer._version > before


def _lacks_fused_attention(*mask: torch.Tensor) -> bool:
    attend = getattr(nn.functional, "scaled_dot_product_attention", None)
    heads = torch.rand(2, 3, 4, 8, requires_grad=True)
    return attend is None or "Flash" not in attend(heads, heads, heads, *mask).grad_fn.name()


_PROGRAMS: dict[Quirk, Callable[[], bool]] = {
    Quirk.ZERO_GRAD_LEAVES_ZEROS: _zero_grad_leaves_zeros,
    Quirk.AUTOCAST_REUSES_UNRECORDED_WEIGHTS: _autocast_reuses_unrecorded_weights,
    Quirk.DDP_WRITES_BUFFERS: _ddp_writes_buffers,
    Quirk.CPU_ATTENTION_IS_NOT_FUSED: _lacks_fused_attention,
    Quirk.MASKED_CPU_ATTENTION_IS_NOT_FUSED: lambda: _lacks_fused_attention(torch.zeros(4, 4)),
}
