"""Times contenders in turns, and stops work that takes too long."""

import platform
import random
import re
import signal
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# How long the rounds may overrun their time before a run is cut off.
_GRACE_SECONDS = 5


class Contender(NamedTuple):
    name: str
    threads: int
    items: float  # what one run counts for
    run: Callable[[], object]


def laps(
    contenders: Sequence[Contender],
    rounds: int,
    turn_seconds: float = 1.0,
    seconds: float | None = None,
) -> dict[tuple[str, int], list[float]]:
    """Measures each one's items a second in each round.

    They take turns, so that a slow spell hits them alike. The order changes, as a run can pay for
    the one before it: a virtual machine takes back memory that lies idle.

    No round but the first starts unless it should end within `seconds`. One that overruns is cut
    off, and some contenders then have a rate fewer.
    """
    rates: dict[tuple[str, int], list[float]] = {(c.name, c.threads): [] for c in contenders}

    def race() -> None:
        started, order, chance = time.perf_counter(), list(contenders), random.Random(0)
        for done in range(1, rounds + 1):
            for contender in order:
                runs, start = 0, time.perf_counter()
                while not runs or time.perf_counter() - start < turn_seconds:
                    contender.run()
                    runs += 1
                rate = runs * contender.items / (time.perf_counter() - start)
                rates[contender.name, contender.threads].append(rate)
            if seconds and (time.perf_counter() - started) * (done + 1) / done > seconds:
                return
            chance.shuffle(order)

    ends_within(seconds and seconds + _GRACE_SECONDS, race)
    return rates


def ratio(rates: Sequence[float], others: Sequence[float]) -> float:
    """Finds the median of the rounds' ratios, as a shared machine's speed drifts between rounds."""
    return statistics.median(a / b for a, b in zip(rates, others, strict=False))


class _OutOfTime(BaseException):
    """Stops work as Ctrl-C does, past any `except Exception`."""


def ends_within(seconds: float | None, work: Callable[[], object]) -> bool:
    """Runs `work`, interrupts it after `seconds`, and says whether it ended by itself.

    The core heeds signals, so this stops native work too. Only the main thread gets them, and on
    any other there is no limit.
    """
    if not seconds or threading.current_thread() is not threading.main_thread():
        work()
        return True

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    usual = signal.signal(signal.SIGALRM, interrupt)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _OutOfTime:
        return False
    finally:
        signal.signal(signal.SIGALRM, usual)
    return True


def processor() -> str:
    """Names the machine's processor."""
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or platform.machine()
