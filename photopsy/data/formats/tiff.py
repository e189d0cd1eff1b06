"""TIFF images and stacks, with their axes where OME or ImageJ metadata names them."""

import struct
import unicodedata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from photopsy.data.errors import InputError
from photopsy.data.formats.measurement import NS_PER_UNIT, Measurement, choose
from photopsy.data.limits import check_complete, check_size

_AXES = {"Y": "y", "X": "x", "Z": "z", "C": "channel", "S": "channel", "H": "t", "E": "wavelength"}
_UM_PER_UNIT = {"nm": 1e-3, "μm": 1.0, "mm": 1e3}
_TIME_LAPSE_FROM_NS = 1e6


def load(path: Path, dataset: str | None) -> Measurement:
    with tifffile.TiffFile(path) as file:
        _check_whole(file, path)
        about = {str(index): f"shape {series.shape}" for index, series in enumerate(file.series)}
        index = int(choose(path, about, dataset))
        series = file.series[index]
        check_size(series.shape, series.dtype, path)
        if series.dataoffset is not None:
            check_complete(path, series.dataoffset + series.nbytes)
        elif any(page is None for page in series.pages):
            raise InputError(f"{path} lacks some of the planes that its OME metadata lists.")
        attrs = _ome_attrs(file, index, series.axes) if series.kind == "ome" else _imagej_attrs(file)
        values, shaped = series.asarray(), file.shaped_metadata or ()
    # An array saved without names gets YX for its last two axes, whatever they are.
    if series.kind == "shaped" and "axes" not in shaped[index]:
        return Measurement(values)
    is_lapse = "H" in series.axes or attrs.get("dt_ns", 0) >= _TIME_LAPSE_FROM_NS
    names = {**_AXES, "T": "frame" if is_lapse else "t"}
    if "C" in series.axes:
        del names["S"]
    dims = tuple(names.get(axis, f"dim_{n}") for n, axis in enumerate(series.axes))
    if "t" not in dims:
        attrs.pop("dt_ns", None)
    return Measurement(values, dims, attrs=attrs)


def _check_whole(file: tifffile.TiffFile, path: Path) -> None:
    """The library reads a stack that is cut short as one of fewer pages, or with no metadata."""
    first = file.pages.first
    check_size(first.shape, first.dtype or np.uint8, path)
    if _number_at(file, first.offset, file.tiff.tagnoformat) > len(first.tags):
        raise InputError(f"{path} is damaged or cut short: some of its metadata is missing.")
    position = file.pages.next_page_offset or 0
    check_complete(path, position + file.tiff.offsetsize)
    if following := _number_at(file, position, file.tiff.offsetformat):
        check_complete(path, following + file.tiff.tagnosize + file.tiff.tagsize)
        raise InputError(f"{path} is damaged or cut short after page {len(file.pages)}.")
    last = file.pages[-1]
    check_complete(path, int(np.add(last.dataoffsets, last.databytecounts).max()))


def _number_at(file: tifffile.TiffFile, position: int, form: str) -> int:
    file.filehandle.seek(position)
    return struct.unpack(form, file.filehandle.read(struct.calcsize(form)))[0]


def _ome_attrs(file: tifffile.TiffFile, index: int, axes: str) -> dict[str, Any]:
    root = ElementTree.fromstring(file.ome_metadata or "")
    pixels = root.findall(".//{*}Pixels")[index]
    attrs = _scaled(
        "pixel_um", pixels.get("PhysicalSizeX"), pixels.get("PhysicalSizeXUnit", "μm"), _UM_PER_UNIT
    )
    if "H" not in axes:
        return attrs | _scaled("dt_ns", pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    for axis in root.findall(".//{*}Modulo/*[@Type='lifetime']")[:1]:
        attrs |= _scaled("dt_ns", axis.get("Step"), axis.get("Unit", ""))
    return attrs


def _imagej_attrs(file: tifffile.TiffFile) -> dict[str, Any]:
    metadata = file.imagej_metadata or {}
    return _scaled("dt_ns", metadata.get("finterval"), metadata.get("tunit", "s"))


def _scaled(name: str, value: Any, unit: str, factors: dict[str, float] = NS_PER_UNIT) -> dict[str, Any]:
    factor = factors.get(unicodedata.normalize("NFKC", unit))
    return {name: float(value) * factor} if factor and value and float(value) > 0 else {}
