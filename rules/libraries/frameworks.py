"""What the frameworks share: precision, devices, accumulation, and callbacks from libraries."""

import torch
from torch.nn import Module

from tapecheck import (
    calling_through,
    is_seen,
    lend,
    perhaps_updating,
    reducer,
    unknown,
    unseen_classes,
)

_FULL_PRECISION = (None, "no", 32, "32", "32-true", 64, "64", "64-true")
_KEEPING_THE_WEIGHTS = (None, 32, "32", "32-true", 16, "16", "16-mixed", "bf16", "bf16-mixed")
_DEVICE, _PRECISION, _IS_ON = unknown(), unknown(), unknown()
# How the names end of the callbacks that only watch, save or stop the training.
_WATCHERS = (
    *("Checkpoint", "EarlyStopping", "EarlyStoppingCallback", "Monitor", "Timer", "Summary"),
    *("ProgressBar", "ProgressCallback", "PrinterCallback", "PredictionWriter"),
    *("WandbCallback", "TensorBoardCallback", "MLflowCallback"),
)


def may_cast(precision):
    return not is_seen(precision) or precision not in _KEEPING_THE_WEIGHTS


def place(module, device, is_cast=False):
    """`device` is None if it stays where it is."""
    if is_seen(module) and isinstance(module, Module):
        if not is_seen(device):
            module.to(device)
        if is_cast:
            module.to(dtype=unknown())


def placed(batch, device, is_cast=False):
    def convert(tensor):
        moved = tensor if is_seen(device) else tensor.to(device=device)
        is_integral = is_seen(tensor.dtype) and tensor.dtype == torch.int64
        return moved.to(dtype=unknown()) if is_cast and not is_integral else moved

    return _converted(batch, convert) if is_cast or not is_seen(device) else batch


def place_batches(loader, device):
    if is_seen(loader) and isinstance(loader, torch.utils.data.DataLoader):
        loader._tapecheck_convert = lambda batch: placed(batch, device)


def may_accumulate(steps):
    return not is_seen(steps) or steps not in (None, 1)


def skip_some_steps(optimizer):
    """While gradients accumulate, we do not know which of its steps are taken."""
    if is_seen(optimizer) and isinstance(optimizer, torch.optim.Optimizer):
        step = optimizer.step

        def unless_skipped(*args, **kwargs):
            return perhaps_updating(optimizer.param_groups, lambda: step(*args, **kwargs))

        optimizer.step = unless_skipped


def lend_to_unseen(callbacks, *values):
    """One from a library may freeze, thaw, prune or replace any part of the model."""
    for callback in callbacks:
        if not all(name.endswith(_WATCHERS) for name in unseen_classes(callback)):
            lend(callback, *values)


def distribute(module, settings, synchronizes, is_supposed=False):
    """What stands for it in DDP. `is_supposed`: nothing shows that several processes start."""
    if not (is_seen(module) and isinstance(module, Module)):
        return module
    watcher = reducer(module, settings, is_supposed)
    switches = settings.find_unused_parameters, settings.static_graph

    def forward(inner, /, *args, **kwargs):
        watcher.begin_forward(inner)
        output = inner(*args, **kwargs)
        watcher.expect_backward(output, synchronizes(), *switches)
        return output

    return calling_through(module, forward)


def may_be_mixed(precision):
    return not is_seen(precision) or precision not in _FULL_PRECISION


def autocast(is_mixed):
    return torch.autocast(_DEVICE, _PRECISION, enabled=_IS_ON if is_mixed else False)


def mix_precision(module):
    """Its `forward` will run under autocast, and its results be converted back, which may copy."""
    if is_seen(module) and isinstance(module, Module):
        forward = module.forward

        def converted(*args, **kwargs):
            with autocast(True):
                return _converted(forward(*args, **kwargs), lambda tensor: tensor.type(unknown()))

        module.forward = converted


def _converted(value, convert):
    if not is_seen(value):
        return value
    if isinstance(value, torch.Tensor):
        return convert(value)
    if type(value) is tuple:
        return tuple([_converted(item, convert) for item in value])
    if type(value) is list:
        return [_converted(item, convert) for item in value]
    if type(value) is dict:
        return {key: _converted(item, convert) for key, item in value.items()}
    return value


class Output(dict):
    """A dataclass that is also a mapping, and a tuple, of its fields that are not `None`."""

    def __post_init__(self):
        fields = vars(self).items()
        self.update({name: v for name, v in fields if not is_seen(v) or v is not None})

    def __getitem__(self, key):
        return self.get(key) if is_seen(key) and isinstance(key, str) else self.to_tuple()[key]

    def __setitem__(self, key, value):
        self.update({key: value})
        vars(self)[key] = value

    def __setattr__(self, name, value):
        vars(self)[name] = value
        if name in list(self.keys()):
            self.update({name: value})

    def to_tuple(self):
        return tuple(self.values())
