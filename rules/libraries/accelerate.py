"""Accelerate."""

from contextlib import contextmanager, nullcontext

import torch
from tapecheck.frameworks import (
    autocast,
    distribute,
    may_accumulate,
    may_be_mixed,
    mix_precision,
    place,
    place_batches,
    skip_some_steps,
)

from tapecheck import (
    is_seen,
    launches_several_processes,
    lend,
    number,
    unknown,
    unseen_classes,
    unwrapped,
)

# These shard or cast the weights, and take over the backward and the step.
_ENGINES = (
    *("deepspeed_plugin", "deepspeed_plugins", "fsdp_plugin", "megatron_lm_plugin"),
    *("torch_tp_plugin", "parallelism_config"),
)


class DistributedDataParallelKwargs:
    def __init__(self, *args, find_unused_parameters=False, static_graph=False, **settings):
        self.find_unused_parameters = unknown() if args else find_unused_parameters
        self.static_graph = static_graph

    def __getattr__(self, name):
        return unknown()


def _ddp_settings(handlers):
    """None if they are not seen, or if nothing shows that DDP is meant."""
    handlers = [] if is_seen(handlers) and handlers is None else handlers
    if not is_seen(handlers):
        return None
    for handler in handlers:
        if is_seen(handler) and isinstance(handler, DistributedDataParallelKwargs):
            return handler
    is_known = all(name.endswith("Kwargs") for each in handlers for name in unseen_classes(each))
    return DistributedDataParallelKwargs() if is_known and launches_several_processes() else None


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
        kwargs_handlers=None,
        **settings,
    ):
        given = list(settings)
        self.device, self.state, self.sync_gradients = unknown(), number(), True
        stays = (is_seen(cpu) and cpu) or (is_seen(device_placement) and not device_placement)
        self._device = None if stays else self.device
        self._is_mixed = may_be_mixed(mixed_precision)
        self._engines = [settings[name] for name in _ENGINES if name in given]
        self._ddp = None if self._engines else _ddp_settings(kwargs_handlers)
        self._skips_sync = False
        steps = gradient_accumulation_steps
        if "gradient_accumulation_plugin" in given:
            steps = number()
        self.gradient_accumulation_steps = 1 if is_seen(steps) and steps is None else steps
        self._always_stepping = []  # prepared optimizers, which skip no step before `accumulate`
        self._batches = 0  # that `accumulate` has counted
        self._loader = self._counted_loader = None  # whose epoch began last, and is being counted
        self._may_have_unseen_loader = False

    def prepare(self, *objects, device_placement=None):
        prepared = tuple([self.prepare_model(each) for each in objects])
        for each in objects:
            self.prepare_data_loader(self.prepare_optimizer(each))
        return prepared[0] if len(prepared) == 1 else prepared

    def prepare_model(self, model, *args, **kwargs):
        place(model, self._device)
        if self._is_mixed:
            mix_precision(model)
        for engine in self._engines:
            if unseen_classes(engine):
                lend(engine, model)
        if self._ddp is None or args or "evaluation_mode" in list(kwargs):
            return model
        return distribute(model, self._ddp, self._synchronizes, not launches_several_processes())

    def _synchronizes(self):
        """With an unknown period, each batch may be the one that does."""
        return not self._skips_sync and (not is_seen(self.sync_gradients) or self.sync_gradients)

    def prepare_optimizer(self, optimizer, *args, **kwargs):
        if is_seen(optimizer) and isinstance(optimizer, torch.optim.Optimizer):
            self._always_stepping.append(optimizer)
        return optimizer

    def prepare_data_loader(self, data_loader, *args, **kwargs):
        place_batches(data_loader, self._device)
        if not is_seen(data_loader):
            self._may_have_unseen_loader = True
        elif isinstance(data_loader, torch.utils.data.DataLoader):
            data_loader._tapecheck_begin = self._begin_epoch
        return data_loader

    def _begin_epoch(self, loader):
        """The last batch of the epoch before, which a run seldom comes to, has ended the count."""
        self._loader = loader
        if loader is self._counted_loader:
            self._batches = 0

    def unwrap_model(self, model, *args, **kwargs):
        return unwrapped(model)

    def backward(self, loss, **kwargs):
        loss.backward(**kwargs)

    def autocast(self, *args, **kwargs):
        return autocast(self._is_mixed)

    def accumulate(self, *models):
        period = self.gradient_accumulation_steps
        if self._always_stepping:
            self._counted_loader = self._loader
            for optimizer in self._always_stepping:
                self._wrap(optimizer, period)
            self._always_stepping = []
        if not is_seen(period):
            self.sync_gradients = number()
        elif period > 1:
            if self._counted_loader is not None and is_seen(len(self._counted_loader)):
                period = min(period, len(self._counted_loader))
            self._batches += 1
            if self._batches % period == 0:
                self.sync_gradients = True
            else:
                self.sync_gradients = False
        return nullcontext()

    def _wrap(self, optimizer, period):
        """A prepared optimizer neither steps nor clears while gradients accumulate."""
        optimizer._tapecheck_accelerator = self
        if not may_accumulate(period):
            return
        if not is_seen(period) or (self._loader is None and self._may_have_unseen_loader):
            skip_some_steps(optimizer)
        if is_seen(period):
            optimizer.step = self._if_in_sync(optimizer.step)
            optimizer.zero_grad = self._if_in_sync(optimizer.zero_grad)

    def _if_in_sync(self, method):
        return lambda *args, **kwargs: method(*args, **kwargs) if self.sync_gradients else None

    @contextmanager
    def no_sync(self, *args, **kwargs):
        before, self._skips_sync = self._skips_sync, True
        yield
        self._skips_sync = before

    def profile(self, *args, **kwargs):
        return nullcontext()

    def clip_grad_norm_(self, *args, **kwargs):
        return number()

    def gather(self, *args, **kwargs):
        """The graph survives in one process, and not across several."""
        return unknown()

    def print(self, *args, **kwargs):
        pass

    prepare_scheduler = skip_first_batches = unwrap_model
    main_process_first = local_main_process_first = profile
    check_trigger = get_tracker = save_state = clip_grad_norm_
    gather_for_metrics = reduce = pad_across_processes = get_state_dict = gather
    log = save = save_model = clip_grad_value_ = unscale_gradients = print
    wait_for_everyone = init_trackers = end_training = set_trigger = print
    register_for_checkpointing = register_save_state_pre_hook = print
