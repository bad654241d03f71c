"""This module keeps worker threads for a second, as starting one takes as long as a short job.

A ThreadPoolExecutor would refuse work once the main script has ended, and hang a forked child.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 1

_Inbox = SimpleQueue[tuple[Callable[[], None], threading.Event]]
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def hand_over(job: Callable[[], None]) -> threading.Event:
    """Starts a job that raises nothing on another thread, and returns the event of its end."""
    done = threading.Event()
    try:
        _idle_or_new().put((job, done))
    except RuntimeError:  # The interpreter is exiting, or the system has no thread to spare.
        job()
        done.set()
    return done


def _idle_or_new() -> _Inbox:
    if sys.is_finalizing():  # An idle worker would never wake.
        raise PythonFinalizationError
    with suppress(IndexError):
        return _idle.pop()
    inbox = _Inbox()
    threading.Thread(target=_serve, args=[inbox], name="frame_metrics", daemon=True).start()
    return inbox


def wait_for(events: Iterable[threading.Event]) -> None:
    for event in events:
        event.wait()


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            job, done = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # It is off the list if a job is on its way.
                _idle.remove(inbox)
                return
            continue
        job()
        del job  # It holds the caller's columns.
        _idle.append(inbox)
        done.set()
