"""Each program runs under gloo, on loopback, and must fail or work as it is annotated."""

import pytest

from snippets import check, check_fix, findings_for, offered
from wrapped import LOOP, program, with_edit

ERROR, WARNING = "  # error: ddp-unused-parameter", "  # warning: ddp-unused-parameter"
HEAD, FAULTY_HEAD = "self.head = nn.Linear(4, 4)", "self.head = nn.Linear(4, 4)" + ERROR
BODY, BOTH = "return self.body(x)", "return self.head(self.body(x))"
PAIR = "return self.body(x), self.head(x)"


def test_a_layer_that_is_never_used():
    message = check(program(FAULTY_HEAD, BODY)).message
    assert message.startswith("`head` of `Net` gets no gradient, since the forward never uses it")


@pytest.mark.parametrize(
    ("built", "forward", "name"),
    [
        ("self.scale = nn.Parameter(torch.ones(4))" + ERROR, BODY, "`scale`"),
        (FAULTY_HEAD + "\nnn.init.zeros_(self.head.weight)", BODY, "`head`"),
        (FAULTY_HEAD, "return F.linear(self.body(x), self.head.weight)", "`head.bias`"),
        (
            f"self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(3)){ERROR}",
            "for block in self.blocks[:-1]:\n    x = block(x)\n" + BODY,
            "`blocks.2`",
        ),
        (
            f"self.heads = nn.ModuleDict(dict(a=nn.Linear(4, 4), b=nn.Linear(4, 4))){ERROR}",
            "return self.heads['a'](self.body(x))",
            "`heads.b`",
        ),
        (
            f"self.layer = nn.TransformerEncoderLayer(4, 2){ERROR}\n"
            "self.encoder = nn.TransformerEncoder(self.layer, 2)",
            "return self.encoder(self.body(x))",
            "`layer`",
        ),
        (
            FAULTY_HEAD + "\nself.refines = False",
            "if not self.refines:\n    return self.body(x)\n" + BOTH,
            "`not self.refines`",
        ),
        (FAULTY_HEAD, "return self.body(x) if self.training else self.head(x)", "`self.training`"),
        (
            FAULTY_HEAD,
            "with torch.no_grad():\n    target = self.head(x)\nreturn self.body(x) - target",
            "gradients disabled",
        ),
        (HEAD, f"return self.body(x) - self.head(x).detach(){ERROR}", "cuts the graph"),
        (HEAD, f"hidden = self.head(x){ERROR}\n{BODY}", "does not lead to the loss"),
    ],
)
def test_what_leaves_a_parameter_out(built, forward, name):
    assert name in check(program(built, forward)).message


@pytest.mark.parametrize(
    ("built", "forward"),
    [
        (HEAD + ".requires_grad_(False)", BODY),
        ("self.head = self.body", BODY),
        (HEAD + "\nself.head.weight = self.body.weight\nself.head.bias = None", BODY),
        (HEAD, "return self.body(x) + 0 * sum(p.sum() for p in self.parameters())"),
        (HEAD, "for layer in self.children():\n    x = layer(x)\nreturn x"),
        (HEAD, "return getattr(self, os.environ.get('PART', 'head'))(self.body(x))"),
        (HEAD, "out = x.clone()\nout.reshape(-1, 4)[0] = self.head(x)[0]\nreturn self.body(out)"),
        (HEAD + "\nself.steps = [self.body, self.head]", "return self.steps[1](self.steps[0](x))"),
        (HEAD, "return self.body(torch.vmap(self.head)(x))"),
        (HEAD, "try:\n    import absent\nexcept ImportError:\n    x = self.head(x)\n" + BODY),
        (
            HEAD,
            "match str(os.getpid()):\n    case '0': pass\n    case _: x = self.head(x)\n" + BODY,
        ),
        (
            HEAD,
            "for t in range(500):\n    x = self.body(x)\n    if t * t == 240100: x = self.head(x)\n"
            "return x",
        ),
        (
            HEAD + "\nself.blocks = nn.ModuleList(nn.Sequential(nn.PReLU()) for _ in range(200))",
            "for i, block in enumerate(self.blocks):\n    x = block(x)\n"
            "    if i in (150, 190): x = self.head(x)\n" + BODY,
        ),
        (HEAD, "if x.abs().sum() < 1e6:\n    x = self.head(x)\n" + BODY),
        (
            "head = nn.Linear(4, 4)\nself.head = head\nself.steps = [head]",
            "if os.getpid() < 0: pass\nelse: x = self.steps[0](x)\n" + BODY,
        ),
        (
            HEAD,
            "weights = list(self.head.parameters())\nif os.getpid() < 0: pass\n"
            "else: x = x + weights[0].sum() + weights[1].sum()\n" + BODY,
        ),
        ("self.extra = [nn.Linear(4, 4)]", BODY),
        (HEAD + "\nself._ddp_params_and_buffers_to_ignore = ['head.weight', 'head.bias']", BODY),
        (HEAD, "if os.getpid() < 0:\n    return self.body(x)\n" + BOTH),
        (HEAD, "if os.getpid() < 0:\n    x = x + 1\nelse:\n    x = self.head(x)\n" + BODY),
        (HEAD, "if x.isnan().any():\n    return self.body(x)\n" + BOTH),
        ("if os.getpid() < 0:\n    " + HEAD, BODY),
        (
            "self.head = nn.Linear(4, 4, bias=os.getpid() < 0)",
            "return self.body(x) @ self.head.weight",
        ),
        (
            "self.blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(400))",
            "for i in range(400):\n    x = self.blocks[i](x)\n" + BODY,
        ),
        (
            HEAD,
            "keep = x[:, 0] > 2\nif keep.any():\n    x = self.head(x)\n"
            "else:\n    x = x + 0 * self.head(x)\n" + BODY,
        ),
    ],
)
def test_what_only_looks_unused(built, forward):
    check(program(built, forward))


@pytest.mark.parametrize(
    "layer",
    [
        "nn.MultiheadAttention(4, 2)(x, x, x)[0]",
        "nn.LSTM(4, 4, 2)(x)[0]",
        "nn.GRUCell(4, 4)(x)",
        "nn.BatchNorm1d(4)(x)",
        "nn.LayerNorm(4)(x)",
        "nn.PReLU()(x)",
        "nn.Bilinear(4, 4, 4)(x, x)",
        "nn.Embedding(4, 4)(x.long())",
        "nn.utils.weight_norm(nn.Linear(4, 4))(x)",
        "nn.utils.spectral_norm(nn.Linear(4, 4))(x)",
        "nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))(x)",
    ],
)
def test_a_layer_uses_all_its_parameters(layer):
    built, _, arguments = layer.rpartition(")(")
    check(program(f"self.part = {built})", f"return self.body(x) + self.part({arguments}.sum()"))


@pytest.mark.parametrize(
    "wrapping",
    [
        "model = DDP(net, find_unused_parameters=True)",
        "model = DDP(net, static_graph=True)",
        "model = DDP(net)\nmodel._set_static_graph()",
        "model = DDP(net, find_unused_parameters=os.getpid() > 0)",
        "model = DDP(net, **eval('dict(find_unused_parameters=True)'))",
        "model = DDP(net) if os.getpid() < 0 else DDP(net, find_unused_parameters=True)",
        "model = DDP(net).module",
        "if os.getpid() < 0: pass\nelse: net.head = None\nmodel = DDP(net)",
        "def fix(m): m.requires_grad_(False)\nif os.getpid() < 0: pass\nelse: fix(net.head)\n"
        "model = DDP(net)",
        "model = nn.DataParallel(net)",
        "if os.getpid() < 0: pass\nelse: net.head.requires_grad_(False)\nmodel = DDP(net)",
        "eval('lambda m: m.head.requires_grad_(False)')(net)\nmodel = DDP(net)",
        "DDP._set_params_and_buffers_to_ignore_for_model(net, ['head.weight', 'head.bias'])\n"
        "model = DDP(net)",
    ],
)
def test_wrappings_that_do_not_wait_for_it(wrapping):
    check(program(HEAD, BODY, wrapping=wrapping))


@pytest.mark.parametrize(
    "training",
    [
        "model(x).sum().backward()",
        "model(x).sum().backward()\nwith torch.no_grad():\n    model(x)",
        "for _ in range(3):\n    model(x)",
        "for _ in range(3):\n    with model.no_sync():\n        model(x).sum().backward()",
        "for _ in range(3):\n    torch.autograd.grad(model(x).sum(), net.body.weight)",
    ],
)
def test_only_a_forward_after_a_synchronized_backward_raises(training):
    check(program(HEAD, BODY, training))


def test_accumulating_without_synchronizing_fails_after_the_last_step():
    training = """
        for _ in range(3):
            with model.no_sync():
                model(x).sum().backward()
            model(x).sum().backward()
    """
    check(program(FAULTY_HEAD, BODY, training))


def test_an_output_that_the_loss_leaves_out():
    training = "for _ in range(3):\n    logits, extra = model(x)\n    logits.sum().backward()"
    assert "leaves out the output" in check(program(HEAD, PAIR + ERROR, training)).message
    check(program(HEAD, PAIR, training + "\n    extra.sum().backward()"))
    check(program(HEAD, PAIR, training, "model = DDP(net, find_unused_parameters=True)"))


@pytest.mark.parametrize("condition", ["epoch >= 1", "epoch < 2"])
def test_a_term_that_only_some_epochs_have(condition):
    training = f"""
        for epoch in range(3):
            for batch in torch.rand(50, 3, 4):
                logits, extra = model(batch)
                loss = logits.sum()
                if {condition}:{ERROR}
                    loss = loss + extra.sum()
                loss.backward()
    """
    check(program(HEAD, PAIR, training))


def test_the_fix_for_a_cut_keeps_the_graph():
    source = program(HEAD, f"return self.body(x) - self.head(x).detach(){ERROR}")
    check_fix(with_edit(source, ".detach()", ""), safe=False)


def test_a_switch_that_is_off_by_default():
    options = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--search", action="store_true")
    """
    wrapping = "model = DDP(net, find_unused_parameters=parser.parse_args().search)"
    assert "defaults" in check(program(HEAD + WARNING, BODY, LOOP, wrapping, options)).message


def test_a_layer_that_is_dropped_at_random():
    forward = f"if torch.rand(1) < self.rate:{{}}\n    {BODY}\n{BOTH}"
    check(program(HEAD + "\nself.rate = 0.6", forward.format(WARNING)))
    check(program(HEAD + "\nself.rate = 0.0", forward.format("")))


def test_weights_that_a_librarys_base_class_ties():
    sizes = "vocab_size=4, hidden_size=4, num_hidden_layers=1, num_attention_heads=1"
    built = f"self.text = transformers.BertForMaskedLM(transformers.BertConfig({sizes}))"
    forward = "return self.body(self.text(input_ids=x.long()).logits)"
    check(program(built, forward, before="import transformers"))


def test_a_function_that_a_guess_leaves_out_may_use_it():
    forward = "if os.getpid() < 0: pass\nelse: x = refine(self, x)\n" + BODY
    check(program(HEAD, forward, before="def refine(net, x):\n    return net.head(x)"))


def test_a_layer_may_be_used_outside_the_forward():
    check(
        program(HEAD, BODY, "for _ in range(3):\n    model.module.head(model(x)).sum().backward()")
    )


def test_freezing_after_the_wrapping():
    freezing = "net.head.requires_grad_(False)"
    check(program(HEAD, BOTH, wrapping=f"model = DDP(net)\n{freezing}{ERROR}"))
    check(program(HEAD, BOTH, wrapping=f"{freezing}\nmodel = DDP(net)"))


def test_a_critic_that_is_frozen_whole_begins_no_reduction():
    training = """
        generator = DDP(nn.Linear(4, 4))
        for _ in range(3):
            model.requires_grad_(True)
            (model(x) - model(generator(x).detach())).sum().backward()
            model.requires_grad_(False)
            model(generator(x)).sum().backward()
    """
    check(program(HEAD, BOTH, training))


def test_a_layer_that_is_replaced_after_the_wrapping():
    wrapping = "model = DDP(net)\nnet.head = nn.Linear(4, 2)"
    assert "no longer holds" in check(program(FAULTY_HEAD, BOTH, wrapping=wrapping)).message


def test_a_branch_on_a_counter():
    built = HEAD + "\nself.calls = 0"
    forward = f"self.calls += 1\nif self.calls > 2:{ERROR}\n    x = self.head(x)\n{BODY}"
    check(program(built, forward))


@pytest.mark.parametrize(
    "condition",
    ["rare.any()", "rare.sum() > 0", "len(chosen) > 0", "chosen.numel()", "torch.rand(1) < 0.001"],
)
def test_a_branch_on_the_batch(condition):
    forward = f"""
        rare = x[:, 0] > 2
        chosen = x[rare]
        out = self.body(x)
        if {condition}:{WARNING}
            out = out + self.head(chosen).sum()
        return out
    """
    assert f"(if `{condition}` is false" in check(program(HEAD, forward)).message


def test_experts_that_a_batch_may_not_choose():
    built = "self.experts = nn.ModuleList([nn.Linear(4, 4) for _ in range(4)])"
    forward = f"""
        scores, choice = self.body(x).max(-1)
        out = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            mask = choice == number
            if not mask.any():{WARNING}
                continue
            out[mask] = expert(x[mask])
        return out * scores[:, None]
    """
    check(program(built, forward))


def test_an_option_that_makes_the_training_distributed():
    options = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--distributed", action="store_true")
        parser.add_argument("--verbose", action="store_true")
        args = parser.parse_args()
    """
    wrapping = "model = net\nif args.distributed:\n    model = DDP(net)"
    training = LOOP + "    if args.verbose:\n        net.body.eval()"
    [finding] = findings_for(program(HEAD, BODY, training, wrapping, options))
    assert finding.message.endswith("(if `args.distributed` is true)")
    forced = options.replace("parse_args()", "parse_args(['--distributed'])")
    check(program(FAULTY_HEAD, BODY, training, wrapping, forced))


def test_an_option_that_nobody_sets_is_no_ground():
    options = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--plain", action="store_true")
        args = parser.parse_args()
    """
    check(program(HEAD, f"if args.plain:\n    {BODY}\n{BOTH}", before=options))


def test_the_fix_lets_ddp_search():
    edit = "DDP(net)", "DDP(net, find_unused_parameters=True)"
    forward = f"if (x > 2).any():{WARNING}\n    x = self.head(x)\n{BODY}"
    check_fix(with_edit(program(HEAD, forward), *edit), safe=False)


def test_no_fix_hides_a_layer_that_never_learns():
    assert offered(program(FAULTY_HEAD, BODY)) == []


def test_a_reentrant_checkpoint_of_the_data_records_nothing():
    source = program(HEAD, f"return self.body(checkpoint(self.head, x, use_reentrant=True)){ERROR}")
    check_fix(with_edit(source, "use_reentrant=True", "use_reentrant=False"), safe=False)
