"""PEFT: the model's weights are frozen, and adapters beside its layers learn instead."""

from contextlib import contextmanager

import torch
from torch import nn

from tapecheck import hand_over, is_seen, registered, unknown

_NOTHING_ELSE_TRAINS = (None, "CAUSAL_LM", "SEQ_2_SEQ_LM", "FEATURE_EXTRACTION", "none")


def _is_plain(setting):
    return is_seen(setting) and setting in _NOTHING_ELSE_TRAINS


class LoraConfig(unknown()):
    def __init__(self, *args, target_modules=None, inference_mode=False, **settings):
        self.target_modules, self.inference_mode = target_modules, inference_mode
        others = ("task_type", "bias", "modules_to_save", "trainable_token_indices")
        self._is_plain = not args and all(_is_plain(settings.get(name)) for name in others)


def _is_target(name, layer, targets):
    if not is_seen(layer) or not isinstance(layer, nn.Linear):
        return False
    if is_seen(name) and is_seen(targets) and isinstance(targets, (list, tuple, set)):
        return any(name == each or name.endswith("." + each) for each in targets)
    return True


def _adapted(layer, inputs, output):
    return output + nn.functional.linear(inputs[0], layer.lora_A)


def _adapters(model, targets):
    """The weights that learn. In a model that we cannot see into, its own stand for them."""
    if not is_seen(model):
        return list(registered(model).parameters())
    model.requires_grad_(False)
    modules = list(model.named_modules())
    layers = [layer for name, layer in modules if _is_target(name, layer, targets)]
    for layer in layers:
        layer.lora_A = nn.Parameter(torch.empty(unknown(), unknown()))
        layer.register_forward_hook(_adapted)
    if not layers or not all(is_seen(module) for _, module in modules):
        hand_over(model)
    return [layer.lora_A for layer in layers]


class PeftModel(nn.Module):
    def __init__(self, model, peft_config, *args, **kwargs):
        is_lora = is_seen(peft_config) and isinstance(peft_config, LoraConfig)
        self.base_model = _Tuner(model)
        self._adapters = _adapters(model, peft_config.target_modules if is_lora else None)
        if is_seen(model) and not (is_lora and peft_config._is_plain):
            hand_over(model)
        elif is_lora and peft_config._is_plain and peft_config.inference_mode is True:
            self._let_learn(False)

    @classmethod
    def from_pretrained(cls, model, model_id=None, adapter_name=None, is_trainable=False, **kwargs):
        adapted = PeftModel(model, LoraConfig())
        adapted._let_learn(is_trainable)
        return adapted if is_seen(is_trainable) and is_trainable else adapted.eval()

    def _let_learn(self, learns):
        for weight in self._adapters:
            weight.requires_grad = learns

    def forward(self, *args, **kwargs):
        return self.base_model.model(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(self.base_model, name)

    def get_base_model(self):
        return self.base_model.model

    @contextmanager
    def disable_adapter(self):
        self._let_learn(False)
        try:
            yield
        finally:
            self._let_learn(True)

    def _only_read(self, *args, **kwargs):
        return unknown()

    def _unmodelled(self, *args, **kwargs):
        return hand_over(self)

    print_trainable_parameters = get_nb_trainable_parameters = save_pretrained = _only_read
    push_to_hub = get_layer_status = get_model_status = _only_read
    add_adapter = load_adapter = set_adapter = delete_adapter = set_requires_grad = _unmodelled


class _Tuner(nn.Module):
    def __init__(self, model):
        self.model = model

    def forward(self, *args, **kwargs):
        return self.model(*args, **kwargs)

    def __getattr__(self, name):
        if "adapter" in name or "unload" in name or name == "peft_config":
            return hand_over(self)
        return getattr(self.model, name)


def get_peft_model(model, peft_config, *args, **kwargs):
    return PeftModel(model, peft_config)
