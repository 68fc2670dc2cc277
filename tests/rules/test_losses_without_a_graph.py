"""A loss that has no graph for some batches, or behind data that the analysis cannot see."""

import pytest

from snippets import check, check_fix, offered

# Its second batch has no label.
SPARSE_LABELS = """
        #- use training
        labels = torch.tensor([[0, 1], [-1, -1], [2, -1], [3, 3], [0, 0], [1, 2]])
        weight = float(torch.ones(()))
"""
LOOP = """
        for batch, target in zip(batches, labels):
            loss = criterion(model(batch), target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
"""
MASKED = """
        def criterion(scores, target):
            mask = target >= 0
            if mask.sum() == 0:
                return torch.tensor(0.0)
            return F.cross_entropy(scores[mask], target[mask])
"""
CONSTANTS = {
    "an early return": """
        def criterion(scores, target):
            mask = target >= 0
            if not mask.any():
      -         return torch.tensor(0.0, device=scores.device)  # warning: no-graph
      +         return scores.sum() * 0
            return F.cross_entropy(scores[mask], target[mask])
    """,
    "a late return": """
        def criterion(scores, target):
            kept = (target >= 0).nonzero().flatten()
            if kept.numel() > 0:
                return F.cross_entropy(scores[kept], target[kept])
      -     return scores.new_zeros(())  # warning: no-graph
      +     return scores.sum() * 0
    """,
    "a conditional expression": """
        def criterion(scores, target):
            kept = scores[target >= 0]
      -     return kept.square().mean() if len(kept) else torch.zeros(1)  # warning: no-graph
      +     return kept.square().mean() if len(kept) else kept.sum() * 0
    """,
    "each of several heads": """
        def head_loss(scores, mask):
            if mask.sum() < 1:
      -         return scores.new_tensor(0.0)  # warning: no-graph
      +         return scores.sum() * 0
            return scores[mask].square().mean()
        def criterion(scores, target):
            return sum(weight * head_loss(scores[:, head], target >= 0) for head in range(3))
    """,
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_for_an_empty_batch(name):
    program = SPARSE_LABELS + CONSTANTS[name] + LOOP
    [added] = [line for line in program.splitlines() if line.lstrip().startswith("+")]
    assert "(if `" in check(program).message
    assert offered(program)[0].edits[0].new_text in added


def test_a_constant_in_the_arm_that_a_run_takes_first():
    check(f"""{SPARSE_LABELS}
        def criterion(scores, target):
            count = (target >= 0).sum().item()
            if count <= 0:
      -         loss = torch.tensor(0).float()  # warning: no-graph
      +         loss = scores.sum() * 0
            else:
                loss = F.cross_entropy(scores, target, ignore_index=-1, reduction="sum") / count
            return loss
        {LOOP}""")


def test_a_total_to_which_no_sample_adds():
    checked = check(f"""{SPARSE_LABELS}
        def criterion(scores, target):
      -     total = torch.zeros(())
      +     total = scores.sum() * 0
            for row, label in zip(scores, target):
                if (label >= 0).any():  # warning: no-graph
                    total = total + F.cross_entropy(row, label)
            return total
        {LOOP}""")
    assert checked.message.endswith("(if `(label >= 0).any()` is false)")


def test_a_constant_in_place_of_a_loss_that_is_no_number():
    program = f"""{SPARSE_LABELS}
        def criterion(scores, target):
            loss = F.cross_entropy(scores, target, ignore_index=-1)
            if torch.isnan(loss):
                loss = torch.tensor(0.0)  # warning: no-graph
            return loss
        {LOOP}"""
    assert offered(program) == []


HARMLESS = {
    "another term": MASKED + LOOP.replace("target)", "target) + model(batch).square().mean()"),
    "a zero that needs gradients": MASKED.replace("0.0", "0.0, requires_grad=True") + LOOP,
    "a setting": MASKED.replace("mask.sum() == 0", "weight == 0") + LOOP,
    "a test for a graph": MASKED
    + LOOP.replace("loss.backward()", "if loss.requires_grad: loss.backward()"),
    "a test for zero": MASKED + LOOP.replace("loss.backward()", "if loss > 0: loss.backward()"),
    "a later continue": MASKED
    + LOOP.replace("optimizer.zero_grad()", "if loss.item() == 0: continue")
    + "            optimizer.zero_grad()\n",
    "an earlier continue": MASKED
    + LOOP.replace("loss = ", "if not (target >= 0).any(): continue\n            loss = "),
    "a handler": MASKED
    + LOOP.replace(
        "loss.backward()", "try: loss.backward()\n            except Exception: continue"
    ),
    "a term that a guess left out": MASKED
    + LOOP.replace(
        "optimizer.zero_grad()",
        "if weight == 0: pass\n            else: loss = loss + model(batch).mean()\n"
        "            optimizer.zero_grad()",
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_constant_that_does_no_harm(name):
    check(SPARSE_LABELS + HARMLESS[name])


STEP = """
        import lightning
        class Classifier(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 3)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)
            def training_step(self, batch, index):
                inputs, target = batch
BODY
        trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True)
        trainer.fit(Classifier(), loader)
"""
LOADER = """
    labels = torch.tensor([0, 1, -100, -100, 2, 1])
    loader = torch.utils.data.DataLoader(list(zip(torch.rand(6, 4), labels)), batch_size=2)
"""
STEPS = {
    "an empty batch": """
                if (target >= 0).sum() == 0:
      -             return torch.tensor(0.0, device=self.device)  # warning: no-graph
      +             return None
                return F.cross_entropy(self.head(self.body(inputs)), target)
    """,
    "no recording": """
                with torch.no_grad():  # warning: no-graph
                    features = self.body(inputs)
      -             scores = self.head(features)
      +         scores = self.head(features)
                return F.cross_entropy(scores, target)
    """,
    "predicted classes": """
      -         guessed = self.head(self.body(inputs)).argmax(1)  # warning: no-graph
      +         guessed = self.head(self.body(inputs)).softmax(1) @ torch.arange(3.0)
                return {"loss": F.mse_loss(guessed.float(), target.float())}
    """,
    "frozen weights": """
      -         self.requires_grad_(False)  # warning: no-graph
      +         self.body.requires_grad_(False)
                return F.cross_entropy(self.head(self.body(inputs)), target)
    """,
}


@pytest.mark.parametrize("name", STEPS)
def test_a_training_step_on_unseen_batches(name):
    check(STEP.replace("BODY", STEPS[name]), unseen=LOADER)


def test_a_cut_before_an_unseen_loss_function():
    checked = check(
        """
        #- use training
        for batch in batches:
      -     loss = criterion(model(batch).detach(), batch)  # warning: no-graph
      +     loss = criterion(model(batch), batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
        unseen="criterion = F.l1_loss",
    )
    assert checked.message.endswith("(if nothing else that goes into the loss needs gradients)")


UNSEEN_LEARNERS = {
    "an unseen optimizer": "other.step()",
    "no optimizer at all": "pass",
}


@pytest.mark.parametrize("name", UNSEEN_LEARNERS)
def test_a_frozen_model_beside_something_unseen_that_learns(name):
    check(
        f"""
        #- use training
        model.requires_grad_(False)
        for batch in batches:
            model(batch + prompt).sum().backward()
            {UNSEEN_LEARNERS[name]}
        """,
        unseen="""
        prompt = torch.zeros(4, requires_grad=True)
        other = torch.optim.SGD([prompt], lr=0.1)
        """,
    )


def test_adapters_that_are_built_for_inference():
    check_fix(
        """
        import peft, transformers
        sizes = dict(vocab_size=8, hidden_size=4, intermediate_size=4, num_hidden_layers=1)
        configuration = transformers.LlamaConfig(num_attention_heads=2, **sizes)
        model = transformers.AutoModelForCausalLM.from_config(configuration)
      - lora = peft.LoraConfig(r=2, inference_mode=True)  # warning: no-graph
      + lora = peft.LoraConfig(r=2, inference_mode=False)
        model = peft.get_peft_model(model, lora)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for tokens in torch.randint(8, (2, 2, 3)):
            optimizer.zero_grad()
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
        """,
        safe=False,
    )


@pytest.mark.parametrize(
    "freezing",
    [
        "for weight in list(model.parameters())[:2]: weight.requires_grad = False",
        "for index, weight in enumerate(model.parameters()): weight.requires_grad_(index >= 2)",
    ],
)
def test_an_unseen_network_that_is_frozen_in_part(freezing):
    check(
        f"""
        model = build()
        {freezing}
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in batches:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
        """,
        unseen="#- use training\ndef build(): return model",
    )
