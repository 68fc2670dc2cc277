"""Whole programs: networks, optimizers, and a loop with one or more losses."""

import itertools
import random
from contextlib import ExitStack

from tests.differential.learning import models
from tests.differential.learning.crossings import call, cross
from tests.differential.writer import Writer

PREAMBLE = """\
import copy
import itertools
import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

device = torch.device('cpu')
scaler = torch.amp.GradScaler('cpu', init_scale=1.0)"""
PROCESS_GROUP = """\
os.environ['GLOO_SOCKET_IFNAME'] = 'lo'
store = torch.distributed.HashStore()
torch.distributed.init_process_group('gloo', store=store, rank=0, world_size=1)"""
LOSSES = (
    *("{x}.square().mean()", "{x}.abs().sum()", "{x}.norm()", "({x} - {y}).pow(2).mean()"),
    *("F.mse_loss({x}, {y})", "F.l1_loss({x}, {y}.detach())", "nn.MSELoss()({x}, {y})"),
    "F.cross_entropy({x}, {y}.argmax(1))",
    "F.cross_entropy({x}, {y}.softmax(1))",
    "F.binary_cross_entropy_with_logits({x}, torch.ones_like({y}))",
    "F.kl_div({x}.log_softmax(1), {y}.softmax(1), reduction='batchmean')",
    "F.cosine_similarity({x}, {y}.detach()).mean()",
    "kl_divergence(Normal({x}, 1.0), Normal({y}, 1.0)).mean()",
    "Categorical(logits={x}).entropy().mean()",
    "(Categorical(logits={x}).log_prob({y}.argmax(1)) * {y}.detach().sum(1)).mean()",
    "({x}.argmax(1) != {y}.argmax(1)).float().mean()",
)
LOSS_CUTS = (
    *("{}.item()", "{}.detach()", "{}.data", "float({})", "torch.tensor({}.item())"),
    *("torch.tensor({}.item(), requires_grad=True)", "{}.detach().requires_grad_()"),
)
PENALTIES = (
    "torch.stack([p.square().sum() for p in {}.parameters()]).norm()",
    "torch.cat([p.view(-1) for p in {}.parameters()]).abs().mean()",
    "torch.cat([p.data.view(-1) for p in {}.parameters()]).abs().mean()",
)


def learning_programs(seed):
    """An endless, repeatable stream."""
    return (program(random.Random(f"{seed}:{number}")) for number in itertools.count())


def program(dice):
    w = Writer(dice)
    is_distributed, home = w.chance(15), w.pick("script", "script", "function", "class")
    owner = "self." if home == "class" else ""
    w.line(is_distributed and PROCESS_GROUP)
    with ExitStack() as blocks:
        if home == "class":
            blocks.enter_context(w.block("class Learner:"))
        with ExitStack() as setting_up:
            if home != "script":
                header = "def __init__(self):" if owner else "def main():"
                (setting_up if owner else blocks).enter_context(w.block(header))
            networks, optimizers = _set_up(w, owner, is_distributed)
        if home == "class":
            blocks.enter_context(w.block("def fit(self):"))
        _loop(w, networks, optimizers, is_distributed)
    w.line({"class": "Learner().fit()", "function": "main()"}.get(home))
    return w.text(PREAMBLE)


def _set_up(w, owner, is_distributed):
    networks = [models.network(w, owner + w.name("net")) for _ in range(w.pick(1, 2, 2, 3))]
    if w.chance(12):
        networks.append(networks[0]._replace(name=owner + w.name("net")))
        w.line(f"{networks[-1].name} = copy.deepcopy({networks[0].name})")
    for _ in range(w.pick(0, 0, 1, 2)):
        models.alter(w, networks)
    if is_distributed:
        name, layers = networks[0]
        options = w.pick("", *[", find_unused_parameters=True"] * 3, ", static_graph=True")
        w.line(f"{name} = DistributedDataParallel({name}{options})")
        networks[0] = models.Network(name, tuple(f".module{layer}" for layer in layers))
    first, *others = networks
    shares = [[first], others] if others and w.chance(55) else [networks]
    if others and w.chance(15):
        shares = w.pick([[first]], [networks, others], [[first], networks])
    optimizers = [models.optimizer(w, owner + w.name("opt"), share) for share in shares]
    if w.chance(25) and (plain := networks[is_distributed:]):
        models.alter(w, plain)
    return networks, optimizers


def _loop(w, networks, optimizers, is_distributed):
    style = w.weighted({"together": 5, "in turn": 4, "alternating": 0.7, "accumulating": 2})
    with w.block(f"for step in range({4 if style == 'accumulating' else w.pick(3, 4)}):"):
        if style == "accumulating":
            _backward(w, _loss(w, networks), networks)
            with w.block(f"if {w.pick('(step + 1) % 2 == 0', 'step % 2 == 1')}:"):
                w.line(*(f"{each}.step()\n{each}.zero_grad()" for each in optimizers))
        elif style == "together":
            if w.chance(10) and not is_distributed:
                with w.block(f"if step == {w.pick(1, 2)}:"):
                    models.freeze(w, w.pick(*networks).name, trains=w.chance(60))
            _phase(w, networks, optimizers)
        elif style == "alternating":
            for header, each in (("if step % 2 == 0:", optimizers[0]), ("else:", optimizers[-1])):
                with w.block(header):
                    _phase(w, networks, [each])
        else:
            for each in optimizers:
                resting = w.chance(20) and not is_distributed and w.pick(*networks).name
                if resting:
                    models.freeze(w, resting)
                _phase(w, networks, [each])
                if resting:
                    models.freeze(w, resting, trains=True)


def _phase(w, networks, optimizers):
    clearing = [_clearing(w, each, networks) for each in optimizers]
    place = w.weighted({"first": 4, "before the backward": 4, "last": 2})
    w.line(*clearing if place == "first" else ())
    terms = _loss(w, networks)
    w.line(*clearing if place == "before the backward" else ())
    if w.chance(8):
        w.line(f"scaler.scale({_total(w, terms)}).backward()")
        w.line(*(f"scaler.step({each})" for each in optimizers), "scaler.update()")
        w.line(*clearing if place == "last" else ())
        return
    _backward(w, terms, networks)
    if w.chance(10):  # as for the real and the fake batch of a critic
        _backward(w, _loss(w, networks), networks)
    net = w.pick(*networks).name
    w.line(w.chance(10) and f"nn.utils.clip_grad_norm_({net}.parameters(), 1.0)")
    w.line(w.chance(4) and f"{net}.zero_grad()")
    w.line(w.chance(4) and f"for p in {net}.parameters():\n    p.grad = None")
    w.line(*(f"{each}.step()" for each in optimizers))
    w.line(*clearing if place == "last" else ())


def _clearing(w, optimizer, networks):
    return w.pick(
        *[f"{optimizer}.zero_grad()"] * 4,
        f"{optimizer}.zero_grad(set_to_none=False)",
        "\n".join(f"{net.name}.zero_grad()" for net in networks),
    )


def _loss(w, networks):
    """The names of its terms."""
    w.tensors, data = [], w.name("x")
    w.line(f"{data} = torch.randn({w.rows}{w.pick(*[''] * 9, ', requires_grad=True')})")
    x = data = w.declare(data, w.rows)
    order = w.dice.sample(networks, len(networks))
    for net in order + order[: w.chance(15)]:
        if x is data or not w.chance(10):
            x = call(w, net.name, w.pick(x, x, x, data))
        if w.chance(35):
            x = cross(w, x)
    terms = [w.name("term") for _ in range(w.pick(1, 2, 2, 3))]
    for term in terms:
        value = w.pick(*LOSSES).format(x=x, y=w.pick(data, w.tensor()))
        if term != terms[0]:
            value = w.pick(*PENALTIES).format(order[0].name) if w.chance(15) else value
            value = _slope_penalty(w, order[0].name) if w.chance(5) else value
            value = w.pick(*LOSS_CUTS).format(value) if w.chance(30) else value
        w.line(f"{term} = {value}")
        x = w.pick(*w.tensors[1:])
    return terms


def _slope_penalty(w, net):
    point, slope = w.name("point"), w.name("slope")
    w.line(f"{point} = torch.randn({w.rows}, requires_grad=True)")
    graph = w.pick(", create_graph=True", ", create_graph=True", "")
    w.line(f"{slope} = torch.autograd.grad({net}({point}).sum(), {point}{graph})[0]")
    return f"({slope}.norm(dim=1) - 1).square().mean()"


def _total(w, terms):
    loss, weighed = w.name("loss"), [w.pick("{}", "{}", "0.5 * {}", "{} / 2") for _ in terms]
    parts = [form.format(term) for form, term in zip(weighed, terms, strict=True)]
    forms = {
        f"{loss} = {w.pick(' + ', ' + ', ' - ').join(parts)}": 6,
        f"{loss} = sum([{', '.join(parts)}])": 1,
        "\n".join([f"{loss} = 0", *(f"{loss} += {part}" for part in parts)]): 1.5,
    }
    w.line(w.weighted(forms))
    return loss


def _backward(w, terms, networks):
    loss, chosen = _total(w, terms), w.pick(*networks).name
    trainable = f"[p for p in {chosen}.parameters() if p.requires_grad]"
    calls = {f"{loss}.backward()": 10, f"({loss} / 2).backward()": 1}
    calls[f"torch.autograd.backward([{loss}])"] = 0.5
    calls[f"{loss}.backward(inputs={trainable})"] = 0.7
    w.line(w.weighted(calls))
