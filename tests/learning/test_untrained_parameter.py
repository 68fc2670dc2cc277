"""Weights that the loss reaches, and that no optimizer holds."""

import textwrap

import pytest

from snippets import check, check_fix

MARK = "  # warning: untrained-parameter"
PROGRAM = """
import copy
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 4)
{parts}
    def forward(self, x):
        h = self.body(x).tanh()
        return self.head({uses})
model = Net()
{setup}
for x in torch.rand(4, 3, 4):
    loss = {loss}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
OPTIMIZER = "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"
FIT = "F.mse_loss(model(x), x)"


def program(parts="pass", uses="h", setup=OPTIMIZER, loss=FIT):
    parts = textwrap.indent(parts, " " * (6 if parts.startswith("-") else 8))
    text = PROGRAM.format(parts=parts, uses=uses, setup=textwrap.dedent(setup), loss=loss)
    if setup.lstrip().startswith(("- ", "+ ")) or "\n- " in setup or "\n+ " in setup:
        lines = text.splitlines()
        return "\n".join(line if line.startswith(("- ", "+ ")) else f"  {line}" for line in lines)
    return text


def stepped(outcome):
    """How many weights the last step had a gradient for."""
    return sum(gradient is not None for gradient in outcome.gradients[-1])


@pytest.mark.parametrize(
    ("hidden", "registered", "uses"),
    [
        ("[nn.Linear(4, 4)]", "nn.ModuleList([nn.Linear(4, 4)])", "self.part[0](h)"),
        (
            "[nn.Linear(4, 4) for _ in range(3)]",
            "nn.ModuleList([nn.Linear(4, 4) for _ in range(3)])",
            "sum(layer(h) for layer in self.part)",
        ),
        ("{'a': nn.Linear(4, 4)}", "nn.ModuleDict({'a': nn.Linear(4, 4)})", "self.part['a'](h)"),
        (
            "[nn.Parameter(torch.ones(4))]",
            "nn.ParameterList([nn.Parameter(torch.ones(4))])",
            "h * self.part[0]",
        ),
        (
            "nn.Parameter(torch.ones(4)).double()",
            "nn.Parameter(torch.ones(4).double())",
            "h + self.part.float()",
        ),
        ("nn.Parameter(torch.ones(4)) + 1", "nn.Parameter(torch.ones(4) + 1)", "h + self.part"),
        ("torch.ones(4, requires_grad=True)", "nn.Parameter(torch.ones(4))", "h * self.part"),
        (
            "torch.autograd.Variable(torch.ones(4), requires_grad=True)",
            "nn.Parameter(torch.ones(4))",
            "h * self.part",
        ),
    ],
)
def test_what_parameters_does_not_list(hidden, registered, uses):
    diff = f"- self.part = {hidden}{MARK}\n+ self.part = {registered}"
    checked = check_fix(program(diff, uses), safe=False)
    assert checked.message.startswith("`self.part` never learns")
    assert stepped(checked.outcome) == 4 < stepped(checked.corrected)


def test_a_move_to_a_device_that_is_not_known_is_an_assumption():
    parts = f"self.part = nn.Parameter(torch.ones(4)).to(device){MARK}"
    checked = check(program(parts, "h + self.part.float()"), unseen="device = torch.float64")
    assert "(if that call makes a copy" in checked.message
    assert stepped(checked.outcome) == 4


def test_a_move_that_changes_nothing_keeps_the_parameter():
    parts = "self.part = nn.Parameter(torch.ones(4)).to('cpu')"
    assert stepped(check(program(parts, "h + self.part")).outcome) == 5


def test_a_head_that_is_replaced_after_the_optimizer_was_built():
    line = "model.head = nn.Linear(4, 4)"
    checked = check_fix(program(setup=f"+ {line}\n{OPTIMIZER}\n- {line}{MARK}"), safe=False)
    assert checked.message.startswith("`model.head` never learns")
    assert (stepped(checked.outcome), stepped(checked.corrected)) == (2, 4)


def test_a_model_that_is_built_anew_for_an_old_optimizer():
    checked = check(program(setup=f"{OPTIMIZER}\nmodel = Net(){MARK}"))
    assert "still holds an earlier model" in checked.message
    assert stepped(checked.outcome) == 0


def test_a_part_that_is_thawed_after_the_optimizer_took_the_trainable_ones():
    setup = f"""
        model.body.requires_grad_(False)
        optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.1)
        model.body.requires_grad_(True){MARK}
    """
    assert stepped(check(program(setup=setup)).outcome) == 2


def test_a_layer_that_is_built_in_forward():
    snippet = program(uses="nn.Linear(4, 4)(h)").replace("4)(h))", f"4)(h)){MARK}")
    checked = check(snippet)
    assert "each call makes new random weights" in checked.message
    assert stepped(checked.outcome) == 4


def test_a_group_that_is_never_appended():
    setup = (
        "groups = [{'params': list(model.head.parameters())}]\n"
        f"slow = {{'params': list(model.body.parameters()), 'lr': 0.01}}{MARK}\n"
        "+ groups.append(slow)\n"
        "optimizer = torch.optim.SGD(groups, lr=0.1)"
    )
    checked = check_fix(program(setup=setup), safe=False)
    assert (stepped(checked.outcome), stepped(checked.corrected)) == (2, 4)


def test_a_random_head_that_the_optimizer_is_not_given():
    checked = check(program(setup=f"optimizer = torch.optim.SGD(model.body.parameters()){MARK}"))
    assert checked.message.startswith("`nn.Linear(4, 4)` in `model` never learns")
    assert stepped(checked.outcome) == 2


def test_a_second_network_that_is_put_in_train_mode():
    setup = f"decoder = nn.Linear(4, 4)\ndecoder.train()\n{OPTIMIZER}{MARK}"
    checked = check(program(setup=setup, loss="F.mse_loss(decoder(model(x)), x)"))
    assert checked.message.startswith("`decoder` never learns")
    assert stepped(checked.outcome) == 4


def test_a_layer_without_a_name_is_told_by_its_call():
    parts = "self.part = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 4))"
    setup = f"""
        chosen = [model.body, model.head, model.part[0]]
        optimizer = torch.optim.SGD([p for part in chosen for p in part.parameters()]){MARK}
    """
    checked = check(program(parts, "self.part(h)", setup))
    assert checked.message.startswith("`nn.Linear(3, 4)` in `model.part` never learns")
    assert stepped(checked.outcome) == 6


def test_a_parameter_of_the_loss_that_the_optimizer_is_not_given():
    setup = f"scale = nn.Parameter(torch.zeros(()))\n{OPTIMIZER}{MARK}"
    checked = check(program(setup=setup, loss=f"{FIT} * (-scale).exp() + scale"))
    assert checked.message.startswith("`scale` never learns")
    assert checked.outcome.names["scale"].item() == 0


@pytest.mark.parametrize(
    "arguments",
    [
        {"setup": "optimizer = torch.optim.SGD(model.head.parameters())"},
        {"setup": f"{OPTIMIZER}\ncritic = nn.Linear(4, 1)", "loss": "critic(model(x)).mean()"},
        {
            "setup": f"{OPTIMIZER}\ntarget = copy.deepcopy(model)",
            "loss": "F.mse_loss(model(x), target(x + 1))",
        },
        {"parts": "self.part = [self.body, self.head]", "uses": "self.part[0](h)"},
        {"parts": "self.part = [nn.Linear(4, 4).eval()]", "uses": "self.part[0](h)"},
        {"parts": "self.part = [nn.Linear(4, 4).requires_grad_(False)]", "uses": "self.part[0](h)"},
        {"parts": "self.part = [nn.Linear(4, 4)]"},
        {
            "parts": "self.part = [nn.Linear(4, 4)]\nself.all = nn.Sequential(*self.part)",
            "uses": "self.part[0](h)",
        },
        {
            "parts": "self.part = [nn.Linear(4, 4)]",
            "uses": "self.part[0](h)",
            "setup": f"{OPTIMIZER}\nmodel.part[0].load_state_dict(model.body.state_dict())",
        },
        {
            "parts": "self.part = torch.ones(4, requires_grad=True)",
            "uses": "h * self.part",
            "setup": "optimizer = torch.optim.SGD([model.part, *model.parameters()])",
        },
        {
            "parts": "self.part = torch.ones(4, requires_grad=True)",
            "uses": "h * self.part",
            "loss": f"(model.part.data.mul_(0.9), {FIT})[1]",
        },
        {
            "setup": f"""
                {OPTIMIZER}
                model.head = nn.Linear(4, 4)
                optimizer.add_param_group({{"params": model.head.parameters()}})
            """
        },
    ],
    ids=[
        *("only the head", "critic", "target", "aliases", "eval mode", "frozen", "unused"),
        *("registered too", "loaded", "given by hand", "updated by hand", "group added"),
    ],
)
def test_weights_that_are_meant_to_stay_are_left_alone(arguments):
    check(program(**arguments))
