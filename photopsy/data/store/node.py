"""A group of the study whose record can change. Changes hold the study's lock, so writers take turns."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from photopsy.data.errors import StoreError
from photopsy.data.records import Json
from photopsy.data.store.documents import now, plain, read_group, write_group, writing

LOCKS = "_locks"
LOCK_WAIT_S = 60


def event(action: str, operator: str | None = None, reason: str | None = None, **facts: object) -> Json:
    """An entry of a history: what was done, by whom, why and when."""
    try:
        who = operator or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        who = "unknown"
    return plain({"action": action, "operator": who, "reason": reason, "time": now()} | facts)


class Node:
    def __init__(self, root: Path, folder: Path) -> None:
        self.root = root
        self.folder = folder

    @cached_property
    def record(self) -> Json:
        """As it was when first asked for, or last changed through this object."""
        return read_group(self.folder)

    @contextmanager
    def locked(self, purpose: str = "study") -> Iterator[None]:
        """Hold the study's lock. One thread may take it again while it holds it."""
        path = (self.root / LOCKS / f"{purpose}.lock").resolve()
        with writing(self.root):
            try:
                with FileLock(path, timeout=LOCK_WAIT_S, is_singleton=True).acquire(poll_interval=0.002):
                    yield
            except Timeout:
                raise StoreError(f"{self.root}: another program has held its lock for a minute") from None

    @contextmanager
    def editing(self) -> Iterator[Json]:
        """Yield the record as it is on disk now, and store it if the block ends well."""
        with self.locked():
            record = read_group(self.folder)
            yield record
            write_group(self.folder, record)
            self.record = plain(record)
