import contextlib
import functools
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamsim.system.interrupts import deferred_interrupts, kept_interrupts
from streamsim.system.threads import map_in_order, use_threads


def time_out(number, frame):
    raise TimeoutError


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM])
def interrupt(request):
    before = signal.signal(request.param, time_out)
    yield functools.partial(signal.raise_signal, request.param)
    assert signal.signal(request.param, before) is time_out


def test_a_handler_waits_for_the_outermost_deferral(interrupt):
    steps = []
    with pytest.raises(TimeoutError), deferred_interrupts():
        with deferred_interrupts(), kept_interrupts():
            interrupt()
        steps.append("done")
    assert steps == ["done"]


def test_another_thread_defers_nothing(interrupt):
    scope = deferred_interrupts()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(scope.__enter__).result()
        with pytest.raises(TimeoutError):
            interrupt()
        thread.submit(scope.__exit__, None, None, None).result()


def test_an_interrupt_that_was_caught_or_reworded_still_ends_the_work(interrupt):
    with pytest.raises(TimeoutError), kept_interrupts(), contextlib.suppress(OSError):
        interrupt()
    with pytest.raises(TimeoutError), kept_interrupts():
        try:
            interrupt()
        except OSError:
            raise ValueError("the file is corrupt") from None
    with kept_interrupts():
        pass


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_in_a_finaliser_stops_the_next_block(interrupt, threads):
    done = []
    with pytest.raises(TimeoutError), use_threads(threads):
        weakref.finalize(set(), interrupt)
        list(map_in_order(done.append, range(5)))
    assert not done
