"""Carries an external function's exceptions, and Ctrl-C, past the compiled code that calls it.

XLA turns whatever a callback raises into an error of its own. So an exception is kept, and raised
again outside. Ctrl-C must instead reach the engine's loop, which returns the run so far: callbacks
then return at once, and the signal is repeated until it lands outside them.
"""

import _thread
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import jax

_JAX_CALLBACKS = os.path.join(os.path.dirname(jax.__file__), "_src", "callback.py")
_JAX_LOG = logging.getLogger("jax._src.callback")
_RETRY = 1e-3  # Seconds.


class _Relay:
    """The state of one outermost call to the library."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self.interrupted = self.undelivered = False
        self.timer: threading.Timer | None = None
        self.handles_signals = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        self.interrupted = True
        while frame is not None and frame.f_code is not call_out.__code__:
            if frame.f_code.co_filename == _JAX_CALLBACKS:
                return self.postpone()
            frame = frame.f_back
        self.undelivered = False
        self.cancel()
        raise KeyboardInterrupt

    def postpone(self) -> None:
        self.cancel()
        self.interrupted = self.undelivered = True
        self.timer = threading.Timer(_RETRY, _thread.interrupt_main)
        self.timer.start()

    def cancel(self) -> None:
        if self.timer is not None:
            self.timer.cancel()

    def filter(self, record: logging.LogRecord) -> bool:
        """JAX would log the traceback that the user is about to see."""
        return self.failure is None


_active: _Relay | None = None


@contextlib.contextmanager
def relaying(needed: bool) -> Iterator[None]:
    """Surround work that calls external functions, if it does."""
    global _active
    if not needed or _active is not None:
        yield
        return
    _active = relay = _Relay()
    _JAX_LOG.addFilter(relay)
    if relay.handles_signals:
        signal.signal(signal.SIGINT, relay.on_signal)
    try:
        yield
    except Exception:
        if relay.failure is None and not relay.undelivered:
            raise
    finally:
        _active = None
        relay.cancel()
        _JAX_LOG.removeFilter(relay)
        if relay.handles_signals:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if relay.failure is not None:
        raise relay.failure
    if relay.undelivered:
        raise KeyboardInterrupt


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Inside a callback: keep the first exception, and after it stop other threads too."""
    relay = _active
    if relay is not None and relay.failure is not None:
        raise RuntimeError("An external function has failed.")
    try:
        yield
    except BaseException as error:
        if relay is not None:
            relay.failure = error
        raise


def call_out(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the user's function, which Ctrl-C may cut short. The result is void if `interrupted`."""
    relay = _active
    try:
        return None if interrupted() else function(*arguments)
    except KeyboardInterrupt:
        if relay is None or not relay.handles_signals:
            raise
    relay.postpone()
    return None


def interrupted() -> bool:
    """Whether Ctrl-C has been pressed."""
    relay = _active
    return relay is not None and relay.interrupted
