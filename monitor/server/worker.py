"""The process in which pages are made.

Python runs one thread at a time. In the server's own process, a page would slow scrapes and passes,
and they would slow it.
"""

import asyncio
import multiprocessing
from collections.abc import Callable
from typing import TypeVar

from pebble import ProcessPool

_Result = TypeVar("_Result")
_SECONDS_TO_FINISH = 3  # about what it costs to kill the process and start another


class Worker:
    """One process that takes calls in turn. It starts with the first call, or with `start`."""

    def __init__(self, prepare: Callable[[], object] | None = None) -> None:
        self._prepare = prepare
        self._pool: ProcessPool | None = None
        # Calls queue here. The pool would start a cancelled call, and then kill its process.
        self._turn = asyncio.Lock()

    def start(self) -> ProcessPool:
        """Starts the process, unless it is running."""
        if not (self._pool and self._pool.active):
            self.stop()
            spawn = multiprocessing.get_context("spawn")
            self._pool = ProcessPool(1, initializer=self._prepare, context=spawn)
            self._pool.schedule(int)  # a pool starts its process with the first task
        return self._pool

    def stop(self) -> None:
        if self._pool:
            self._pool.stop()  # type: ignore[no-untyped-call]
            self._pool.join()

    async def call(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Gives the function's result.

        If the caller gives up, a call that has not begun is dropped, and one that has is cut short
        after a few seconds.
        """
        await self._turn.acquire()
        try:
            result = asyncio.wrap_future(self.start().schedule(function, arguments))
        except BaseException:
            self._turn.release()
            raise
        result.add_done_callback(lambda _: self._turn.release())
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            asyncio.get_running_loop().call_later(_SECONDS_TO_FINISH, result.cancel)
            raise
