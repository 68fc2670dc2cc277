"""Sample calls for layers: PyTorch's own, and ours where those miss what people write."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.testing._internal.common_modules import module_db

from rules.probe.samples import Call, LayerCall, call, floats, indices, mask, ordinary


def layer_samples() -> dict[str, list[LayerCall]]:
    torch.manual_seed(0)
    samples = {name: calls for names, calls in _own_samples() for name in names.split()}
    for info in module_db:
        if (name := info.module_cls.__name__) not in samples:
            samples[name] = _samples_from_torch(info)
    return samples


def _samples_from_torch(info: Any) -> list[LayerCall]:
    torch.manual_seed(0)
    inputs = info.module_inputs_func(
        info, device="cpu", dtype=torch.float32, requires_grad=False, training=True
    )
    pairs = [
        (
            Call(sample.constructor_input.args, sample.constructor_input.kwargs),
            Call(sample.forward_input.args, sample.forward_input.kwargs),
        )
        for sample in inputs
    ]
    kept = {id(forward) for forward in ordinary(forward for _, forward in pairs)}
    return [pair for pair in pairs if id(pair[1]) in kept]


def _own_samples() -> Iterator[tuple[str, list[LayerCall]]]:
    """These replace PyTorch's samples. Sizes differ, so that no shape rule fits by chance."""
    x, cube, image = floats(3, 4), floats(2, 3, 4), floats(2, 3, 4, 6)
    volume, classes = floats(2, 3, 4, 6, 4), indices(3)

    def on(settings: Call, *inputs: torch.Tensor) -> list[LayerCall]:
        return [(settings, call(input)) for input in inputs]

    yield "Identity Flatten Hardsigmoid RReLU", on(call(), cube, image)
    yield "Dropout Dropout2d AlphaDropout FeatureAlphaDropout", on(call(), image)
    yield "Dropout1d", on(call(), cube)
    yield "Dropout3d", on(call(), volume)
    yield "Unflatten", on(call(1, (2, 2)), x)
    yield "Linear", on(call(4, 5), x, cube)
    yield "LazyLinear", on(call(5), x, cube)
    yield "Embedding", on(call(5, 4), classes, indices(2, 3))
    yield "EmbeddingBag", [*on(call(5, 4), indices(2, 3)), (call(5, 4), call(classes, classes * 0))]
    yield "LayerNorm RMSNorm", on(call(4), x, cube)
    yield "GroupNorm", on(call(3, 3), image)
    yield "SyncBatchNorm", on(call(3), image)
    for rank, input in enumerate((cube, image, volume), start=1):
        # An even kernel makes `padding="same"` pad a copy.
        yield f"Conv{rank}d ConvTranspose{rank}d", on(call(3, 5, 2), input)
        yield f"LazyConv{rank}d LazyConvTranspose{rank}d", on(call(5, 2), input)
        yield f"BatchNorm{rank}d InstanceNorm{rank}d", on(call(3), input)
        yield f"LazyBatchNorm{rank}d LazyInstanceNorm{rank}d", on(call(), input)
        # Averaging down to a single value is a plain mean, which saves nothing.
        yield f"AdaptiveAvgPool{rank}d", on(call(2), input) + on(call(1), input)
        pools = ("Max", "Avg", "AdaptiveMax")
        yield " ".join(f"{pool}Pool{rank}d" for pool in pools), on(call(2), input)
        yield f"MaxUnpool{rank}d", [(call(2), call(input, indices(*input.shape)))]
    yield "Upsample", on(call(5), cube, image, volume) + on(call(1), image)
    yield "FractionalMaxPool2d", on(call(2, 2), image)
    yield "FractionalMaxPool3d", on(call(2, 2), volume)
    yield "UpsamplingNearest2d UpsamplingBilinear2d", on(call(scale_factor=2), image)
    yield "PixelShuffle PixelUnshuffle ChannelShuffle Unfold", on(call(2), floats(2, 4, 4, 6))
    yield "Fold", on(call((3, 4), 2), floats(2, 12, 6))
    yield "CosineSimilarity PairwiseDistance", [(call(), call(x, x))]
    yield "TripletMarginLoss TripletMarginWithDistanceLoss", [(call(), call(x, x, x))]
    yield "MSELoss L1Loss SmoothL1Loss HuberLoss KLDivLoss", [(call(), call(x, x))]
    yield "BCELoss", [(call(floats(4)), call(x, x))]
    yield "BCEWithLogitsLoss", [(call(floats(4), pos_weight=floats(4)), call(x, x))]
    by_class = [(call(floats(4)), call(x, classes)), (call(), call(image, indices(2, 4, 6)))]
    yield "NLLLoss", by_class
    yield "CrossEntropyLoss", [*by_class, (call(floats(4)), call(x, x))]
    yield from _sequence_layers()


def _sequence_layers() -> Iterator[tuple[str, list[LayerCall]]]:
    # As many steps as sequences, so that `batch_first` can be flipped.
    steps, step, sizes = floats(2, 2, 4), floats(2, 4), call(4, 5)
    yield "RNNCell GRUCell", [(sizes, call(step, floats(2, 5)))]
    yield "LSTMCell", [(sizes, call(step, (floats(2, 5), floats(2, 5))))]
    # The state's shape depends on the settings, so flipping those alone would be rejected.
    stacks = [
        (call(4, 5, layers, bidirectional=directions == 2), floats(layers * directions, 2, 5))
        for layers in (1, 2)
        for directions in (1, 2)
    ]
    yield "RNN GRU", [(settings, call(steps, state)) for settings, state in stacks]
    projected = [
        (call(*settings.positional, **settings.keywords, proj_size=3), (state[..., :3], state))
        for settings, state in stacks
    ]
    pairs = [(settings, (state, state)) for settings, state in stacks]
    yield "LSTM", [(settings, call(steps, pair)) for settings, pair in pairs + projected]
    square = mask(2, 2)
    yield (
        "MultiheadAttention",
        [(call(4, 2), call(steps, steps, steps, key_padding_mask=square, attn_mask=square))],
    )
    encoder, decoder = nn.TransformerEncoderLayer(4, 2, 6), nn.TransformerDecoderLayer(4, 2, 6)
    encoding, decoding = call(steps, square, square), call(steps, steps, square)
    yield "TransformerEncoderLayer", [(call(4, 2, 6), encoding)]
    yield "TransformerDecoderLayer", [(call(4, 2, 6), decoding)]
    yield "TransformerEncoder", [(call(encoder, 1), encoding)]
    yield "TransformerDecoder", [(call(decoder, 1), decoding)]
    yield "Transformer", [(call(4, 2, 1, 1, 6), call(steps, steps, tgt_mask=square))]
