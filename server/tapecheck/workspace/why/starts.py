"""Where the run behind a traceback may have begun."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from os.path import commonpath
from pathlib import Path

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs import entry_points
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Leeway, Scenario
from tapecheck.source.definitions import definitions
from tapecheck.source.module import Module, Site, body_of, defined_name, is_store
from tapecheck.source.summaries import summary_of
from tapecheck.workspace.discovery import discover
from tapecheck.workspace.exploring.callers import find_callers
from tapecheck.workspace.exploring.launches import LaunchFinder
from tapecheck.workspace.exploring.platforms import platform_for
from tapecheck.workspace.settings import Settings
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.trail import Trail

MOST_SEARCHED_FILES = 400  # for models that no run came to


def _may_keep_a_graph(cls: Site) -> bool:
    """Whether a method other than its constructor sets or updates an attribute."""
    methods = (method for method in body_of(cls.node) if defined_name(method) != "__init__")
    has_state = any(
        isinstance(node, ast.Attribute) and is_store(node) for m in methods for node in ast.walk(m)
    )
    return has_state or ("register_buffer" in summary_of(cls).methods and syntax_clues.writes(cls))


def _may_write(cls: Site) -> bool:
    """By itself, or through a class or a function of its file that it calls."""
    called = summary_of(cls).called_names
    parts = (cls.at(node) for node in cls.module.tree.body if defined_name(node) in called)
    return any(map(syntax_clues.writes, (cls, *parts)))


MAY_FAIL_ALONE = {"saved-tensor-modified": _may_write, "backward-twice": _may_keep_a_graph}


class Starts:
    def __init__(
        self,
        trail: Trail,
        symptom: Symptom,
        programs: Programs,
        launches: LaunchFinder,
        settings: Settings,
    ) -> None:
        self.trail = trail
        self.programs = programs
        self._symptom = symptom
        self._launches = launches
        self._settings = settings
        self._outermost = trail.waypoints[0].entry
        platform = platform_for(self._outermost.path, settings, programs)
        # A tensor on the CPU does not show that the machine has no GPU.
        is_on_a_gpu = symptom.device == "cuda"
        self._platform = platform._replace(device="cuda") if is_on_a_gpu else platform

    def reader(self, scenario: Scenario) -> Reader:
        return Reader(self.programs, scenario.entry.path, self._settings.search_paths)

    def along_the_trail(self) -> Iterator[list[Scenario]]:
        """For each entry point, outermost first, the ways in which it is started."""
        entries = [waypoint.entry for waypoint in self.trail.waypoints]
        for entry in dict.fromkeys([*self._unshown_scripts(), *entries]):
            is_launched = not entry.name or self._launches.is_told_of(entry.path, self._settings)
            launches = (
                self._launches.starts_of(entry.path, self._settings) if is_launched else [None]
            )
            if len(entry.name) <= 2:
                yield [self._scenario(entry)._replace(launch=launch) for launch in launches]

    def _unshown_scripts(self) -> list[Entry]:
        """The traceback of a worker process, or one that was cut, starts in a function."""
        if not self._outermost.name:
            return []
        path, search_paths = self._outermost.path, self._settings.search_paths
        launched = (launch.script for launch in self._launches.given(self._settings))
        paths = [*launched, path, *find_callers(path, True, self.programs, search_paths)]
        modules = filter(None, map(self.programs.usable_module, paths))
        return [Entry(module.path) for module in modules if entry_points.is_script(module)]

    def of_models(self, leads: Sequence[Run]) -> Iterator[Scenario]:
        """Each `forward` that may fail by itself. Those that no run came to are first."""
        rule = self._symptom.rules[0]
        if (may_fail := MAY_FAIL_ALONE.get(rule)) is None:
            return
        traced = (each.entry for each in reversed(self.trail.forward))
        yield from (self._scenario(entry) for entry in traced if 0 < len(entry.name) <= 2)
        called = set().union(*(run.vm.called for run in leads))
        entered = []
        for module in self.modules(leads, mentioning="def forward"):
            for function in definitions(module).values():
                if function.name[1:] == ("forward",) and may_fail(function.site.parent):
                    scenario = self._scenario(Entry(module.path, function.name))
                    if function.site in called:
                        entered.append(scenario)
                    else:
                        yield scenario
        yield from entered

    def modules(self, leads: Sequence[Run], mentioning: str) -> Iterator[Module]:
        """Those that the runs have used, and then the project's others, the nearest first."""
        script = self._outermost.path
        used = {site.module.path for run in leads for site in run.vm.called}
        files = discover([self.programs.resolver.project_of(script)]).files
        imported = set(self.reader(self._scenario(self._outermost)).script_and_imports())

        def distance(path: Path) -> tuple[bool, bool, int]:
            return path not in used, path not in imported, -len(commonpath([path, script]))

        scripts = (path for path in sorted(files, key=distance) if path.suffix == ".py")
        for path in list(scripts)[:MOST_SEARCHED_FILES]:
            if mentioning in (self.programs.text(path) or ""):
                module = self.programs.usable_module(path)
                if module is not None and syntax_clues.is_about_torch(module):
                    yield module

    def _scenario(self, entry: Entry) -> Scenario:
        return Scenario(entry, platform=self._platform, leeway=Leeway.CERTAIN_FAILURE)
