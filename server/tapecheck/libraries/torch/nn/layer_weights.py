"""The names and ranks of a measured layer's parameters, by which programs freeze and group them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import Value

Ranks = dict[str, int]  # by the names that `named_parameters` gives
MOST_RECURRENT_LAYERS = 8
RANKS_OF_WEIGHT = {
    **dict.fromkeys(("Linear", "Embedding", "EmbeddingBag"), 2),
    **dict.fromkeys(("GroupNorm", "PReLU", "SyncBatchNorm"), 1),
    **{f"{kind}Norm{n}d": 1 for kind in ("Batch", "Instance") for n in (1, 2, 3)},
    **{f"Conv{kind}{n}d": n + 2 for kind in ("", "Transpose") for n in (1, 2, 3)},
    "Bilinear": 3,
}
ATTENTION = {"in_proj_weight": 2, "in_proj_bias": 1, "out_proj.weight": 2, "out_proj.bias": 1}
ATTENTIONS = {
    "TransformerEncoderLayer": ("self_attn",),
    "TransformerDecoderLayer": ("self_attn", "multihead_attn"),
}


def rank_of(layer: str, weight: str, settings: Mapping[str, Value]) -> int | None:
    """Of its `weight` or its `bias`."""
    if layer in ("LayerNorm", "RMSNorm"):
        sizes = settings.get("normalized_shape")
        if isinstance(sizes, List):
            return len(sizes.items) if sizes.absent == 0 else None
        return len(sizes) if isinstance(sizes, tuple) else 1 if type(sizes) is int else None
    rank = RANKS_OF_WEIGHT.get(layer)
    return 1 if rank and weight == "bias" else rank


def other_weights(layer: str, settings: Mapping[str, Value]) -> Ranks | None:
    """Those that the table pools. None if the settings leave open which there are."""
    if type(has_bias := settings.get("bias")) is not bool:
        return None
    if layer in ("RNNCell", "LSTMCell", "GRUCell"):
        ranks: Ranks | None = _recurrent("")
    elif layer in ("RNN", "LSTM", "GRU"):
        ranks = _stacked(settings)
    elif layer == "MultiheadAttention":
        is_plain = settings.get("kdim") is None and settings.get("vdim") is None
        ranks = ATTENTION if is_plain and settings.get("add_bias_kv") is False else None
    else:
        ranks = _transformer_layer(ATTENTIONS[layer]) if layer in ATTENTIONS else None
    return ranks and {name: rank for name, rank in ranks.items() if has_bias or "bias" not in name}


def _recurrent(suffix: str) -> Ranks:
    kinds = product((("weight", 2), ("bias", 1)), ("ih", "hh"))
    return {f"{kind}_{source}{suffix}": rank for (kind, rank), source in kinds}


def _stacked(settings: Mapping[str, Value]) -> Ranks | None:
    count, goes_back = settings.get("num_layers"), settings.get("bidirectional")
    if type(count) is not int or count > MOST_RECURRENT_LAYERS or type(goes_back) is not bool:
        return None
    if settings.get("proj_size", 0) != 0:
        return None
    places = product(range(count), ("", "_reverse")[: 1 + goes_back])
    return {n: rank for at, way in places for n, rank in _recurrent(f"_l{at}{way}").items()}


def _transformer_layer(attentions: tuple[str, ...]) -> Ranks:
    ranks = {f"{part}.{name}": rank for part in attentions for name, rank in ATTENTION.items()}
    norms = {f"norm{number}": 1 for number in range(1, len(attentions) + 2)}
    for part, rank in {"linear1": 2, "linear2": 2, **norms}.items():
        ranks |= {f"{part}.weight": rank, f"{part}.bias": 1}
    return ranks
