"""Hooks and settings that decide whether a program fails. Each is tried with and without."""

import pytest
from accelerate.state import AcceleratorState, GradientState


@pytest.fixture(autouse=True)
def forget_accelerators():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


LIGHTNING = """
    import lightning as L
    import torch
    from lightning.pytorch.callbacks import BaseFinetuning, EarlyStopping, LambdaCallback

    class Thaw(BaseFinetuning):
        def freeze_before_training(self, module):
            self.make_trainable(module.net)

        def finetune_function(self, *args):
            pass

    class Forget(L.Callback):
        def on_train_batch_end(self, trainer, module, *args):
            module.kept = None

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 1))
            self.kept = None

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

        def scale(self, x):
            if self.kept is None:
                self.kept = self.net(x).std()
            return self.kept

        def training_step(self, x, index):
            {step}

        {hook}

    loader = torch.utils.data.DataLoader(torch.rand(8, 3), batch_size=2)
    model = Model(){then}
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    L.Trainer(max_epochs=1, **quiet, {settings}).fit(model, loader{validation})
"""
CACHED = "return (self.net(x) / self.scale(x)).sum()"
SLOPE = "return torch.autograd.grad(self.net(x).sum(), x, create_graph=True)[0].sum()"
SCALED_WEIGHT = "w = self.net[0].weight.float(); w *= 0.5; return self.net(x).sum() + w.sum()"
VALIDATES = "def validation_step(self, x, index): self.scale(x)"
RESETS = "def validation_step(self, x, index): self.kept = None"
RETAINS = "def backward(self, loss): loss.backward(retain_graph=True)"


def lightning(step, hook="", settings="", then=""):
    validation = ", loader" if "validation_step" in hook else ""
    return LIGHTNING.format(
        step=step, hook=hook, settings=settings, then=then, validation=validation
    )


@pytest.mark.parametrize(
    ("step", "hook", "settings", "rule"),
    [
        (SLOPE, "", "", "no-graph"),
        (SLOPE, "def on_after_batch_transfer(self, x, _): return x.requires_grad_()", "", None),
        (SLOPE, "def on_before_batch_transfer(self, x, _): return x.requires_grad_()", "", None),
        (CACHED, VALIDATES, "", None),
        (CACHED, VALIDATES, "num_sanity_val_steps=0", "backward-twice"),
        (CACHED, RESETS, "", "backward-twice"),
        (CACHED, RESETS, "val_check_interval=1", None),
        (CACHED, RESETS, "val_check_interval=0.25", None),
        (CACHED, "", "limit_train_batches=0.25", None),
        (CACHED, "", "overfit_batches=1", None),
        (CACHED, "def configure_callbacks(self): return Forget()", "", None),
        (CACHED, "def on_train_batch_start(self, x, i): return -1 if i else None", "", None),
        (CACHED, "def on_after_backward(self): self.trainer.should_stop = True", "", None),
        (CACHED, RETAINS, "", "saved-tensor-modified"),
        (CACHED, RETAINS, "accumulate_grad_batches=4", None),
        (CACHED, "", "accumulate_grad_batches=4", "backward-twice"),
        (SCALED_WEIGHT, "", "", "leaf-modified"),
        (SCALED_WEIGHT, "", "precision='bf16-mixed'", "leaf-modified"),
        (SCALED_WEIGHT, "", "precision='bf16-true'", None),
        (SCALED_WEIGHT, "", "precision='64-true'", None),
    ],
)
def test_lightning(judge, step, hook, settings, rule):
    assert judge.agrees(lightning(step, hook, settings)) == rule


@pytest.mark.parametrize(
    ("callback", "rule"),
    [
        ("EarlyStopping('loss', strict=False)", "no-graph"),
        ("Thaw()", None),
        ("LambdaCallback(on_train_start=lambda _, module: module.unfreeze())", None),
    ],
)
def test_a_callback_from_a_library_may_thaw_the_model(judge, callback, rule):
    settings, then = f"callbacks=[{callback}]", ".requires_grad_(False)"
    assert judge.agrees(lightning("return self.net(x).sum()", "", settings, then)) == rule


def test_logging_and_asking_the_trainer_keep_an_error(judge):
    step = (
        "loss = (self.net(x) / self.scale(x)).sum(); self.log('loss', loss);"
        " self.logger and self.logger.log_metrics({'scale': self.kept});"
        " self.trainer.strategy.barrier(); self.trainer.print(self.kept); return loss"
    )
    hook = "def on_train_batch_end(self, *args): super().on_train_batch_end(*args)"
    judge.fails(lightning(step, hook), "backward-twice", fixable=False)
    assert [str(finding.severity) for finding in judge.findings()] == ["error"]


@pytest.mark.parametrize(
    ("hook", "severity"), [("on_epoch_start", "warning"), ("on_epoch_end", "error")]
)
def test_a_skipped_hook_casts_doubt_only_on_what_follows(judge, hook, severity):
    step = "y = self.net(x).sum(); self.net[1].weight.detach().mul_(0.5); return y"
    program = lightning(step, f"def {hook}(self): pass").replace("max_epochs=1", "max_epochs=3")
    judge.fails(program, "saved-tensor-modified", fixable=False)
    [finding] = judge.findings()
    assert str(finding.severity) == severity
    assert (hook in finding.message) == (severity == "warning")


def test_validation_that_may_be_switched_off_has_effects_but_no_errors(judge):
    settings = "limit_val_batches=eval('{}')"
    judge.works(lightning(CACHED, VALIDATES, settings.format(1)))
    hook = "def validation_step(self, x, index): self.net(x).sum().backward()"
    judge.works(lightning("return self.net(x).sum()", hook, settings.format(0)))
    assert judge.agrees(lightning("return self.net(x).sum()", hook)) == "no-graph"


PICTURE = "p = {net}[1].weight.detach().cpu(); p -= 1"
LOOP = """
    import accelerate, lightning, torch

    net = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 2))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
"""
ON_A_DEVICE = {
    "lightning": lightning(
        f"loss = self.net(x).sum(); {PICTURE.format(net='self.net')}; return loss",
        settings="accelerator=DEVICE",
    ),
    **{
        name: f"{LOOP}    {setup}\n    loss = net(torch.ones(3)).sum()\n"
        f"    {PICTURE.format(net='net')}\n    loss.backward()\n"
        for name, setup in {
            "fabric": "lightning.Fabric(accelerator=DEVICE).setup(net)",
            "accelerate": "accelerate.Accelerator(cpu=DEVICE == 'cpu').prepare(net)",
        }.items()
    },
}


@pytest.mark.parametrize("name", ON_A_DEVICE)
def test_cpu_copies_what_may_be_on_a_gpu(judge, name):
    """The second program needs a GPU, so it is only read."""
    judge.fails(ON_A_DEVICE[name].replace("DEVICE", "'cpu'"), "saved-tensor-modified", False)
    judge.path.write_text(judge.path.read_text().replace("'cpu'", "'gpu'", 1))
    assert judge.findings() == []


@pytest.mark.parametrize(("steps", "rule"), [(1, "saved-tensor-modified"), (2, None)])
def test_accumulation_skips_steps(judge, steps, rule):
    program = f"""{LOOP}
    accelerator = accelerate.Accelerator(gradient_accumulation_steps={steps})
    net, optimizer = accelerator.prepare(net, optimizer)
    for _ in range(3):
        out = net(torch.rand(8, 3))
        for head in range(2):
            with accelerator.accumulate(net):
                accelerator.backward(out[:, head].square().mean(), retain_graph=head == 0)
                optimizer.step()
                optimizer.zero_grad()
"""
    assert judge.agrees(program) == rule


@pytest.mark.parametrize(("precision", "rule"), [("32-true", "leaf-modified"), ("64-true", None)])
def test_fabric_casts_the_weights(judge, precision, rule):
    program = f"""{LOOP}
    lightning.Fabric(accelerator="cpu", precision="{precision}").setup(net)
    weight = net[0].weight.float()
    weight *= 2
"""
    assert judge.agrees(program) == rule


@pytest.mark.parametrize(
    ("loader", "rule"),
    [
        ("DataLoader(TensorDataset(rows), batch_size=2)", "non-scalar-backward"),
        ("DataLoader(TensorDataset(rows), batch_size=None)", None),
        ("DataLoader(TensorDataset(torch.rand(8, 2, 4)), None)", "non-scalar-backward"),
        ("DataLoader(TensorDataset(rows), 2, False, None, None, 0, lambda all: all[0])", None),
        ("DataLoader(Thawed(rows), batch_size=1)", None),
    ],
)
def test_loaders(judge, loader, rule):
    program = f"""
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    class Thawed(TensorDataset):
        def __getitem__(self, index):
            return (self.tensors[0][index].clone().requires_grad_(),)

    rows = torch.rand(8, 4)
    for (x,) in {loader}:
        ({"x.sum()" if "Thawed" in loader else "torch.nn.Linear(4, 1)(x)"}).backward()
"""
    assert judge.agrees(program) == rule


def test_labels_from_a_list_need_no_gradients(judge):
    program = """
    import torch

    net = torch.nn.Linear(4, 3)
    for x, y in torch.utils.data.DataLoader([(torch.rand(4), 1)] * 4, batch_size=2):
        torch.nn.functional.cross_entropy(net(x).detach(), y).backward()
"""
    judge.fails(program, "no-graph")


TRAINER = """
    import torch
    import transformers

    class Net(torch.nn.Linear):
        def forward(self, x, labels=None):
            return super().forward(torch.ones(2, 3)).tanh()

    class Custom(transformers.Trainer):
        kept = None

        def scale(self):
            if self.kept is None:
                self.kept = self.model(None).sum()
            return self.kept

        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            {loss}

        {hook}

    arguments = transformers.TrainingArguments(
        "out", use_cpu=True, save_strategy="no", report_to=[], disable_tqdm=True, {settings}
    )
    samples = [{{"x": torch.rand(3), "labels": torch.rand(1)}}] * 4
    Custom(Net(3, 1), arguments, train_dataset=samples).train()
"""
FROZEN = "def __init__(self, net, *a, **k): super().__init__(net.requires_grad_(False), *a, **k)"
THAWS = "\n        def {0}(self, *a, **k): self.model.requires_grad_(); return super().{0}(*a, **k)"
FORGETS = "def {0}(self, *a, **k): self.kept = None; return super().{0}(*a, **k)"
PLAIN, SCALED = "return model(None).sum()", "return model(None).sum() * self.scale()"
DOUBLED = "out = model(None); out *= 2; return out.sum()"


@pytest.mark.parametrize(
    ("loss", "hook", "settings", "rule"),
    [
        (PLAIN, FROZEN, "", "no-graph"),
        (PLAIN, FROZEN + THAWS.format("create_optimizer"), "", None),
        (PLAIN, FROZEN + THAWS.format("_wrap_model"), "", None),
        (SCALED, FORGETS.format("log"), "", "backward-twice"),
        (SCALED, FORGETS.format("log"), "logging_steps=1", None),
        (SCALED, FORGETS.format("_prepare_inputs"), "", None),
        (SCALED, FORGETS.format("get_batch_samples"), "", None),
        (SCALED, "", "max_steps=1", None),
        ("return model(None)", "", "", "non-scalar-backward"),
        (DOUBLED, "", "", "saved-tensor-modified"),
        (DOUBLED, "", "bf16=True", None),
    ],
)
def test_the_trainer_of_hugging_face(judge, loss, hook, settings, rule):
    assert judge.agrees(TRAINER.format(loss=loss, hook=hook, settings=settings)) == rule
    assert all(str(finding.severity) == "error" for finding in judge.findings())


def test_a_setting_that_is_assigned_to_the_trainer(judge):
    program = lightning(CACHED, VALIDATES).replace("L.Trainer(", "trainer = L.Trainer(")
    program = program.replace("return (self.net(x) / self.scale(x)).sum()", "return self.scale(x)")
    program = program.replace("max_epochs=1,", "max_epochs=1, limit_train_batches=1,")
    assert judge.agrees(program) == "no-graph"
    judge.works(
        program.replace(").fit(", ")\n    trainer.num_sanity_val_steps = 0\n    trainer.fit(")
    )


def test_a_callback_that_is_appended_to_the_trainer(judge):
    program = lightning(CACHED).replace("L.Trainer(", "trainer = L.Trainer(")
    added = ")\n    trainer.callbacks.append(Forget())\n    trainer.fit("
    judge.works(program.replace(").fit(", added))


def test_a_plugin_that_takes_over_the_backward(judge):
    plugin = """
    class Averaging(L.pytorch.plugins.Precision):
        def backward(self, loss, *args, **kwargs):
            loss.mean().backward()"""
    step = "return self.net(torch.rand(2, 3))"
    assert judge.agrees(lightning(step)) == "non-scalar-backward"
    assert judge.findings()[0].message.startswith("the loss has shape [2, 1]")
    judge.works(lightning(step, settings="plugins=[Averaging()]", then=plugin))


def test_a_hook_that_fabric_is_asked_to_call(judge):
    program = """
        import lightning as L
        import torch

        class Thaw:
            def begin(self):
                model.requires_grad_(True)

        model = torch.nn.Linear(3, 1).requires_grad_(False)
        fabric = L.Fabric(accelerator="cpu", callbacks=[Thaw()])
        fabric.call("{}")
        fabric.backward(model(torch.rand(2, 3)).sum())
    """
    judge.works(program.format("begin"))
    assert judge.agrees(program.format("end")) == "no-graph"
