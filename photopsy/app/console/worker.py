"""The thread that talks to the devices, and the state that it publishes."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from photopsy.app.console.state import Notice, Phase, State
from photopsy.data.errors import PhotopsyError

Job = Callable[[threading.Event], object]  # is given the event that stops it


class Worker:
    """Does one job at a time. Starting or stopping one never waits for the one under way."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._lock = threading.RLock()
        self._stop = threading.Event()
        self._thread = ThreadPoolExecutor(1, "photopsy-console")

    def publish(self, **changes: Any) -> None:
        with self._lock:
            self.state = replace(self.state, **changes)

    def publish_if(self, holds: Callable[[State], bool], **changes: Any) -> None:
        with self._lock:
            if holds(self.state):
                self.publish(**changes)

    def enter(self, stop: threading.Event, doing: Phase | None, task: str = "") -> None:
        """Say what the job with this `stop` is doing, unless a later job has taken over."""
        self.publish_if(lambda _: stop is self._stop, doing=doing, task=task, progress=None)

    def fail(self, error: Exception, kept: str = "") -> None:
        if not isinstance(error, PhotopsyError):
            logging.getLogger(__name__).error("unexpected failure", exc_info=error)
        self.publish(notice=Notice.of(error, kept))

    def start(self, doing: Phase, job: Job, task: str = "", *, then: Phase | None = None) -> None:
        """Stop the job under way, and do this one next."""

        def run() -> None:
            try:
                job(stop)
            except Exception as error:
                self.fail(error)
            finally:
                self.enter(stop, then)

        with self._lock:
            self._stop.set()
            stop = self._stop = threading.Event()
            self.publish(doing=doing, task=task, progress=None, notice=None)
            self._thread.submit(run)

    def stop(self) -> None:
        self._stop.set()

    def join(self) -> None:
        self._thread.shutdown()
