"""The ways of giving up that concern torch."""

from tapecheck.interpreter.values.gaps import GapKind

UNMEASURED_OPERATOR = GapKind(
    "unmeasured-operator",
    "what `{subject}` saves and passes on has not been measured for these arguments",
    "report it, so that it is added to the operator table",
)
UNSEEN_BACKWARD = GapKind(
    "unseen-backward",
    "`{subject}` differentiates in a way that tapecheck does not follow",
    "nothing yet; a plain `backward()` or `autograd.grad` is followed",
)
UNSEEN_GRADIENT = GapKind(
    "unseen-gradient",
    "the gradient that `{subject}` gives was not followed",
    "nothing, unless a loss is computed from it",
)
UNSEEN_OPTIMIZER = GapKind(
    "unseen-optimizer",
    "which weights `{subject}` updates is not known",
    "build the optimizer from `parameters()` with a class of `torch.optim`, where it can be seen",
)
UNSEEN_LOSS = GapKind(
    "unseen-loss",
    "no weights were seen behind the loss of `{subject}`",
    "compute the loss from a model that is built where tapecheck can follow",
)
SKIPPED_STEPS = GapKind(
    "skipped-steps",
    "gradients may accumulate, so which calls of `{subject}` update the weights is not known",
    "nothing, unless a graph is used after a step; then check with no accumulation as the default",
)
CHANGED_TORCH = GapKind(
    "changed-torch",
    "`{subject}` may change how torch behaves from here on",
    "use a context manager that tapecheck knows, such as `torch.no_grad` or `torch.autocast`",
)
