"""This module runs functions in a process of their own.

Python runs one thread at a time. In the server's process, a page would slow scrapes and passes, and
they would slow it.
"""

import asyncio
import multiprocessing
import signal
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

_R = TypeVar("_R")
_SECONDS_TO_RESTART = 3


class WorkerError(Exception):
    """The function raised an exception, or the process died."""


class Worker:
    """A worker takes calls in turn. Its process starts when needed, and ends with ours."""

    def __init__(self) -> None:
        self._turns = ThreadPoolExecutor(1)
        self._running: tuple[BaseProcess, Connection] | None = None

    def prepare(self, function: Callable[[], object]) -> None:
        self._turns.submit(self._call, function)

    async def call(self, function: Callable[..., _R], *arguments: object) -> _R:
        """Gives the function's result.

        A call that is cancelled is not made, or is cut short if it holds up the others for long.
        """
        call = self._turns.submit(self._call, function, *arguments)
        try:
            result: _R = await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            loop = asyncio.get_running_loop()
            loop.call_later(_SECONDS_TO_RESTART, lambda: self._kill() if call.running() else None)
            raise
        return result

    def stop(self) -> None:
        self._turns.shutdown(wait=False, cancel_futures=True)
        self._kill()

    def _kill(self) -> None:
        if running := self._running:
            running[0].kill()

    def _call(self, function: Callable[..., object], *arguments: object) -> Any:
        if not (self._running and self._running[0].is_alive()):
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=[theirs], daemon=True)
            process.start()
            theirs.close()
            self._running = process, ours
        try:
            self._running[1].send((function, arguments))
            result = self._running[1].recv()
        except (EOFError, OSError):
            self._running = None
            raise WorkerError("the process that makes pages has died") from None
        if isinstance(result, WorkerError):
            raise result
        return result


def _work(line: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server to act on
    with suppress(EOFError, OSError):
        while True:
            function, arguments = line.recv()
            try:
                result = function(*arguments)
            except Exception:
                result = WorkerError(traceback.format_exc())
            line.send(result)
