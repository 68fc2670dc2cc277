"""untrained-parameter: the loss depends on a weight that was meant to learn, and no optimizer
holds it."""

from __future__ import annotations

from dataclasses import replace

from tapecheck.autograd.graph import Tensor
from tapecheck.autograd.learning_facts import Omission, UnheldWeights, UnregisteredWeights
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Premise, listed
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import registering
from tapecheck.checks.rule import Rule

# For each omission: why, the label of its place, and what to do.
WORDS = {
    Omission.PLAIN_CONTAINER: (
        "`parameters()` does not look into a plain container, so {optimizer} lacks what it holds",
        "not registered",
        "use `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`",
    ),
    Omission.DERIVED_ATTRIBUTE: (
        "what is computed from a parameter is no parameter, so {optimizer} lacks it",
        "this is no parameter",
        "apply `nn.Parameter` last",
    ),
    Omission.PLAIN_TENSOR: (
        "`parameters()` does not list a plain tensor, so {optimizer} lacks it",
        "this is no parameter",
        "wrap it in `nn.Parameter`",
    ),
    Omission.BUILT_LATER: (
        "{optimizer} was given the parameters before this was built",
        "built after the optimizer",
        "build the optimizer afterwards, or call `add_param_group`",
    ),
    Omission.THAWED_LATER: (
        "{optimizer} was given only the parameters that needed gradients then",
        "thawed after the optimizer was built",
        "give the optimizer all parameters, or call `add_param_group`",
    ),
    Omission.BUILT_IN_FORWARD: (
        "each call makes new random weights, which {optimizer} lacks",
        "built anew in each call",
        "build the layer once, in `__init__`",
    ),
    Omission.DROPPED_GROUP: (
        "this group never reaches {optimizer}",
        "never given to an optimizer",
        "add it to the groups that the optimizer is given",
    ),
    Omission.OTHER_MODEL: (
        "{optimizer} still holds an earlier model, which the loss does not use",
        "built after the optimizer",
        "build a new optimizer for the new model",
    ),
    Omission.LEFT_OUT: (
        "the loss goes through these random weights, and no optimizer is given them",
        "lacks them",
        "give them to the optimizer; or, if they are to stay fixed, use `requires_grad_(False)`",
    ),
}


def diagnose(fact: UnheldWeights, evidence: Evidence) -> Diagnosis:
    why, label, advice = WORDS[fact.omission]
    why = why.replace("{optimizer}", f"the optimizer of {evidence.line(fact.optimizer_built)}")
    message = f"{listed(fact.names)} never {'learns' if len(fact.names) == 1 else 'learn'}: {why}"
    related = [
        Mark(fact.optimizer_built.site, "does not get these weights"),
        Mark(fact.moment.site, "computes gradients that nothing applies"),
    ]
    if fact.omission is Omission.LEFT_OUT:
        related.insert(0, Mark(fact.weights[0].created.site, "starts at random"))
    may_stay = isinstance(fact.holder, Tensor) and fact.holder.maybe_leaf
    return Diagnosis(
        message,
        Mark(fact.place.site, label),
        related,
        advice,
        lambda: registering.proposals(fact),
        Severity.WARNING,
        premises=[Premise("that call makes a copy, as it does for another device")] * may_stay,
    )


RULE = Rule(
    "untrained-parameter",
    UnheldWeights,
    diagnose,
    cause=lambda fact: (fact.place.site, None),
    is_about_absence=True,
)
VARIANTS = (replace(RULE, takes=UnregisteredWeights, is_about_one_line=True),)
