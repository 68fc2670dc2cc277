"""`torch.optim`."""

from collections import defaultdict

import torch

from tapecheck import adopt, hand_over, is_seen, number, step, unknown, zero_grad


class _Handle:
    def __init__(self, hooks, hook):
        self.hooks, self.hook = hooks, hook
        hooks.append(self)

    def remove(self):
        if self in self.hooks:
            self.hooks.remove(self)


class Optimizer:
    def __init__(self, params, defaults):
        self.defaults = defaults
        self.state = defaultdict(dict)
        self.param_groups = []
        self._before_step, self._after_step = [], []
        groups = list(params)
        if is_seen(groups) and groups and is_seen(groups[0]) and isinstance(groups[0], dict):
            for group in groups:
                self.add_param_group(group)
        else:
            self.add_param_group({"params": groups})

    def add_param_group(self, group):
        self.param_groups.append({**self.defaults, **group, "params": adopt(group["params"])})

    def zero_grad(self, set_to_none=None):
        zero_grad(self.param_groups, set_to_none)

    def _unmodelled(self, *args, **kwargs):
        return hand_over(self, args, kwargs)

    register_step_pre_hook = register_step_post_hook = profile_hook_step = step = _unmodelled
    register_state_dict_pre_hook = register_state_dict_post_hook = _unmodelled
    register_load_state_dict_pre_hook = register_load_state_dict_post_hook = _unmodelled

    def state_dict(self):
        return unknown()

    def load_state_dict(self, state_dict):
        """It replaces the settings and the running averages, but leaves the weights alone."""
        for group in self.param_groups:
            for name, value in list(group.items()):
                if is_seen(value) and isinstance(value, float):
                    group[name] = number()


class _FirstOrder(Optimizer):
    def __init__(self, params, *args, **settings):
        self._fused = settings["fused"] if "fused" in list(settings) else False
        if "differentiable" in list(settings) and settings["differentiable"] is not False:
            params = hand_over(params)
        super().__init__(params, {"lr": unknown()})
        self.state = unknown()

    def register_step_pre_hook(self, hook):
        return _Handle(self._before_step, hook)

    def register_step_post_hook(self, hook):
        return _Handle(self._after_step, hook)

    def step(self, closure=None):
        loss = None
        if self._before_step:
            [handle.hook(self, (), {}) for handle in list(self._before_step)]
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        step(self, self.param_groups, self._fused)
        if self._after_step:
            [handle.hook(self, (), {}) for handle in list(self._after_step)]
        return loss


class LBFGS(Optimizer):
    def __init__(self, params, lr=1, max_iter=20, *args, **settings):
        self._evaluations = min(max_iter, 3) if is_seen(max_iter) else 3
        super().__init__(params, {"lr": lr})
        self.state = unknown()

    def step(self, closure):
        for _ in range(self._evaluations):
            with torch.enable_grad():
                loss = closure()
            step(self, self.param_groups, False)
        return loss


class _Scheduler:
    def __init__(self, optimizer, *args, **settings):
        self.optimizer = optimizer
        for given in (*args, *settings.values()):
            if is_seen(given) and callable(given):
                hand_over(given)

    def __getattr__(self, name):
        return unknown()

    def step(self, *args, **kwargs):
        pass


class SGD(_FirstOrder): ...


class Adam(_FirstOrder): ...


class AdamW(_FirstOrder): ...


class Adamax(_FirstOrder): ...


class Adadelta(_FirstOrder): ...


class Adafactor(_FirstOrder): ...


class Adagrad(_FirstOrder): ...


class ASGD(_FirstOrder): ...


class NAdam(_FirstOrder): ...


class RAdam(_FirstOrder): ...


class RMSprop(_FirstOrder): ...


class Rprop(_FirstOrder): ...


class SparseAdam(_FirstOrder): ...


class Muon(_FirstOrder): ...


StepLR = MultiStepLR = ExponentialLR = LambdaLR = LinearLR = ConstantLR = CyclicLR = _Scheduler
CosineAnnealingLR = CosineAnnealingWarmRestarts = OneCycleLR = ReduceLROnPlateau = _Scheduler
