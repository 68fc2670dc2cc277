import pytest

FIT = """
    loader = torch.utils.data.DataLoader(torch.rand(8, 3), batch_size=2)
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    L.Trainer(accelerator="cpu", **quiet, {settings}).fit(Model(), loader)
"""
RECURRENT = """
    import lightning as L
    import torch

    class Forget(L.Callback):
        def on_train_batch_end(self, trainer, module, *rest):
            module.state = module.state.detach()

    class Model(L.LightningModule):
        def __init__(self, rate=0.1):
            super().__init__()
            self.save_hyperparameters()
            self.cell = torch.nn.GRUCell(3, 4)
            self.state = torch.zeros(2, 4)

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=self.hparams.rate)
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
            return {configured}

        def training_step(self, batch, batch_idx):
            self.state = self.cell(batch, self.state)
            loss = self.state.pow(2).mean()
            self.log("loss", loss)
            return {result}

        def {hook}(self, *args):
            self.state = torch.zeros(2, 4)
"""


def recurrent(configured="optimizer", result="loss", hook="reset"):
    return RECURRENT.format(configured=configured, result=result, hook=hook)


def fit(settings="max_epochs=2"):
    return FIT.format(settings=settings)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"configured": "[optimizer], [scheduler]"},
        {"configured": "{'optimizer': optimizer, 'lr_scheduler': scheduler}"},
        {"result": "{'loss': loss}"},
        {"hook": "on_train_epoch_start"},
    ],
    ids=str,
)
def test_state_carried_between_steps(judge, variant):
    judge.fails(recurrent(**variant) + fit(), "backward-twice")
    judge.without_caller(recurrent(**variant), fit(), "backward-twice")


@pytest.mark.parametrize(
    "variant",
    [
        {"hook": "on_train_batch_start"},
        {"hook": "on_train_batch_end"},
        {"hook": "on_before_zero_grad"},
        {"hook": "on_before_backward"},
        {"hook": "on_after_backward"},
        {"hook": "on_before_optimizer_step"},
        {"result": "None"},
    ],
    ids=str,
)
def test_state_reset_between_steps(judge, variant):
    judge.works(recurrent(**variant) + fit())
    judge.without_caller(recurrent(**variant), fit(), None)


@pytest.mark.parametrize(
    "settings",
    [
        "max_steps=1",
        "fast_dev_run=True",
        "max_epochs=1, limit_train_batches=1",
        "max_epochs=2, callbacks=[Forget()]",
    ],
)
def test_the_trainer_prevents_the_carry(judge, settings):
    judge.works(recurrent() + fit(settings))


def test_state_reset_after_each_epoch_of_one_step(judge):
    judge.works(recurrent(hook="on_train_epoch_end") + fit("max_epochs=3, limit_train_batches=1"))


def test_the_older_package_name(judge):
    program = recurrent().replace("import lightning", "import pytorch_lightning")
    judge.fails(program + fit(), "backward-twice")


@pytest.mark.parametrize(
    ("result", "rule"),
    [("loss.detach()", "no-graph"), ("torch.ones(2) * loss.sum()", "non-scalar-backward")],
)
def test_the_result_is_differentiated(judge, result, rule):
    program = recurrent(result=result, hook="on_train_batch_end")
    judge.fails(program + fit(), rule, fixable=False)


ADVERSARIAL = """
    import lightning as L
    import torch

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.maker = torch.nn.Linear(3, 3)
            self.critic = torch.nn.Linear(3, 1)

        def configure_optimizers(self):
            return [torch.optim.SGD(net.parameters(), lr=0.1) for net in (self.maker, self.critic)]

        def update(self, optimizer, loss):
            optimizer.zero_grad()
            self.manual_backward(loss)
            optimizer.step()

        def training_step(self, batch, batch_idx):
            making, judging = self.optimizers()
"""


def adversarial(*lines):
    return ADVERSARIAL + "".join(f"            {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("rule", "lines"),
    [
        (
            None,
            [
                "fake = self.maker(batch)",
                "self.update(judging, self.critic(fake.detach()).mean())",
                "self.update(making, loss := -self.critic(fake).mean())",
                "return loss",
            ],
        ),
        (
            "backward-twice",
            [
                "fake = self.maker(batch)",
                "self.update(judging, self.critic(fake).mean())",
                "self.update(making, -self.critic(fake).mean())",
            ],
        ),
        (
            "saved-tensor-modified",
            [
                "loss = -self.critic(self.maker(batch)).mean()",
                "self.update(judging, self.critic(batch).mean())",
                "self.update(making, loss)",
            ],
        ),
        (
            None,
            [
                "self.toggle_optimizer(judging)",
                "fake = self.maker(batch)",
                "self.update(judging, self.critic(fake).mean())",
                "self.update(judging, self.critic(fake).mean())",
                "self.untoggle_optimizer(judging)",
                "with self.toggled_optimizer(making):",
                "    self.update(making, -self.critic(self.maker(batch)).mean())",
            ],
        ),
        (
            "no-graph",
            [
                "self.toggle_optimizer(judging)",
                "self.update(judging, self.critic(batch).mean())",
                "self.update(making, self.maker(torch.ones(3)).mean())",
            ],
        ),
    ],
)
def test_manual_optimisation(judge, rule, lines):
    assert judge.agrees(adversarial(*lines) + fit()) == rule
    judge.without_caller(adversarial(*lines), fit(), rule)


def test_an_unseen_base_may_reset_the_state(judge):
    base = "type('Base', (), {'on_train_batch_end': lambda self, *_: self.reset()})"
    (judge.path.parent / "hooks.py").write_text(f"Base = eval({base!r})")
    program = recurrent().replace("Model(L.", "Model(hooks.Base, L.")
    judge.without_caller("\n    import hooks" + program, fit(), None)
    judge.works("\n    import hooks" + program + fit())


FORCES = """
    import lightning as L
    import torch

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.energy = torch.nn.Linear(3, 1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

        def forces(self, x):
            x = x.clone().requires_grad_()
            return torch.autograd.grad(self.energy(x).tanh().sum(), x, create_graph=True)[0]

        def training_step(self, batch, batch_idx):
            return self.forces(batch).sum()

        def validation_step(self, batch, batch_idx):
            self.forces(batch)

        test_step = validation_step

        def {hook}(self):
            torch.set_grad_enabled(True)

    loader = torch.utils.data.DataLoader(torch.rand(4, 3), batch_size=2)
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    L.Trainer(accelerator="cpu", max_epochs=1, **quiet, {run}
"""


@pytest.mark.parametrize(
    ("hook", "run", "rule"),
    [
        ("unused", ").fit(Model(), loader, loader)", "no-graph"),
        ("unused", ").fit(Model(), loader)", None),
        ("unused", "limit_val_batches=0).fit(Model(), loader, loader)", None),
        ("on_validation_start", ").fit(Model(), loader, loader)", None),
        ("on_validation_model_eval", ").fit(Model(), loader, loader)", None),
        ("on_test_start", ").test(Model(), loader)", "no-graph"),
        ("on_test_start", "inference_mode=False).test(Model(), loader)", None),
    ],
)
def test_evaluation_runs_without_recording(judge, hook, run, rule):
    assert judge.agrees(FORCES.format(hook=hook, run=run)) == rule


def test_logging_the_norms_of_gradients_leaves_the_model_as_it_is(judge):
    logging = """
        @L.pytorch.utilities.rank_zero_only
        def on_before_optimizer_step(self, optimizer):
            self.log_dict(L.pytorch.utilities.grad_norm(self, 2))
"""
    judge.fails(recurrent() + logging + fit(), "backward-twice")
