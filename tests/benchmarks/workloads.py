"""How a model is called while it is timed. Every engine gets the same calls in the same order."""

import contextlib
import itertools
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from tests.benchmarks.engines import Engine
from tests.models.inputs import Array, Feeds


class Workload(Protocol):
    @property
    def feeds(self) -> Feeds:
        """Typical inputs."""

    @property
    def fixed(self) -> bool:
        """Whether every call has the shapes of `feeds`."""

    def results(self, engine: Engine) -> list[Array]:
        """Outputs to compare, got by the same calls as a round's."""

    def round(self, engine: Engine, seconds: float) -> float:
        """The milliseconds that a call takes."""


def spread_threads() -> None:
    """Linux resumes a stopped process's threads on one CPU, and takes milliseconds to part them.

    This moves them apart, and leaves each with the affinity that it had.
    """
    first, *others = sorted(os.sched_getaffinity(0))
    threads = sorted((int(task.name) for task in Path("/proc/self/task").iterdir()), key=os.getpid().__ne__)
    for thread, cpu in zip(threads, itertools.chain([first], itertools.cycle(others)), strict=False):
        with contextlib.suppress(ProcessLookupError):
            if cpu in (allowed := os.sched_getaffinity(thread)):
                os.sched_setaffinity(thread, {cpu})
                os.sched_setaffinity(thread, allowed)


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    deadline = time.perf_counter() + seconds
    times = [time_call(call)]
    while time.perf_counter() < deadline:
        times.append(time_call(call))
    return times


@dataclass
class Repeated:
    feeds: Feeds
    fixed: bool = True

    def results(self, engine: Engine) -> list[Array]:
        engine.bind(self.feeds)()
        return engine.outputs()

    def round(self, engine: Engine, seconds: float) -> float:
        return statistics.median(time_calls(engine.bind(self.feeds), seconds))


class Brief(Repeated):
    """For rounds that end before Linux would part a thread from the one that has just woken it."""

    def round(self, engine: Engine, seconds: float) -> float:
        call = engine.bind(self.feeds)
        call()
        spread_threads()
        return statistics.median(time_calls(call, seconds))


@dataclass
class Shared(Repeated):
    """Several threads call one session. A call's time is the wall time over all the calls made."""

    callers: int = 4

    def round(self, engine: Engine, seconds: float) -> float:
        call = engine.bind(self.feeds)
        with ThreadPoolExecutor(self.callers) as pool:
            start = time.perf_counter()
            calls = sum(pool.map(lambda _: len(time_calls(call, seconds)), range(self.callers)))
            return (time.perf_counter() - start) * 1e3 / calls


@dataclass
class Changing:
    """A round makes one call on each input of the next group, however long that takes."""

    feeds: Feeds
    groups: list[list[Feeds]]
    fixed: bool = False

    def results(self, engine: Engine) -> list[Array]:
        return [array for feeds in self.groups[-1][:2] for array in Repeated(feeds).results(engine)]

    def round(self, engine: Engine, seconds: float) -> float:
        group = self.groups.pop(0)
        self.groups.append(group)
        return time_call(lambda: [engine.bind(feeds)() for feeds in group]) / len(group)


@dataclass
class Decoding:
    """Each step takes one token and the last step's cache, so no two have the same shapes.

    A round is STEPS steps, however long they take. After MOST_STEPS the cache starts again from `feeds`.
    """

    STEPS = 8
    MOST_STEPS = 128

    feeds: Feeds
    prompt: Feeds | None = None
    """If given, the results that are compared follow this, and not `feeds`."""
    fixed: bool = False
    _length: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._cache = [name for name in self.feeds if name.startswith("past.")]
        self._first_length = self.feeds["attention_mask"].shape[1]

    def results(self, engine: Engine) -> list[Array]:
        self._start(engine, self.prompt or self.feeds)
        self._steps(engine, 2)
        self._length = None
        return engine.outputs()

    def round(self, engine: Engine, seconds: float) -> float:
        if self._length is None or self._length >= self._first_length + self.MOST_STEPS:
            self._start(engine, self.feeds)
        return self._steps(engine, self.STEPS)

    def _start(self, engine: Engine, feeds: Feeds) -> None:
        """Stands for the prompt, which leaves a cache that the engine made. It is not timed."""
        engine.bind(feeds)()
        self._length = feeds["attention_mask"].shape[1]

    def _steps(self, engine: Engine, count: int) -> float:
        return statistics.mean(time_call(lambda: self._step(engine)) for _ in range(count))

    def _step(self, engine: Engine) -> None:
        assert self._length is not None
        self._length += 1
        engine.feed_back(self._cache)
        # The tokens do not depend on the logits, so that rounding cannot send engines down different paths.
        ids = self.feeds["input_ids"] + self._length
        engine.bind({"input_ids": ids, "attention_mask": np.ones((len(ids), self._length), np.int64)})()


def unseen_over_repeated(engine: Engine, inputs: list[Feeds]) -> float:
    """The median ratio of a first run to a second, on inputs whose shapes the engine has not met."""
    return statistics.median(time_call(call) / time_call(call) for call in map(engine.bind, inputs))
