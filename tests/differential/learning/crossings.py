"""Steps from rows to rows that cut the graph, and their look-alikes that keep it."""

# In these forms, `x` is the tensor that goes in, and `y` is another one.
CUTS = (
    *("{x}.detach()", "{x}.detach()", "{x}.data", "{x}.detach().clone()", "{x}.clone().detach()"),
    *("torch.detach({x})", "{x}.clone().detach_()", "{x}.data.clone()"),
    "{x}.detach().requires_grad_()",
    "torch.from_numpy({x}.detach().numpy())",
    "torch.tensor(np.tanh({x}.detach().cpu().numpy()))",
    "torch.as_tensor({x}.data.numpy() * 2)",
    "torch.tensor({x})",
    "torch.tensor({x}, requires_grad=True)",
    "torch.tensor({x}.tolist())",
    "torch.FloatTensor({x}.tolist())",
    "torch.tensor([[value for value in row] for row in {x}])",
    "{x}.new_tensor({x})",
    "torch.autograd.Variable({x}, requires_grad=True)",
    "torch.autograd.Variable({x}.data)",
    "nn.Parameter({x})",
    "{y} * {x}.mean().item()",
    "{y} + float({x}.sum())",
    "F.one_hot({x}.argmax(1), {width}).float()",
    "F.one_hot(torch.max({x}, 1)[1], {width}).float()",
    "{y}.gather(1, {x}.argsort(1))",
    "{y}.gather(1, {x}.sort(1).indices)",
    "torch.eye({width})[{x}.topk(1, 1)[1].squeeze(1)]",
    "({x} > 0).float()",
    "torch.where({x} > 0, 1.0, -1.0)",
    "torch.where({x} > 0, {y}, 0.1 * {y})",
    "{y}.masked_fill({x} > 0, 0.0)",
    "{x}.long().float()",
    "{x}.to(torch.int32) * 0.5",
    "Normal({x}, 1.0).sample()",
    "Normal({x}, {y}.sigmoid() + 0.1).sample()",
    "Bernoulli(logits={x}).sample()",
    "F.one_hot(Categorical(logits={x}).sample(), {width}).float()",
    "F.one_hot(torch.multinomial({x}.softmax(1), 1).squeeze(1), {width}).float()",
    "torch.randn_like({x})",
    "{y} + torch.zeros_like({x})",
    "{y}.type_as({x})",
    "{y}.to({x})",
    "{y}.view_as({x})",
    "{y}[:1].expand_as({x})",
    "{y} + {x}.new_ones({x}.shape)",
    "{y} + ({x} - {y}).detach()",
)
PASSAGES = (
    *("{x}.clone()", "{x}.tanh()", "{x}.double().float()", "{x}.cpu()", "{x}.to(device)"),
    *("{x}.round()", "{x}.sign()", "torch.floor({x})", "{x}.clamp(-1, 1)", "{x} * 0"),
    *("{x} + {y}", "{x} * {y}.sigmoid()", "torch.maximum({x}, {y})", "torch.lerp({x}, {y}, 0.3)"),
    "torch.as_tensor({x})",
    "{x}.type(torch.FloatTensor)",
    "{x} + ({x}.round() - {x}).detach()",
    "{x} - {x}.detach() + {y}.detach()",
    "{x} / ({x}.detach().abs().max() + 1)",
    "torch.stack([row for row in {x}])",
    "torch.cat([{x}, {y}], 1)[:, :{width}]",
    "torch.cat({x}.chunk(2, 1)[::-1], 1)",
    "{x}.sort(1)[0]",
    "{x}.topk({width}, 1).values",
    "{x} - {x}.max(1, keepdim=True)[0]",
    "{x}.gather(1, {x}.argsort(1))",
    "torch.where({x} > 0, {x}, {y})",
    "torch.zeros_like({y}).copy_({x})",
    "F.gumbel_softmax({x}, hard=True)",
    "F.dropout({x}, 0.1)",
    "F.normalize({x}, dim=1)",
    "torch.einsum('bi,bj->bi', {x}, {y}.sigmoid())",
    "torch.bernoulli({x}.sigmoid())",
    "torch.normal({x}, 1.0)",
    "Normal({x}, 1.0).rsample()",
    "Normal({x}, {y}.sigmoid() + 0.1).rsample()",
    "Normal({x}, 1.0).log_prob({y}.detach())",
    "{x} + torch.randn_like({x}) * {y}.sigmoid()",
)
# These build `out`, in several statements.
BLOCKS = (
    "with torch.no_grad():\n    {out} = {x}.tanh()",
    "with torch.no_grad():\n    {out} = {x} + {y}",
    "with torch.no_grad():\n    with torch.enable_grad():\n        {out} = {x}.tanh()",
    "with torch.set_grad_enabled(False):\n    {out} = {x} * 2",
    "with torch.inference_mode():\n    {out} = {x} * 2\n{out} = {out}.clone()",
    "{out} = torch.zeros({rows})\nfor row in range({batch}):\n    {out}[row] = {x}[row]",
    "{out} = torch.zeros({rows})\n{out}[:, :2] = {x}[:, :2]\n{out}[:, 2:] = {y}[:, 2:].detach()",
    "{out} = torch.zeros({rows})\n{out}.data.copy_({x})",
    "{out} = {y}.clone()\n{out}.data = {x}.data",
    "{out} = {y}.clone()\nwith torch.no_grad():\n    {out} += {x}",
    "{out} = {y}.clone()\n{out} += {x}",
    "{out} = {y}.clone()\n{out}[{x} > 0] = 0",
    "{out} = torch.zeros({rows})\n{out}.scatter_(1, {x}.argmax(1, keepdim=True), 1.0)",
    "{out} = torch.zeros({rows})\n{out}[0].copy_({x}[0].detach())",
    "{out} = torch.zeros({rows})\n{out}[0].add_({x}[0])",
    "{out} = {x}.detach().clone()\n{out}.requires_grad = True",
)
# The parameters, the forward, the backward, and the call.
FUNCTIONS = (
    ("a", "return a.view_as(a)", "return -slope", "{f}.apply({x})"),
    ("a", "return (a > 0).float()", "return slope.clamp(-1, 1)", "{f}.apply({x})"),
    ("a", "return torch.from_numpy(np.sign(a.detach().numpy()))", "return slope", "{f}.apply({x})"),
    ("a, k", "ctx.k = k\nreturn a * 1", "return -ctx.k * slope, None", "{f}.apply({x}, 0.5)"),
    ("a, b", "return a + b", "return slope, slope", "{f}.apply({x}, {y})"),
    ("a, b", "return a + b", "return slope, None", "{f}.apply({x}, {y})"),
    ("a", "return a.clone()", "return None", "{f}.apply({x}) + {y}"),
    (
        "a, b",
        "ctx.save_for_backward(a, b)\nreturn a * b",
        "a, b = ctx.saved_tensors\nto_a = to_b = None\n"
        "if ctx.needs_input_grad[0]:\n    to_a = slope * b\n"
        "if ctx.needs_input_grad[1]:\n    to_b = slope * a\nreturn to_a, to_b",
        "{f}.apply({x}, {y})",
    ),
    (
        "a",
        "b = a.round()\nctx.mark_non_differentiable(b)\nreturn b",
        "return slope",
        "{f}.apply({x})",
    ),
)


def cross(w, x):
    """The name of a new tensor that is computed from `x`."""
    out, y = w.name("h"), w.tensor(w.rows)
    names = {"x": x, "y": y, "out": out, "width": w.width, "batch": w.batch, "rows": w.rows}
    forms = w.weighted({CUTS: 5, PASSAGES: 4, BLOCKS: 1.5, FUNCTIONS: 1.2})
    form = w.pick(*forms)
    if forms is FUNCTIONS:
        names["f"], form = _function(w, *form[:3]), form[3]
    w.line((form if forms is BLOCKS else f"{out} = {form}").format(**names))
    return w.declare(out, w.rows)


def _function(w, parameters, forward, backward):
    name = w.name("Rule")
    with w.definition(f"class {name}(torch.autograd.Function):"):
        with w.block(f"@staticmethod\ndef forward(ctx, {parameters}):"):
            w.line(forward)
        with w.block("@staticmethod\ndef backward(ctx, slope):"):
            w.line(backward)
    return name


def call(w, module, x):
    """The name of a module's result."""
    out = w.name("h")
    forms = {
        "{out} = {module}({x})": 30,
        "{out} = {x} + {module}({x})": 4,
        "with torch.no_grad():\n    {out} = {module}({x})": 2,
        "{out} = checkpoint({module}, {x}, use_reentrant=True)": 2,
        "{out} = checkpoint({module}, {x}, use_reentrant=False)": 1,
        "{out} = checkpoint(lambda t: {module}(t).tanh(), {x}, use_reentrant=True)": 0.5,
    }
    w.line(w.weighted(forms).format(out=out, module=module, x=x))
    return w.declare(out, w.rows)
