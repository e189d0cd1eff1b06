"""Write maps as OME-TIFF, and phasors in the layout of series that PhasorPy reads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from photopsy.data.records import Json, Map
from photopsy.data.store.ome import ORDER, even_step

BAND_BYTES = 128 * 2**20


def _planes(image: Map, order: list[int]) -> Iterator[np.ndarray]:
    """The (y, x) planes in the file's order, read a band at a time, as a volume may lie on disk."""
    shape, outer = image.array.shape, order[0]
    if len(shape) == 2:
        yield np.transpose(image.array[:], order)
        return
    step = max(BAND_BYTES * shape[outer] // (int(np.prod(shape)) * image.array.dtype.itemsize), 1)
    for start in range(0, shape[outer], step):
        band = np.transpose(image.array[(slice(None),) * outer + (slice(start, start + step),)], order)
        for index in np.ndindex(band.shape[:-2]):
            yield band[index]


def _sizes(image: Map) -> Json:
    spatial = [axis.upper() for axis in image.axes if axis in "zyx"]
    return {f"PhysicalSize{axis}": size for axis, size in zip(spatial, image.pixel_um or (), strict=False)}


def write(path: Path, image: Map, description: str) -> None:
    axes = sorted(image.axes, key=ORDER.index)
    order = [image.axes.index(axis) for axis in axes]
    shape = tuple(image.array.shape[at] for at in order)
    dtype = np.dtype("uint8" if image.array.dtype.kind == "b" else image.array.dtype)
    metadata: Json = {
        "axes": "".join(axes).upper(),
        "Description": f"{description}; unit: {image.unit or 'none'}",
    }
    if names := list(image.channels or (f"{wavelength:g} nm" for wavelength in image.wavelength_nm)):
        metadata["Channel"] = {"Name": names}
    if step_ns := even_step(image.times_ns):
        metadata |= {"TimeIncrement": step_ns, "TimeIncrementUnit": "ns"}
    if image.times_ns:
        times = np.repeat(image.times_ns, np.prod(shape[1:-2], dtype=int)).tolist()
        metadata["Plane"] = {"DeltaT": times, "DeltaTUnit": ["ns"] * len(times)}
    planes = (np.ascontiguousarray(plane, dtype) for plane in _planes(image, order))
    tifffile.imwrite(
        path,
        planes,
        shape=shape,
        dtype=dtype,
        photometric="minisblack",
        ome=True,
        metadata=metadata | _sizes(image),
    )


def write_phasors(
    path: Path, mean: Map, g: np.ndarray, s: np.ndarray, frequency_mhz: float, description: str
) -> None:
    series = {"mean": mean.array, "real": g, "imag": s, "frequency": [[frequency_mhz]]}
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, values in series.items():
            metadata = {"axes": "YX", "Name": f"Phasor {name}", "Description": description} | _sizes(mean)
            file.write(np.asarray(values, np.float32), photometric="minisblack", metadata=metadata)
