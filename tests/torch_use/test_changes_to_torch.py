"""Working programs that change torch itself, or that hang on how long an object lives."""

import pytest
import torch

from snippets import check, check_no_error


@pytest.fixture(autouse=True)
def torch_as_it_was(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "backward", torch.Tensor.backward)
    yield
    torch.set_grad_enabled(True)
    torch.set_autocast_enabled("cpu", False)


@pytest.mark.parametrize(
    "snippet",
    [
        """
        import functools
        torch.Tensor.backward = functools.partialmethod(torch.Tensor.backward, retain_graph=True)
        loss = torch.rand(2, requires_grad=True).exp().sum()
        loss.backward()
        loss.backward()
        """,
        """
        class Detaching(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                is_numpy = function is torch.Tensor.numpy
                return function(args[0].detach()) if is_numpy else function(*args, **kwargs or {})
        with Detaching():
            y = torch.rand(2, requires_grad=True).exp()
            y.sum().backward()
            y.numpy()
        """,
        """
        handle = nn.modules.module.register_module_forward_hook(lambda m, i, out: out.clone())
        nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.ReLU(True))(torch.rand(2)).sum().backward()
        handle.remove()
        """,
        """
        torch.set_autocast_enabled("cpu", True)
        h = nn.Linear(2, 2)(torch.rand(3, 2)).tanh()
        h.float().add_(1).sum().backward()
        """,
        """
        import evaluation_only
        w = torch.rand(2, requires_grad=True)
        w += 1
        #- file evaluation_only.py
        torch.set_grad_enabled(False)
        """,
        """
        import logging
        history = []
        class Keeping(logging.Handler):
            def emit(self, record):
                history.append(history[-1].detach())
        logger = logging.Logger("fit")
        logger.addHandler(Keeping())
        history.append(torch.rand(2, requires_grad=True).exp())
        logger.warning("done")
        history[-1].numpy()
        """,
    ],
)
def test_a_change_that_we_cannot_follow_leaves_no_error(snippet):
    check_no_error(snippet)


@pytest.mark.parametrize("taking", ["x = next(batches())", "for x in batches(): break"])
def test_a_generator_that_is_dropped_leaves_its_block(taking):
    check(f"""
        def batches():
            with torch.no_grad():
                yield torch.rand(2)
                yield torch.rand(2)
        {taking}
        nn.Linear(2, 1)(x).sum().backward()
    """)


@pytest.mark.parametrize(
    "snippet",
    [
        """
        import weakref
        cache, w = weakref.WeakValueDictionary(), torch.rand(2, requires_grad=True)
        def train():
            if "scale" not in cache:
                cache["scale"] = scale = w.exp()
            (cache["scale"] * w.detach()).sum().backward()
        train()
        train()
        """,
        """
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, by):
                ctx.save_for_backward(x)
                return x * by
            @staticmethod
            def backward(ctx, grad):
                return grad, (ctx.saved_tensors[0] * grad if ctx.needs_input_grad[1] else None)
        x = torch.rand(2, requires_grad=True) + 1
        y = Scale.apply(x, torch.ones(2))
        x += 1
        y.sum().backward()
        """,
        """
        (torch.rand(2, requires_grad=True) * 9).type("torch.LongTensor").numpy()
        """,
        """
        y = torch.rand(3, requires_grad=True)
        F.mse_loss(y, torch.ones(3), reduce=True, reduction="none").backward()
        """,
        """
        head = nn.Linear(4, 3, bias=False)
        head.weight = nn.Parameter(head.weight[:1].detach())
        head(torch.rand(4)).backward()
        """,
        """
        import copy
        class Record:
            def __getstate__(self):
                return {"loss": self.loss.detach()}
        record = Record()
        record.loss = torch.rand(2, requires_grad=True).exp()
        copy.copy(record).loss.numpy()
        """,
        """
        total = torch.zeros(2)
        torch._foreach_add_([total], [torch.rand(2, requires_grad=True)])
        total.sum().backward()
        """,
        """
        z = torch.rand(2, dtype=torch.cfloat, requires_grad=True)
        z.conj().resolve_conj().mul_(2).abs().sum().backward()
        """,
        """
        model = nn.Linear(2, 1).requires_grad_(False)
        for epoch in range(300):
            if epoch**2 == 40_000:
                model.requires_grad_(True)
            if epoch > 250:
                model(torch.rand(2)).sum().backward()
        """,
    ],
)
def test_what_the_plain_case_does_not_show(snippet):
    check_no_error(snippet)
