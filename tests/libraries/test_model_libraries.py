"""Transformers, PEFT, Diffusers and PyTorch Geometric: their source, on our models of its bases."""

import pytest

RESNET = """
    import torch
    from torch import nn
    from transformers import ResNetConfig, ResNetForImageClassification
    config = ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic")
    model = ResNetForImageClassification(config)
"""
LLAMA = """
    import tempfile, torch
    from torch import nn
    from peft import LoraConfig, PeftModel, get_peft_model
    from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM
    config = LlamaConfig(
        vocab_size=20, hidden_size=8, intermediate_size=16, num_hidden_layers=1,
        num_attention_heads=2,
    )
    tokens = torch.randint(20, (2, 6))
    lora = LoraConfig(r=2, target_modules=["q_proj", "v_proj"])
"""
BERT = """
    import torch
    from transformers import BertConfig, BertModel, BertPreTrainedModel
    config = BertConfig(
        vocab_size=20, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=2,
    )
    tokens = torch.randint(20, (2, 6))
"""


@pytest.mark.parametrize(("layer", "rule"), [("BatchNorm2d", "view-modified"), ("Conv2d", None)])
def test_a_hook_on_a_layer_whose_result_the_library_writes(judge, layer, rule):
    program = f"""{RESNET}
    for layer in model.modules():
        if isinstance(layer, nn.{layer}):
            layer.register_full_backward_hook(lambda *given: None)
    model(torch.rand(2, 3, 16, 16, requires_grad=True)).logits.sum().backward()
    """
    assert judge.agrees(program) == rule
    assert all("register_full_backward_hook" in f.culprit.span.text for f in judge.findings())


@pytest.mark.parametrize(
    ("output", "rule"), [(".pooler_output", "saved-tensor-modified"), ("[1].clone()", None)]
)
def test_what_an_architecture_saves_of_its_outputs(judge, output, rule):
    program = f"""{BERT}
    pooled = BertModel(config)(tokens){output}
    pooled += 1
    pooled.sum().backward()
    """
    assert judge.agrees(program) == rule


def test_a_subclass_is_built_by_from_pretrained(judge):
    program = f"""{BERT}
    import tempfile
    class Encoder(BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.bert, self.head = BertModel(config), torch.nn.Linear(config.hidden_size, 2)
            self.post_init()
        def forward(self, tokens):
            return self.head(self.bert(tokens).last_hidden_state).sigmoid().mul_(2)
    with tempfile.TemporaryDirectory() as folder:
        BertModel(config).save_pretrained(folder)
        Encoder.from_pretrained(folder)(tokens).sum().backward()
    """
    assert judge.agrees(program) == "saved-tensor-modified"


@pytest.mark.parametrize(
    ("enabling", "rule"),
    [
        ("", "no-graph"),
        ("model.enable_input_require_grads()", None),
        ("model.gradient_checkpointing_enable()", None),
        ("model = get_peft_model(model, lora)", None),
        ("model.lm_head.requires_grad_(True)", None),
    ],
)
def test_a_frozen_language_model(judge, enabling, rule):
    program = f"""{LLAMA}
    model = LlamaForCausalLM(config).requires_grad_(False)
    {enabling}
    model(input_ids=tokens, labels=tokens).loss.backward()
    """
    assert judge.agrees(program) == rule


@pytest.mark.parametrize(("is_trainable", "rule"), [(False, "no-graph"), (True, None)])
def test_a_loaded_adapter_is_frozen_unless_told(judge, is_trainable, rule):
    program = f"""{LLAMA}
    from transformers import Trainer, TrainingArguments
    with tempfile.TemporaryDirectory() as folder:
        adapted = get_peft_model(LlamaForCausalLM(config), lora)
        adapted.save_pretrained(folder, save_embedding_layers=False)
        model = base = LlamaForCausalLM(config)
        if folder is not None:
            model = PeftModel.from_pretrained(base, folder, is_trainable={is_trainable})
        settings = TrainingArguments(
            output_dir=folder, max_steps=2, save_strategy="no", report_to=[], use_cpu=True
        )
        rows = [dict(input_ids=row, labels=row) for row in tokens]
        Trainer(model=model, args=settings, train_dataset=rows).train()
    """
    assert judge.agrees(program) == rule


@pytest.mark.parametrize("base", ["LlamaForCausalLM", "AutoModelForCausalLM.from_config"])
@pytest.mark.parametrize(
    ("context", "rule"),
    [("model.disable_adapter()", None), ("torch.enable_grad()", "backward-twice")],
)
def test_a_model_has_no_graph_without_its_adapter(judge, base, context, rule):
    program = f"""{LLAMA}
    model = get_peft_model({base}(config), lora)
    with {context}:
        reference = model(input_ids=tokens).logits
    for _ in range(2):
        (model(input_ids=tokens).logits - reference).square().mean().backward()
    """
    assert judge.agrees(program) == rule


@pytest.mark.parametrize("layer", ["GCNConv(4, 4)", "SAGEConv(4, 4)", "GATConv(4, 4)", "Mine()"])
@pytest.mark.parametrize(("cut", "rule"), [("", "backward-twice"), (".detach()", None)])
def test_messages_pass_gradients(judge, layer, cut, rule):
    program = f"""
    import torch
    from torch_geometric.nn import GATConv, GCNConv, MessagePassing, SAGEConv
    class Mine(MessagePassing):
        def __init__(self):
            super().__init__(aggr="mean")
            self.mix = torch.nn.Linear(4, 4)
        def forward(self, x, edges):
            return self.propagate(edges, x=x)
        def message(self, x_i, x_j):
            return self.mix(x_i - x_j).relu()
    layer, x, edges = {layer}, torch.rand(3, 4), torch.tensor([[0, 1, 2], [1, 2, 0]])
    for _ in range(3):
        x = layer(x, edges)
        x.sum().backward()
        x = x{cut}
    """
    assert judge.agrees(program) == rule


@pytest.mark.parametrize(("last", "rule"), [("tanh", "saved-tensor-modified"), ("clone", None)])
def test_a_model_on_the_bases_of_diffusers(judge, last, rule):
    program = f"""
    import torch
    from diffusers import ConfigMixin, ModelMixin
    from diffusers.configuration_utils import register_to_config
    from diffusers.models.embeddings import TimestepEmbedding
    class Denoiser(ModelMixin, ConfigMixin):
        @register_to_config
        def __init__(self, width=4, last="clone"):
            super().__init__()
            self.embed = TimestepEmbedding(width, width)
        def forward(self, x):
            return getattr(self.embed(x), self.config.last)()
    Denoiser(last={last!r})(torch.rand(2, 4)).mul_(2).sum().backward()
    """
    assert judge.agrees(program) == rule


@pytest.mark.parametrize(("name", "rule"), [("relu", "saved-tensor-modified"), ("silu", None)])
def test_an_activation_by_its_name(judge, name, rule):
    program = f"""
    import torch
    from transformers.activations import ACT2FN
    ACT2FN[{name!r}](torch.rand(4, requires_grad=True)).add_(1).sum().backward()
    """
    assert judge.agrees(program) == rule
