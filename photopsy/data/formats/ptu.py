"""PicoQuant time-tagged photons (T3 mode), as a histogram for each pixel."""

import math
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import ptufile

from photopsy.data.errors import InputError
from photopsy.data.formats.counting import counter_attrs
from photopsy.data.formats.measurement import Measurement, choose
from photopsy.data.limits import check_bytes, check_length, check_size

_AXES = {"Y": "y", "X": "x", "C": "channel", "H": "t"}


def load(path: Path, dataset: str | None) -> Measurement:
    """The frames are summed, unless `dataset` numbers one."""
    source, size = _unzipped(path) if path.suffix.casefold() == ".zip" else (path, path.stat().st_size)
    with ptufile.PtuFile(source) as file:
        if not file.is_t3:
            raise InputError(f"{path} was recorded in T2 mode, which has no decay times. Record in T3 mode.")
        if file.tags["TTResultFormat_TTTRRecType"] not in set(ptufile.PtuRecordType):
            raise InputError(
                f"{path} has an unknown record type, {file.tags['TTResultFormat_TTTRRecType']:#x}."
            )
        if any(
            not 0 <= file.tags.get(f"ImgHdr_{mark}", 0) <= 64 for mark in ("LineStart", "LineStop", "Frame")
        ):
            raise InputError(f"{path} is damaged: its scan markers are impossible.")  # 2 ** that never ends
        check_length(path, size, file.record_offset + 4 * file.number_records)
        check_bytes(4 * file.number_records, path)
        if file.number_photons == 0:
            raise InputError(f"{path} holds no photons.")
        period_bins = file.global_resolution / file.tcspc_resolution
        bins = min(math.ceil(period_bins - 1e-3), file.number_bins_max)
        recorded = max(bins, file.number_bins)
        attrs = counter_attrs(1e9 * file.tcspc_resolution, file.frequency)
        if file.measurement_ndim == 1:
            if dataset is not None:
                raise InputError(f"{path} is a point measurement, with no frames for --dataset to choose.")
            dims, values = ["channel", "t"], file.decode_histogram(dtime=recorded, dtype=np.uint32)
            attrs["notes"] = [f"{path.name} is a point measurement, not an image."]
        else:
            frames = {str(frame): "frame" for frame in range(file.shape[0])}
            frame = -1 if dataset is None else int(choose(path, frames, dataset))
            dims, values = [_AXES[axis] for axis in file.dims[1:]], _image(file, frame, recorded, path)
            attrs["frames"] = len(frames) if dataset is None else 1
            if file.tags.get("ImgHdr_PixResol", 0) > 0:
                attrs["pixel_um"] = float(file.tags["ImgHdr_PixResol"])
    # The header sets the length. Jitter of the sync times a few photons past it, into the next period.
    for late in range(bins, recorded):
        values[..., int((late + 0.5) % period_bins)] += values[..., late]
    values = np.ascontiguousarray(values[..., :bins])
    if values.shape[-2] == 1:
        values = values[..., 0, :]
        dims.remove("channel")
    return Measurement(values, tuple(dims), attrs=attrs)


def _image(file: ptufile.PtuFile, frame: int, bins: int, path: Path) -> np.ndarray:
    check_size((*file.shape[1:-1], bins), np.uint16, path)
    brightest = file.decode_image(frame=frame, dtime=-1, dtype=np.uint32).max()
    dtype = np.min_scalar_type(max(int(brightest), 2**16 - 1))  # the decoder wraps silently
    check_size((*file.shape[1:-1], bins), dtype, path)
    return file.decode_image(frame=frame, dtime=bins, dtype=dtype)[0]


def _unzipped(path: Path) -> tuple[BytesIO, int]:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.casefold().endswith(".ptu") and not member.filename.startswith("__MACOSX/")
        ]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} .ptu files, not one. Unpack it and name one.")
        check_bytes(members[0].file_size, f"{path}, unpacked,")
        return BytesIO(archive.read(members[0])), members[0].file_size
