"""The `Trainer` of Hugging Face."""

import torch
from accelerate import Accelerator
from peft import PeftModel
from tapecheck.frameworks import (
    autocast,
    distribute,
    lend_to_unseen,
    may_accumulate,
    mix_precision,
    place,
    skip_some_steps,
)
from transformers import PreTrainedModel

from tapecheck import (
    adopt,
    is_own,
    is_seen,
    launches_several_processes,
    lend,
    number,
    repeat,
    skip_hooks,
    trainable,
    trust_own_settings,
    unknown,
)

# What the trainer calls and we do not: as it starts, at each step, and every so many steps.
_START_HOOKS = """create_optimizer_and_scheduler create_accelerator_and_postprocess call_model_init
    get_optimizer_cls_and_kwargs _build_accelerator_args _move_model_to_device _wrap_model
    _prepare_for_training _init_training_state"""
_STEP_HOOKS = """_inner_training_loop _run_epoch get_batch_samples _prepare_input
    _prepare_context_parallel_inputs _maybe_log_save_evaluate _clip_grad_norm _get_grad_norm
    _defer_fsdp_gradient_reduction _sync_replicated_trainable_parameters"""
_PERIODIC_HOOKS = "log evaluate _evaluate evaluation_loop prediction_step _finalize_training"
_PERIODIC_EVENTS = "on_log on_evaluate on_prediction_step on_save"


def _is_visible(value):
    return is_seen(value) and value is not None


def _is_none(value):
    return is_seen(value) and value is None


def _is_on(setting):
    return is_seen(setting) and bool(setting)


def _may_be_on(setting):
    return not is_seen(setting) or bool(setting)


def _is_a_librarys_model_of_text(model):
    if is_seen(model) and isinstance(model, PeftModel):
        model = model.get_base_model()
    is_pretrained = is_seen(model) and isinstance(model, PreTrainedModel)
    return is_pretrained and not is_own(type(model)) and model.main_input_name == "input_ids"


def _ignore(*args, **kwargs):
    pass


def _mere_data(*args, **kwargs):
    return number()


def _unknown_result(*args, **kwargs):
    return unknown()


class TrainerCallback:
    on_init_end = on_train_begin = on_train_end = on_epoch_begin = on_epoch_end = _ignore
    on_step_begin = on_pre_optimizer_step = on_optimizer_step = on_substep_end = _ignore
    on_step_end = on_log = on_evaluate = on_prediction_step = on_predict = on_save = _ignore
    on_push_begin = _ignore


class TrainingArguments(unknown()):
    """It keeps the settings that can change the tape."""

    def __init__(
        self,
        *args,
        use_cpu=False,
        bf16=False,
        fp16=False,
        deepspeed=None,
        fsdp=None,
        max_steps=-1,
        gradient_accumulation_steps=None,
        label_smoothing_factor=0.0,
        eval_on_start=False,
        logging_steps=500,
        save_steps=500,
        eval_steps=None,
        ddp_find_unused_parameters=None,
        ddp_static_graph=None,
        **settings,
    ):
        self.use_cpu, self.bf16, self.fp16 = use_cpu, bf16, fp16
        self.deepspeed, self.fsdp = deepspeed, fsdp
        self.ddp_find_unused_parameters = ddp_find_unused_parameters
        self.static_graph = ddp_static_graph
        steps = gradient_accumulation_steps
        self.max_steps, self.gradient_accumulation_steps = (
            max_steps,
            1 if _is_none(steps) else steps,
        )
        self.label_smoothing_factor, self.eval_on_start = label_smoothing_factor, eval_on_start
        self.logging_steps, self.save_steps, self.eval_steps = logging_steps, save_steps, eval_steps


class Seq2SeqTrainingArguments(TrainingArguments): ...


# The unknown base answers for whatever is left out.
class Trainer(unknown()):
    def __init__(
        self,
        model=None,
        args=None,
        *others,
        compute_loss_func=None,
        callbacks=None,
        optimizers=None,
        **settings,
    ):
        self.model = self.model_wrapped = model if _is_visible(model) else trainable()
        self.args = TrainingArguments() if _is_none(args) else args
        self.state, self.control = number(), number()
        self.accelerator = Accelerator()
        self.compute_loss_func = compute_loss_func
        self.optimizer = optimizers[0] if _is_visible(optimizers) else optimizers
        self._callbacks = []
        for callback in callbacks if _is_visible(callbacks) else [callbacks]:
            self.add_callback(callback)
        self._tapecheck_notify("on_init_end")

    def add_callback(self, callback):
        if not _is_none(callback):
            is_class = is_seen(callback) and isinstance(callback, type)
            self._callbacks.append(callback() if is_class else callback)

    log = log_metrics = save_metrics = save_model = save_state = create_model_card = _ignore
    push_to_hub = _save = _save_checkpoint = _ignore
    create_scheduler = is_world_process_zero = is_local_process_zero = _mere_data
    get_decay_parameter_names = get_num_trainable_parameters = get_learning_rates = _mere_data
    num_examples = metrics_format = _mere_data
    get_train_dataloader = get_eval_dataloader = get_test_dataloader = _unknown_result

    def create_optimizer(self, model=None):
        if _is_none(self.optimizer):
            adopt(self.model.parameters())
            self.optimizer = unknown()  # it may be fused, and then changes no version
        return self.optimizer

    def create_optimizer_and_scheduler(self, num_training_steps):
        self.create_optimizer()

    def _prepare_inputs(self, inputs):
        return inputs

    def autocast_smart_context_manager(self, cache_enabled=True):
        return autocast(False)

    def compute_loss_context_manager(self):
        return self.autocast_smart_context_manager()

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        is_for_text = not is_seen(inputs) and _is_a_librarys_model_of_text(model)
        if is_for_text:
            tokens = torch.zeros(number(), number(), dtype=torch.long)
            inputs = {"input_ids": tokens, "labels": tokens}
        outputs = model(**inputs)
        if _is_visible(self.compute_loss_func):
            loss = self.compute_loss_func(outputs, unknown(), num_items_in_batch=num_items_in_batch)
            return (loss, outputs) if return_outputs else loss
        if _is_on(self.args.label_smoothing_factor):
            return (unknown(), outputs) if return_outputs else unknown()
        is_dict = is_seen(outputs) and isinstance(outputs, dict)
        loss = outputs.get("loss") if is_dict else outputs[0]
        # Not seeing the inputs, we may have taken the model's way for inputs without labels.
        is_loss = not is_seen(loss) or (isinstance(loss, torch.Tensor) and loss.requires_grad)
        loss = loss if is_loss or (is_for_text and loss is not None) else unknown()
        return (loss, outputs) if return_outputs else loss

    def training_step(self, model, inputs, num_items_in_batch=None):
        model.train()
        inputs = self._prepare_inputs(inputs)
        with self.compute_loss_context_manager():
            loss = self.compute_loss(model, inputs, num_items_in_batch=number())
        # With several GPUs, the loss need not be a scalar.
        (loss if _is_on(self.args.use_cpu) else loss.mean()).backward()
        return loss.detach()

    def train(self, *args, **kwargs):
        self._tapecheck_train()
        return unknown()

    def _tapecheck_train(self):
        args = self.args
        self._tapecheck_prepare()
        wrapped = self._tapecheck_distributed()
        periods = (args.logging_steps, args.save_steps, args.eval_steps)
        is_always_due = any(is_seen(period) and period == 1 for period in periods)
        accumulates = may_accumulate(args.gradient_accumulation_steps)
        if accumulates:
            skip_some_steps(self.optimizer)
        is_counted = is_seen(args.max_steps) and args.max_steps == 1 and not accumulates
        self._tapecheck_notify("on_train_begin")
        if _is_on(args.eval_on_start):
            self.evaluate()
        self._tapecheck_notify("on_epoch_begin")
        for inputs in repeat(unknown, 1 if is_counted else number()):
            self._tapecheck_notify("on_step_begin")
            skip_hooks(self, _STEP_HOOKS)
            self.training_step(wrapped, inputs, number())
            if accumulates:
                self._tapecheck_notify("on_substep_end")
            self._tapecheck_notify("on_pre_optimizer_step")
            if _is_visible(self.optimizer):
                self.optimizer.step()
            self._tapecheck_notify("on_optimizer_step")
            self.model.zero_grad()
            self._tapecheck_notify("on_step_end")
            if is_always_due:
                self._tapecheck_skip_periodic_hooks()
        self._tapecheck_notify("on_epoch_end")
        self._tapecheck_skip_periodic_hooks()
        self._tapecheck_notify("on_train_end")
        trust_own_settings()

    def _tapecheck_prepare(self):
        args, engines = self.args, (self.args.deepspeed, self.args.fsdp)
        is_cast = any(_may_be_on(engine) for engine in engines)
        place(self.model, None if _is_on(args.use_cpu) else unknown(), is_cast)
        if _may_be_on(args.bf16) or _may_be_on(args.fp16):
            mix_precision(self.model)
        for engine in engines:
            if _is_on(engine):
                lend(engine, self.model)
        lend_to_unseen(self._callbacks, self.model)
        skip_hooks(self, _START_HOOKS)
        self.create_optimizer()
        self.create_scheduler(num_training_steps=number())

    def _tapecheck_distributed(self):
        """Unless it is told not to, DDP searches for unused parameters, or may in some release."""
        args = self.args
        if not is_seen(args) or _may_be_on(args.deepspeed) or _may_be_on(args.fsdp):
            return self.model
        args.find_unused_parameters = searches = args.ddp_find_unused_parameters
        if _is_none(searches) or _may_be_on(searches):
            return self.model
        return distribute(self.model, args, lambda: True, not launches_several_processes())

    def _tapecheck_skip_periodic_hooks(self):
        skip_hooks(self, _PERIODIC_HOOKS)
        for callback in self._callbacks:
            skip_hooks(callback, _PERIODIC_EVENTS, self.model)

    def _tapecheck_notify(self, event):
        for callback in self._callbacks:
            if is_seen(callback) and _is_visible(hook := getattr(callback, event, None)):
                hook(
                    self.args, self.state, self.control, model=self.model, optimizer=self.optimizer
                )


class Seq2SeqTrainer(Trainer): ...
