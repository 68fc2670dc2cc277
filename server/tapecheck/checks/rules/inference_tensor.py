"""inference-tensor: a tensor made under `inference_mode` is used in training."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import InferenceUse
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Rule

USES = {
    "saved": "must save it for backward",
    "written": "writes it in place",
    "given gradients": "asks for its gradients",
}


def diagnose(fact: InferenceUse, evidence: Evidence) -> Diagnosis:
    made, mode = fact.created.site, fact.mode_set_at.site
    message = (
        f"{quote(made)} is made under `inference_mode`, from {evidence.line(mode)}, "
        f"but {evidence.line(fact.moment)} {USES[fact.use]}"
    )

    def propose() -> Iterator[Proposal]:
        name, imports = inline_edits.torch_member(mode.module, "no_grad")
        if not isinstance(mode.node, ast.Call) or not (mode.node.args or mode.node.keywords):
            edits = [*imports, inline_edits.replace(mode, f"{name}()")]
            yield Proposal(f"Use `{name}()` instead; gradients are unchanged", edits, True)

    related = [Mark(mode, "inference mode begins"), Mark(fact.moment.site, "raises here", True)]
    advice = (
        "if its weights are to train, compute it with recording on; if not, use `torch.no_grad()`"
    )
    return Diagnosis(message, Mark(made, "an inference tensor"), related, advice, propose)


RULE = Rule("inference-tensor", InferenceUse, diagnose)
