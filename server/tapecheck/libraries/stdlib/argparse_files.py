"""Words that a parser takes from elsewhere: `@file`, and configargparse's files and variables."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tapecheck.interpreter import limits
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.objects import Unknown, Value, name_of
from tapecheck.libraries.configs.locating import file_named
from tapecheck.libraries.configs.reading import read_text
from tapecheck.libraries.stdlib import file_paths, process
from tapecheck.libraries.stdlib.argparse_arguments import NEGATABLE, Argument
from tapecheck.libraries.stdlib.argparse_parsers import ArgumentParser
from tapecheck.libraries.stdlib.argparse_splitting import Use
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.launches.launch import UNSEEN

MOST_NESTED_ARGUMENT_FILES = 4
ON, OFF = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
YAML_PARSER = "configargparse.YAMLConfigFileParser"
LINE_PARSERS = ("", "configargparse.DefaultConfigFileParser", YAML_PARSER)

_COMMENT = re.compile(r"\s[#;]")
_SETTING = re.compile(r"([^:=\s]++)\s*+([:=]?)\s*+(.*)")


def with_argument_files(vm: Machine, prefixes: Value, words: list[str]) -> list[str] | None:
    """Each `@file` gives way to its lines. None if one was not read."""
    if not isinstance(prefixes, str):
        return words if prefixes is None else None
    for _ in range(MOST_NESTED_ARGUMENT_FILES):
        if not any(word.startswith(tuple(prefixes)) for word in words):
            return words
        expanded = []
        for word in words:
            if not word.startswith(tuple(prefixes)):
                expanded.append(word)
            elif isinstance(text := read_text(vm, process.value_of_word(word[1:])), str):
                expanded += (lines := text.splitlines())
                vm.tick(len(lines))
            else:
                return None
        words = expanded
    return None


class Sources:
    """What configargparse adds to a command line."""

    def __init__(self, vm: Machine, parser: ArgumentParser, on_the_line: list[Use]) -> None:
        self.vm = vm
        self.parser = parser
        self.is_whole = True  # each source was read and understood
        self._on_the_line = on_the_line
        self._by_key = {
            key: argument
            for argument in parser.arguments
            for flag in argument.flags
            for key in (flag, flag[2:])
            if flag.startswith("--")
        }

    def uses(self) -> list[Use]:
        """The line wins over the environment, that over the files, and the last file over all."""
        texts = {
            argument: (key, text)
            for path in self._paths()
            for key, text in self._settings_in(path)
            if (argument := self._argument_for(key))
        }
        texts |= dict(self._variables())
        for use in self._on_the_line:
            texts.pop(use.argument, None)
        return [use for each, (key, text) in texts.items() for use in self._uses(each, key, text)]

    def _argument_for(self, key: str) -> Argument | None:
        ignores = self.parser.settings.get("ignore_unknown_config_file_keys")
        self.is_whole &= key in self._by_key or ignores is True
        return self._by_key.get(key)

    def _paths(self) -> Iterator[Value]:
        vm, settings = self.vm, self.parser.settings
        defaults = collect(vm, settings.get("default_config_files") or ())
        self.is_whole &= defaults.absent == 0
        yield from (path for path in defaults.items if not self._is_absent(path))
        for argument in self.parser.arguments:
            if argument.settings.get("is_config_file") or argument.settings.get(
                "is_config_file_arg"
            ):
                given = [use.words for use in self._on_the_line if use.argument is argument]
                if given and isinstance(given[-1], str):
                    yield process.value_of_word(given[-1])
                elif given or argument.is_required:
                    yield Unknown()
                elif argument.default is not None:
                    yield argument.default

    def _is_absent(self, path: Value) -> bool:
        """A default file need not exist."""
        if not isinstance(name := file_paths.path_in(path), str) or re.search("[*?~]", name):
            return False
        file = file_named(self.vm, name)
        names = runtime(self.vm).configurations.files.listing(file.parent)
        return names is not None and file.name not in names

    def _settings_in(self, path: Value) -> Iterator[tuple[str, str]]:
        reader = name_of(self.parser.settings.get("config_file_parser_class"))
        if not isinstance(text := read_text(self.vm, path), str) or reader not in LINE_PARSERS:
            self.is_whole = False
            return
        for line in map(str.strip, text.splitlines()):
            if not line or line.startswith(("#", ";", "[", "---")):
                continue
            if not (setting := _SETTING.fullmatch(line)):
                self.is_whole = False
                continue
            key, sign, rest = setting.groups()
            quoted = re.match(r"""(["'])(.*?)\1""", rest)
            value = quoted[2] if quoted else _COMMENT.split(f" {rest}")[0].strip()
            if not (reader == YAML_PARSER and value in ("", "~", "null")):
                yield key, value if value or sign else "true"

    def _variables(self) -> Iterator[tuple[Argument, tuple[str, str]]]:
        prefix, launch = self.parser.settings.get("auto_env_var_prefix"), runtime(self.vm).launch
        environment = dict(launch.environment if launch else ())
        for argument in self.parser.arguments:
            name = argument.settings.get("env_var")
            if name is None and isinstance(prefix, str) and argument.label.startswith("--"):
                name = (prefix + argument.label[2:]).replace("-", "_").upper()
            if isinstance(name, str) and name in environment:
                yield argument, (argument.label, environment[name])

    def _uses(self, argument: Argument, key: str, text: str) -> list[Use]:
        flag = "--" + key.removeprefix("--")
        if argument.nargs == 0:
            if argument.action == NEGATABLE and text.lower() in OFF:
                return [Use(argument, f"--no-{flag[2:]}".replace("--no-no-", "--"), [])]
            self.is_whole &= text.lower() in ON + OFF
            return [Use(argument, flag, [])] * (text.lower() in ON)
        takes_a_list = argument.nargs not in (None, "?")
        if not (text.startswith("[") and text.endswith("]")):
            if not text and argument.nargs:
                return []
            return [Use(argument, flag, [text] if takes_a_list else text)]
        items = [item.strip().strip('"') for item in text[1:-1].split(",") if item.strip()]
        self.vm.tick(len(items))
        if "[" in text[1:] or UNSEEN in text or len(items) > limits.CONTAINER_ITEMS:
            return [Use(argument, flag, Unknown())]
        if takes_a_list:
            return [Use(argument, flag, items)]
        self.is_whole &= argument.action == "append"
        return [Use(argument, flag, item) for item in items]
