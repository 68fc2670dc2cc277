"""`yaml`, `json`, `tomllib` and their kin: from an open file, a text or a path to plain data."""

from __future__ import annotations

from pathlib import Path

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Builtin, Call, Model, Unknown, Value, name_of
from tapecheck.libraries.configs import settings
from tapecheck.libraries.configs.gap_kinds import UNREAD_CONFIGURATION
from tapecheck.libraries.configs.locating import file_named, locate, unread
from tapecheck.libraries.stdlib import file_paths
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.configuration.documents import BadConfiguration, Document, Format
from tapecheck.source.configuration.parsing import NOT_FOUND, OUTSIDE, parse_configuration
from tapecheck.source.text import SourceText

CHARACTERS_A_STEP = 8
# With these, what a parser gives is up to the program's own code.
HOOKS = frozenset({"cls", "object_pairs_hook", "parse_float", "parse_int", "parse_constant"})


def read_document(vm: Machine, file: Path, kind: Format) -> Document | Unknown:
    state = runtime(vm).configurations
    if file not in state.read:
        state.read.add(file)
        if isinstance(source := state.files.configuration_text(file), SourceText):
            vm.tick(len(source.text) // CHARACTERS_A_STEP)
    document = state.files.configuration(file, kind)
    if not isinstance(document, str):
        return document
    result = unread(vm, file, document)
    if result.gap and _is_surely_needed(vm, file, kind, document):
        state.refusals.append(result.gap)
    return result


def _is_surely_needed(vm: Machine, file: Path, kind: Format, cause: str) -> bool:
    """JSON may be data, and a file that is not there may be one that the program can do without."""
    launch = runtime(vm).launch
    if launch and launch.is_given and any(word.endswith(file.name) for word in launch.arguments):
        return True
    is_guessed = runtime(vm).configurations.is_guessed
    return not (is_guessed or kind is Format.JSON or cause in (NOT_FOUND, OUTSIDE))


def read_file(vm: Machine, path: Value, kind: Format) -> Value:
    """Its data, or an unknown with a gap. `path` may also be an open file."""
    path, unseen = file_paths.contents_of(path) or (path, ())
    if isinstance(file := locate(vm, path, kind), Unknown):
        return file
    document = read_document(vm, file, kind)
    return document if isinstance(document, Unknown) else settings.value_of(vm, document, unseen)


def read_text(vm: Machine, path: Value) -> str | Unknown:
    """For a parser with a format of its own."""
    if not isinstance(name := file_paths.path_in(path), str):
        return vm.unknown(UNREAD_CONFIGURATION, "its path is not known")
    source = runtime(vm).configurations.files.configuration_text(file := file_named(vm, name))
    if isinstance(source, str):
        return unread(vm, file, source)
    vm.tick(len(source.text) // CHARACTERS_A_STEP)
    return source.text


def parse(vm: Machine, text: Value, kind: Format) -> Value:
    """`text` is a string, an open file, or what was read from one."""
    if file_paths.contents_of(text) is not None:
        return read_file(vm, text, kind)
    if not isinstance(text := resolve(text), str):
        return vm.unknown(UNREAD_CONFIGURATION, "its text is not known")
    vm.tick(len(text))
    try:
        root = parse_configuration(text, kind)
    except BadConfiguration as refusal:
        return vm.unknown(UNREAD_CONFIGURATION, f"a string, as {refusal}")
    return settings.value_of(vm, Document(SourceText(Path(), text), root))


def _loader(kind: Format) -> Model:
    def load(call: Call) -> Value:
        vm, given = call.vm, next(iter(call.values), None)
        if not HOOKS.isdisjoint(call.keywords) and not _only_orders(call):
            return vm.unmodelled(*call.values)
        data = parse(vm, given, kind)
        hook = call.keywords.get("object_hook")
        return data if hook is None else _through_hook(vm, data, hook)

    return load


def _only_orders(call: Call) -> bool:
    hooks = [call.keywords[name] for name in HOOKS & call.keywords.keys()]
    return hooks == [call.vm.library("collections.OrderedDict")]


def _through_hook(vm: Machine, data: Value, hook: Value) -> Value:
    if isinstance(data, List):
        return List(_through_hook(vm, item, hook) for item in data.items)
    if isinstance(data, Dict):
        entries = {key: _through_hook(vm, value, hook) for key, value in data.entries.items()}
        return vm.call(hook, Dict(entries))
    return data


def _load_yaml(call: Call) -> Value:
    """A loader of the program's own mostly adds tags, whose values stay unknown."""
    if "Base" in name_of(call.get(1, "Loader", None)):  # it gives only strings
        return call.vm.unknown(gaps.UNMODELLED)
    return parse(call.vm, call.get(0, "stream"), Format.YAML)


def _path_or_text(kind: Format) -> Model:
    """For a function that takes a path where others take a text."""
    return lambda call: read_file(call.vm, next(iter(call.values), None), kind)


def _ruamel(call: Call) -> Value:
    def load(later: Call) -> Value:
        is_a_path = isinstance(given := later.get(0, "stream"), file_paths.FilePath)
        return (read_file if is_a_path else parse)(later.vm, given, Format.MODERN_YAML)

    result = call.vm.unknown(gaps.UNSEEN_LIBRARY, "ruamel.yaml.YAML")
    if call.get(None, "typ", None) != "base":
        result.derived["load"] = Builtin(load)
    return result


MODELS: dict[str, Model] = {
    "yaml.load": _load_yaml,
    **{f"yaml.{kind}_load": _loader(Format.YAML) for kind in ("safe", "full", "unsafe")},
    "ruamel.yaml.YAML": _ruamel,
    **{f"ruamel.yaml.{name}": _loader(Format.MODERN_YAML) for name in ("load", "safe_load")},
    **{f"json.{name}": _loader(Format.JSON) for name in ("load", "loads")},
    **{
        f"{package}.{name}": _loader(Format.TOML)
        for package in ("tomllib", "tomli", "toml")
        for name in ("load", "loads")
    },
    "toml.load": _path_or_text(Format.TOML),
}
