"""Work in a process of its own, which may be killed."""

import os
import signal
import time

import sqlalchemy as sa

from monitor.store import open_store


def in_a_process(work, kill_after=None):
    """Whether it was killed."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def open_and_die(url, after):
    """Opens a store, and is killed once its migrations have made more than `after` changes."""
    left = iter(range(after))

    @sa.event.listens_for(sa.Engine, "after_cursor_execute")
    def count(connection, cursor, statement, *_):
        changes = statement.lstrip().startswith(("CREATE", "INSERT", "ALTER", "DROP", "DELETE"))
        if changes and next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    open_store(url)
