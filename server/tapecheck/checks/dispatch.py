"""Which rule speaks for each kind of fact."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapecheck.autograd import facts
from tapecheck.checks.evidence import Diagnosis, Evidence
from tapecheck.checks.rules import (
    backward_twice,
    discarded_result,
    graph_accumulation,
    inference_tensor,
    leaf_modified,
    needless_retain_graph,
    needs_detach,
    no_graph,
    non_scalar_backward,
    not_a_leaf,
    saved_tensor_modified,
    stale_gradients,
    step_without_gradients,
    untracked_write,
    unused_grad_input,
    view_modified,
)

RULE_OF_FACT: dict[type[facts.Fact], Callable[[Any, Evidence], Diagnosis | None]] = {
    facts.FreedGraph: backward_twice.diagnose,
    facts.ModifiedSave: saved_tensor_modified.diagnose,
    facts.LeafWrite: leaf_modified.diagnose,
    facts.ViewWrite: view_modified.diagnose,
    facts.NoGraph: no_graph.diagnose,
    facts.UnusedInput: unused_grad_input.diagnose,
    facts.NonScalarRoot: non_scalar_backward.diagnose,
    facts.GraphInTheWay: needs_detach.diagnose,
    facts.NotALeaf: not_a_leaf.diagnose,
    facts.InferenceUse: inference_tensor.diagnose,
    facts.DiscardedResult: discarded_result.diagnose,
    facts.Accumulation: graph_accumulation.diagnose,
    facts.NeedlessRetain: needless_retain_graph.diagnose,
    facts.StaleGradients: stale_gradients.diagnose,
    facts.StepWithoutGradients: step_without_gradients.diagnose,
    facts.UntrackedWrite: untracked_write.diagnose,
}
