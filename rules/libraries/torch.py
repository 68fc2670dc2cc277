"""Wrappers at the top of `torch`, and in its smaller packages."""

from tapecheck import (
    create_scaler,
    hand_over,
    is_seen,
    note_scaled,
    number,
    step_scaled,
    tell_scale,
    unmodelled,
    unscale,
    update_scale,
)


class GradScaler:
    def __init__(self, *args, **settings):
        create_scaler(self, *args, **settings)

    def __getattr__(self, name):
        tell_scale(self)
        return unmodelled(self, name)

    def scale(self, outputs):
        if is_seen(outputs) and isinstance(outputs, (list, tuple)):
            return [self.scale(output) for output in outputs]
        scaled = outputs + 0
        note_scaled(self, scaled)
        return scaled

    def unscale_(self, optimizer):
        unscale(self, optimizer)

    def step(self, optimizer, *args, **kwargs):
        return step_scaled(self, optimizer, lambda: optimizer.step(*args, **kwargs))

    def update(self, new_scale=None):
        update_scale(self, new_scale)

    def get_scale(self):
        tell_scale(self)
        return number()

    def _change_numbers(self, *args, **kwargs):
        pass

    def _tell_numbers(self):
        return number()

    load_state_dict = _change_numbers
    set_backoff_factor = set_growth_factor = set_growth_interval = _change_numbers
    get_backoff_factor = get_growth_factor = get_growth_interval = _tell_numbers
    is_enabled = state_dict = _tell_numbers


def checkpoint_sequential(functions, segments, input, use_reentrant=None, **settings):
    """The last segment is no checkpoint."""
    from torch.utils.checkpoint import checkpoint

    functions = list(functions)
    size = len(functions) // segments
    if not is_seen(size):
        return hand_over(functions, input)
    for segment in range(segments - 1):
        run = _in_turn(functions[segment * size : (segment + 1) * size])
        input = checkpoint(run, input, use_reentrant=use_reentrant)
    return _in_turn(functions[(segments - 1) * size :])(input)


def _in_turn(functions):
    def run(value):
        for function in functions:
            value = function(value)
        return value

    return run
