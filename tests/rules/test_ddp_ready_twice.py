"""Each program runs under gloo, on loopback, and must fail or work as it is annotated."""

import pytest

from snippets import check, check_fix, offered
from wrapped import program, with_edit

ERROR = "  # error: ddp-ready-twice"
HEAD = "self.head = nn.Linear(4, 4)"
SEARCHING = "model = DDP(net, find_unused_parameters=True)"
CHECKPOINT = "checkpoint(self.head, x, use_reentrant=True)"
REUSES = [
    f"x = self.body(x)\nfor _ in range(2):\n    x = {CHECKPOINT}{ERROR}\nreturn x",
    f"x = self.body(x)\nx = {CHECKPOINT}{ERROR}\nreturn self.head(x)",
    f"x = self.head(self.body(x))\nreturn {CHECKPOINT}{ERROR}",
]


@pytest.mark.parametrize("forward", REUSES)
def test_a_reentrant_checkpoint_shares_a_layer(forward):
    edit = "use_reentrant=True", "use_reentrant=False"
    checked = check_fix(with_edit(program(HEAD, forward), *edit), safe=False)
    assert "`head` of `Net` ready twice" in checked.message


@pytest.mark.parametrize("forward", REUSES)
def test_a_static_graph_counts_the_gradients(forward):
    check(program(HEAD, forward.replace(ERROR, ""), wrapping="model = DDP(net, static_graph=True)"))


def test_nothing_is_marked_without_synchronizing():
    training = "with model.no_sync():\n    model(x).sum().backward()"
    check(program(HEAD, REUSES[0].replace(ERROR, ""), training))


def test_a_checkpoint_that_brings_every_gradient_ends_the_reduction():
    forward = """
        x = x.requires_grad_()
        for _ in range(2):
            x = checkpoint(lambda h: self.head(self.body(h)), x, use_reentrant=True)
        return x
    """
    check(program(HEAD, forward))


def test_a_parameter_that_is_an_argument_gets_one_gradient():
    forward = """
        x = self.body(x)
        for _ in range(2):
            x = checkpoint(torch.mul, x, self.scale, use_reentrant=True)
        return x
    """
    check(program("self.scale = nn.Parameter(torch.ones(4))", forward))


def test_the_search_sees_through_a_checkpoint_around_the_whole_model():
    training = "checkpoint(model, x.requires_grad_(), use_reentrant=True).sum().backward()"
    check(program(HEAD, "return self.head(self.body(x))", training, wrapping=SEARCHING))


def test_a_frozen_layer_may_be_shared():
    check(program(HEAD + ".requires_grad_(False)", REUSES[0].replace(ERROR, "")))


def test_two_forwards_for_one_backward():
    forward = f"x = self.body(x)\nreturn {CHECKPOINT}"
    check(program(HEAD, forward))
    check(program(HEAD, forward + ERROR, "(model(x) * model(x + 1)).sum().backward()"))


def test_the_search_cannot_see_into_a_reentrant_checkpoint():
    source = program(HEAD, f"x = self.body(x)\nreturn {CHECKPOINT}{ERROR}", wrapping=SEARCHING)
    check_fix(with_edit(source, "use_reentrant=True", "use_reentrant=False"), safe=False)


def test_searching_is_no_fix_beside_a_reentrant_checkpoint():
    built, forward = f"{HEAD}\nself.last = nn.Linear(4, 4)", f"x = self.body(x)\nx = {CHECKPOINT}"
    wrapping = "model = DDP(net)\nnet.last.requires_grad_(False)  # error: ddp-unused-parameter"
    assert offered(program(built, forward + "\nreturn self.last(x)", wrapping=wrapping)) == []


def test_the_search_misses_a_layer_that_is_used_outside_the_forward():
    training = "model.module.head(model(x)).sum().backward()"
    check(program(HEAD, "return self.body(x)", training + ERROR, SEARCHING))
    check(program(HEAD, "return self.head(self.body(x))", training, SEARCHING))


def test_two_backwards_for_one_forward():
    forward = "x = self.body(x)\nreturn x, self.head(x)"
    partial, whole = "features.sum().backward(retain_graph=True)", "logits.sum().backward("
    start = "features, logits = model(x)"
    check(program(HEAD, forward, f"{start}\n{partial}{ERROR}\n{whole})"))
    check(program(HEAD, forward, f"{start}\n{whole}retain_graph=True)\nfeatures.sum().backward()"))
    check(program(HEAD, forward, f"{start}\n{partial}\n{whole})", SEARCHING))


def test_the_search_finds_no_tensor_in_an_object_that_is_no_dataclass():
    forward, training = "return Output(self.head(self.body(x)))", "model(x).logits.sum().backward()"
    plain = "class Output:\n    def __init__(self, logits):\n        self.logits = logits"
    record = "import dataclasses\n@dataclasses.dataclass\nclass Output:\n    logits: object"
    check(program(HEAD, forward, training, SEARCHING + ERROR, plain))
    check(program(HEAD, forward, training, SEARCHING, record))
