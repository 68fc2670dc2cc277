"""The text of a program being generated, and the tensors and layers in scope, with their shapes."""

import itertools
import random
from contextlib import contextmanager
from typing import NamedTuple

IMPORTS = """\
import copy
from collections import deque

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
"""


class Term(NamedTuple):
    """An expression whose value is a tensor of floats."""

    text: str
    shape: tuple[int, ...]

    def __str__(self):
        return self.text


class Writer:
    def __init__(self, dice: random.Random):
        self.dice = dice
        self.batch, self.width = self.pick(2, 3, 4), self.pick(4, 6)
        self.rows = (self.batch, self.width)  # the shape that layers take and return
        self.risk = self.pick(3, 8, 15, 30)  # the chance, in percent, of each careless choice
        self.lines = []
        self.definitions = []  # functions and classes, which go above the lines
        self.tensors = []  # places that may be read, written and assigned
        self.layers = []  # callables from `rows` to `rows`
        self.counters = []  # integer variables, each with the number of values that it takes
        self._indent = 0
        self._numbers = itertools.count(1)

    def pick(self, *options):
        return self.dice.choice(options)

    def weighted(self, weights):
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def chance(self, percent):
        return self.dice.randrange(100) < percent

    def slips(self):
        return self.chance(self.risk)

    def either(self, careful, careless):
        return careless if self.slips() else careful

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def line(self, *texts):
        for text in filter(None, texts):
            self.lines += ["    " * self._indent + part for part in text.split("\n")]

    def bind(self, term, stem="h"):
        return self.assign(self.name(stem), term)

    def assign(self, place, term):
        self.line(f"{place} = {term}")
        return self.declare(place, term.shape)

    def declare(self, place, shape):
        """A place keeps its shape for good, so that any round of a loop may follow any other."""
        tensor = Term(place, shape)
        self.tensors = [*(other for other in self.tensors if other != tensor), tensor]
        return tensor

    def tensor(self, shape=None):
        """A tensor in scope, most often a recent one; None if none has this shape."""
        fitting = [tensor for tensor in self.tensors if shape in (None, tensor.shape)]
        if not fitting:
            return None
        return self.dice.choice(fitting[-2:] if self.chance(60) else fitting)

    @contextmanager
    def block(self, header, *, always_runs=False, counter=None):
        tensors, counters, layers = self.tensors, self.counters, self.layers
        self.counters = [*counters, counter] if counter else counters
        self.line(header)
        self._indent += 1
        yield
        self._indent -= 1
        self.counters, self.layers = counters, layers
        if not always_runs:
            self.tensors = tensors

    @contextmanager
    def definition(self, header):
        """A function or class at the top of the file, which sees none of the current scope."""
        outer = self.lines, self._indent, self.tensors, self.layers, self.counters
        self.lines, self._indent, self.tensors, self.layers, self.counters = [], 0, [], [], []
        with self.block(header):
            yield
        self.definitions.append("\n".join(self.lines))
        self.lines, self._indent, self.tensors, self.layers, self.counters = outer

    def text(self, preamble=IMPORTS):
        return "\n\n\n".join([preamble.rstrip(), *self.definitions, "\n".join(self.lines)]) + "\n"
