"""A layer's parameters have the names and ranks that they have in PyTorch."""

import pytest

import oracle
from tapecheck.workspace.workspace import Workspace

LAYERS = [
    *("Linear(2, 3)", "Bilinear(2, 2, 3)", "Embedding(2, 3)", "EmbeddingBag(2, 3)", "PReLU()"),
    *("Conv1d(2, 2, 1)", "Conv2d(2, 2, 1)", "Conv3d(2, 2, 1)", "ConvTranspose2d(2, 2, 1)"),
    *("BatchNorm2d(2)", "SyncBatchNorm(2)", "InstanceNorm2d(2, affine=True)", "GroupNorm(1, 2)"),
    *("LayerNorm(2)", "LayerNorm((2, 3))", "RMSNorm([2, 3, 4])"),
    *("RNN(2, 2)", "GRU(2, 2, bias=False)", "LSTM(2, 2, 2, bidirectional=True)"),
    "utils.parametrizations.weight_norm(torch.nn.Conv1d(2, 2, 1))",
    *("RNNCell(2, 2)", "LSTMCell(2, 2)", "GRUCell(2, 2, False)"),
    *("MultiheadAttention(2, 1)", "MultiheadAttention(2, 1, bias=False)"),
    *("TransformerEncoderLayer(2, 1, 2)", "TransformerDecoderLayer(2, 1, 2, bias=False)"),
]
LISTING = """\
import copy, torch
layer = copy.deepcopy(torch.nn.{})
found = " ".join(f"{{name}}:{{p.ndim}}" for name, p in layer.named_parameters())
"""
# No run reaches the backward only if the condition is known to fail.
COMPARISON = "if found != {!r}:\n    torch.ones(1, requires_grad=True).backward()\n"


@pytest.mark.parametrize("layer", LAYERS)
def test_names_and_ranks(layer, tmp_path):
    path, listing = tmp_path / "train.py", LISTING.format(layer)
    path.write_text(listing)
    real = oracle.run(path).names["found"]
    for expected, status in ((real, "unreached"), (real[1:], "followed")):
        path.write_text(listing + COMPARISON.format(expected))
        assert [each.status for each in Workspace().check(path).backwards] == [status]
