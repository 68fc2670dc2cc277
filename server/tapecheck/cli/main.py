"""The arguments. Each command imports what it needs when it runs, so that start-up stays quick."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from tapecheck import __version__
from tapecheck.cli.ending import ending_at_signals
from tapecheck.cli.streams import guard_stderr, guard_stdout

if TYPE_CHECKING:
    from tapecheck.source.launches.launch import Launch

OUTPUT_FORMATS = ("full", "concise", "json", "github", "sarif")
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> int:
    guard_stdout()
    parser = _parser()
    options = parser.parse_args(
        _with_an_empty_reason(sys.argv[1:] if arguments is None else arguments)
    )
    if options.command != "server":  # which can do without its log
        guard_stderr()
    try:
        if options.version:
            print("tapecheck", __version__)
            status = 0
        elif options.command:
            status = options.run(options)
        else:
            parser.error("choose a command: check, why, flow, explain, graph or server")
        if not sys.stdout.closed:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return status


def _with_an_empty_reason(arguments: Sequence[str]) -> list[str]:
    """To argparse, the path in `--add-ignore src` would be the reason."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags = (f"{each}=" if each == "--add-ignore" else each for each in arguments[:end])
    return [*flags, *arguments[end:]]


def _parser() -> argparse.ArgumentParser:
    # No abbreviations: each would be a promise that a later flag could break.
    parser = argparse.ArgumentParser(
        prog="tapecheck",
        description="Predicts PyTorch autograd errors without running the code.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    check = command("check", "check scripts and notebooks")
    check.epilog = (
        "exit status: 0 when clean, 1 on errors or warnings, "
        "2 on bad usage or a file that could not be checked"
    )
    check.add_argument(
        "paths", nargs="*", metavar="PATH", help="files, folders, or - for stdin (default: .)"
    )
    check.add_argument(
        "--output-format", choices=OUTPUT_FORMATS, default="full", help="default: full"
    )
    check.add_argument(
        "--fix", action="store_true", help="apply the fixes that leave gradients as intended"
    )
    check.add_argument(
        "--diff", action="store_true", help="print what --fix would change, and write nothing"
    )
    check.add_argument(
        "--unsafe-fixes",
        action="store_true",
        help="with --fix or --diff: add the fixes that choose for you, such as detaching",
    )
    check.add_argument(
        "--add-ignore",
        metavar="[=REASON]",
        help="add an ignore comment for each finding, so that only new ones are reported",
    )
    for flag, effect in (
        ("--select", "report only these rules, whatever the settings select and ignore"),
        ("--ignore", "leave these rules out too"),
    ):
        check.add_argument(
            flag,
            type=_rules,
            action="extend",
            metavar="RULE,...",
            help=f"{effect}; may be repeated",
        )
    check.add_argument(
        "--statistics", action="store_true", help="print how many findings each rule has"
    )
    check.add_argument(
        "-e",
        "--exit-zero",
        action="store_true",
        help="exit with 0 despite findings and syntax errors",
    )
    check.add_argument(
        "--stdin-filename", metavar="PATH", help="read stdin as the content of this file"
    )
    _add_launch_option(check)
    check.set_defaults(run=_check, refuse=check.error)

    why = command("why", "find the culprit of the traceback in a log")
    why.epilog = (
        "exit status: 1 with an answer, 0 without one, 2 on bad usage or without a traceback"
    )
    why.add_argument(
        "log", metavar="LOG", help="a log, a notebook saved with its error, or - for stdin"
    )
    why.add_argument(
        "--output-format", choices=OUTPUT_FORMATS, default="full", help="default: full"
    )
    _add_launch_option(why)
    why.set_defaults(run=_why, refuse=why.error)

    flow = command("flow", "say what each backward trains, and what was not seen")
    flow.epilog = (
        "exit status: 0, or 2 on bad usage or a file that could not be checked; "
        "with --compare, 1 if less is trained"
    )
    flow.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: .)")
    flow.add_argument(
        "--output-format", choices=("full", "json"), default="full", help="default: full"
    )
    flow.add_argument(
        "--compare",
        metavar="FILE",
        help="print only what trains less than in FILE, which holds flow's earlier json output",
    )
    _add_launch_option(flow)
    flow.set_defaults(run=_flow, refuse=flow.error)

    explain = command("explain", "print a rule's page")
    explain.add_argument(
        "rule",
        nargs="+",
        metavar="RULE",
        help="a rule's name, such as backward-twice, or PyTorch's message",
    )
    explain.set_defaults(run=_explain, refuse=explain.error)

    graph = command("graph", "draw a finding's or a backward's graph, as one HTML file")
    graph.add_argument(
        "target", metavar="FILE[:LINE]", help="default: the first finding, else the first backward"
    )
    graph.add_argument("--backward", action="store_true", help="draw the backward, not a finding")
    graph.add_argument("--output", metavar="PATH", help="default: NAME.graph.html for NAME.py")
    graph.set_defaults(run=_graph)

    server = command("server", "run the language server on stdin and stdout")
    server.add_argument("--stdio", action="store_true", help="accepted for clients that pass it")
    server.set_defaults(run=_server)
    return parser


def _rules(listed: str) -> frozenset[str]:
    from tapecheck.workspace.settings import rule_names

    try:
        return rule_names(name.strip() for name in listed.split(","))
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _add_launch_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--launch",
        action="append",
        default=[],
        metavar="COMMAND",
        help="check the program as this command starts it, without running it; may be repeated",
    )


def _launches(options: argparse.Namespace) -> tuple[Launch, ...]:
    from tapecheck.cli.launches import given_launches
    from tapecheck.cli.terminal import printable
    from tapecheck.source.launches.given import BadLaunch

    refuse: Callable[[str], NoReturn] = options.refuse
    try:
        return given_launches(options.launch)
    except BadLaunch as error:
        refuse(printable(f"--launch {error}"))


def _check(options: argparse.Namespace) -> int:
    reads_stdin = "-" in options.paths or options.stdin_filename is not None
    if reads_stdin and options.paths not in ([], ["-"]):
        options.refuse("stdin cannot be checked together with other paths")
    if options.unsafe_fixes and not (options.fix or options.diff):
        options.refuse("--unsafe-fixes needs --fix or --diff")
    if options.diff and options.output_format not in ("full", "concise"):
        options.refuse(f"--diff prints a diff, not --output-format {options.output_format}")
    if options.statistics and options.output_format in ("github", "sarif"):
        options.refuse(f"--statistics has no --output-format {options.output_format}")
    if options.statistics and options.diff:
        options.refuse("--statistics cannot be used with --diff")
    if options.add_ignore is not None and (options.fix or options.diff or options.statistics):
        options.refuse("--add-ignore cannot be used with --fix, --diff or --statistics")
    if not (options.add_ignore or "").isprintable():
        options.refuse("the reason for --add-ignore must be one line of printable text")

    gc.disable()  # importing makes no garbage; from then on `garbage_collection` decides
    from tapecheck.cli.check import Request, check
    from tapecheck.workspace.settings import Selection

    gc.freeze()
    gc.enable()

    paths = [options.stdin_filename or "-"] if reads_stdin else options.paths or ["."]
    request = Request(
        paths=paths,
        reads_stdin=reads_stdin,
        output_format=options.output_format,
        fix=options.fix and not options.diff,
        diff=options.diff,
        unsafe=options.unsafe_fixes,
        launches=_launches(options),
        selection=Selection(
            options.select and frozenset(options.select), frozenset(options.ignore or ())
        ),
        statistics=options.statistics,
        exit_zero=options.exit_zero,
        ignore_reason=options.add_ignore,
    )
    with ending_at_signals():
        return check(request)


def _why(options: argparse.Namespace) -> int:
    from tapecheck.cli.why import why

    with ending_at_signals():
        return why(options.log, options.output_format, _launches(options))


def _flow(options: argparse.Namespace) -> int:
    from tapecheck.cli.flow import compare, flow

    if options.compare is not None and options.output_format == "json":
        options.refuse("--compare has no --output-format json")
    paths = options.paths or ["."]
    with ending_at_signals():
        if options.compare is not None:
            return compare(paths, options.compare, _launches(options))
        return flow(paths, options.output_format, _launches(options))


def _explain(options: argparse.Namespace) -> int:
    from tapecheck.cli.explain import explain

    return explain(" ".join(options.rule), options.refuse)


def _graph(options: argparse.Namespace) -> int:
    from tapecheck.cli.graph import graph

    return graph(options.target, options.output, options.backward)


def _server(options: argparse.Namespace) -> int:
    from tapecheck.lsp.starting import serve

    return serve()
