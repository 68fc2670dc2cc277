"""no-graph: a backward from a tensor that has no graph. The culprit is where it was cut."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import ConstantLoss, NoGraph
from tapecheck.autograd.graph import Cut
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import (
    Diagnosis,
    Evidence,
    Mark,
    Proposal,
    loss_name,
    quote,
    receiver,
    scope_of,
)
from tapecheck.checks.fixes import inline_edits, rebuilding, statement_edits
from tapecheck.checks.fixes.rebuilding import FLOWS
from tapecheck.checks.rule import Rule
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.torch.batch_clues import checks_for_numbers
from tapecheck.libraries.torch.weight_cache import REUSED_CAST
from tapecheck.runs.running import Run
from tapecheck.source.local_values import assigned_value
from tapecheck.source.module import Site, attribute_name, has_position, is_store, method_name
from tapecheck.source.text import Edit

# For each kind of cut: what it does, and what to do about it.
CUTS = {
    "detach": ("detaches it", "compute the loss from the tensor itself"),
    "data": ("takes it out of the graph", "compute the loss from the tensor itself"),
    "item": ("turns it into plain numbers", "keep it a tensor until after the backward"),
    "torch.tensor": ("copies only its numbers", "join tensors with `torch.stack` or `torch.cat`"),
    "no_grad": ("switches recording off", "run this forward under `torch.enable_grad()`"),
    "frozen": ("freezes what it depends on", "leave something that it depends on trainable"),
    "gradient": ("computes gradients without a graph", "pass `create_graph=True` there"),
    "all_gather": (
        "copies only its numbers",
        "put this process's own tensor back in the list, or use `torch.distributed.nn.all_gather`",
    ),
    REUSED_CAST: (
        "casts the weights without a graph, and this release's autocast reuses those copies",
        "end the `autocast` block after that call, or pass it `cache_enabled=False`",
    ),
    "custom backward": ("gives that input no gradient", "return its gradient in place of `None`"),
    "integer": ("converts it to integers", "compute the loss from the floating-point values"),
}
# What switches recording off without the words `no_grad`.
UNRECORDED: dict[object, tuple[str, str]] = {
    "sample": ("draws without a graph", "use `rsample`, or a loss on `log_prob`"),
    "inference_mode": (
        "switches recording off, and `enable_grad` does not undo that",
        "run this forward outside inference mode",
    ),
    "checkpoint": (
        "is reentrant, so it records nothing unless an argument needs gradients",
        "pass `use_reentrant=False`",
    ),
    "Function": (
        "runs the `forward` of a custom `Function`, where recording is off",
        "run that part under `torch.enable_grad()`",
    ),
    "Function.backward": (
        "runs the `backward` of a custom `Function`, where recording is off",
        "run that part under `torch.enable_grad()`",
    ),
    "fit": ("validates with recording off", "run that step under `torch.enable_grad()`"),
    **dict.fromkeys(
        ("validate", "test", "predict"),
        (
            "runs the step with recording off",
            "pass `inference_mode=False` to the `Trainer`, and use `torch.enable_grad()`",
        ),
    ),
}
ADAPTERS_OFF = "inference_mode"
NOT_DIFFERENTIABLE = ("is not differentiable", "compute the loss from the values before it")


def explain_cut(cut: Cut) -> tuple[str, str]:
    effect, advice = CUTS.get(cut.reason, NOT_DIFFERENTIABLE)
    if cut.reason == "no_grad":
        called = method_name(cut.moment.site.node)
        effect, advice = (
            UNRECORDED.get(cut.moment.actor) or UNRECORDED.get(called) or (effect, advice)
        )
    return f"{quote(where_cut(cut))} {effect}", advice


def where_cut(cut: Cut) -> Site:
    """For `x.requires_grad = False`, the whole assignment."""
    site: Site = cut.moment.site
    return site.statement if is_store(site.node) else _freezing_setting(cut) or site


def _freezing_setting(cut: Cut) -> Site | None:
    """The `inference_mode=True` of a configuration, by which a library freezes its adapters."""
    call = cut.moment.site
    if cut.reason != "frozen" or not cut.moment.in_library or not isinstance(call.node, ast.Call):
        return None
    given = map(call.at, [*call.node.args, *(each.value for each in call.node.keywords)])
    settings = (inline_edits.keyword(assigned_value(each) or each, ADAPTERS_OFF) for each in given)
    return next(filter(None, settings), None)


def diagnose(fact: NoGraph, evidence: Evidence) -> Diagnosis:
    call, cut = fact.moment.site, fact.cut
    subject = "an input of `grad`" if fact.of_input else loss_name(fact.moment)
    raises = Mark(call, "raises here", raises=True)
    if cut is None:
        message = f"{subject} depends on nothing that needs gradients"
        advice = "set `requires_grad=True` on the input before the forward"
        return Diagnosis(message, raises, [], advice)
    effect, advice = explain_cut(cut)
    if fact.of_input and cut.reason == "frozen":
        message = f"{quote(where_cut(cut))} freezes an input of `grad` on {evidence.line(call)}"
        advice = "ask only for the gradients of tensors that have `requires_grad`"
        wanted = _inputs_argument(call)
        culprit = _definition(wanted) if wanted else call
        related = [Mark(where_cut(cut), "frozen here"), raises]
        return Diagnosis(
            message,
            Mark(culprit, "includes it"),
            related,
            advice,
            lambda: [_only_trainable(culprit)],
        )
    message = f"{subject} has no graph for {evidence.line(call)}: {effect}"
    culprit_mark = Mark(where_cut(cut), "the graph is cut here")
    return Diagnosis(message, culprit_mark, [raises], advice, lambda: reconnect(cut, fact.moment))


def _inputs_argument(call: Site) -> Site | None:
    if (given := inline_edits.keyword_value(call, "inputs")) is not None:
        return given
    args = call.node.args if isinstance(call.node, ast.Call) else []
    return call.at(args[1]) if len(args) > 1 else None


def _definition(expression: Site) -> Site:
    """The value last assigned to this name in its block, so that all its users see a change."""
    block = statement_edits.block_of(expression.statement)
    for statement in reversed(block[: block.index(expression.statement)]):
        match statement.node:
            case ast.Assign([target], value) if statement.at(target).text == expression.text:
                return statement.at(value)
    return expression


def _only_trainable(inputs: Site) -> Proposal | None:
    if not isinstance(inputs.node, ast.Call) or "parameters" not in inputs.text:
        return None
    is_listed = isinstance(inputs.node.func, ast.Name) and len(inputs.node.args) == 1
    source = inputs.at(inputs.node.args[0]) if is_listed else inputs
    text = f"[p for p in {source.text} if p.requires_grad]"
    title = "Ask only for the trainable parameters; their gradients are unchanged"
    return Proposal(title, [inline_edits.replace(inputs, text)], False)


def reconnect(cut: Cut, backward: Moment) -> Iterator[Proposal | None]:
    site = cut.moment.site
    if cut.reason == "item" and (tensor := receiver(site)) is not None:
        yield rebuilding.without_numbers(site, tensor)
    match cut.reason, site.node:
        case ("detach" | "item", ast.Call(ast.Attribute(value, "detach" | "item"))) | (
            "data",
            ast.Attribute(value),
        ):
            edit = inline_edits.replace(site, inline_edits.operand_text(site.at(value)))
            yield Proposal(f"Use {quote(site.at(value))} itself; {FLOWS}", [edit], False)
            yield _without_round_trip(site, site.at(value))
        case "item", ast.Call(ast.Name("float"), [value]):
            edit = inline_edits.replace(site, inline_edits.operand_text(site.at(value)))
            yield Proposal(f"Use {quote(site.at(value))} itself; {FLOWS}", [edit], False)
        case "torch.tensor", _:
            yield from rebuilding.reconnected(site, cut)
        case "detach", ast.Call(_, [value, *_]):  # `Variable(x)`
            edit = inline_edits.replace(site, inline_edits.operand_text(site.at(value)))
            yield Proposal(f"Use {quote(site.at(value))} itself; {FLOWS}", [edit], False)
        case "frozen", _ if setting := _freezing_setting(cut):
            edits = inline_edits.set_keyword(setting.parent, ADAPTERS_OFF, "False")
            yield Proposal(f"Pass `{ADAPTERS_OFF}=False`; {FLOWS}", edits, False)
        case "gradient", _:
            title = f"Pass `create_graph=True`; {FLOWS}"
            yield Proposal(title, inline_edits.set_keyword(site, "create_graph", "True"), False)
        case "no_grad", ast.Call(ast.Attribute(_, "sample") as method):
            end = site.at(method).span.end
            edit = Edit(site.module.path, end - len("sample"), end, "rsample")
            yield Proposal(f"Draw with `rsample`; {FLOWS}", [edit], False)
        case "no_grad", _:
            if cut.moment.actor == "checkpoint":
                title = f"Pass `use_reentrant=False`; {FLOWS}"
                yield Proposal(
                    title, inline_edits.set_keyword(site, "use_reentrant", "False"), False
                )
            yield from _record_again(site, backward)


def _without_round_trip(cut: Site, value: Site) -> Proposal | None:
    """Drop the whole detour in `float(x.detach().numpy() * y)`."""
    chain = cut
    while attribute_name(chain.parent.node) in ("cpu", "numpy", "item"):
        chain = chain.parent.parent
    edits = [inline_edits.replace(chain, inline_edits.operand_text(value))]
    for outer in chain.ancestors():
        match outer.node:
            case ast.Call(ast.Name("float") as name):
                span = outer.at(name).span
                edits.append(Edit(span.path, span.start, span.end, ""))
    return Proposal(f"Keep {quote(value)} a tensor; {FLOWS}", edits, False)


def _record_again(mode: Site, backward: Moment) -> Iterator[Proposal]:
    """The function that differentiates is the narrowest place, so it comes before the mode."""
    for site in reversed(backward.sites):
        function = scope_of(site) if has_position(site.node) else site
        if isinstance(function.node, ast.FunctionDef) and not function.holds(mode):
            name, imports = inline_edits.torch_member(function.module, "enable_grad")
            edits = statement_edits.insert_before(function, [f"@{name}()"])
            title = f"Run `{function.node.name}` under `{name}()`; {FLOWS}"
            yield Proposal(title, edits and imports + edits, False)
    name, imports = inline_edits.torch_member(mode.module, "enable_grad")
    if isinstance(mode.parent.node, ast.FunctionDef):
        title = f"Remove {quote('@' + mode.text)}; {FLOWS}"
        yield Proposal(title, statement_edits.remove_decorator(mode), False)
    elif isinstance(mode.parent.node, ast.withitem):
        title = f"Use `{name}()` in place of {quote(mode)}; {FLOWS}"
        yield Proposal(title, [*imports, inline_edits.replace(mode, f"{name}()")], False)


def _diagnose_constant(fact: ConstantLoss, evidence: Evidence) -> Diagnosis:
    call, branch = fact.moment.site, fact.taken.site
    constants = [each.site for each in fact.constants]
    test = branch.at(branch.node.test) if isinstance(branch.node, (ast.If, ast.IfExp)) else branch
    message = (
        f"for some batches {loss_name(fact.moment)} is a constant, with no graph for "
        f"{evidence.line(call)}"
    )
    marks = [Mark(each, "has no graph") for each in constants[:1]]
    marks.append(Mark(test, "depends on the batch"))
    advice = "compute the zero from the model's output, as in `output.sum() * 0`, or skip the batch"
    related = [*marks[1:], Mark(call, "raises here", raises=True)]
    return Diagnosis(message, marks[0], related, advice, lambda: _zero_with_a_graph(fact, evidence))


def _zero_with_a_graph(fact: ConstantLoss, evidence: Evidence) -> Iterator[Proposal]:
    """A loss that is no number would stay none."""
    if not fact.constants or any(checks_for_numbers(each.site) for each in fact.conditions):
        return
    constant, tape = fact.constants[0].site, evidence.state.tape
    last = tape.passes[-1].moment if tape.passes else fact.moment
    events = evidence.trace_nodes((node for node in tape.nodes if node.real), last).events
    scope = scope_of(constant)
    given = {node.arg for node in ast.walk(scope.node) if isinstance(node, ast.arg)}
    names = [
        event.site.text
        for event in events
        if event.container is None and isinstance(event.site.node, ast.Name)
        if scope_of(event.site) == scope
        if event.site.text in given or event.site.span.end <= constant.span.start
    ]
    for name in dict.fromkeys(reversed(names)):
        edit = inline_edits.replace(constant, f"({name}.sum() * 0)")
        if not isinstance(constant.parent.node, (ast.Attribute, ast.BinOp)):
            edit = inline_edits.replace(constant, f"{name}.sum() * 0")
        title = f"Use `{name}.sum() * 0`; such a batch then gives zero gradients, and is stepped"
        yield Proposal(title, [edit], False)


def _is_credible(fact: NoGraph, run: Run) -> bool:
    if fact.cut is None:
        return fact in run.state.unguessed and not run.entry.name
    return needs_no_guess(fact, run, fact.cut)


RULE = Rule("no-graph", NoGraph, diagnose, _is_credible, is_about_absence=True)
VARIANTS = [Rule(RULE.name, ConstantLoss, _diagnose_constant)]
