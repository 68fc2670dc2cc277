"""Wrappers at the top of `torch`, and in its smaller packages."""

from tapecheck import hand_over, is_seen, number, unmodelled


class GradScaler:
    def __init__(self, *args, **settings):
        pass

    def __getattr__(self, name):
        return unmodelled(self, name)

    def scale(self, outputs):
        if is_seen(outputs) and isinstance(outputs, (list, tuple)):
            return [self.scale(output) for output in outputs]
        return outputs + 0

    def step(self, optimizer, *args, **kwargs):
        return optimizer.step(*args, **kwargs)

    def _change_numbers(self, *args, **kwargs):
        pass

    def _tell_numbers(self):
        return number()

    unscale_ = update = load_state_dict = _change_numbers
    set_backoff_factor = set_growth_factor = set_growth_interval = _change_numbers
    get_backoff_factor = get_growth_factor = get_growth_interval = _tell_numbers
    get_scale = is_enabled = state_dict = _tell_numbers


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
