"""Zarr arrays through tensorstore, which syncs what it writes and can refuse a missing chunk."""

import math
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from photopsy.data.errors import StoreError
from photopsy.data.records import Json, Volume
from photopsy.data.store.documents import read_node, write_node, writing

IN_MEMORY_BYTES = 64 * 2**20  # larger arrays stay on disk and are read a part at a time


def array_metadata(
    shape: Sequence[int], chunks: Sequence[int], dtype: Any, axes: Sequence[str] | None = None
) -> Json:
    dtype = np.dtype(dtype)
    blosc = {"cname": "lz4", "clevel": 1, "shuffle": "bitshuffle", "typesize": dtype.itemsize, "blocksize": 0}
    return {
        "node_type": "array",
        "shape": list(shape),
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [max(n, 1) for n in chunks]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": {"b": False, "c": [0, 0]}.get(dtype.kind, 0),
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": blosc},
            {"name": "crc32c"},
        ],
    } | ({"dimension_names": list(axes)} if axes else {})


@cache
def _context() -> ts.Context:
    # Every chunk has one writer, so tensorstore need not lock it.
    return ts.Context({"file_io_locking": {"mode": "none"}, "file_io_concurrency": {"limit": 8}})


def _open(folder: Path, metadata: Json) -> ts.TensorStore:
    spec = {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": f"{folder.resolve().as_posix()}/"},
        "metadata": {key: value for key, value in metadata.items() if key != "attributes"},
        "store_data_equal_to_fill_value": True,
        "fill_missing_data_reads": False,
    }
    return ts.open(spec, open=True, assume_metadata=True, context=_context()).result()


def create_array(folder: Path, metadata: Json) -> ts.TensorStore:
    write_node(folder, metadata)
    return _open(folder, metadata)


@contextmanager
def transferring(folder: Path, failure: str) -> Iterator[None]:
    """tensorstore reports every failure as a ValueError, followed by its own source lines."""
    try:
        yield
    except ValueError as error:
        cause = re.split(r" \[(?:source locations|tensorstore_spec|os_error_code)", str(error))[0]
        if "Error writing" in cause:  # then come its temporary files, and last the system's reason
            cause = cause.rpartition(": ")[2]
        raise StoreError(f"{folder} {failure}: {cause}") from error


class StoredArray:
    """A read-only array on disk. Index it as a NumPy array; a damaged or missing chunk is an error."""

    def __init__(self, folder: Path, *, length: int | None = None, order: Sequence[int] = ()) -> None:
        self.folder = folder
        array = _open(folder, read_node(folder))
        array = array if length is None else array[:length]
        self._array = array.transpose(list(order)) if order else array
        self.shape: tuple[int, ...] = tuple(self._array.shape)
        self.dtype: np.dtype = array.dtype.numpy_dtype
        self.ndim = len(self.shape)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        parts = list(index) if isinstance(index, tuple) else [index]
        for at, part in enumerate(parts):
            if part is Ellipsis:
                parts[at : at + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
                break
        # tensorstore counts neither from the end nor past it.
        exact = tuple(_from_zero(part, size) for part, size in zip(parts, self.shape, strict=False))
        with transferring(self.folder, "is damaged"):
            part = self._array[exact]
            return part.read().result() if part.size else np.empty(part.shape, self.dtype)

    def __setitem__(self, index: Any, values: Any) -> None:
        raise StoreError(f"{self.folder}: stored data is never changed")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def _from_zero(part: Any, size: int) -> Any:
    if isinstance(part, slice):
        steps = range(size)[part]
        return (
            slice(steps.start, steps.stop, steps.step) if steps and steps.stop >= 0 else np.array(steps, int)
        )
    return np.arange(size)[part]


class ScratchVolume:
    """An array in a nameless file, which the system removes however the program ends.

    It is read and written, not mapped: mapped pages would count as the program's memory.
    """

    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._folder = folder
        self._plane_bytes = math.prod(shape[1:]) * self.dtype.itemsize
        self._lock = threading.Lock()
        with writing(folder):
            self._file = tempfile.TemporaryFile(dir=folder, prefix=".")  # noqa: SIM115

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _read(self, at: int) -> np.ndarray:
        plane = np.zeros(self.shape[1:], self.dtype)
        with self._lock:
            self._file.seek(at * self._plane_bytes)
            self._file.readinto(plane.data)
        return plane

    def __getitem__(self, index: Any) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        chosen = np.arange(self.shape[0])[first]
        part = np.broadcast_to(0, self.shape[1:])[*rest]
        values = np.empty((*chosen.shape, *part.shape), self.dtype)
        for place, at in np.ndenumerate(chosen):
            values[place] = self._read(int(at))[*rest]
        return values

    def __setitem__(self, index: int | slice, values: Any) -> None:
        chosen = np.arange(self.shape[0])[index]
        planes = np.broadcast_to(values, (*chosen.shape, *self.shape[1:]))
        with self._lock, writing(self._folder):
            for place, at in np.ndenumerate(chosen):
                self._file.seek(int(at) * self._plane_bytes)
                self._file.write(np.ascontiguousarray(planes[place], self.dtype).data)


def allocate(folder: Path, shape: tuple[int, ...], dtype: Any) -> Volume:
    small = math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY_BYTES
    return np.zeros(shape, dtype) if small else ScratchVolume(folder, shape, dtype)
