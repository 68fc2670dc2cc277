"""Messages that no well-behaved client sends, and the ways in which a client leaves."""

import json
import os
import subprocess
import sys
import threading

import pytest

from tests.lsp.editor import PATIENCE_SECONDS, SERVER
from tests.lsp.programs import TWICE

UNKNOWN = {"textDocument": {"uri": "file:///nothing.py"}}


class Wire:
    def __init__(self, process):
        self.process = process

    def write(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def read(self):
        headers = dict(line.split(b": ") for line in iter(self.process.stdout.readline, b"\r\n"))
        return json.loads(self.process.stdout.read(int(headers[b"Content-Length"])))

    def send(self, method, params=None, **more):
        self.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        )

    def ask(self, method, params=None):
        self.send(method, params, id=method)
        reply = self.read()
        assert reply["id"] == method
        return reply["error"]["code"] if "error" in reply else reply["result"]

    def initialize(self, process_id=None, **capabilities):
        return self.ask(
            "initialize", {"processId": process_id, "rootUri": None, "capabilities": capabilities}
        )


@pytest.fixture
def wire():
    with subprocess.Popen(SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        yield Wire(process)
        watchdog.cancel()
        process.kill()


def test_every_request_gets_a_reply(wire):
    assert wire.ask("textDocument/diagnostic", UNKNOWN) == -32002
    assert wire.initialize()["serverInfo"]["name"] == "tapecheck"
    assert wire.initialize() == -32600
    assert wire.ask("textDocument/hover", {"textDocument": 3}) == -32602
    assert wire.ask("textDocument/hover") == -32602
    assert wire.ask("workspace/executeCommand", {"command": "other"}) == -32602
    assert wire.ask("textDocument/rename", {}) == -32601
    for body, code in [(b"{nonsense", -32700), (b"\xff", -32700), (b"[]", -32600)]:
        wire.write(body)
        reply = wire.read()
        assert (reply["id"], reply["error"]["code"]) == (None, code)
    wire.send("textDocument/didOpen", {"textDocument": None})
    wire.send("textDocument/didClose", UNKNOWN)
    wire.send("$/cancelRequest", {"id": 99})
    assert wire.ask("textDocument/diagnostic", UNKNOWN) == {"kind": "full", "items": []}
    assert wire.ask("shutdown") is None
    assert wire.ask("textDocument/diagnostic", UNKNOWN) == -32600
    wire.send("exit")
    assert wire.process.wait() == 0


def test_a_refresh_that_is_spelled_as_in_helix_is_not_relied_on(wire):
    offer = wire.initialize(
        textDocument={"diagnostic": {}}, workspace={"diagnostic": {"refreshSupport": True}}
    )
    assert "diagnosticProvider" not in offer["capabilities"]
    item = {"uri": "untitled:1", "languageId": "python", "version": 1, "text": TWICE}
    wire.send("textDocument/didOpen", {"textDocument": item})
    push = wire.read()
    assert push["method"] == "textDocument/publishDiagnostics"
    assert {each["code"] for each in push["params"]["diagnostics"]} == {"backward-twice"}


def test_the_server_ends_with_its_input(wire):
    wire.initialize()
    wire.process.stdin.close()
    assert wire.process.wait() == 1


@pytest.mark.skipif(os.name != "posix", reason="only there is the client's process watched")
def test_the_server_ends_with_its_client_although_its_input_stays_open(wire):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as client:
        wire.initialize(client.pid)
        client.communicate(b"\n")
    assert wire.process.wait() == 1
