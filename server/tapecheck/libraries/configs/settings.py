"""From a file's tree to the values that a program gets, each of which a further run may change."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Option, SingleCount, Unknown, Value, ZeroOption
from tapecheck.libraries.configs.gap_kinds import UNREAD_CONFIGURATION
from tapecheck.libraries.configs.state import Setting
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.configuration.documents import Document, Node, Scalar, Unread
from tapecheck.source.text import Span

GIVEN = "given"  # the answer of the flip that replaces a `None`
VALUES_A_STEP = 2
# What is longer is data, such as a vocabulary, and a loop over it would only use up steps.
MOST_KEYS = 256
MOST_LISTED_SETTINGS = 64


def changeable(vm: Machine, label: str, default: Value) -> Value:
    """A declared default. A condition that hangs on it suggests a run with another value.

    A switch or a `None` is an unknown that is already settled, as only that can carry its flip.
    """
    if isinstance(default, str):
        option = Option(vm.chooser.option(label, default))
        option.flag = label
        return option
    if isinstance(default, float) and default == 0:
        zero = ZeroOption()
        zero.flag = label
        return vm.chooser.option(label, zero)
    if type(default) is int and default == 1:
        one = SingleCount(1)
        one.flag = label
        return vm.chooser.option(label, one)
    if not (default is None or isinstance(default, bool)):
        return default
    value, result = vm.chooser.option(label, default), Unknown()
    result.decided_by = Flip(None, label, GIVEN if default is None else not default)
    result.answer = bool(value)
    if value != GIVEN:
        result.value = result.prior = value
    return result


def value_of(vm: Machine, document: Document, unseen: tuple[str, ...] = ()) -> Value:
    """`unseen` are the words that the program replaced in the text before it parsed it."""
    conversion = _Conversion(vm, document, unseen)
    result = conversion.value(document.root, ())
    vm.tick(conversion.count // VALUES_A_STEP)
    return result


class _Conversion:
    def __init__(self, vm: Machine, document: Document, unseen: tuple[str, ...]) -> None:
        self.vm = vm
        self.source = document.source
        self.unseen = unseen
        self.state = runtime(vm).configurations
        self.file = self.state.name_of(self.source.path)
        self.count = 0

    def value(self, node: Node, keys: tuple[Scalar, ...] | None) -> Value:
        """`keys` is None within a list, which is data."""
        vm, content = self.vm, node.content
        self.count += 1
        if isinstance(content, Unread):
            return vm.unknown(UNREAD_CONFIGURATION, f"in {self.file}, {content.cause}")
        if isinstance(content, dict) and len(content) > MOST_KEYS:
            vm.gap(gaps.DETAIL_LIMIT, f"{MOST_KEYS} keys in a configuration's mapping")
            return Dict(absent=None)
        if isinstance(content, (list, tuple)) and len(content) > MOST_LISTED_SETTINGS:
            vm.gap(gaps.DETAIL_LIMIT, f"{MOST_LISTED_SETTINGS} items in a configuration's list")
            return List([self.value(content[0], None)], len(content) - 1)
        if isinstance(content, dict):
            return Dict(
                {
                    key: self.value(each, None if keys is None else (*keys, key))
                    for key, each in content.items()
                }
            )
        if isinstance(content, (list, tuple)):
            items = [self.value(each, None) for each in content]
            return List(items) if isinstance(content, list) else tuple(items)
        if isinstance(content, str) and any(word in content for word in self.unseen):
            return Unknown()
        if not keys or not self.source.path.is_absolute():
            return bounded(vm, content)
        key = ".".join(map(str, keys))
        label = f"{key} in {self.file}"
        self.state.settings[label] = Setting(key, self.file, Span(self.source, *node[1:]))
        return changeable(vm, label, bounded(vm, content))
