"""What every benchmark shares: a timer, a result row, and a way to run a peer in its own environment."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"


@dataclass(frozen=True)
class Row:
    """One measurement. Its target is `ratio` times the peer, or a `budget` in its own unit, or absent."""

    work: str
    ours: float
    unit: str = "s"
    peer: float | None = None
    peer_name: str = ""
    ratio: float | None = None
    budget: float | None = None

    @property
    def met(self) -> bool | None:
        if self.ratio is not None and self.peer is not None:
            return self.peer / self.ours >= self.ratio
        return None if self.budget is None else self.ours <= self.budget


def seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """The median time of `work`, after one run to warm it."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(*arguments: object, **environment: str) -> str:
    """Run `photopsy ARGUMENTS` in a new process and return its standard output."""
    return subprocess.run(
        [sys.executable, "-m", "photopsy", *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def peer(script: str, **arrays: Any) -> dict[str, Any]:
    """Run `peers/<script>.py INPUT.npz` in the peers' environment; its last line of output is JSON."""
    import numpy as np

    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder) / "input.npz"
        np.savez(given, **arrays)
        done = subprocess.run(
            [os.environ["PHOTOPSY_PEER_PYTHON"], "-m", f"benchmarks.peers.{script}", given],
            cwd=PEERS.parents[1],
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return json.loads(done.stdout.splitlines()[-1])
