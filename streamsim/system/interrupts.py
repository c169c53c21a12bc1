"""Signal handlers run where their exceptions can neither tear a change nor get lost.

Python runs a handler between any two instructions of the main thread. If that is in a finaliser,
and h5py has one for every object, the exception is printed and dropped. An `except OSError` takes
an alarm's TimeoutError for a damaged file.
"""

import _signal  # `signal` wraps each answer in an enum, which takes 50 times as long
import _weakrefset
import contextlib
import signal
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

# Not the real-time ones, which are half of all and would double the cost of a scope.
_SIGNALS = tuple(int(number) for number in signal.valid_signals() if number < 32)
_FINALISERS_FILES = (weakref.__file__, _weakrefset.__file__)
# `cb` is importlib's finaliser. An exception in the last two would skip a `with`'s clean-up.
_FRAGILE_FUNCTIONS = ("__del__", "cb", "__enter__", "__exit__")


class _Relay(NamedTuple):
    """Stands in for a handler."""

    handler: Callable[[int, FrameType | None], Any]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _state.deferring or (_state.depth and _is_fragile(frame)):
            _state.held[number] = self
            return
        try:
            self.handler(number, frame)
        except BaseException as error:
            _state.raised = error if _state.depth else None
            raise


class _State:
    """Of the main thread, which alone runs handlers."""

    def __init__(self) -> None:
        self.depth = self.deferring = 0
        self.relays: dict[int, _Relay] = {}
        self.held: dict[int, _Relay] = {}
        self.raised: BaseException | None = None


_state = _State()


class _Scope(contextlib.ContextDecorator):
    def __init__(self, defers: bool) -> None:
        self._defers = defers

    def __enter__(self) -> None:
        if _on_main_thread():
            if not _state.depth:
                _install_relays()
            _state.depth += 1
            _state.deferring += self._defers

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not _on_main_thread():
            return
        raised = _state.raised
        _state.deferring -= self._defers
        _state.depth -= 1
        try:
            if not _state.depth:
                _state.raised = None
                _remove_relays()
        finally:
            _run_held()
        if raised is not None and raised is not error and not _state.deferring:
            raise raised


def deferred_interrupts() -> _Scope:
    """Inside, Python's signal handlers wait for the end. For short changes that must be whole."""
    return _Scope(defers=True)


def kept_interrupts() -> _Scope:
    """For long work. It ends with what a handler raised, even if something inside dropped that."""
    return _Scope(defers=False)


def raise_if_interrupted() -> None:
    """Loops call this, so that a kept interrupt need not wait for the end of the work."""
    if (_state.held or _state.raised) and not _state.deferring and _on_main_thread():
        _run_held()
        if _state.raised is not None:
            raise _state.raised


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _is_fragile(frame: FrameType | None) -> bool:
    if frame is None:
        return False
    code, caller = frame.f_code, (frame.f_back or frame).f_code
    return (
        code.co_filename in _FINALISERS_FILES
        or code.co_name in _FRAGILE_FUNCTIONS
        or __file__ in (code.co_filename, caller.co_filename)
    )


def _install_relays() -> None:
    _state.relays = {}
    for number in _SIGNALS:
        if callable(handler := _signal.getsignal(number)):
            # An interrupt of this loop or the next leaves a relay, which only passes signals on.
            relay = handler if isinstance(handler, _Relay) else _Relay(handler)
            _state.relays[number] = relay
            _signal.signal(number, relay)


def _remove_relays() -> None:
    for number, relay in _state.relays.items():
        if _signal.getsignal(number) is relay:
            _signal.signal(number, relay.handler)


def _run_held() -> None:
    if _state.held and not _state.deferring:
        number = next(iter(_state.held))
        try:
            _state.held.pop(number)(number, None)
        finally:
            _run_held()
