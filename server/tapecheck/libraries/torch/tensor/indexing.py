"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

from tapecheck.autograd.graph import Shape, ViewKind
from tapecheck.autograd.severances import feed, overwrite, together
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.nested_values import cut_in
from tapecheck.libraries.torch.operators import memory_layouts
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor


def _parts(key: Value) -> list[Value]:
    return [resolve(part) for part in (key if isinstance(key, tuple) else [key])]


def _is_basic(part: Value) -> bool:
    if isinstance(part, TensorValue):
        return part.shape == () and part.dtype == "int64"
    return (
        part is None or part is ... or (isinstance(part, (slice, int)) and type(part) is not bool)
    )


def _is_advanced(part: Value) -> bool:
    """Certainly so. A tensor that holds one integer indexes as that integer does."""
    if isinstance(part, TensorValue):
        return part.dtype == "bool" or bool(part.shape)
    return isinstance(part, (List, tuple, range))


def get_item(
    vm: Machine, tensor: TensorValue, key: Value, kind: ViewKind = ViewKind.PLAIN
) -> TensorValue:
    tape, parts = runtime(vm).tape, _parts(key)
    is_view = all(map(_is_basic, parts))
    result = tape.view(tensor, kind) if is_view else tape.tensor()
    result.dtype, result.device = tensor.dtype, tensor.device
    if is_view:
        result.shape = _sliced(tensor.shape, parts)
        result.layout = memory_layouts.of_slice(tensor.layout, parts)
    elif len(parts) == 1 and tensor.shape and (rows := _selected(parts[0])) is not None:
        result.shape, result.layout = (
            (*rows, *tensor.shape[1:]),
            memory_layouts.of_selection(tensor),
        )
    node = tape.follow(result, "view" if is_view else "index", [tensor])
    for part in () if is_view else parts:
        if isinstance(part, TensorValue) and part.cut is not None:
            if node is None:
                result.cut = together(result.cut, part.cut)
            else:
                feed(node, "index", part.cut)
    if node is not None and node.real:
        vm.growth += 1
        for part in filter(_is_advanced, parts):
            node.frees = True
            if isinstance(part, TensorValue):
                tape.save(node, part, "index")
    return result


def set_item(vm: Machine, tensor: TensorValue, key: Value, value: Value) -> None:
    tape, parts = runtime(vm).tape, _parts(key)
    vm.effects += 1
    source = as_tensor(vm, value)
    is_view = all(map(_is_basic, parts))
    # `x[i] += y` ends by assigning the view to itself, which changes nothing more.
    if is_view and source is not None and source.counter is tensor.counter:
        writes = tensor.counter.writes
        if writes and writes[-1].moment.site == vm.site:
            return
    operands = [tensor] if source is None else [tensor, source]
    node = None
    if tape.recording and any(operand.may_need_grad for operand in operands):
        real = any(operand.needs_grad for operand in operands)
        node = tape.node("setitem", tape.edges(operands), real)
        whole = all(part is ... or part == slice(None) for part in parts) or (
            is_view and tensor.shape is not None and _is_whole(tensor.shape, parts)
        )
        node.frees = real and not whole and all(not isinstance(p, Unknown) for p in parts)
        for part in parts:
            if real and isinstance(part, TensorValue) and _is_advanced(part):
                tape.save(node, part, "index")
        for given in (*operands, *parts):
            if isinstance(given, TensorValue) and not given.may_need_grad:
                feed(node, "input", given.cut)
    elif not tensor.is_parameter:
        overwrite(tensor, cut_in(vm, (value, *parts), "no_grad"))
    tape.write(tensor, "setitem", node)


def _is_whole(shape: tuple[Value, ...], parts: list[Value]) -> bool:
    """PyTorch skips a range that selects everything, and then writes to the tensor itself."""
    return None not in shape and None not in parts and _sliced(shape, parts) == shape


def _selected(index: Value) -> Shape:
    """What takes the place of the axis that an index of integers selects from."""
    if isinstance(index, TensorValue):
        return index.shape if index.dtype == "int64" else None
    if isinstance(index, List) and index.items and all(type(i) is int for i in index.items):
        return (len(index.items) if index.absent == 0 else None,)
    return None


def _sliced(shape: Shape, parts: list[Value]) -> Shape:
    used = sum(part is not None and part is not ... for part in parts)
    if shape is None or used > len(shape) or parts.count(...) > 1:
        return None
    sizes: list[Value] = []
    axis = 0
    for part in parts if ... in parts else [*parts, ...]:
        if part is ...:
            sizes += shape[axis : axis + len(shape) - used]
            axis += len(shape) - used
        elif part is None:
            sizes.append(1)
        else:
            if isinstance(part, slice):
                sizes.append(_slice_length(shape[axis], part))
            axis += 1
    return tuple(sizes)


def _slice_length(size: Value, part: slice) -> Value:
    if part == slice(None):
        return size
    bounds = (part.start, part.stop, part.step)
    if type(size) is not int or not all(b is None or isinstance(b, int) for b in bounds):
        return None
    return len(range(size)[part]) if part.step != 0 and 0 <= size < 2**62 else None
