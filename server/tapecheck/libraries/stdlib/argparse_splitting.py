"""Which words of a command line go to which argument.

Python's own parser decides. It is given only the flags and their counts of words.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from tapecheck.interpreter import limits
from tapecheck.libraries.stdlib.argparse_arguments import Argument, Refused, Words
from tapecheck.libraries.stdlib.argparse_parsers import ArgumentParser
from tapecheck.source.launches.launchers import LOCAL_RANK_ARGUMENT


class Use(NamedTuple):
    argument: Argument
    flag: str
    words: Words


class _Splitter(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(message)


def split_words(
    parser: ArgumentParser, words: list[str], is_intermixed: bool, may_abbreviate: bool
) -> tuple[list[Use], list[str]] | None:
    """The uses in order, and the words left over. None if we did not see how to split them.

    Raises `Refused`.
    """
    uses: list[Use] = []

    class Note(argparse.Action):
        def __call__(
            self,
            splitter: argparse.ArgumentParser,
            namespace: argparse.Namespace,
            values: str | Sequence[object] | None,
            option_string: str | None = None,
        ) -> None:
            given = values if values is None or isinstance(values, str) else list(map(str, values))
            uses.append(Use(parser.arguments[int(self.dest)], option_string or "", given))

    splitter = _Splitter(
        prog="",
        usage="",
        add_help=False,
        prefix_chars=parser.prefixes,
        conflict_handler="resolve",
        allow_abbrev=may_abbreviate and parser.allows_abbreviations,
    )
    try:
        for index, each in enumerate(parser.arguments):
            count = each.nargs
            if not each.is_understood and each.flags and count is None:
                count = argparse.ZERO_OR_MORE
            if not isinstance(count, (int, str)) and count is not None:
                return None
            if isinstance(count, int) and count > limits.CONTAINER_ITEMS:
                return None
            if each.label:
                note = splitter.add_argument(*each.flags, dest=str(index), action=Note, nargs=count)
                note.required = False
        split = splitter.parse_known_intermixed_args if is_intermixed else splitter.parse_known_args
        return uses, split(_with_declared_rank(parser, words))[1]
    except (argparse.ArgumentError, ValueError, TypeError, IndexError):
        return None


def _with_declared_rank(parser: ArgumentParser, words: list[str]) -> list[str]:
    """A program that knows only the old spelling is taken to run under a launcher that has it."""
    flags = {flag for argument in parser.arguments for flag in argument.flags}
    if words[:1] == [LOCAL_RANK_ARGUMENT] and "--local_rank" in flags:
        return ["--local_rank=0", *words[1:]]
    return words
