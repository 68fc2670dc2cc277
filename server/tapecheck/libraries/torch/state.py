"""The state that torch keeps during one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Node, Pass, Tensor
from tapecheck.autograd.tape import Tape
from tapecheck.autograd.training import Training
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import Raised, Unknown, Value
from tapecheck.libraries.torch import gap_kinds
from tapecheck.libraries.torch.autocasting import Autocast
from tapecheck.libraries.torch.platforms import Platform, Quirk
from tapecheck.libraries.torch.releases import release_of
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.weight_cache import WeightCache
from tapecheck.source.launches.launch import Launch

if TYPE_CHECKING:
    from tapecheck.libraries.configs.state import Configurations
    from tapecheck.libraries.torch.operators.taping import Operation

Part = TypeVar("Part")


class BackwardCall(NamedTuple):
    moment: Moment
    walk: Pass | None  # None if we saw no graph to walk
    gap: Gap | None  # that made the loss, or what it was given to, unknown


class BackwardHook(NamedTuple):
    is_due: Callable[[Pass], bool]
    function: Value
    owners: tuple[Value, ...]  # its first arguments
    gradients: int  # how many follow them


class Surroundings(NamedTuple):
    """What a run finds when it starts, apart from the code."""

    launch: Launch | None
    platform: Platform
    configurations: Configurations


class Runtime:
    def __init__(
        self,
        vm: Machine,
        surroundings: Surroundings,
        tensor_type: type[TensorValue],
        tape_type: type[Tape[TensorValue]],
    ) -> None:
        self.vm = vm
        self.launch, self.platform, self.configurations = surroundings
        device = self.platform.device
        self.rejection = ""  # why the program's parser refused the launch
        self.tape = tape_type(tensor_type, vm.now, self._on_failure, vm.tick)
        self.training = Training(self.tape, lambda moment: moment.sites)
        self.around_operations: Callable[[Operation], Value] | None = None  # each measured one
        self.sees_whole_program = True  # the run began at the top of a script
        self.is_known_to_fail = False  # a traceback has shown it
        self.assumed_input = 0  # the leaf behind the input that we made up for a `forward`
        self.input_may_be_data = False  # that module has layers, so it may be a whole model
        self.unplaced_optimizers: set[Unknown] = set()  # unseen ones that stepped, owning nothing
        self.custom_backwards: dict[Value, Pass] = {}  # those that are running, by their contexts
        self.backward_hooks: list[BackwardHook] = []
        self.step_watchers: list[Callable[[Value, list[TensorValue]], None]] = []  # told first
        self.release = release_of(self.platform.version)
        self.recorded_otherwise: set[Node] = set()  # than the reference release would
        self.autocast: Autocast | None = None
        self.autocasts: dict[object, int] = {}  # each different one, numbered
        self.weight_cache = WeightCache()
        self.chooses_kernels = False  # the program has switched some of them off
        self.gpu_kernels: dict[Node, str] = {}  # what each saves its result only because of
        self.values_read = 0  # how often Python has asked what a tensor holds
        self.scripted: set[Value] = set()  # the functions that `torch.jit.script` was given
        self.has_cuda: Value = Unknown() if device is None else device == "cuda"
        self.cuda_is_optional = False  # the program asked for a GPU, and no setting answered
        self.default_dtype: str | None = "float32"
        self.default_device: object = "cpu"
        self.appended: list[tuple[Moment, List, int, Node]] = []  # graphs that loops put in lists
        self.filled: dict[List, list[Moment]] = {}  # all lists that loops append to
        self.sums: list[Node] = []  # additions made in loops
        self.built_in_loops: set[tuple[int, str]] = set()  # layers, by depth and text
        self.buffer_names: set[str] = set()  # all that any module has registered
        # Steps that may have updated weights without our knowing which, each with its time.
        self.unseen_steps: list[tuple[int, Gap]] = []
        self.lasting_gaps: dict[Gap, int] = {}  # these touch all that follows their time
        self.backward_calls: list[BackwardCall] = []
        self.unseen_values: dict[Node, Gap] = {}  # the nodes that stand for what a gap made
        self.unseen_members: set[Node] = set()  # those that are calls of a module's parts
        self.explicit_retains: list[Pass] = []
        self.unguessed: set[Failure] = set()  # met before the run guessed or skipped anything
        self._parts: dict[type, object] = {}

    def part(self, kind: type[Part]) -> Part:
        """The state that one model keeps for itself, made when it is first asked for."""
        if kind not in self._parts:
            self._parts[kind] = kind()
        return cast("Part", self._parts[kind])

    @property
    def sees_all_gradients(self) -> bool:
        """Whether no backward has gone through code that we cannot see."""
        is_hidden = self.vm.gaps.has(gap_kinds.UNSEEN_BACKWARD)
        return not is_hidden and not any(backward.guesses for backward in self.tape.passes)

    @property
    def sees_every_autocast(self) -> bool:
        """Whether no unseen caller or context can have switched it on."""
        return self.sees_whole_program and not self.vm.under and not self.lasting_gaps

    def clear_gradients(self, leaves: Sequence[Tensor], set_to_none: Value) -> None:
        """None leaves the choice to the release."""
        if set_to_none is None:
            set_to_none = Quirk.ZERO_GRAD_LEAVES_ZEROS not in self.release.quirks
        self.training.clear(leaves, set_to_none is not False)

    def _on_failure(self, failure: Failure) -> None:
        skipped = (gaps.UNSEEN_CONFIGURATION, gaps.SHORTENED_LOOP)
        if not (self.vm.chooser.has_guessed or any(map(self.vm.gaps.has, skipped))):
            self.unguessed.add(failure)
        if any("RuntimeError" in names for names in self.vm.catching):
            raise Raised(Unknown("builtins.RuntimeError"), self.vm.site)


def runtime(vm: Machine) -> Runtime:
    state = vm.host.runtime
    assert type(state) is Runtime
    return state
