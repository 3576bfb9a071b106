"""Turn termination signals into a request to checkpoint and stop."""

import contextlib
import errno
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from poet.executors import launcher

_STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP")


@contextlib.contextmanager
def defer_stop_signals() -> Iterator[threading.Event]:
    """Set the yielded event on a stop signal. On exit, restore the handlers and raise the first signal again."""
    stop, received = threading.Event(), []

    def handle_signal(number: int, frame: FrameType | None) -> None:
        if stop.is_set() and number == signal.SIGINT and not launcher.is_under_launcher():
            raise KeyboardInterrupt  # A second Ctrl-C does not wait for the round to end.
        if signal.Signals(number).name == "SIGHUP":
            _redirect_disconnected_output()
        received.append(number)
        stop.set()

    previous_handlers = {number: signal.signal(number, handle_signal) for number in _get_handled_signals()}
    try:
        yield stop
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if received and launcher.PASS_SIGNALS_ON:
            signal.raise_signal(received[0])


def _get_handled_signals() -> Iterator[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return
    for number in (getattr(signal, name) for name in _STOP_SIGNAL_NAMES if hasattr(signal, name)):
        handler = signal.getsignal(number)
        # None is a handler installed outside Python, which could not be restored. nohup ignores SIGHUP.
        if handler is not None and not (number.name == "SIGHUP" and handler == signal.SIG_IGN):
            yield number


def _redirect_disconnected_output() -> None:
    """After a terminal hangs up, every write to it fails with EIO, which would abort the shutdown."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError as error:
            if error.errno == errno.EIO:
                with open(os.devnull, "wb") as null_device:
                    os.dup2(null_device.fileno(), descriptor)
