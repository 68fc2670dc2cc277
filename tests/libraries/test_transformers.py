import pytest

from tapecheck.libraries.opaque.networks import builds_network

PREAMBLE = """
    import torch
    import transformers
    from transformers import AutoModelForSequenceClassification, BertForSequenceClassification

    config = transformers.BertConfig(
        vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
    )
    tokens, labels = torch.tensor([[1, 2, 3], [4, 5, 6]]), torch.tensor([0, 1])
"""
BUILDERS = [
    "BertForSequenceClassification(config)",
    "AutoModelForSequenceClassification.from_config(config)",
    "AutoModelForSequenceClassification.from_pretrained('saved')",
]
TWICE = """
    BertForSequenceClassification(config).save_pretrained("saved")
    model = {builder}
    outputs = model(tokens, labels=labels)
    outputs.loss.backward(retain_graph={retain})
    outputs.logits.sum().backward()
"""


@pytest.mark.parametrize("builder", BUILDERS)
def test_an_architecture_is_trainable(judge, builder):
    judge.fails(PREAMBLE + TWICE.format(builder=builder, retain=False), "backward-twice")
    judge.works(PREAMBLE + TWICE.format(builder=builder, retain=True))


def test_a_frozen_encoder_gives_features_that_can_be_reused(judge):
    judge.works(
        PREAMBLE
        + """
    encoder, head = transformers.BertModel(config), torch.nn.Linear(4, 1)
    for parameter in encoder.parameters():
        parameter.requires_grad = False
    features = encoder(tokens).last_hidden_state
    for _ in range(3):
        head(features).sum().backward()
    features.numpy()
"""
    )


def test_names_of_architectures():
    import torch
    import transformers

    for name in (
        "BertModel",
        "GPT2LMHeadModel",
        "T5ForConditionalGeneration",
        "CLIPTextModelWithProjection",
        "BertConfig",
        "BertTokenizer",
        "DataCollatorForLanguageModeling",
        "Trainer",
    ):
        is_module = issubclass(getattr(transformers, name), torch.nn.Module)
        assert builds_network(f"transformers.{name}.from_pretrained") == is_module


TRAINER = """
    class Smoothing(transformers.Trainer):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.average = torch.zeros(2)

        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            outputs = model(**inputs)
            self.average = 0.9 * self.average + outputs.logits.mean(0){cut}
            loss = outputs.loss + (outputs.logits - self.average).pow(2).mean()
            return (loss, outputs) if return_outputs else loss

    class Forget(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            trainer.average = trainer.average.detach()
"""
TRAIN = """
    arguments = transformers.TrainingArguments(
        "out", max_steps=3, use_cpu=True, save_strategy="no", report_to=[], disable_tqdm=True
    )
    samples = [{{"input_ids": tokens[0], "labels": labels[0]}}] * 4
    model = BertForSequenceClassification(config)
    trainer = {trainer}(model, arguments, train_dataset=samples, callbacks=[{callbacks}])
    trainer.train()
"""


@pytest.mark.parametrize(("cut", "rule"), [("", "backward-twice"), (".detach()", None)])
def test_compute_loss_repeats(judge, cut, rule):
    program = PREAMBLE + TRAINER.format(cut=cut)
    train = TRAIN.format(trainer="Smoothing", callbacks="")
    judge.without_caller(program, train, rule)
    if rule:
        judge.fails(program + train, rule)
    else:
        judge.works(program + train)


def test_a_callback_resets_the_state(judge):
    train = TRAIN.format(trainer="Smoothing", callbacks="Forget()")
    judge.works(PREAMBLE + TRAINER.format(cut="") + train)


def test_the_plain_trainer(judge):
    judge.works(PREAMBLE + TRAIN.format(trainer="transformers.Trainer", callbacks=""))


@pytest.mark.parametrize(("cut", "rule"), [("", "backward-twice"), (".detach()", None)])
def test_a_trainer_with_a_loop_of_its_own(judge, cut, rule):
    program = f"""{PREAMBLE}
    class Looping(transformers.Trainer):
        def train(self):
            self.create_optimizer_and_scheduler(3)
            state = torch.zeros(2)
            for _ in range(3):
                state = self.model_wrapped(state{cut})
                self.optimizer.zero_grad()
                state.sum().backward()
                self.optimizer.step()
    arguments = transformers.TrainingArguments("out", use_cpu=True, report_to=[])
    Looping(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()), arguments).train()
    """
    assert judge.agrees(program) == rule
