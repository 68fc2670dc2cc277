"""Puts one measured operation on the tape. No code of the analysis runs more often."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from tapecheck.autograd.graph import INTEGRAL, Cut, Layout, Node, Shape, ViewKind
from tapecheck.autograd.severances import feed, overwrite, together
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.iterators import Cursor, Repeating
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.stdlib.record_classes import named_tuple
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.operators import (
    fused_kernels,
    memory_layouts,
    result_types,
    saved_copies,
    shapes,
)
from tapecheck.libraries.torch.operators.prepared_operators import Recipe
from tapecheck.libraries.torch.operators.table import Alias, Result
from tapecheck.libraries.torch.operators.table_facts import Casting
from tapecheck.libraries.torch.platforms import Quirk
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import (
    as_tensor,
    cut_of_numbers,
    known_tensor,
)

OPERATION_STEPS = 4  # what an operation counts for in a run's budget


def record(
    vm: Machine, recipe: Recipe, arguments: Mapping[str, Value], positional: list[Value]
) -> Value:
    """`positional` are the arguments after the first, as the call gave them."""
    vm.steps += OPERATION_STEPS
    if recipe.passes_through is not None:
        return arguments.get(recipe.passes_through)
    operation = Operation(vm, recipe, arguments, positional)
    around = operation.runtime.around_operations
    return operation.run() if around is None else around(operation)


class Operation:
    def __init__(
        self, vm: Machine, recipe: Recipe, arguments: Mapping[str, Value], positional: list[Value]
    ) -> None:
        self.vm = vm
        self.runtime = state = runtime(vm)
        self.tape = state.tape
        self.recipe = recipe
        self.arguments = arguments
        self.positional = positional
        self.operands: dict[str, list[TensorValue]] = {}
        self.all: list[TensorValue] = []
        self.node: Node | None = None
        self.cut: Cut | None = None
        for name in recipe.behaviour.operands:
            value = arguments.get(name)
            tensors = [value] if isinstance(value, TensorValue) else self._tensors(value)
            self.operands[name] = tensors
            self.all += tensors

    def _tensors(self, value: Value) -> list[TensorValue]:
        if value is None:
            return []
        if isinstance(value, (tuple, List)):
            found = [tensor for part in parts(value) if (tensor := as_tensor(self.vm, part))]
            incomplete = isinstance(value, List) and value.absent != 0 and not found
            return [self.tape.unseen_tensor()] if incomplete else found
        return [tensor] if (tensor := as_tensor(self.vm, value)) is not None else []

    def run(self) -> Value:
        recipe, tape = self.recipe, self.tape
        for name in recipe.side_effects:
            self.vm.effects += 1
            for target in self.operands.get(name, ()):
                tape.write(target, recipe.name, None)
        saved_results = self._make_node()
        for name in recipe.in_place:
            self.vm.effects += 1
            for target in self.operands.get(name, ()):
                tape.write(target, recipe.name, self.node)
                if self.cut is not None:
                    overwrite(target, self.cut)
                elif target.data_of is not None and not target.data_of.is_parameter:
                    overwrite(target.data_of, tape.cut_from([target], "data"))
        results = []
        for result in recipe.behaviour.results:
            results.append(self._result(result))
        for index in saved_results:
            if self.node is not None and (tensor := known_tensor(results[index])) is not None:
                tape.edge(tensor)
                tape.save(self.node, tensor, "result")
        if recipe.may_be_fused and self.node is not None and self.node.real:
            if (tensor := known_tensor(results[0])) is not None:
                fused_kernels.save_result(self.runtime, self.node, self.arguments, tensor)
        structure = recipe.behaviour.structure
        return results[0] if structure == 0 else self._arrange(structure, results)

    def _make_node(self) -> tuple[int, ...]:
        """Also saves the operands. Returns the results that are still to save."""
        recipe, tape, vm = self.recipe, self.tape, self.vm
        parents: list[Node] = []
        needing: tuple[str, ...] = ()
        cut_off = self._cut_by_the_weight_cache() if self.runtime.autocast else None
        for name in recipe.differentiable if tape.recording else ():
            needs = False
            for tensor in self.operands[name]:
                if cut_off and tensor in cut_off:
                    continue
                if (edge := tape.edge(tensor)) is not None:
                    parents.append(edge)
                needs = needs or tensor.needs_grad
            if needs:
                needing += (name,)
        if not parents and not needing:
            self.cut = next(iter(cut_off.values())) if cut_off else self._cut()
            return ()
        node = self.node = tape.node(recipe.name, parents, bool(needing))
        for name, value in self.arguments.items():
            if type(value) is Unknown:
                feed(node, name, cut_of_numbers(value))
        for tensor in self.all:
            if tensor.cut is not None:
                self._take_in(node, tensor, tensor.cut)
        if not needing:
            return ()
        vm.growth += 1
        vm.effects += 1
        if not recipe.behaviour.is_the_reference:
            self.runtime.recorded_otherwise.add(node)
        if recipe.is_addition and vm.rounds:
            self.runtime.sums.append(node)
        operands, results, node.frees = recipe.saving(needing)
        if recipe.varies_with_dtype and not saved_copies.are_float32(self.all):
            operands, results = tuple(each for each in operands if "weight" in each[0]), ()
        elif recipe.varies_with_dtype and self.runtime.autocast:
            results = ()
        for name, nonlinear in operands:
            for tensor in self.operands.get(name, ()):
                tape.save(node, tensor, name, nonlinear, self._may_save_copy(tensor))
        if recipe.name == "einsum":
            node.frees = len(self.all) > 1
            for tensor in saved_copies.saved_by_einsum(self.arguments.get("equation"), self.all):
                tape.save(node, tensor, "operand", False, self._may_save_copy(tensor))
        return results

    def _take_in(self, node: Node, tensor: TensorValue, cut: Cut) -> None:
        for source in cut.sources if node.real else ():
            source.result_is_used = True
        if not tensor.needs_grad:
            feed(node, next(name for name, given in self.operands.items() if tensor in given), cut)

    def _cut_by_the_weight_cache(self) -> dict[TensorValue, Cut]:
        state, autocast = self.runtime, self.runtime.autocast
        if autocast is None or Quirk.AUTOCAST_REUSES_UNRECORDED_WEIGHTS not in state.release.quirks:
            return {}
        castings = set(autocast.castings(self.recipe.behaviour))
        if castings.isdisjoint((Casting.LOWER, Casting.OTHER)):
            return {}
        if castings != {Casting.LOWER}:  # it may or may not leave a copy in the cache
            autocast = autocast._replace(caches_weights=False)
        cuts = {each: state.weight_cache.cut_of(self.tape, autocast, each) for each in self.all}
        return {tensor: cut for tensor, cut in cuts.items() if cut and self.tape.recording}

    def _may_save_copy(self, tensor: TensorValue) -> bool:
        recipe = self.recipe
        if (autocast := self.runtime.autocast) and autocast.may_copy(
            recipe.behaviour, tensor, self.all
        ):
            return True
        if not recipe.may_rearrange or tensor.is_parameter:
            return False
        return saved_copies.may_be_rearranged(recipe.name, self.all, tensor)

    def _cut(self) -> Cut | None:
        names = self.recipe.differentiable
        inputs = [tensor for name in names for tensor in self.operands[name]]
        reason = self.recipe.name if self.tape.recording and not names else None
        cut = self.tape.cut_from(inputs or self.all, reason)
        for value in self.arguments.values():
            if type(value) is Unknown:
                cut = together(cut, cut_of_numbers(value))
        for tensor in self.all if len(self.all) > len(inputs) else ():
            if tensor.dtype in INTEGRAL:  # an index or a mask
                cut = together(cut, tensor.cut)
        return cut

    def _result(self, result: Result) -> Value:
        tape, recipe, alias = self.tape, self.recipe, result.alias
        if alias is Alias.SAME:
            return self._written_operand(result)
        first, shape = self.all[0] if self.all else None, self._shape(result)
        if recipe.is_flatten and first and shape and shape == first.shape:
            return first
        source = None if alias is Alias.NONE else self._viewed(result, shape)
        if source is None:
            tensor = tape.tensor()
        else:
            kind = ViewKind.SIBLING if alias is Alias.SIBLING_VIEW else ViewKind.PLAIN
            tensor = tape.view(source, kind)
        tensor.shape = shape
        tensor.layout = memory_layouts.of_result(
            recipe.name, result, self.all, source is not None, shape
        )
        if first is not None:
            self._inherit_type(tensor, first, is_copy=alias is not Alias.NONE)
        if shape != ():
            self._note_samples(tensor, result)
        tensor.dtype = result.dtype or tensor.dtype
        if not result.differentiable:
            if not recipe.copies_only_form:
                tensor.cut = self.cut or tape.cut_from(self.all, recipe.name)
        elif self.node is not None:
            tape.attach(tensor, self.node)
        else:
            tensor.cut = self.cut
        return tensor

    def _note_samples(self, tensor: TensorValue, result: Result) -> None:
        if self.arguments.get("reduction") == "none":
            is_unbatched = tensor.shape is None and len(self.all[0].shape or ()) == 1
            tensor.is_per_sample = not is_unbatched
        elif result.shape in ("first", "broadcast") and "reduction" not in self.arguments:
            for operand in self.all:
                tensor.is_per_sample |= operand.is_per_sample

    def _written_operand(self, result: Result) -> Value:
        for target in self.operands.get(result.alias_of or "", [])[:1]:
            if self.recipe.shape_rule is not None:
                target.shape = self._shape(result)
            elif result.shape is None:
                target.shape = None
            if self.recipe.permutes:
                target.layout = Layout.PERMUTED
        return self.arguments.get(result.alias_of or "")

    def _viewed(self, result: Result, shape: Shape) -> TensorValue | None:
        """The operand that this result is certain to be a view of."""
        sources = self.operands.get(result.alias_of or "")
        # Flattening may return the tensor itself, which is no view.
        if not sources or (shape is None and self.recipe.is_flatten):
            return None
        is_open = result.alias is Alias.VIEW_IF_CONTIGUOUS
        return (
            None if is_open and not memory_layouts.can_be_viewed(sources[0], shape) else sources[0]
        )

    def _inherit_type(self, tensor: TensorValue, first: TensorValue, is_copy: bool) -> None:
        """`is_copy`: it holds the numbers of `first`, untouched by promotion or autocast."""
        recipe = self.recipe
        is_kept = is_copy or recipe.name == "clone"
        tensor.device = first.device if is_kept else result_types.device_of(recipe, self.all)
        if "dtype" in self.arguments or recipe.may_be_complex:
            return
        if is_kept:
            tensor.dtype = first.dtype
        else:
            tensor.dtype = result_types.dtype_of(self.runtime, recipe, self.operands, self.all)

    def _shape(self, result: Result) -> Shape:
        first, kind = self.all[0].shape if self.all else None, result.shape
        if kind == "scalar":
            return ()
        if (rule := self.recipe.shape_rule) is not None:
            is_reduced = self.arguments.get("reduction", "none") != "none"
            return None if is_reduced else rule(first, self.positional, self.arguments)
        if kind == "first":
            return first
        if kind == "broadcast":
            return shapes.broadcast([tensor.shape for tensor in self.all])
        if kind == "reduction":
            return shapes.reduced(first, self.arguments)
        name = self.recipe.bare_name
        if name in ("cat", "stack"):
            items = next(iter(self.arguments.values()))
            exact = isinstance(items, tuple) or (isinstance(items, List) and items.absent == 0)
            return shapes.joined(name, self.all, exact, self.arguments)
        if name == "einsum":
            return shapes.contracted(self.arguments.get("equation"), self.all)
        return None

    def _arrange(self, structure: object, results: list[Value]) -> Value:
        if isinstance(structure, int):
            return results[structure]
        if structure == "many":
            return self._pieces(results[0])
        if not isinstance(structure, tuple):
            return Unknown()  # no tensor
        arranged = tuple(self._arrange(part, results) for part in structure)
        fields = self.recipe.behaviour.fields
        return named_tuple(self.vm, fields, arranged) if fields else arranged

    def _pieces(self, first: Value) -> Value:
        name, result = self.recipe.name, self.recipe.behaviour.results[0]
        source = self.all[0].shape if self.all else None
        if (sizes := shapes.piece_sizes(name, source, self.arguments)) is None:
            self.vm.gap(gaps.DETAIL_LIMIT, f"{shapes.MOST_PIECES} pieces of known size")
            return Pieces(lambda: self._result(result))
        pieces = (first, *(self._result(result) for _ in sizes[1:]))
        dim = self.arguments.get("dim", 0)
        for piece, size in zip(pieces, sizes, strict=True):
            if not isinstance(piece, TensorValue):
                continue
            if name != "unbind":
                piece.shape = shapes.with_size(source, dim, size)
            if dim == 0 and self.all:
                piece.layout = self.all[0].layout
        return pieces


class Pieces(List):
    """An unknown number of like results, made as they are asked for."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        super().__init__([make()], None, "tuple")

    def like(self, items: Iterable[Value], absent: int | None = 0) -> List:
        return List(items, absent, self.kind)

    def iterate(self, vm: Machine) -> Cursor:
        return Repeating(self._make, vm.settle_length(self.length(vm)))

    def item(self, vm: Machine, key: Value) -> Value:
        return self if isinstance(key, slice) else self._make()
