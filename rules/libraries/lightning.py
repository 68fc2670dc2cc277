"""Lightning 2, Fabric, and the turns that Lightning 1 gives to several optimizers."""

from contextlib import contextmanager, nullcontext

import torch
from tapecheck.frameworks import (
    autocast,
    distribute,
    lend_to_unseen,
    may_accumulate,
    may_be_mixed,
    may_cast,
    mix_precision,
    place,
    place_batches,
    placed,
    skip_some_steps,
)
from torch.nn import Module

from tapecheck import (
    is_seen,
    lend,
    lightning_version,
    number,
    overrides,
    perhaps,
    reducer,
    repeat,
    skip_hooks,
    takes,
    trust_own_settings,
    unknown,
    unseen_classes,
)

# These shard or cast the weights, and take over the backward and the step.
_ENGINES = ("deepspeed", "fsdp", "modelparallel", "xla")
_BATCH_HOOKS = "on_before_batch_transfer transfer_batch_to_device on_after_batch_transfer"
_EXTENSION_HOOKS = """pre_backward backward post_backward optimizer_step training_step
    forward_context train_step_context convert_input convert_output"""
# Only Lightning 1 calls these.
_OLD_STEP_HOOKS = "on_batch_start on_batch_end tbptt_split_batch"
_OLD_EPOCH_HOOKS = "on_epoch_end training_epoch_end validation_step_end validation_epoch_end"
_OLD_START_HOOKS = "on_pretrain_routine_start on_pretrain_routine_end on_post_move_to_device"
_OLD_SETTINGS = ("gpus", "num_processes", "resume_from_checkpoint", "replace_sampler_ddp")
_DDP_NAMES = ("ddp", "ddp_spawn", "ddp_fork", "ddp_notebook")


def _is_visible(value):
    return is_seen(value) and value is not None


def _is_none(value):
    return is_seen(value) and value is None


def _is_a(value, kinds):
    return is_seen(value) and isinstance(value, kinds)


def _ignore(*args, **kwargs):
    pass


def _unknown_result(*args, **kwargs):
    return unknown()


def _mere_data(*args, **kwargs):
    return number()


def _same_batch(self, batch, *args, **kwargs):
    return batch


def _listed(given):
    return list(given) if _is_a(given, (list, tuple)) else [] if _is_none(given) else [given]


def _is_zero(setting):
    return is_seen(setting) and setting == 0


def _count(setting, batches):
    """How many batches a number or a fraction stands for, or None if we cannot tell."""
    if _is_a(setting, float) and is_seen(batches) and is_seen(len(batches)):
        return int(setting * len(batches))
    return setting if _is_a(setting, int) else None


class DDPStrategy:
    def __init__(self, *args, find_unused_parameters=None, static_graph=False, **settings):
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph

    def __getattr__(self, name):
        return unknown()


DDPPlugin = DDPStrategy


def _are_several(devices):
    if _is_a(devices, (list, tuple)):
        return _are_several(len(devices))
    return _is_a(devices, int) and devices > 1


def _choose_ddp(owner, strategy, devices, num_nodes):
    """The object that holds DDP's switches, or None unless the settings surely lead to DDP."""
    if _is_a(strategy, DDPStrategy):
        return strategy if type(strategy) is DDPStrategy else None
    if _is_none(strategy) or (_is_a(strategy, str) and strategy == "auto"):
        strategy = "ddp" if _are_several(devices) or _are_several(num_nodes) else None
    if not _is_a(strategy, str):
        return None
    name, _, search = strategy.partition("_find_unused_parameters_")
    owner.find_unused_parameters = search == "true" if search else None
    owner.static_graph = False
    return owner if name in _DDP_NAMES else None


class _Hardware:
    """The settings that `Trainer` and `Fabric` share."""

    def __init__(self, accelerator, strategy, precision, plugins):
        self.device = None if is_seen(accelerator) and accelerator == "cpu" else unknown()
        names = [strategy] if _is_a(strategy, str) else unseen_classes(strategy)
        has_engine = any(engine in name.lower() for name in names for engine in _ENGINES)
        self.engines = [strategy] if has_engine else []
        self._extensions = [strategy, *_listed(plugins)]
        is_open = has_engine or "" in names or bool(_listed(plugins))
        self.is_mixed = is_open or may_be_mixed(precision)
        self.is_cast = is_open or may_cast(precision)

    def lend_to_extensions(self, *values):
        """A strategy or a plugin of the program's own may take over these parts of a step."""
        for extension in self._extensions:
            skip_hooks(extension, _EXTENSION_HOOKS, *values)

    def receive(self, module):
        place(module, self.device, self.is_cast)
        for engine in self.engines:
            lend(engine, module)


def _has_unseen_base(cls):
    """Such a base may have any attribute, hooks that reset state among them."""
    return not is_seen(getattr(cls, "_tapecheck_absent", None))


def _optimizers_in(configured):
    """The optimizers in any of the forms that `configure_optimizers` may return."""
    if _is_none(configured):
        return []
    if _is_a(configured, dict):
        return [configured["optimizer"]]
    if not _is_a(configured, (list, tuple)):
        return [configured]
    if len(configured) == 2 and _is_a(configured[0], list):
        configured = configured[0]  # the others are schedulers
    return [optimizer for each in configured for optimizer in _optimizers_in(each)]


def _frequencies_in(configured):
    """For how many batches each optimizer is used in its turn, if they take turns by the batch."""
    entries = configured if _is_a(configured, (list, tuple)) else []
    return [
        each["frequency"] for each in entries if _is_a(each, dict) and "frequency" in list(each)
    ]


def _parameters_of(optimizer):
    if not is_seen(optimizer):
        return []
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class LightningOptimizer:
    def __init__(self, optimizer, trainer):
        self.optimizer = optimizer
        self._trainer = trainer

    def __getattr__(self, name):
        return getattr(self.optimizer, name, unknown())

    def step(self, closure=None, **kwargs):
        def evaluate():
            loss = None if _is_none(closure) else closure()
            self._trainer._notify("on_before_optimizer_step", self.optimizer)
            model = self._trainer.lightning_module
            if overrides(model, "configure_gradient_clipping") and _is_automatic(model):
                model.configure_gradient_clipping(
                    self.optimizer, gradient_clip_val=number(), gradient_clip_algorithm=number()
                )
            return loss

        if is_seen(self.optimizer.step):
            loss = self.optimizer.step(closure=evaluate)
        else:
            loss = evaluate()
            self.optimizer.step()
        self._trainer.global_step += 1
        return loss

    def toggle_model(self, sync_grad=True):
        return self._trainer.lightning_module.toggled_optimizer(self)


class _Events:
    """What both a module and a callback are told."""

    setup = teardown = on_fit_start = on_fit_end = on_save_checkpoint = on_load_checkpoint = _ignore
    on_before_zero_grad = on_before_backward = on_after_backward = _ignore
    on_before_optimizer_step = on_train_start = on_train_epoch_start = _ignore
    on_train_batch_start = on_train_batch_end = on_train_epoch_end = on_train_end = _ignore
    on_validation_start = on_validation_epoch_start = on_validation_batch_start = _ignore
    on_validation_batch_end = on_validation_epoch_end = on_validation_end = on_test_start = _ignore
    on_test_epoch_start = on_test_batch_start = on_test_batch_end = on_test_epoch_end = _ignore
    on_test_end = on_predict_start = on_predict_epoch_start = on_predict_batch_start = _ignore
    on_predict_batch_end = on_predict_epoch_end = on_predict_end = _ignore


class Callback(_Events):
    log = log_dict = _ignore
    on_sanity_check_start = on_sanity_check_end = on_exception = load_state_dict = _ignore
    state_dict = _unknown_result


class LightningModule(_Events, Module):
    automatic_optimization = True
    hparams, trainer, logger, loggers = unknown(), unknown(), number(), number()
    device, dtype, on_gpu = unknown(), unknown(), unknown()
    global_rank, local_rank = number(), number()
    _tapecheck_trainer = None
    _tapecheck_toggled = ()

    log = log_dict = print = save_hyperparameters = clip_gradients = _ignore
    all_gather = configure_optimizers = load_from_checkpoint = _unknown_result
    lr_schedulers = _mere_data
    prepare_data = configure_model = configure_sharded_model = configure_callbacks = _ignore
    configure_gradient_clipping = lr_scheduler_step = remove_ignored_hparams = _ignore
    on_before_batch_transfer = on_after_batch_transfer = _same_batch
    validation_step = test_step = predict_step = val_dataloader = None

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        trainer = self._tapecheck_trainer
        return placed(batch, device if trainer is None else trainer._hardware.device)

    def on_validation_model_zero_grad(self):
        self.zero_grad()

    def on_validation_model_eval(self):
        self.eval()

    def on_validation_model_train(self):
        self.train()

    on_test_model_eval = on_predict_model_eval = on_validation_model_eval
    on_test_model_train = on_validation_model_train

    def optimizers(self, use_pl_optimizer=True):
        trainer = self._tapecheck_trainer
        if trainer is None or not any(is_seen(each) for each in trainer.optimizers):
            return unknown()
        optimizers = [LightningOptimizer(each, trainer) for each in trainer.optimizers]
        return optimizers[0] if len(optimizers) == 1 else optimizers

    @property
    def current_epoch(self):
        trainer = self._tapecheck_trainer
        return number() if trainer is None else trainer.current_epoch

    @property
    def global_step(self):
        trainer = self._tapecheck_trainer
        return number() if trainer is None else trainer.global_step

    def manual_backward(self, loss, *args, **kwargs):
        self.automatic_optimization = False  # or Lightning would have refused this call
        self._tapecheck_backward(loss, *args, **kwargs)

    def backward(self, loss, *args, **kwargs):
        loss.backward(*args, **kwargs)

    def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure=None, *args, **kwargs):
        optimizer.step(closure=optimizer_closure)

    def optimizer_zero_grad(self, epoch, batch_idx, optimizer):
        optimizer.zero_grad()

    def toggle_optimizer(self, optimizer, *args):
        """Freezes what only the other optimizers train."""
        if self._tapecheck_trainer is None or not is_seen(optimizer):
            return
        owners = self._tapecheck_trainer.optimizers
        held = [parameter for owner in owners for parameter in _parameters_of(owner)]
        self._tapecheck_toggled = [(parameter, parameter.requires_grad) for parameter in held]
        own = [(parameter, parameter.requires_grad) for parameter in _parameters_of(optimizer)]
        for parameter in held:
            parameter.requires_grad_(False)
        for parameter, before in own:
            parameter.requires_grad_(before)

    def untoggle_optimizer(self, optimizer):
        for parameter, before in self._tapecheck_toggled:
            parameter.requires_grad_(before)
        self._tapecheck_toggled = ()

    @contextmanager
    def toggled_optimizer(self, optimizer):
        self.toggle_optimizer(optimizer)
        yield
        self.untoggle_optimizer(optimizer)

    def freeze(self):
        return self.requires_grad_(False).eval()

    def unfreeze(self):
        return self.requires_grad_(True).train()

    def _tapecheck_backward(self, loss, *args, **kwargs):
        trainer = self._tapecheck_trainer
        if trainer is not None:
            trainer._notify("on_before_backward", loss)
            trainer._hardware.lend_to_extensions(loss, self)
            if trainer._reducer is not None and not _is_automatic(self):
                trainer._reducer.check()
                trainer._expect_backward(loss)
        self.backward(loss, *args, **kwargs)
        if trainer is not None:
            trainer._notify("on_after_backward")

    def _tapecheck_train(self):
        Trainer().fit(self, unknown())


# The unknown base answers for whatever is left out.
class Trainer(unknown()):
    def __init__(
        self,
        *args,
        accelerator="auto",
        strategy="auto",
        devices="auto",
        num_nodes=1,
        precision=None,
        plugins=None,
        callbacks=None,
        max_epochs=None,
        max_steps=None,
        limit_train_batches=None,
        limit_val_batches=None,
        limit_test_batches=None,
        limit_predict_batches=None,
        overfit_batches=0,
        fast_dev_run=False,
        val_check_interval=None,
        check_val_every_n_epoch=1,
        num_sanity_val_steps=None,
        barebones=False,
        accumulate_grad_batches=None,
        inference_mode=True,
        **settings,
    ):
        self.current_epoch = self.global_step = 0
        self.should_stop = False
        self.logger, self.loggers, self.callback_metrics = number(), number(), number()
        self.strategy, self.datamodule = unknown(), unknown()
        self._data_owners = ()
        self._enter("training")
        self._hardware = _Hardware(accelerator, strategy, precision, plugins)
        self._ddp, self._reducer = _choose_ddp(self, strategy, devices, num_nodes), None
        self._is_old = any(name in _OLD_SETTINGS for name in list(settings))
        self.callbacks, self._callbacks = _listed(callbacks), []
        self.accumulate_grad_batches = (
            1 if _is_none(accumulate_grad_batches) else accumulate_grad_batches
        )
        self._uses_inference_mode = is_seen(inference_mode) and inference_mode
        if is_seen(overfit_batches) and overfit_batches:
            limit_train_batches = limit_val_batches = overfit_batches
        if is_seen(barebones) and barebones:
            num_sanity_val_steps = 0
        if is_seen(fast_dev_run) and fast_dev_run:
            max_epochs, limit_train_batches, num_sanity_val_steps = 1, int(fast_dev_run), 0
            val_check_interval, check_val_every_n_epoch = None, 1
        self._epochs = max_epochs if _is_a(max_epochs, int) and max_epochs >= 0 else number()
        self._steps = max_steps if _is_a(max_steps, int) and max_steps >= 0 else None
        self._given = {
            "limit_train_batches": limit_train_batches,
            "limit_val_batches": limit_val_batches,
            "limit_test_batches": limit_test_batches,
            "limit_predict_batches": limit_predict_batches,
            "num_sanity_val_steps": num_sanity_val_steps,
            "val_check_interval": val_check_interval,
            "check_val_every_n_epoch": check_val_every_n_epoch,
        }

    save_checkpoint = print = _ignore

    def _read_settings(self):
        """The program may have assigned any of them since it built the trainer."""
        now = {**self._given, **{name: v for name, v in vars(self).items() if name in self._given}}
        self._limits = {
            "train": now["limit_train_batches"],
            "validation": now["limit_val_batches"],
            "test": now["limit_test_batches"],
            "predict": now["limit_predict_batches"],
        }
        self._sanity_steps = now["num_sanity_val_steps"]
        self._interval = now["val_check_interval"]
        self._epoch_interval = now["check_val_every_n_epoch"]

    def init_module(self, empty_init=None):
        return nullcontext()

    def _enter(self, kind):
        self.training, self.sanity_checking = kind == "training", kind == "sanity"
        self.validating, self.testing = kind == "validation", kind == "test"
        self.predicting, self.evaluating = kind == "predict", self.validating or self.testing

    def _set_up(self, model, stage):
        if not _is_a(model, LightningModule) or _has_unseen_base(type(model)):
            unknown()(model)
            return False
        self._read_settings()
        self.model = self.lightning_module = model
        model.trainer = model._tapecheck_trainer = self
        callbacks = _listed(self.callbacks) + _listed(model.configure_callbacks())
        self._callbacks = [callback for callback in callbacks if _is_visible(callback)]
        model.prepare_data()
        self._notify("setup", stage)
        model.configure_sharded_model()
        model.configure_model()
        if not is_seen(self._hardware.device):
            model.device = self._hardware.device
        self._hardware.receive(model)
        lend_to_unseen(callbacks, model)
        self._skip(_OLD_START_HOOKS)
        return True

    def validate(self, model=None, *args, **settings):
        return self._evaluate_alone(model, "validation", "validate")

    def test(self, model=None, *args, **settings):
        return self._evaluate_alone(model, "test", "test")

    def predict(self, model=None, *args, **settings):
        return self._evaluate_alone(model, "predict", "predict")

    def _evaluate_alone(self, model, kind, stage):
        if self._set_up(model, stage):
            mode = torch.inference_mode if self._uses_inference_mode else torch.no_grad
            self._evaluate(kind, kind, mode, is_seen(self._limits[kind]))
            self._notify("teardown", stage)
        return unknown()

    def _evaluate(self, kind, state, mode, is_certain):
        if _is_visible(getattr(self.lightning_module, f"{kind}_step")):
            if not is_certain:
                perhaps(lambda: self._run_evaluation(kind, state, mode))
            elif not _is_zero(self._limits[kind]):
                self._run_evaluation(kind, state, mode)

    def _run_evaluation(self, kind, state, mode):
        """One batch stands for all, since no graph outlives it."""
        model = self.lightning_module
        modes = [(module, module.training) for module in model.modules() if is_seen(module)]
        self._enter(state)
        with mode():
            getattr(model, f"on_{kind}_model_eval")()
            self._notify(f"on_{kind}_start")
            self._notify(f"on_{kind}_epoch_start")
            batch = self._transferred(unknown())
            self._notify(f"on_{kind}_batch_start", batch, 0)
            with autocast(self._hardware.is_mixed):
                getattr(model, f"{kind}_step")(batch, 0)
            self._notify(f"on_{kind}_batch_end", unknown(), batch, 0)
            self._notify(f"on_{kind}_epoch_end")
            self._notify(f"on_{kind}_end")
            if overrides(model, f"on_{kind}_model_train"):
                getattr(model, f"on_{kind}_model_train")()
                modes = []
        self._enter("training")
        for module, training in modes:
            module.training = training

    def _transferred(self, batch):
        model = self.lightning_module
        for owner in self._data_owners:
            skip_hooks(owner, _BATCH_HOOKS)
        batch = model.on_before_batch_transfer(placed(batch, None, self._hardware.is_cast), 0)
        batch = model.transfer_batch_to_device(batch, model.device, 0)
        return model.on_after_batch_transfer(batch, 0)

    def fit(self, model, train_dataloaders=None, val_dataloaders=None, datamodule=None, **settings):
        if not self._set_up(model, "fit"):
            return
        owners = [owner for owner in (model, datamodule, train_dataloaders) if _is_visible(owner)]
        self._data_owners = owners[1:]
        has_loader = _is_visible(val_dataloaders) or any(
            overrides(owner, "val_dataloader") for owner in owners
        )
        may_have_loader = not _is_none(val_dataloaders) or not _is_none(datamodule)
        limit = self._limits["validation"]
        self._validates = (has_loader or may_have_loader) and not _is_zero(limit)
        self._surely_validates = (has_loader or not _is_none(val_dataloaders)) and is_seen(limit)
        if self._ddp is not None:
            self._wrap(model)
        configured = model.configure_optimizers()
        self.optimizers, self._frequencies = _optimizers_in(configured), _frequencies_in(configured)
        self._batches_run = 0
        if may_accumulate(self.accumulate_grad_batches):
            self.global_step, self._steps = number(), None
            for optimizer in self.optimizers:
                skip_some_steps(optimizer)
        self._notify("on_fit_start")
        if self._validates and not _is_zero(self._sanity_steps):
            self._notify_callbacks("on_sanity_check_start")
            is_certain = self._surely_validates and is_seen(self._sanity_steps)
            self._evaluate("validation", "sanity", torch.no_grad, is_certain)
            self._notify_callbacks("on_sanity_check_end")
        self._notify("on_train_start")
        is_loader = _is_a(train_dataloaders, torch.utils.data.DataLoader)
        for epoch in range(self._epochs):
            if self._is_done():
                break
            self.current_epoch = epoch
            self._run_epoch(train_dataloaders if is_loader else unknown())
        self._notify("on_train_end")
        self._notify("on_fit_end")
        self._notify("teardown", "fit")
        trust_own_settings()

    def _wrap(self, model):
        """Lightning 1 searches for unused parameters by default, and Lightning 2 does not."""
        self._searches, version = self._ddp.find_unused_parameters, lightning_version()
        is_old = self._is_old or takes(model, "training_step", "optimizer_idx") or version == 1
        if _is_none(self._searches):
            self._searches = is_old or (unknown() if version is None else False)
        self._reducer = reducer(model, self._ddp)

    def _expect_backward(self, output):
        """Of the batches that accumulate, each may be the one that synchronizes."""
        self._reducer.expect_backward(output, True, self._searches, self._ddp.static_graph)

    def _is_done(self):
        is_stopped = is_seen(self.should_stop) and self.should_stop
        return is_stopped or (self._steps is not None and self.global_step >= self._steps)

    def _notify_callbacks(self, event, *args):
        for callback in self._callbacks:
            if _is_visible(hook := getattr(callback, event, None)):
                hook(self, self.lightning_module, *args)

    def _notify(self, event, *args):
        if self._callbacks:
            self._notify_callbacks(event, *args)
        return getattr(self.lightning_module, event)(*args)

    def _skip(self, hooks):
        skip_hooks(self.lightning_module, hooks)
        for callback in self._callbacks:
            skip_hooks(callback, hooks, self.lightning_module)

    def _run_epoch(self, batches):
        limit, interval = _count(self._limits["train"], batches), _count(self._interval, batches)
        self._skip("on_epoch_start")
        self._notify("on_train_epoch_start")
        for index, batch in enumerate(batches if is_seen(batches) else repeat(unknown, number())):
            if self._is_done() or (limit is not None and index >= limit):
                break
            batch = self._transferred(batch)
            answer = self._notify("on_train_batch_start", batch, index)
            if _is_a(answer, int) and answer == -1:
                break
            self._run_batch(batch, index)
            self._notify("on_train_batch_end", unknown(), batch, index)
            self._skip(_OLD_STEP_HOOKS)
            if interval is not None and (index + 1) % max(interval, 1) == 0:
                self._validate_in_training()
        if interval is None:
            self._validate_in_training()
        self._notify("on_train_epoch_end")
        self._skip(_OLD_EPOCH_HOOKS)

    def _validate_in_training(self):
        every = self._epoch_interval if _is_a(self._epoch_interval, int) else 1
        if self._validates and (every == 1 or (self.current_epoch + 1) % every == 0):
            self.lightning_module.on_validation_model_zero_grad()
            self._evaluate("validation", "validation", torch.no_grad, self._surely_validates)

    def _run_batch(self, batch, index):
        model = self.lightning_module
        is_automatic = _is_automatic(model)
        if is_automatic and takes(model, "training_step", "optimizer_idx"):
            if is_seen(len(self.optimizers)) and len(self.optimizers) > 1:
                self._run_turns(batch, index, *self._turns())
                return
        if not is_automatic or len(self.optimizers) != 1:
            self._training_step(batch, index)
            return
        optimizer = LightningOptimizer(self.optimizers[0], self)

        def closure():
            loss = self._training_step(batch, index)
            if _is_automatic(model):
                self._notify("on_before_zero_grad", optimizer)
                model.optimizer_zero_grad(self.current_epoch, index, optimizer)
                if not is_seen(loss) or isinstance(loss, torch.Tensor):
                    model._tapecheck_backward(loss)
            return loss

        model.optimizer_step(self.current_epoch, index, optimizer, closure)

    def _training_step(self, *args):
        """Gives the loss."""
        model = self.lightning_module
        if self._reducer is not None:
            self._reducer.begin_forward(model)
        with autocast(self._hardware.is_mixed):
            result = model.training_step(*args)
        if self._reducer is not None and _is_automatic(model):
            self._expect_backward(result)
        result = unknown()(result) if skip_hooks(model, "training_step_end") else result
        return result.get("loss") if _is_a(result, dict) else result

    def _turns(self):
        """The positions of the optimizers that Lightning 1 uses for the next batch."""
        positions = range(len(self.optimizers))
        if not self._frequencies:
            return positions
        self._batches_run += 1
        if not all(_is_a(frequency, int) for frequency in self._frequencies):
            return [(self._batches_run - 1) % len(self.optimizers)]
        place = (self._batches_run - 1) % sum(self._frequencies)
        for position in positions:
            if place < sum(self._frequencies[: position + 1]):
                return [position]
        return []

    def _run_turns(self, batch, index, *positions):
        """No loop, since findings would speak of its iterations."""
        if positions:
            self._run_turn(batch, index, positions[0])
            self._run_turns(batch, index, *positions[1:])

    def _run_turn(self, batch, index, position):
        """Lightning 1 also tells its hooks whose turn it is."""
        model, optimizer = self.lightning_module, self.optimizers[position]

        def closure():
            loss = self._training_step(batch, index, position)
            self._notify("on_before_zero_grad", optimizer)
            if overrides(model, "optimizer_zero_grad"):
                model.optimizer_zero_grad(self.current_epoch, index, optimizer, position)
            else:
                optimizer.zero_grad()
            if not is_seen(loss) or isinstance(loss, torch.Tensor):
                told = (optimizer, position) if overrides(model, "backward") else ()
                model._tapecheck_backward(loss, *told)
            self._notify("on_before_optimizer_step", optimizer, position)
            skip_hooks(model, "configure_gradient_clipping")
            return loss

        model.toggle_optimizer(optimizer, position)
        if overrides(model, "optimizer_step"):
            model.optimizer_step(self.current_epoch, index, optimizer, position, closure)
        elif is_seen(optimizer.step):
            optimizer.step(closure=closure)
        else:
            closure()
            optimizer.step()
        self.global_step += 1
        model.untoggle_optimizer(position)


def _is_automatic(model):
    return is_seen(model.automatic_optimization) and model.automatic_optimization


class Fabric(unknown()):
    def __init__(
        self,
        *,
        accelerator="auto",
        strategy="auto",
        devices="auto",
        num_nodes=1,
        precision=None,
        plugins=None,
        callbacks=None,
        **settings,
    ):
        self._hardware = _Hardware(accelerator, strategy, precision, plugins)
        self._callbacks = _listed(callbacks)
        self._ddp, self._synchronizes = _choose_ddp(self, strategy, devices, num_nodes), True
        self.device = unknown() if is_seen(self._hardware.device) else self._hardware.device
        self.logger, self.loggers = number(), number()

    log = log_dict = print = save = clip_gradients = seed_everything = barrier = _ignore
    all_gather = all_reduce = _unknown_result

    def call(self, hook_name, *args, **kwargs):
        for callback in self._callbacks:
            if not _is_none(hook := getattr(callback, hook_name, None)):
                hook(*args, **kwargs)

    def launch(self, function=None, *args, **kwargs):
        return None if _is_none(function) else function(self, *args, **kwargs)

    def setup(self, module, *optimizers, scheduler=None, **settings):
        others = optimizers if _is_none(scheduler) else (*optimizers, scheduler)
        return (self.setup_module(module), *others) if others else self.setup_module(module)

    def setup_module(self, module, *args, **settings):
        self._hardware.receive(module)
        if self._hardware.is_mixed:
            mix_precision(module)
        lend_to_unseen(self._callbacks, module)
        for callback in self._callbacks:
            hooks = "on_after_setup on_before_optimizer_step on_after_optimizer_step"
            skip_hooks(callback, hooks, module)
        if self._ddp is None:
            return module
        return distribute(module, self._ddp, lambda: self._synchronizes)

    def setup_optimizers(self, *objects, **settings):
        return objects[0] if len(objects) == 1 else objects

    def setup_dataloaders(self, *loaders, **settings):
        for loader in loaders:
            place_batches(loader, self._hardware.device)
        return self.setup_optimizers(*loaders)

    def to_device(self, obj):
        place(obj, self._hardware.device)
        return placed(obj, self._hardware.device)

    def backward(self, tensor, *args, model=None, **kwargs):
        self._hardware.lend_to_extensions(tensor)
        tensor.backward(*args, **kwargs)

    def autocast(self):
        return autocast(self._hardware.is_mixed)

    @contextmanager
    def no_backward_sync(self, module, enabled=True):
        before, self._synchronizes = self._synchronizes, not (is_seen(enabled) and enabled)
        yield
        self._synchronizes = before

    def init_module(self, *args, **kwargs):
        return nullcontext()

    rank_zero_first = init_module


def grad_norm(module, *args, **options):
    """It only reads the gradients."""
    return number()


def rank_zero_only(function, default=None):
    """The run is that of the first process."""
    return function
