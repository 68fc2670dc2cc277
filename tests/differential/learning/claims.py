"""What a finding about learning says is true under PyTorch."""

import re
from contextlib import suppress

from torch import nn

from tests.differential.learning.observing import Observer, tensors_of, without_made_up_zeros


def false_claim(finding, path):
    """What PyTorch does instead, if anything."""
    if (check := CHECKS.get(finding.rule)) is None:
        return None
    with without_made_up_zeros():
        return check(finding, path)


def _blocked(finding, path):
    weights, reached, observer = _subject(finding, " feed", path)
    if not weights & observer.held:
        return "no optimizer holds them"
    return weights & reached and "they get gradients"


def _untrained(finding, path):
    weights, reached, observer = _subject(finding, " never learn", path)
    if not weights & reached:
        return "no loss reaches them"
    return weights & observer.changed and "a step changes them"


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


def _subject(finding, verb, path):
    """The weights that the message names, and all that get a gradient."""
    (observer := Observer(path, {})).run()
    weights = set()
    for name in re.findall("`(.+?)`", finding.message.partition(verb)[0]):
        for call in observer.calls:
            tensors = tensors_of(_meaning(name, call.names, finding.culprit.span))
            weights |= {observer.weight(tensor) for tensor in tensors if tensor.requires_grad}
    return weights, set().union(*(call.reached for call in observer.calls)), observer


def _meaning(name, names, culprit):
    """Within a network's class, `self` is one of its instances."""
    classes = re.findall(r"class (\w+)", culprit.source.text[: culprit.start])
    values = [*names.values(), *(vars(names["self"]).values() if "self" in names else ())]
    modules = (part for v in values if isinstance(v, nn.Module) for part in v.modules())
    instances = [module for module in modules if type(module).__name__ in classes[-1:]]
    for scope in (names, *({"self": instance} for instance in instances)):
        with suppress(NameError, AttributeError):
            return eval(name, {}, scope)
    return []


CHECKS = {
    "blocked-gradient": _blocked,
    "dead-loss-term": _dead,
    "untrained-parameter": _untrained,
}
