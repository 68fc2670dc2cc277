"""Each hook and method of the installed frameworks is modelled, harmless, or leaves a gap."""

import inspect
import os
from textwrap import dedent

import accelerate
import lightning
import pytest
import torch
import transformers

import oracle
from tapecheck.interpreter.values import gaps
from tapecheck.runs import running
from tapecheck.workspace.workspace import Workspace, never

os.environ["HF_HUB_OFFLINE"] = "1"


def methods(cls, without=object, private=False):
    return [
        name
        for name in dir(cls)
        if not name.startswith("__" if private else "_") and not hasattr(without, name)
        if inspect.isroutine(inspect.getattr_static(cls, name))
    ]


@pytest.fixture
def analyse(tmp_path):
    def first_run(program):
        (path := tmp_path / "main.py").write_text(dedent(program), encoding="utf-8")
        run = next(run for run in Workspace()._first_runs(path, never) if not run.entry.name)
        running.finish(run, None)
        assert run.is_complete
        return run

    return first_run


def variable(run, name):
    return run.vm.frame.namespace.scope.names[name]


LIGHTNING = """
    import lightning as L
    import torch

    class Plain(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)

        def training_step(self, batch, index):
            return self.layer(batch).sum()

        def validation_step(self, batch, index):
            pass

        test_step = predict_step = validation_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    class Model(Plain):
        {LightningModule}

    class Data(L.LightningDataModule):
        {LightningDataModule}

    class Watcher(L.Callback):
        {Callback}

    loader = torch.utils.data.DataLoader(torch.rand(2, 3), batch_size=2)
    model, data, watcher = Model(), Data(), Watcher()
    trainer = L.Trainer(
        accelerator="cpu", max_epochs=1, callbacks=[watcher], logger=False,
        enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
    )
    trainer.fit(model, {data})
    trainer.test(model, loader)
    trainer.predict(model, loader)
"""
HUGGING_FACE = """
    import torch
    import transformers

    class Net(torch.nn.Linear):
        def forward(self, x, labels):
            return {{"loss": super().forward(x).sum()}}

    class Custom(transformers.Trainer):
        {Trainer}

    class Watcher(transformers.TrainerCallback):
        {TrainerCallback}

    arguments = transformers.TrainingArguments(
        "out", max_steps=2, use_cpu=True, save_strategy="no", report_to=[], disable_tqdm=True,
        per_device_train_batch_size=1, gradient_accumulation_steps=2,
    )
    samples, model = [{{"x": torch.rand(3), "labels": torch.rand(1)}}] * 4, Net(3, 1)
    Custom(model, arguments, train_dataset=samples, callbacks=[Watcher()]).train()
"""
BASES = {
    "LightningModule": methods(lightning.LightningModule, without=torch.nn.Module),
    "LightningDataModule": methods(lightning.LightningDataModule),
    "Callback": methods(lightning.Callback),
    "Trainer": methods(transformers.Trainer, private=True),
    "TrainerCallback": methods(transformers.TrainerCallback),
}
LOADERS = "train_dataloader val_dataloader test_dataloader predict_dataloader"
CHECKPOINTS = "state_dict load_state_dict on_save_checkpoint on_load_checkpoint"
HARMLESS_HOOKS = {
    "LightningModule": f"""{LOADERS} on_save_checkpoint on_load_checkpoint lr_scheduler_step"""
    # Only the program calls these, and then its own definition runs.
    """ all_gather clip_gradients freeze unfreeze load_from_checkpoint log log_dict lr_schedulers
        manual_backward optimizers print remove_ignored_hparams save_hyperparameters to_onnx
        to_tensorrt to_torchscript toggle_optimizer toggled_optimizer untoggle_optimizer""",
    # Its batches are unknown, however they are prepared.
    "LightningDataModule": f"""{LOADERS} prepare_data setup teardown state_dict load_state_dict
        on_exception from_datasets load_from_checkpoint remove_ignored_hparams
        save_hyperparameters""",
    "Callback": f"{CHECKPOINTS} on_exception",
    # Data, which is unknown however it is prepared.
    "Trainer": """get_train_dataloader get_eval_dataloader get_test_dataloader _get_dataloader
        get_resumed_dataloader _get_train_sampler _get_eval_sampler _remove_unused_columns
        _set_signature_columns_if_needed _get_collator_with_removed_columns"""
    # Counts and questions.
    """ floating_point_ops store_flos get_cp_size get_sp_size get_tp_size num_examples
        get_total_train_batch_size get_decay_parameter_names get_learning_rates _get_learning_rate
        get_num_trainable_parameters get_optimizer_group is_local_process_zero _validate_args
        is_world_process_zero set_initial_training_values _get_num_items_in_batch
        _track_num_input_tokens _update_auto_batch_size _has_mixed_mesh_grads
        _mixed_mesh_grad_norm _determine_best_metric"""
    # Files, checkpoints and the hub.
    """ create_model_card init_hf_repo push_to_hub _push_from_checkpoint _finish_current_push
        log_metrics metrics_format save_metrics save_model save_state _get_output_dir _save
        _save_checkpoint _save_rng_state _save_optimizer_and_scheduler _save_scaler
        _load_from_checkpoint _load_best_model _load_rng_state _load_optimizer_and_scheduler
        _load_scaler _load_callback_state _issue_warnings_after_load"""
    # No part of `train`.
    """ predict end pop_callback remove_callback hyperparameter_search _hp_search_setup
        _report_to_hp_search _tune_save_checkpoint""",
    "TrainerCallback": "on_predict on_push_begin",
}


def overriding(base, **hooks):
    """A program whose subclass of each base notes these hooks in `calls`."""
    bodies = dict.fromkeys(BASES, "pass")
    for owner, names in hooks.items():
        bodies[owner] = "\n        ".join(
            f"def {name}(self, *args, **kwargs):"
            f" calls.append('{owner}.{name}'); return super().{name}(*args, **kwargs)"
            for name in names
        )
    data = "datamodule=data" if base == "LightningDataModule" else "loader, loader"
    template = HUGGING_FACE if base.startswith("Trainer") else LIGHTNING
    return "\n    calls = []" + template.format(data=data, **bodies)


def is_called(run, base, name):
    return f"{base}.{name}" in variable(run, "calls").items


@pytest.mark.parametrize(("base", "name"), [(b, name) for b in BASES for name in BASES[b]])
def test_a_hook_is_called_or_harmless_or_a_gap(analyse, base, name):
    run = analyse(overriding(base, **{base: [name]}))
    skipped = run.vm.gaps.of_kind(gaps.UNSEEN_HOOK)
    assert {(gap.subject, gap.site.node.name) for gap in skipped} <= {(name, name)}
    verdicts = [is_called(run, base, name), name in HARMLESS_HOOKS[base].split(), bool(skipped)]
    assert verdicts.count(True) == 1, verdicts
    if skipped:
        assert variable(run, "data" if base == "LightningDataModule" else "model").gap in skipped


@pytest.mark.parametrize("base", BASES)
def test_the_harmless_hooks_exist(base):
    assert set(HARMLESS_HOOKS[base].split()) <= set(BASES[base])


@pytest.mark.parametrize("bases", [("LightningModule", "Callback"), ("Trainer", "TrainerCallback")])
def test_hooks_are_first_called_in_the_real_order(analyse, tmp_path, bases):
    hooks = {
        base: [
            name
            for name in BASES[base]
            if name != "configure_sharded_model"  # Lightning refuses it beside `configure_model`
            if is_called(analyse(overriding(base, **{base: [name]})), base, name)
        ]
        for base in bases
    }
    ours = variable(analyse(overriding(bases[0], **hooks)), "calls").items
    outcome = oracle.run(tmp_path / "main.py")
    assert outcome.message == ""
    assert list(dict.fromkeys(ours)) == list(dict.fromkeys(outcome.names["calls"]))


LAUNCHERS = {
    "accelerate.Accelerator": methods(accelerate.Accelerator),
    "lightning.Fabric": methods(lightning.Fabric),
    "lightning.Trainer": methods(lightning.Trainer),
}
# `tests/libraries` compares these with the real ones.
MODELLED_METHODS = {
    "accelerate.Accelerator": """accumulate autocast backward prepare prepare_data_loader
        prepare_model prepare_optimizer unwrap_model""",
    "lightning.Fabric": """autocast backward call launch setup setup_dataloaders setup_module
        setup_optimizers to_device""",
    "lightning.Trainer": "",
}
HARMLESS_METHODS = {
    "accelerate.Accelerator": """check_trigger clip_grad_norm_ clip_grad_value_ end_training gather
        gather_for_metrics get_state_dict get_tracker init_trackers local_main_process_first log
        main_process_first no_sync pad_across_processes prepare_scheduler print profile reduce
        register_for_checkpointing register_save_state_pre_hook save save_model save_state
        set_trigger skip_first_batches unscale_gradients wait_for_everyone""",
    "lightning.Fabric": """all_gather all_reduce barrier clip_gradients init_module log log_dict
        no_backward_sync print rank_zero_first save seed_everything""",
    "lightning.Trainer": "init_module print save_checkpoint",
}


@pytest.mark.parametrize(("owner", "name"), [(o, n) for o in LAUNCHERS for n in LAUNCHERS[o]])
def test_a_method_is_modelled_or_harmless_or_a_gap(analyse, owner, name):
    """The model is no `LightningModule`, so Lightning's loops must give up on it too."""
    argument = "model(torch.ones(1))" if name == "backward" else "model"
    run = analyse(f"""
        import accelerate, lightning, torch
        model = torch.nn.Linear(1, 1)
        {owner}().{name}({argument})
        model(torch.ones(1)).backward()
    """)
    is_known = name in f"{MODELLED_METHODS[owner]} {HARMLESS_METHODS[owner]}".split()
    assert (variable(run, "model").gap is None) == is_known
