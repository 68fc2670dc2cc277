"""Goes through shell commands for the scripts that they would start. Nothing is run."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from tapecheck.source.launches import shell_syntax as syntax
from tapecheck.source.launches.expansion import ARGUMENTS
from tapecheck.source.launches.files import LaunchFiles
from tapecheck.source.launches.launch import UNSEEN, Launch
from tapecheck.source.launches.launchers import SHELL_SUFFIXES, Start, start_of
from tapecheck.source.launches.shell_state import State
from tapecheck.source.launches.shell_syntax import ASSIGNMENT, BadSyntax, Command
from tapecheck.source.reading import Unreadable

MOST_EXPANDED_WORDS = 50_000  # for one file or one given command, with the scripts that it runs
MOST_NESTED_SCRIPTS = 6  # and calls of shell functions
CHARACTERS_A_WORD = 16  # what reading a text counts for
DECLARING = ("export", "local", "declare", "readonly")


class _Exhausted(Exception):
    pass


class Shell:
    """Collects `launches`, and in `problems` why some commands gave none.

    `folders` may each be the working directory. A project's file, `found_in`, often leaves out a
    `cd`: a script that is in none of them is taken from `homes_of` its name, if it has just one.
    Of such a file's shell scripts, only those that have a home are read.
    """

    def __init__(
        self,
        files: LaunchFiles,
        folders: Sequence[Path],
        found_in: Path | None = None,
        homes_of: Callable[[str], list[Path]] = lambda name: [],
    ) -> None:
        self.launches: list[Launch] = []
        self.problems: list[str] = []
        self.has_own_problem = False  # not one within a script that the commands run
        self.work = 0
        self._files = files
        self._folders = tuple(folders)
        self._found_in = found_in
        self._homes_of = homes_of
        self._depth = 0

    def read(self, text: str) -> None:
        state = State(self._folders)
        if self._found_in:
            state.variables.values |= dict.fromkeys(("0", "BASH_SOURCE"), (str(self._found_in),))
        try:
            self._read(text, state)
        except _Exhausted:
            self._complain(f"it is past the limit of {MOST_EXPANDED_WORDS:,} words")

    def start(self, words: Sequence[str], environment: dict[str, str]) -> None:
        """One command whose words need no expansion."""
        if (start := start_of(words, environment)) and not start.is_shell:
            self._launch(start, words, self._folders)

    def _complain(self, problem: str, is_fatal: bool = True) -> None:
        self.problems.append(problem)
        self.has_own_problem |= is_fatal and self._depth <= 1

    def _spend(self, words: int) -> None:
        self.work += words
        if self.work > MOST_EXPANDED_WORDS:
            raise _Exhausted

    def _read(self, text: str, state: State) -> None:
        self._spend(len(text) // CHARACTERS_A_WORD)
        try:
            self._nested(syntax.parse(text), state)
        except BadSyntax as error:
            self._complain(str(error))

    def _nested(self, commands: list[Command], state: State) -> None:
        if self._depth > MOST_NESTED_SCRIPTS:
            raise BadSyntax(f"it nests more than {MOST_NESTED_SCRIPTS} scripts and functions")
        self._depth += 1
        try:
            self._run(commands, state)
        finally:
            self._depth -= 1

    def _run(self, commands: Iterable[Command], state: State) -> None:
        variables = state.variables
        for command in commands:
            if state.has_ended:
                return
            self._spend(1)
            variables.folder = state.folders[0] if len(state.folders) == 1 else None
            match command:
                case syntax.Simple(words):
                    self._simple(words, state)
                case syntax.Group(body, is_subshell):
                    self._run(body, self._copy(state) if is_subshell else state)
                case syntax.Definition(name, body):
                    state.functions[name] = body
                case syntax.Loop(name, words, body):
                    for word in self._words(words, state) or [UNSEEN]:
                        variables.values[name] = (UNSEEN if "*" in word else word,)
                        self._run(body, state)
                        state.has_ended = False
                case syntax.Conditional(test, body, otherwise):
                    answer = self._answer(test, state)
                    arms = [body] * (answer is not False) + [otherwise] * (answer is not True)
                    self._one_of(arms, state)
                case syntax.While():
                    self._while(command, state)
                case syntax.Case():
                    self._case(command, state)

    def _copy(self, state: State) -> State:
        self._spend(len(state.variables.values) // CHARACTERS_A_WORD)
        return state.copy()

    def _words(self, written: list[str], state: State) -> list[str]:
        words = state.variables.words(written)
        self._spend(len(words) + sum(map(len, (*written, *words))) // CHARACTERS_A_WORD)
        return words

    def _one_of(self, arms: list[list[Command]], state: State) -> None:
        states = [self._copy(state) for _ in arms]
        for arm, own in zip(arms, states, strict=True):
            self._run(arm, own)
        state.join(states)

    def _while(self, loop: syntax.While, state: State) -> None:
        """One round stands for all, so it cannot know which argument it is at."""
        values = state.variables.values
        if values.get(ARGUMENTS) or not loop.reads_arguments:
            self._run(loop.test, state)
            if loop.reads_arguments:
                values[ARGUMENTS] = (UNSEEN,) * 2
            self._one_of([loop.body, []], state)

    def _answer(self, test: list[Command], state: State) -> bool | None:
        match test:
            case [syntax.Simple(["[" | "[[", *written, "]" | "]]"] | ["test", *written])]:
                self._spend(sum(map(len, written)) // CHARACTERS_A_WORD)
                words = list(map(state.variables.text, written))
            case _:
                self._run(test, state)
                return None
        match words if UNSEEN not in "".join(words) else []:
            case ["-z" | "-n" as question, word]:
                return bool(word) == (question == "-n")
            case [left, "=" | "==" | "!=" as comparison, right] if "*" not in right:
                return (left == right) == (comparison != "!=")
        return None

    def _case(self, case: syntax.Case, state: State) -> None:
        word, arms = state.variables.text(case.word), list[list[Command]]()
        for written, body in case.arms:
            patterns = self._words(written, state)
            if UNSEEN in word + "".join(patterns):
                arms.append(body)
            if UNSEEN not in word or "*" in patterns:
                if any(fnmatchcase(word, pattern) for pattern in patterns):
                    self._one_of([*(arm for arm in arms if arm is not body), body], state)
                    return
        self._one_of([*arms, []], state)

    def _simple(self, written: list[str], state: State) -> None:
        count = next((i for i, w in enumerate(written) if not ASSIGNMENT.fullmatch(w)), None)
        if count is None or written[0] in DECLARING:
            names = self._assign(written, state)
            state.exported.update(names if written[0] == "export" else ())
            return
        words, values = self._words(written[count:], state), state.variables.values
        match words:
            case ["cd" | "pushd", folder]:
                self._change_folder(folder, state)
            case ["shift", *by]:
                places = int(by[0]) if by and by[0] in set("123456789") else 1
                values[ARGUMENTS] = values.get(ARGUMENTS, ())[places:]
            case ["unset", *names]:
                values |= dict.fromkeys(names, ("",))
                state.exported -= set(names)
            case ["read" | "getopts", *names]:
                values |= dict.fromkeys(names, (UNSEEN,))
            case ["exit" | "return" | "continue" | "break", *_]:
                state.has_ended = True
            case ["eval", *rest]:
                self._read(" ".join(rest), state)
            case ["source" | ".", name, *arguments]:
                self._script(name, arguments or values.get(ARGUMENTS, ()), state, is_needed=False)
                state.has_ended = False
            case [name, *arguments] if name in state.functions:
                outer, values[ARGUMENTS] = values.get(ARGUMENTS, ()), tuple(arguments)
                self._nested([state.functions[name]], state)
                values[ARGUMENTS], state.has_ended = outer, False
            case _:
                self._program(written[:count], words, state)

    def _assign(self, written: list[str], state: State) -> list[str]:
        """Gives the names."""
        variables = state.variables
        for parts in filter(None, map(ASSIGNMENT.fullmatch, written)):
            name, adds, value = parts.groups()
            before = variables.values.get(name, ()) if adds else ()
            if value.startswith("("):
                items = [token for token in syntax.tokens(value[1:-1]) if token != "\n"]
                variables.values[name] = (*before, *self._words(items, state))
            else:
                variables.values[name] = ("".join(before) + variables.text(value),)
            self._spend((len(value) + sum(map(len, variables.values[name]))) // CHARACTERS_A_WORD)
        return [word.partition("=")[0] for word in written]

    def _change_folder(self, name: str, state: State) -> None:
        folders = [
            Path(os.path.normpath(self._path(each, name))) for each in self._bases(state.folders)
        ]
        if self._found_in is None:
            state.folders = tuple(folders)
        else:  # such as `cd project` after `git clone`
            state.folders = tuple(filter(os.path.isdir, dict.fromkeys(folders))) or state.folders

    def _bases(self, folders: tuple[Path, ...]) -> Iterable[Path]:
        """The commands in a file need not all be meant for one session."""
        return dict.fromkeys(folders + self._folders) if self._found_in else folders

    def _program(self, assignments: list[str], words: list[str], state: State) -> None:
        own = self._copy(state)
        names = [*sorted(own.exported), *self._assign(assignments, own)]
        values = own.variables.values
        environment = {name: " ".join(values[name]) for name in names if name in values}
        if (start := start_of(words, environment)) is None:
            return
        if not start.is_shell:
            self._launch(start, [*_as_words(assignments, environment), *words], state.folders)
            return
        child = State(state.folders, exported=set(start.environment))
        child.variables.values |= {name: (value,) for name, value in start.environment.items()}
        if start.target:
            self._script(start.target, start.arguments, child, is_needed=True)
        else:
            self._read(start.arguments[0], child)

    def _script(self, name: str, arguments: Sequence[str], state: State, is_needed: bool) -> None:
        if (found := self._find([name], state.folders)) is None:
            self._complain(_missing(name), is_needed)
            return
        # What git ignores, or a file such as `.env`, may hold secrets, which a finding would quote.
        if self._found_in and found[0].parent not in self._homes_of(found[0].name):
            return
        if not (is_needed or name.endswith(SHELL_SUFFIXES)):
            return
        try:
            text = self._files.text(found[0])
        except Unreadable as error:
            self._complain(f"{name}: {error.cause}", is_needed)
            return
        values = state.variables.values
        values |= {ARGUMENTS: tuple(arguments), "BASH_SOURCE": (str(found[0]),)}
        values.setdefault("0", values["BASH_SOURCE"])
        self._read(text, state)

    def _find(self, names: list[str], folders: tuple[Path, ...]) -> tuple[Path, Path] | None:
        """The file, and the working directory from which it was found."""
        homes = self._homes_of(names[0])
        for folder in (*self._bases(folders), *(homes if len(homes) == 1 else ())):
            for name in names:
                if self._files.exists(path := os.path.normpath(self._path(folder, name))):
                    return Path(path), folder
        return None

    def _path(self, folder: Path, name: str) -> str:
        is_own_home = self._found_in is None and name.startswith("~/")
        return os.path.join(folder, os.path.expanduser(name) if is_own_home else name)

    def _launch(self, start: Start, words: Sequence[str], folders: tuple[Path, ...]) -> None:
        names = [start.target]
        if start.is_module:
            roots = ["", *start.environment.get("PYTHONPATH", "").split(":"), "src"]
            stems = (os.path.join(root, *start.target.split(".")) for root in roots)
            names = [stem + ending for stem in stems for ending in (".py", "/__main__.py")]
        if found := self._find(names, folders):
            shown = " ".join(map(_shown, words))
            environment = tuple(sorted(start.environment.items()))
            self.launches.append(
                Launch(*found, start.arguments, environment, shown, self._found_in)
            )
        elif start.is_module:  # it may be installed, as pip is
            self._complain(_missing(f"module {start.target}"), is_fatal=False)
        else:
            self._complain(_missing(start.target))


def _missing(name: str) -> str:
    return "a file's name is not known" if UNSEEN in name else f"there is no {name}"


def _as_words(written: list[str], environment: dict[str, str]) -> list[str]:
    names = (word.partition("=")[0].rstrip("+") for word in written)
    return [f"{name}={environment[name]}" for name in names if name in environment]


def _shown(word: str) -> str:
    return shlex.quote(word.replace(UNSEEN, "..."))
