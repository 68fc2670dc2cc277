"""The eight exceptions that need no second pass and no saved tensor."""

import pytest

from snippets import check


def test_a_parameter_initialised_while_recording():
    check("""
        layer = nn.Linear(4, 4)
      - layer.weight.fill_(0.1)  # error: leaf-modified
      + nn.init.constant_(layer.weight, 0.1)
        layer.bias.data.zero_()
    """)


def test_a_row_of_an_embedding():
    check("""
        table = nn.Embedding(5, 4)
      - table.weight[0] = 0  # error: leaf-modified
      + table.weight.data[0] = 0
    """)


def test_an_input_that_a_layer_overwrites():
    check("""
        #- use leaves
      - nn.ReLU(inplace=True)(a).sum().backward()  # error: leaf-modified
      + nn.ReLU(inplace=True)(a * 1).sum().backward()
    """)


def test_a_view_made_without_recording():
    check("""
        #- use leaves
        y = a * 2
      - with torch.no_grad():
      -     row = y[0]
      + row = y[0]
        row += b[0]  # error: view-modified
    """)


@pytest.mark.parametrize(
    "cut",
    [
        "y.detach()",
        "y.data",
        "y.argmax(1).float()",
        "(y > 0).float()",
        "y.long().float()",
        "torch.tensor(y)",
        "torch.tensor(y.tolist())",
        "torch.tensor(y.sum().item())",
        "torch.from_numpy(y.detach().numpy())",
        "torch.Tensor([y.sum(), y.mean()])",
    ],
)
def test_the_culprit_is_where_the_graph_is_cut(cut):
    check(f"""
        #- use training
        y = model(x)
      - prediction = {cut}  # error: no-graph
      + prediction = y
        loss = prediction.square().mean()
        loss.backward()
    """)


def test_a_forward_under_no_grad():
    check("""
        #- use training
      - with torch.no_grad():  # error: no-graph
      + with torch.enable_grad():
            y = model(x)
        y.sum().backward()
    """)


def test_recording_left_switched_off():
    check("""
        #- use training
        torch.set_grad_enabled(False)  # error: no-graph
        print(model(x))
      + torch.set_grad_enabled(True)
        model(x).sum().backward()
    """)


def test_a_tensor_that_never_had_a_graph():
    check("""
      - x = torch.ones(3)
      + x = torch.ones(3, requires_grad=True)
        (x * x).sum().backward()  # error: no-graph
    """)


def test_one_term_without_a_graph_is_enough():
    check("""
        #- use training
        (model(x).sum() + model(x).detach().sum()).backward()
    """)


def test_an_input_reshaped_after_the_forward():
    check("""
        #- use leaves
        y = a.sin().sum()
      - torch.autograd.grad(y, a.view(-1))  # error: unused-grad-input
      + slope = torch.autograd.grad(y, a)[0].view(-1)
    """)


def test_an_input_that_the_output_does_not_use():
    check("""
        #- use leaves
      - torch.autograd.grad(a.sin().sum(), [a, b])  # error: unused-grad-input
      + torch.autograd.grad(a.sin().sum(), [a, b], allow_unused=True)
    """)


@pytest.mark.parametrize(
    ("several", "single"),
    [
        ("y.backward()", "y.backward(torch.ones_like(y))"),
        ("y.sum(dim=1).backward()", "y.sum(dim=(0, 1)).backward()"),
        ("y[0].backward()", "y[:1, :1].backward()"),
        ("y.mean(0, keepdim=True).backward()", "y.mean(0, keepdim=True).mean(1).backward()"),
        ("F.mse_loss(y, x, reduction='none').backward()", "F.mse_loss(y, x).backward()"),
        ("torch.autograd.grad(y, model[0].bias)", "torch.autograd.grad(y, model[0].bias, x)"),
    ],
)
def test_backward_from_several_values(several, single):
    check(f"""
        #- use training
        y = model(x)
      - {several}  # error: non-scalar-backward
      + {single}
    """)


@pytest.mark.parametrize(
    ("refused", "accepted"),
    [
        ("y.cpu().numpy()", "y.detach().cpu().numpy()"),
        ("y.numpy()", "y.numpy(force=True)"),
        ("numpy.asarray(y)", "numpy.asarray(y.tolist())"),
        ("y.max(1)[0].numpy()", "y.max(1)[1].numpy()"),
        ("torch.add(y, 1, out=x)", "torch.add(y.detach(), 1, out=x)"),
    ],
)
def test_leaving_autograd(refused, accepted):
    check(f"""
        import numpy
        #- use training
        y = model(x)
      - result = {refused}  # error: needs-detach
      + result = {accepted}
    """)


def test_optimizing_a_converted_tensor():
    check("""
      - weight = torch.ones(3, requires_grad=True).double()  # error: not-a-leaf
      + weight = nn.Parameter(torch.ones(3, requires_grad=True).double())
        torch.optim.SGD([weight], lr=0.1)
    """)


def test_copying_a_module_that_keeps_an_activation():
    check("""
        import copy
        #- use training
      - model.latest = model(x)  # error: not-a-leaf
      + model.latest = model(x).detach()
        best = copy.deepcopy(model)
    """)


def test_a_cache_first_filled_during_validation():
    check("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.scale = nn.Linear(4, 4), None
            def forward(self, x):
                if self.scale is None:
                    self.scale = torch.ones(4)  # error: inference-tensor
                return self.layer(x) * self.scale
        net = Net()
      - with torch.inference_mode():
      + with torch.no_grad():
            net(torch.rand(2, 4))
        net(torch.rand(2, 4)).sum().backward()
    """)


def test_writing_an_inference_tensor():
    check("""
        with torch.inference_mode():
            total = torch.zeros(3)  # error: inference-tensor
      - total += 1
      + total = total + 1
    """)


@pytest.mark.parametrize(
    "function",
    ["log", "log2", "log10", "exp", "sqrt", "abs", "isnan", "var", "min", "argmax", "hstack"],
)
def test_numpy_converts_a_list_of_losses(function):
    check(f"""
        import numpy
        #- use leaves
      - losses = [a.sum(), b.sum()]
      + losses = [a.sum().item(), b.sum().item()]
        numpy.{function}(losses)  # error: needs-detach
    """)


def test_an_optimizer_of_ones_own_is_blamed_where_it_is_asked_to_step():
    check("""
        #- use training
        class Descent(torch.optim.Optimizer):
            @torch.no_grad()
            def step(self):
                for weight in self.param_groups[0]["params"]:
                    weight.sub_(0.1 * weight.grad)
        descent = Descent(model.parameters(), {})
        loss = model(x).sum()
        loss.backward(retain_graph=True)
        descent.step()  # error: saved-tensor-modified
        loss.backward()
    """)
