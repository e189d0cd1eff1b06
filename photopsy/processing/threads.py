"""Serial Numba kernels that release the GIL, run under one thread pool.

Numba's own `parallel=True` can abort the process when two threads enter a kernel, so nothing uses it.
"""

import collections
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything but the assumption that no value is NaN or infinite, which would defeat validity checks.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_ARITHMETIC: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy"}
WORKERS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(WORKERS - 1, 1), thread_name_prefix="photopsy-kernel")


_pools = {os.getpid(): _new_pool()}


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use. Keep it in one file with its callees: the cache watches only that."""
    options |= {"nogil": True, "no_cfunc_wrapper": True, **_ARITHMETIC}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only installation has no folder for the cache
        return numba.njit(**options)(function)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A callee that allocates nothing, compiled into each kernel that calls it."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, _nrt=False, **_ARITHMETIC)(function)


def in_parallel(work: Callable[[int, int], object], count: int, *, block: int) -> None:
    """Call `work(start, stop)` over `range(count)` in blocks, on every core. Safe from any thread."""
    starts = iter(range(0, count, block))

    def drain() -> None:
        for start in starts:
            work(start, min(start + block, count))

    if os.getpid() not in _pools:  # threads do not survive a fork
        _pools[os.getpid()] = _new_pool()
    pool = _pools[os.getpid()]
    helpers = [pool.submit(drain) for _ in range(min(WORKERS, -(-count // block)) - 1)]
    try:
        drain()
    finally:
        collections.deque(starts, maxlen=0)  # after a failure or Ctrl-C, leave the helpers nothing to start
        # A helper that never started is not waited for, so nested and concurrent calls cannot deadlock.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
