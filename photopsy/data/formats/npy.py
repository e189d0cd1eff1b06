"""NumPy arrays. Pickled objects are never loaded, since loading one runs code."""

import math
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from photopsy.data.errors import InputError
from photopsy.data.formats.measurement import Measurement
from photopsy.data.formats.named import Stored, choose_array
from photopsy.data.limits import check_length, check_size


def load(path: Path, dataset: str | None) -> Measurement:
    if path.suffix.casefold() == ".npy":
        stored = _stored(lambda: path.open("rb"), path.stat().st_size, path)
        if stored.dtype.hasobject:
            raise InputError(f"{path} holds pickled objects, which could run code. Save a plain array.")
        return choose_array(path, {"": stored}, dataset)
    with zipfile.ZipFile(path) as archive:
        found = {
            member.filename.removesuffix(".npy"): _stored(
                partial(archive.open, member), member.file_size, path
            )
            for member in archive.infolist()
        }
        return choose_array(path, found, dataset)


def _stored(opened: Callable[[], IO[bytes]], size: int, path: Path) -> Stored:
    with opened() as file:
        short = npy_format.read_magic(file) == (1, 0)
        shape, _, dtype = (npy_format.read_array_header_1_0 if short else npy_format.read_array_header_2_0)(
            file
        )
        start = file.tell()

    def read() -> np.ndarray:
        check_size(shape, dtype, path)
        check_length(path, size, start + math.prod(shape) * dtype.itemsize)
        with opened() as file:
            return npy_format.read_array(file, allow_pickle=False)

    return Stored(shape, dtype, read)
