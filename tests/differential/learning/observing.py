"""What each backward of a program reaches under real PyTorch, and which steps apply that."""

import sys
from collections import ChainMap
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import nn
from torch.autograd.function import BackwardCFunction, Function
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from tests import oracle


class Weight(NamedTuple):
    """A leaf, which compares by identity."""

    number: int
    name: str


@dataclass
class Call:
    """One backward."""

    line: int
    names: ChainMap  # the variables there, and those of the callers
    trainable: set[Weight]
    value: list  # of the loss
    is_restricted: bool = False  # to some `inputs`
    reached: set[Weight] = field(default_factory=set)
    terms: dict[str, set[Weight]] = field(default_factory=dict)
    stepped: set[Weight] = field(default_factory=set)  # held by the optimizers that step next
    applied: dict[int, set[Weight]] = field(default_factory=dict)  # by the line of the step


class Observer:
    def __init__(self, path, terms):
        """`terms` has, by the line of a backward, expressions to differentiate one by one."""
        self._path, self._terms = str(path), terms
        self.calls = []
        self.held, self.changed = set(), set()  # by any step
        self._weights = {}  # each with its tensor, whose `id` thus stays its own
        self._shares = {}  # the calls whose gradients are in a weight's `.grad`, with that tensor
        self._versions = []
        self._is_nested = False
        self._backward, self._zero = torch.autograd.backward, torch.Tensor.zero_

    def run(self):
        with ExitStack() as stack:
            stack.enter_context(patch("torch.autograd.backward", self._on_backward))
            stack.enter_context(patch("torch.Tensor.zero_", lambda tensor: self._on_zero(tensor)))
            stack.enter_context(register_optimizer_step_pre_hook(self._before_step))
            stack.enter_context(register_optimizer_step_post_hook(self._after_step))
            if self._terms:
                stack.enter_context(patch("torch.nn.parallel.DistributedDataParallel", _Wrapper))
            return oracle.run(self._path)

    def weight(self, tensor, name=""):
        return self._weights.setdefault(id(tensor), (Weight(id(tensor), name), tensor))[0]

    def _frames(self):
        frame = sys._getframe()
        while frame := frame.f_back:
            if frame.f_code.co_filename == self._path:
                yield frame

    def _on_backward(self, *args, **kwargs):
        if self._is_nested:
            return self._backward(*args, **kwargs)
        frames = list(self._frames())
        names = ChainMap(*(dict(frame.f_locals) for frame in frames))
        leaves = {self.weight(leaf, name): leaf for name, leaf in leaves_in(names)}
        roots = args[0] if isinstance(args[0], list) else args[:1]
        call = Call(frames[0].f_lineno, names, set(leaves), [root.tolist() for root in roots])
        call.is_restricted = kwargs.get("inputs") is not None
        self.calls.append(call)
        for text in self._terms.get(call.line, ()):
            term = eval(text, {}, names)
            call.terms[text] = set()
            if isinstance(term, torch.Tensor) and term.requires_grad:
                call.terms[text] = self._reached(leaves, term.sum(), retain_graph=True)
        call.reached = self._reached(leaves, *args, **kwargs)
        for weight in call.reached:
            self._shares[weight] = leaves[weight].grad, [*self._held(weight), (call, set())]
        return self._after_backward(call)

    def _after_backward(self, call):
        pass

    def _reached(self, leaves, *args, **kwargs):
        reached = set()

        def note(weight):
            return lambda gradient: None if gradient is None else reached.add(weight)

        with ExitStack() as stack:
            for weight, leaf in leaves.items():
                stack.enter_context(leaf.register_hook(note(weight)))
            stack.enter_context(patch.object(self, "_is_nested", True))
            self._backward(*args, **kwargs)
        return reached

    def _held(self, weight):
        """The calls with a share in its gradient, each with the optimizers that have applied it."""
        gradient, calls = self._shares.get(weight, (None, []))
        return calls if gradient is self._weights[weight.number][1].grad else []

    def _on_zero(self, tensor):
        self._shares = {w: share for w, share in self._shares.items() if share[0] is not tensor}
        return self._zero(tensor)

    def _before_step(self, optimizer, *_):
        self._versions = [(p, p._version) for g in optimizer.param_groups for p in g["params"]]

    def _after_step(self, optimizer, *_):
        line, held = next(self._frames()).f_lineno, {self.weight(p) for p, _ in self._versions}
        self.held |= held
        for call in self.calls[-1:]:
            call.stepped |= held
        for weight in (self.weight(p) for p, version in self._versions if p._version != version):
            self.changed.add(weight)
            for call, appliers in self._held(weight):
                if optimizer not in appliers:
                    appliers.add(optimizer)
                    call.applied.setdefault(line, set()).add(weight)


class _Disturber(Observer):
    def __init__(self, path, line, names):
        super().__init__(path, {})
        self._line, self._names = line, names

    def _before_step(self, optimizer, *_):
        for weight in (p for group in optimizer.param_groups for p in group["params"]):
            weight.grad = None

    def _after_backward(self, call):
        dice = torch.Generator().manual_seed(len(self.calls))
        for name in self._names if call.line == self._line else ():
            for weight in tensors_of(eval(name, {}, call.names)):
                if self.weight(weight) in call.trainable:
                    weight.data = 3 * torch.randn(weight.shape, generator=dice).to(weight)


def affect_the_loss(path, line, names):
    """Whether other numbers in these weights change the loss of that line, while nothing learns."""
    runs = [_Disturber(path, line, disturbed) for disturbed in ((), names)]
    for each in runs:
        each.run()
    first, second = ([call.value for call in each.calls if call.line == line] for each in runs)
    return repr(first[: len(second)]) != repr(second)


def tensors_of(value):
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_of(item)]
    if isinstance(value, torch.Tensor):
        return [value if value.is_leaf else _leaf_behind(value.grad_fn)]
    return list(value.parameters())


def _leaf_behind(node):
    return _leaf_behind(node.next_functions[0][0]) if node.next_functions else node.variable


@contextmanager
def without_made_up_zeros():
    """Behind a custom `Function` or a reentrant checkpoint that no gradient comes to, PyTorch
    goes on with zeros. Here it stops, as it does at any other node."""
    forward, backward = Function.apply.__func__, BackwardCFunction.apply

    def apply(cls, *args, **kwargs):
        result = forward(cls, *args, **kwargs)
        if isinstance(result, torch.Tensor) and isinstance(result.grad_fn, BackwardCFunction):
            result.grad_fn.set_materialize_grads(False)
        return result

    def apply_backward(context, *gradients):
        if all(gradient is None for gradient in gradients):
            return (None,) * len(context.needs_input_grad)
        return backward(context, *gradients)

    with (
        patch.object(Function, "apply", classmethod(apply)),
        patch.object(BackwardCFunction, "apply", apply_backward),
    ):
        yield


class _Wrapper(nn.Module):
    """Stands for DDP while terms are differentiated one by one, which its reducer forbids."""

    def __init__(self, module, **options):
        super().__init__()
        self.module = module

    def forward(self, *args):
        return self.module(*args)


def leaves_in(names):
    """Those that need gradients and that an expression can reach, each with a short one."""
    queue, seen = [(n, v) for n, v in names.items() if not n.startswith("__")], set()
    for name, value in queue:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor):
            if value.is_leaf and value.requires_grad:
                yield name, value
        elif isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            queue += [(f"{name}[{key!r}]", item) for key, item in items]
        elif isinstance(value, nn.Module):
            plain = {key: item for key, item in vars(value).items() if not key.startswith("_")}
            members = {**value._parameters, **value._modules, **plain}
            kept = {k: tensors_of(v)[0] if torch.is_tensor(v) else v for k, v in members.items()}
            queue += [(f"{name}.{key}", item) for key, item in kept.items()]
        elif type(value).__module__ == "__main__":
            queue += [(f"{name}.{key}", item) for key, item in vars(value).items()]
