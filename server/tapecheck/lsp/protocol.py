"""pygls's JSON-RPC, without its built-in handlers and with a reply to every request.

Those handlers split lines at form feeds, which corrupts documents, and each call leaks a future.
"""

from __future__ import annotations

import asyncio
import json
import logging
import threading
from collections.abc import Callable, Coroutine
from typing import Any, BinaryIO

from lsprotocol import types
from pygls import exceptions, io_
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from tapecheck.lsp.late_types import converter

logger = logging.getLogger(__name__)


class Protocol(LanguageServerProtocol):
    is_initialized = False
    is_shut_down = False

    def _register_builtin_features(self) -> None:
        pass

    def connect(self, stdin: BinaryIO, stdout: BinaryIO, on_end: Callable[[], None]) -> None:
        """Read on a thread, a whole message at a time.

        pygls's own reader changes threads for each header line, and each change waits for the
        analysis to let go of the interpreter.
        """
        self._loop = asyncio.get_running_loop()
        self.set_writer(io_.StdoutWriter(stdout))

        def read() -> None:
            try:
                io_.run(threading.Event(), stdin, self, error_handler=self._unreadable)
            finally:
                self._loop.call_soon_threadsafe(on_end)

        threading.Thread(target=read, name="reader", daemon=True).start()

    def structure_message(self, data: dict[str, Any]) -> Any:
        # pygls calls this for every object within a message. `_dispatch` structures the outermost.
        return data

    def handle_message(self, message: Any) -> None:
        self._loop.call_soon_threadsafe(self._dispatch, message)

    def _unreadable(self, error: Exception, _: object) -> None:
        refusal = exceptions.JsonRpcParseError(str(error))
        self._loop.call_soon_threadsafe(self._refuse, None, refusal)

    def _dispatch(self, data: Any) -> None:
        if not isinstance(data, dict) or data.get("jsonrpc") != self.VERSION:
            identifier = data.get("id") if isinstance(data, dict) else None
            self._refuse(identifier, exceptions.JsonRpcInvalidRequest("Not JSON-RPC 2.0"))
            return
        try:
            if "method" in data:
                self._admit(data["method"])
            message = super().structure_message(data)
        except exceptions.JsonRpcException as error:
            if "method" in data and "id" in data:
                self._refuse(data["id"], error)
            return
        super().handle_message(message)

    def _admit(self, method: object) -> None:
        if method == types.EXIT:
            return
        if self.is_shut_down:
            raise exceptions.JsonRpcInvalidRequest("The server is shut down")
        if self.is_initialized and method == types.INITIALIZE:
            raise exceptions.JsonRpcInvalidRequest("The server is already initialized")
        if not self.is_initialized and method != types.INITIALIZE:
            raise exceptions.JsonRpcServerNotInitialized
        if method != types.CANCEL_REQUEST and str(method) not in self.fm.features:
            raise exceptions.JsonRpcMethodNotFound.of(str(method))

    def _refuse(self, identifier: object, error: exceptions.JsonRpcException) -> None:
        # Plain JSON, because lsprotocol leaves out a null id.
        failure = {"code": error.code, "message": error.message}
        self._send_data({"jsonrpc": self.VERSION, "id": identifier, "error": failure})


class Connection(LanguageServer):
    protocol: Protocol

    def __init__(self, name: str, version: str) -> None:
        super().__init__(name, version, protocol_cls=Protocol, converter_factory=converter)
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task, and hold it until it ends: the event loop does not."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def report_server_error(self, error: Exception, source: object) -> None:
        # pygls has logged a request's failure, and would show a notification's in a pop-up.
        if source is not exceptions.FeatureRequestError:
            logger.error("%s", json.dumps(getattr(error, "data", None) or str(error), indent=1))

    def log(self, message: str) -> None:
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, message))


def log_to_stderr() -> None:
    def is_a_fault(record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        return not isinstance(error, exceptions.JsonRpcContentModified)

    handler = logging.StreamHandler()
    handler.addFilter(is_a_fault)
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
