"""What a finding about learning says is true under PyTorch."""

import re
from contextlib import suppress
from itertools import product

from torch import nn

from tapecheck.checks.findings import Severity
from tests.differential.learning.observing import (
    Observer,
    leaves_in,
    tensors_of,
    without_made_up_zeros,
)
from tests.oracle import EXCEPTION_RULES


def false_claim(finding, path):
    """What PyTorch does instead, if anything."""
    if finding.rule in EXCEPTION_RULES and finding.severity is not Severity.INFO:
        return "the program runs"
    if (check := CHECKS.get(finding.rule)) is None:
        return None
    with without_made_up_zeros():
        return check(finding, path)


def _blocked(finding, path):
    observer, reached = _observed(path)
    if partly := re.search("never reaches (.+), which only the other", finding.message):
        is_true = all(any(w & reached for w in each) for _, each in _named(partly[1], observer))
        return not is_true and "no term trains them"
    for name, meanings in _named(finding.message.partition(" feed")[0], observer):
        if not any(weights & observer.held and not weights & reached for weights in meanings):
            return f"{name} gets gradients, or no optimizer holds it"
    return None


def _untrained(finding, path):
    observer, reached = _observed(path)
    for name, meanings in _named(finding.message.partition(" never learn")[0], observer):
        if not any(weights & reached and not weights & observer.changed for weights in meanings):
            return f"a step changes {name}, or no loss reaches it"
    return None


def _dead(finding, path):
    """One of the terms that have been added by then reaches nothing that an optimizer holds."""
    added, backward = (_line(finding, label) for label in ("adds it", "gets no gradient"))
    lines = path.read_text(encoding="utf-8").split("\n")[:added]
    total = lines[-1].split()[0]
    terms = re.findall(r"term\d+", " ".join(line for line in lines if total in line.split()))
    (observer := Observer(path, {backward: terms})).run()
    calls = [call for call in observer.calls if call.line == backward]
    is_true = any(all(not call.terms[term] & observer.held for call in calls) for term in terms)
    return not is_true and f"each of {terms} trains something"


def _line(finding, label):
    places = [place for place in finding.related if place.label.startswith(label)]
    return (places or [finding.culprit])[0].span.position.line


def _observed(path):
    (observer := Observer(path, {})).run()
    return observer, set().union(*(call.reached for call in observer.calls))


def _named(subject, observer):
    """Each name with the weights that it may mean, since `self` may be any module."""
    names = observer.calls[-1].names
    values = [*names.values(), *(vars(names["self"]).values() if "self" in names else ())]
    modules = [part for value in values if isinstance(value, nn.Module) for part in value.modules()]
    scopes = [names, *({"self": module, type(module).__name__: module} for module in modules)]
    trainable = set().union(*(call.trainable for call in observer.calls))
    for part, name in re.findall("(part of |in )?`(.+?)`", subject):
        meanings = []
        unwrapped = re.sub(r"net\d+", r"\g<0>.module", name)  # as it was named before DDP took it
        for expression, scope in product((name, unwrapped), scopes):
            with suppress(NameError, AttributeError, LookupError, TypeError):
                value = eval(expression, {}, scope)
                parts = [leaf for _, leaf in leaves_in({name: value})] if part else [value]
                meanings += (trainable & set(map(observer.weight, tensors_of(p))) for p in parts)
        # The call that makes a weight, and a variable of `forward`, cannot be looked up.
        if "(" not in name and not re.fullmatch(r"h\d+", name):
            yield name, meanings


CHECKS = {
    "blocked-gradient": _blocked,
    "dead-loss-term": _dead,
    "untrained-parameter": _untrained,
}
