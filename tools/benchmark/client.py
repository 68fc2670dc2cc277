"""Drives any language server that can be pulled for diagnostics.

Messages stay plain JSON. A typed client would charge each server for the size of its answers.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any

from tools.benchmark.programs import CannotMeasure, Command

PATIENCE_SECONDS = 300
REFRESH_SECONDS = 15
REST_SECONDS = 3  # `ps` may count CPU time in whole seconds
CONTENT_MODIFIED, SERVER_CANCELLED = -32801, -32802


class Server:
    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._name, self._group = name, process.pid
        self._input, self._output = process.stdin, process.stdout
        self._numbers = itertools.count(1)  # serve as request ids and as versions
        self._is_outdated = False  # it has asked for a refresh since the latest pull began

    def post(self, message: dict[str, Any]) -> None:
        payload = json.dumps(message | {"jsonrpc": "2.0"}).encode()
        self._input.write(f"Content-Length: {len(payload)}\r\n\r\n".encode() + payload)

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while True:
                    self.post(
                        {"id": (number := next(self._numbers)), "method": method, "params": params}
                    )
                    response = await self._response_to(number)
                    if "error" not in response:
                        return response["result"]
                    if response["error"]["code"] not in (CONTENT_MODIFIED, SERVER_CANCELLED):
                        raise CannotMeasure(f"{self._name} refused {method}: {response['error']}")
        except (TimeoutError, asyncio.IncompleteReadError):
            raise CannotMeasure(f"{self._name} did not answer {method}") from None

    async def _response_to(self, number: int) -> dict[str, Any]:
        while (message := await self._receive()).get("id") != number or "method" in message:
            pass
        return message

    async def _receive(self) -> dict[str, Any]:
        """The next message. If it is a request, it has been answered."""
        headers = BytesHeaderParser().parsebytes(await self._output.readuntil(b"\r\n\r\n"))
        payload = await self._output.readexactly(int(headers["Content-Length"]))
        match message := json.loads(payload):
            case {"id": theirs, "method": "workspace/configuration", "params": params}:
                self.post({"id": theirs, "result": [None for _ in params["items"]]})
            case {"id": theirs, "method": method}:
                self._is_outdated |= method == "workspace/diagnostic/refresh"
                self.post({"id": theirs, "result": None})
        return dict(message)

    def _tell(self, event: str, path: Path, document: dict[str, Any], **more: Any) -> None:
        params = {"textDocument": document | {"uri": path.as_uri()}, **more}
        self.post({"method": f"textDocument/did{event}", "params": params})

    def open(self, path: Path, text: str) -> None:
        version = next(self._numbers)
        self._tell("Open", path, {"languageId": "python", "version": version, "text": text})

    def change(self, path: Path, text: str) -> None:
        version = next(self._numbers)
        self._tell("Change", path, {"version": version}, contentChanges=[{"text": text}])

    def save(self, path: Path) -> None:
        self._tell("Save", path, {})

    def close(self, path: Path) -> None:
        self._tell("Close", path, {})

    async def codes(self, path: Path) -> list[object]:
        """The code of each diagnostic for the current text."""
        self._is_outdated = False
        report = await self.call("textDocument/diagnostic", _about(path))
        return [diagnostic.get("code") for diagnostic in report["items"]]

    async def comes_to_show(self, path: Path, is_expected: Callable[[list[object]], bool]) -> bool:
        """Pulls as an editor does: now, and at each refresh. False if it does not come in time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REFRESH_SECONDS):
                while not is_expected(await self.codes(path)):
                    while not self._is_outdated:
                        await self._receive()
                return True
        return False

    def ask_for_diagnostics(self, path: Path) -> None:
        """Without waiting for them."""
        method = "textDocument/diagnostic"
        self.post({"id": next(self._numbers), "method": method, "params": _about(path)})

    async def hover(self, path: Path, line: int, character: int) -> object:
        position = {"line": line, "character": character}
        return await self.call("textDocument/hover", _about(path) | {"position": position})

    async def rests(self) -> None:
        """Returns once it has used no CPU for a while, and so has done its background work."""
        before = None
        for _ in range(PATIENCE_SECONDS // REST_SECONDS):
            if before == (before := self._listed("time")):
                return
            await asyncio.sleep(REST_SECONDS)
        raise CannotMeasure(f"{self._name} did not come to rest")

    def resident_megabytes(self) -> float:
        return sum(map(int, self._listed("rss"))) * 1024 / 1e6

    def _listed(self, column: str) -> list[str]:
        """For it and the processes that it started: some servers are a launcher and a child."""
        listing = subprocess.check_output(
            ["ps", "-A", "-o", "pgid=", "-o", f"{column}="], text=True
        )
        rows = map(str.split, listing.splitlines())
        return [value for group, value in rows if int(group) == self._group]


def _about(path: Path) -> dict[str, Any]:
    return {"textDocument": {"uri": path.as_uri()}}


@contextlib.asynccontextmanager
async def running(command: Command, workspace: Path) -> AsyncIterator[Server]:
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=workspace,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        server, uri = Server(Path(command[0]).name, process), workspace.as_uri()
        await server.call(
            "initialize",
            {
                "processId": os.getpid(),
                "rootUri": uri,
                "workspaceFolders": [{"name": workspace.name, "uri": uri}],
                "capabilities": {
                    "textDocument": {
                        "diagnostic": {},
                        "publishDiagnostics": {"relatedInformation": True},
                    },
                    "workspace": {"diagnostics": {"refreshSupport": True}},
                },
            },
        )
        server.post({"method": "initialized", "params": {}})
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
