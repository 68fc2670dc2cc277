"""Containers, buffers, hooks, modes and wrappers of `nn.Module`."""

import pytest
import torch
from torch.testing._internal.distributed.fake_pg import FakeStore

from snippets import check


def test_sequential_from_a_list():
    check("""
        layers = []
        for _ in range(3):
            layers += [nn.Linear(4, 4), nn.ReLU()]
      - layers.append(nn.Dropout(0.5, inplace=True))  # error: saved-tensor-modified
      + layers.append(nn.Dropout(0.5))
        nn.Sequential(*layers)(torch.rand(2, 4)).sum().backward()
    """)


def test_sequential_from_names():
    check("""
        from collections import OrderedDict
        net = nn.Sequential(OrderedDict(first=nn.Linear(4, 4), squash=nn.Sigmoid()))
      + net.add_module("second", nn.Linear(4, 4))
        net.add_module("last", nn.ReLU(True))  # error: saved-tensor-modified
        net(torch.rand(2, 4)).sum().backward()
    """)


def test_a_slice_of_a_sequential():
    check("""
        #- use training
      - y = model[:2](x)
      + y = model[:1](x)
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_module_list():
    check("""
        class Net(nn.Module):
            def __init__(self, depth):
                super().__init__()
                self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(depth)])
            def forward(self, x):
                for layer in self.layers:
      -             x += layer(x)  # error: saved-tensor-modified
      +             x = x + layer(x)
                return x
        Net(3)(torch.rand(2, 4)).sum().backward()
    """)


def test_module_dict():
    check("""
        heads = nn.ModuleDict({"score": nn.Linear(4, 4)})
        heads["chance"] = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())
        outputs = {name: head(torch.rand(2, 4)) for name, head in heads.items()}
      - outputs["chance"] *= 2  # error: saved-tensor-modified
      + outputs["score"] *= 2
        sum(outputs.values()).sum().backward()
    """)


def test_parameter_list():
    check("""
        weights = nn.ParameterList(nn.Parameter(torch.ones(3)) for _ in range(2))
        optimizer = torch.optim.SGD(weights.parameters(), lr=0.1)
        product = (weights[0] * weights[1]).sum()
        weights[0].sum().backward()
      - optimizer.step()  # error: saved-tensor-modified
        product.backward()
      + optimizer.step()
    """)


def test_a_buffer_that_takes_in_a_graph():
    check("""
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.register_buffer("mean", torch.zeros(4))
            def forward(self, x):
                y = self.layer(x)
      -         self.mean = 0.9 * self.mean + 0.1 * y.mean(0)  # error: backward-twice
      +         self.mean = 0.9 * self.mean + 0.1 * y.mean(0).detach()
                return y - self.mean
        net = Centre()
        for batch in torch.rand(3, 2, 4):
            net(batch).sum().backward()
    """)


def test_a_queue_written_before_the_backward():
    check("""
        class Contrast(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.register_buffer("queue", torch.rand(8, 4))
            def forward(self, x):
                y = self.layer(x)
      -         scores = y @ self.queue.T
      +         scores = y @ self.queue.clone().T
                self.queue[:2] = y.detach()  # error: saved-tensor-modified
                return scores
        Contrast()(torch.rand(2, 4)).sum().backward()
    """)


def test_a_forward_hook_that_writes():
    check("""
        #- use training
        def silence(module, inputs, output):
            output[:, 0] = 0  # error: saved-tensor-modified
      - model[1].register_forward_hook(silence)
      + model[0].register_forward_hook(silence)
        model(x).sum().backward()
    """)


def test_a_hook_that_is_removed():
    check("""
        #- use training
        def silence(module, inputs, output):
            output[:, 0] = 0  # error: saved-tensor-modified
        handle = model[1].register_forward_hook(silence)
      + handle.remove()
        model(x).sum().backward()
    """)


def test_a_hook_that_replaces_the_output():
    check("""
        #- use training
      + model[1].register_forward_hook(lambda module, inputs, output: output.clone())
        y = model[1](model[0](x))
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_a_pre_hook_that_replaces_the_input():
    check("""
        #- use leaves
        layer = nn.ReLU(inplace=True)  # error: saved-tensor-modified
      + layer.register_forward_pre_hook(lambda module, inputs: (inputs[0].clone(),))
        layer(a.exp()).sum().backward()
    """)


def test_features_that_a_hook_collects():
    check("""
        #- use training
        features = []
        def keep(module, inputs, output):
            features.append(output)  # error: backward-twice
        model[1].register_forward_hook(keep)
        for batch in batches:
      +     features.clear()
            (model(batch).sum() + features[0].sum()).backward()
    """)


@pytest.mark.parametrize(
    "freezing",
    [
        "encoder.requires_grad_(False)",
        "for p in encoder.parameters(): p.requires_grad = False",
        "for name, p in encoder.named_parameters(): p.requires_grad_('head' in name)",
        "encoder.apply(lambda module: module.requires_grad_(False))",
    ],
)
def test_features_of_a_frozen_encoder(freezing):
    check(f"""
        #- use training
        encoder = nn.Linear(4, 4)
      - encoder.eval()
      + {freezing}
        features = encoder(x)  # error: backward-twice
        for epoch in range(3):
            optimizer.zero_grad()
            model(features).sum().backward()
            optimizer.step()
    """)


def test_freezing_everything():
    check("""
        #- use training
        for parameter in model.parameters():
            parameter.requires_grad = False  # error: no-graph
      + model[2] = nn.Linear(4, 2)
        model(x).sum().backward()
    """)


def test_unfreezing_by_name():
    check("""
        #- use training
        model.requires_grad_(False)
        for name, parameter in model.named_parameters():
            if name.startswith("2."):
                parameter.requires_grad = True
        model(x).sum().backward()
    """)


def test_train_and_eval_reach_the_children():
    check("""
        net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout())
        net.eval()
      + net.train()
        y = net(torch.rand(2, 4))
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_a_write_only_in_evaluation():
    check("""
        class Net(nn.Linear):
            def forward(self, x):
                y = super().forward(x).sigmoid()
                if not self.training:
                    y[y < 0.5] = 0
                return y
        net = Net(4, 4)
        net(torch.rand(2, 4)).sum().backward()
        net.eval()
        with torch.no_grad():
            net(torch.rand(2, 4))
    """)


def test_parameter_groups():
    check("""
        #- use gan
        optimizer = torch.optim.Adam([
            {"params": generator.parameters(), "lr": 0.1},
      -     {"params": critic.parameters()},
        ])
        pending = critic(batches[0]).sum()
        critic(generator(batches[1])).sum().backward()
        optimizer.step()  # error: saved-tensor-modified
        pending.backward()
    """)


def test_a_parameter_group_added_later():
    check("""
        #- use gan
      - generator_optimizer.add_param_group({"params": critic.parameters()})
        pending = critic(batches[0]).sum()
        critic(generator(batches[1])).sum().backward()
        generator_optimizer.step()  # error: saved-tensor-modified
        pending.backward()
    """)


@pytest.mark.parametrize(
    "wrapped",
    [
        "nn.DataParallel(net)",
        "nn.DataParallel(net).module",
        "torch.compile(net, disable=True)",
        "net.to(torch.device('cpu')).train()",
    ],
)
def test_wrappers(wrapped):
    check(f"""
        net = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        wrapped = {wrapped}
        y = wrapped(torch.rand(2, 4))
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        y.sum().backward()
    """)


def test_distributed_data_parallel():
    # One process and a store in memory: the wrapper works, and talks to nobody.

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        check("""
            from torch.nn.parallel import DistributedDataParallel as DDP
            net = DDP(nn.Sequential(nn.Linear(4, 4), nn.Tanh()))
            with net.no_sync():
                y = net(torch.rand(2, 4))
          - y += 1  # error: saved-tensor-modified
          + y = y + 1
            y.sum().backward()
        """)
    finally:
        torch.distributed.destroy_process_group()


def test_a_compiled_forward():
    check("""
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x).tanh()
        net = torch.compile(Net(4, 4), backend="eager")
        loss = net(torch.rand(2, 4)).sum()
      - loss.backward()  # error: backward-twice
      + loss.backward(retain_graph=True)
        loss.backward()
    """)


def test_a_method_of_sequential_on_an_unseen_receiver():
    check(
        """
        nn.Sequential.forward(network, torch.ones(2))
        weight = torch.ones(2, requires_grad=True)
        weight += 1  # error: leaf-modified
        """,
        unseen="import torch\nnetwork = torch.nn.Sequential(torch.nn.Tanh())",
    )
