"""How timm turns a builder's settings into a model. The architectures are read as installed."""

from tapecheck import is_seen, network, number

_LOADING = ("feature_cfg", "model_cfg", "kwargs_filter", "cache_dir", "pruned", "features_only")


def build_model_with_cfg(model_cls, variant, pretrained=False, **kwargs):
    wants_features = kwargs.get("features_only", False)
    if not is_seen(wants_features) or wants_features:
        return network("timm.create_model")
    settings = {
        name: value
        for name, value in kwargs.items()
        if name not in _LOADING and not name.startswith("pretrained")
    }
    if "model_cfg" in list(kwargs):
        settings["cfg"] = kwargs["model_cfg"]
    model = model_cls(**settings)
    model.pretrained_cfg = model.default_cfg = number()
    return model


def named_apply(fn, module, *args, **kwargs):
    """It is only used to initialize weights."""
    return module


def is_exportable():
    return False


is_scriptable = is_no_jit = is_exportable


def use_fused_attn(experimental=False):
    return not experimental


def to_ntuple(n):
    def repeated(x):
        return tuple(x) if is_seen(x) and isinstance(x, (tuple, list)) else (x,) * n

    return repeated


to_2tuple = to_ntuple(2)


def calculate_drop_path_rates(drop_path_rate, depths, stagewise=False):
    """Only whether a rate is zero matters."""
    if isinstance(depths, int):
        return [0.0] + [drop_path_rate] * (depths - 1)
    stages = [[drop_path_rate] * depth for depth in depths]
    return stages if stagewise else [rate for stage in stages for rate in stage]
