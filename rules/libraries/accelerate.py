"""Accelerate."""

from contextlib import nullcontext

import torch
from tapecheck.frameworks import (
    autocast,
    may_accumulate,
    may_be_mixed,
    mix_precision,
    place,
    place_batches,
    skip_some_steps,
)

from tapecheck import is_seen, lend, number, unknown, unseen_classes

# These shard or cast the weights, and take over the backward and the step.
_ENGINES = (
    *("deepspeed_plugin", "deepspeed_plugins", "fsdp_plugin", "megatron_lm_plugin"),
    *("torch_tp_plugin", "parallelism_config"),
)


# The unknown base answers for whatever is left out.
class Accelerator(unknown()):
    def __init__(
        self,
        device_placement=True,
        split_batches=None,
        mixed_precision=None,
        gradient_accumulation_steps=None,
        cpu=False,
        *args,
        **settings,
    ):
        given = list(settings)
        self.device, self.state, self.sync_gradients = unknown(), number(), True
        stays = (is_seen(cpu) and cpu) or (is_seen(device_placement) and not device_placement)
        self._device = None if stays else self.device
        self._is_mixed = may_be_mixed(mixed_precision)
        self._engines = [settings[name] for name in _ENGINES if name in given]
        self._accumulates = (
            may_accumulate(gradient_accumulation_steps) or "gradient_accumulation_plugin" in given
        )
        self._always_stepping = []  # prepared optimizers, which skip no step before `accumulate`

    def prepare(self, *objects, device_placement=None):
        for each in objects:
            self.prepare_data_loader(self.prepare_optimizer(self.prepare_model(each)))
        return objects[0] if len(objects) == 1 else objects

    def prepare_model(self, model, *args, **kwargs):
        place(model, self._device)
        if self._is_mixed:
            mix_precision(model)
        for engine in self._engines:
            if unseen_classes(engine):
                lend(engine, model)
        return model

    def prepare_optimizer(self, optimizer, *args, **kwargs):
        if (
            self._accumulates
            and is_seen(optimizer)
            and isinstance(optimizer, torch.optim.Optimizer)
        ):
            self._always_stepping.append(optimizer)
        return optimizer

    def prepare_data_loader(self, data_loader, *args, **kwargs):
        place_batches(data_loader, self._device)
        return data_loader

    def unwrap_model(self, model, *args, **kwargs):
        return model

    def backward(self, loss, **kwargs):
        loss.backward(**kwargs)

    def autocast(self, *args, **kwargs):
        return autocast(self._is_mixed)

    def accumulate(self, *models):
        if self._accumulates:
            self.sync_gradients = number()
            for optimizer in self._always_stepping:
                skip_some_steps(optimizer)
            self._always_stepping = []
        return nullcontext()

    def no_sync(self, *args, **kwargs):
        return nullcontext()

    def clip_grad_norm_(self, *args, **kwargs):
        return number()

    def gather(self, *args, **kwargs):
        """The graph survives in one process, and not across several."""
        return unknown()

    def print(self, *args, **kwargs):
        pass

    prepare_scheduler = skip_first_batches = unwrap_model
    main_process_first = local_main_process_first = profile = no_sync
    check_trigger = get_tracker = save_state = clip_grad_norm_
    gather_for_metrics = reduce = pad_across_processes = get_state_dict = gather
    log = save = save_model = clip_grad_value_ = unscale_gradients = print
    wait_for_everyone = init_trackers = end_training = set_trigger = print
    register_for_checkpointing = register_save_state_pre_hook = print
