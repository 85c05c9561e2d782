"""Lets a process that is told to stop remove its drafts first."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STOPS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Stopped(BaseException):
    pass


def _unwind(number: int, _: object) -> None:
    for stop in _STOPS:
        if signal.getsignal(stop) is _unwind:
            signal.signal(stop, signal.SIG_IGN)  # a second one would cut the tidying short
    raise _Stopped(number)


@contextmanager
def tidy_when_stopped() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind this block as Ctrl+C does, and then end the process as usual.

    A signal that the program handles or ignores is left to it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [stop for stop in _STOPS if is_main and signal.getsignal(stop) == signal.SIG_DFL]
    received = None
    try:
        for stop in taken:
            signal.signal(stop, _unwind)
        yield
    except _Stopped as stopped:
        (received,) = stopped.args
        raise
    finally:
        for stop in taken:
            signal.signal(stop, signal.SIG_DFL)
        if received and received in taken:
            signal.raise_signal(received)


@contextmanager
def until_stopped(stop: threading.Event | None = None) -> Iterator[None]:
    """For work that has no end of its own, so that Ctrl+C or SIGTERM ends it as a success.

    Given `stop`, they only set it. That suits work that waits on a thread: an exception within
    `Thread.join` can make a running thread look finished.
    """
    with ExitStack() as stack:
        stack.enter_context(suppress(KeyboardInterrupt, _Stopped))
        if stop is not None:
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield
