"""From PyTorch's message to the rules that predict it, and the details that it gives away."""

from __future__ import annotations

import re

from tapecheck.workspace.why.clues import Symptom

# The telling part of each message, in the wordings of all releases.
WORDINGS = {
    "backward-twice": ("backward through the graph a second time",),
    "saved-tensor-modified": (
        "variables needed for gradient computation has been modified",
        "has been modified by an inplace operation",
    ),
    "leaf-modified": (
        "leaf Variable that requires grad is being used in an in-place",
        "leaf Variable that requires grad has been used in an in-place",
        "leaf variable has been moved into the graph interior",
        "that would mutate a captured Tensor",
        "Batch norm got a batched tensor as input",
    ),
    "view-modified": (
        "is a view and is being modified inplace",
        "is a view and its base or another view of its base",
        "A view was created in no_grad mode",
        "A view was created in inference mode",
        "Can't detach views in-place",
    ),
    "no-graph": (
        "does not require grad and does not have a grad_fn",
        "of the differentiated Tensors does not require grad",
        "of the input tensors does not require grad",
        "there are no graph nodes that require computing gradients",
        "backward() called inside a functorch transform",
    ),
    "unused-grad-input": ("appears to not have been used in the graph",),
    "non-scalar-backward": (
        "grad can be implicitly created only for scalar outputs",
        "to return a scalar Tensor",
    ),
    "needs-detach": (
        "Can't call numpy() on Tensor that requires grad",
        "Can't call numpy() on Variable that requires grad",
        "arguments don't support automatic differentiation",
        "vmap: It looks like you're",
        "Cannot access data pointer of Tensor that doesn't have storage",
    ),
    "not-a-leaf": (
        "(graph leaves) support the deepcopy protocol",
        "can't optimize a non-leaf",
        "you can only change requires_grad flags of leaf variables",
        "You are attempting to call Tensor.requires_grad_()",
    ),
    "inference-tensor": (
        "Inference tensors cannot be saved for backward",
        "Inplace update to inference tensor outside InferenceMode",
        "requires_grad=True on inference tensor outside InferenceMode",
        "Inference tensors do not track version counter",
    ),
    "ddp-unused-parameter": (
        "Expected to have finished reduction in the prior iteration",
        "has parameters that were not used in producing",  # Lightning rewords it
    ),
    "ddp-ready-twice": (
        "Expected to mark a variable ready only once",
        "has been marked as ready twice",
    ),
    "scaler-misuse": (
        "No inf checks were recorded",
        "unscale_() has already been called on this optimizer",
        "unscale_() is being called after step()",
        "step() has already been called since the last update()",
        "but _scale is None",
    ),
    "wrong-gradient-count": (
        "returned an incorrect number of gradients",
        "returned a gradient different than None at position",
    ),
    "missing-gradient": (
        "cannot register a hook on a tensor that doesn't require gradient",
        "can't retain_grad on Tensor that has requires_grad=False",
    ),
}
# Python's own errors, which are autograd's only if the `None` is a gradient.
_ABOUT_NONE = ("NoneType",)
_TOLD_WITHIN = 400  # characters of a message; other output may follow it

_TENSOR = re.compile(r"\[([\w.]++)\[([\d,]*+)\]\]")
_OUTPUT = re.compile(r"[Oo]utput(\d{1,9})of([\w:]+?)(?:,|isaview|isatversion)")
_VERSIONS = re.compile(r"isatversion(\d{1,9});expectedversion(\d{1,9})")
_FUNCTION = re.compile(r"function([\w:]+?)returneda")
_NAMES = re.compile(
    r"Parameters which did not receive grad for rank \d++: (.*?)(?=Parameter indices|$)", re.M
)
_INDICES = re.compile(r"indices which did not receive grad for rank \d++:((?: ++\d{1,9}\b)++)")
_READY_TWICE = re.compile(r"Parameter at index (\d{1,9})(?: with name (\S++))? has been marked")


def squeezed(text: str) -> str:
    """What is left of a message after wrapping, Markdown and a forum's typography."""
    return re.sub(r"['\u2019`*\\]", "", "".join(text.split()))


_SQUEEZED = [(squeezed(each), rule) for rule, wordings in WORDINGS.items() for each in wordings]


def rules_in(text: str) -> tuple[str, ...]:
    """Those whose wording the text holds, the first mentioned first."""
    text = squeezed(text)
    found = sorted((text.find(wording), rule) for wording, rule in _SQUEEZED if wording in text)
    return tuple(dict.fromkeys(rule for _, rule in found))


def is_about_none(message: str) -> bool:
    return any(word in message.partition("\n")[0] for word in _ABOUT_NONE)


def may_be_autograds(messages: str) -> bool:
    return any(word in messages for word in _ABOUT_NONE) or bool(rules_in(messages))


def symptom_of(message: str, failed_node: str = "") -> Symptom | None:
    """None for an error that no rule predicts. That of a `None` may still be about no gradient."""
    first_line = message.partition("\n")[0]
    rules = rules_in(message[:_TOLD_WITHIN])[:1]
    if is_about_none(message):
        return Symptom(("missing-gradient",), text=first_line)
    if not rules:
        return None
    text = squeezed(message[: 2 * _TOLD_WITHIN])
    tensor, output, versions = _TENSOR.search(text), _OUTPUT.search(text), _VERSIONS.search(text)
    function = _FUNCTION.search(text)
    parameters, indices = _parameters(message)
    return Symptom(
        rules,
        node=output[2] if output else function[1] if function else "",
        output=int(output[1]) if output else None,
        shape=tuple(map(int, re.findall(r"\d{1,18}", tensor[2]))) if tensor else None,
        device=_device(tensor[1]) if tensor else "",
        version=int(versions[1]) if versions else None,
        expected_version=int(versions[2]) if versions else None,
        parameters=parameters,
        parameter_indices=indices,
        failed_node=failed_node,
        text=first_line,
    )


def _device(tensor_type: str) -> str:
    """`torch.FloatTensor`, `torch.cuda.HalfTensor` or `CUDABFloat16Type`."""
    if "cuda" in tensor_type.lower():
        return "cuda"
    return "cpu" if re.fullmatch(r"torch\.\w+Tensor|CPU\w+", tensor_type) else ""


def _parameters(message: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    if twice := _READY_TWICE.search(" ".join(message.split())):
        return (twice[2].lstrip("."),) if twice[2] else (), (int(twice[1]),)
    names, indices = _NAMES.search(message), _INDICES.search(message)
    return (
        tuple(re.findall(r"\w[\w.]*+", names[1])) if names else (),
        tuple(map(int, indices[1].split())) if indices else (),
    )
