"""Each capture's measurement and maps as images that other programs read."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from photopsy.data.errors import InputError
from photopsy.data.formats import envi
from photopsy.data.progress import Progress, each
from photopsy.data.records import Json, Map
from photopsy.data.store.capture import Capture
from photopsy.data.store.documents import writing
from photopsy.data.store.ome import write_image
from photopsy.modalities.modality import load_modality
from photopsy.workflows.analysing import refresh


def _envi(stem: Path, image: Map, capture: Capture) -> None:
    envi.write(stem.with_suffix(".hdr"), image, f"{stem.name} of {capture.path}", simulated=capture.simulated)


def _ome_zarr(stem: Path, image: Map, capture: Capture) -> None:
    name = f"{stem.name} of {capture.path}{' (simulated)' if capture.simulated else ''}"
    write_image(stem.with_suffix(".ome.zarr"), image, name)


# By the name of the format: what writes one image, at a path that still lacks its suffix.
WRITERS: dict[str, Callable[[Path, Map, Capture], None]] = {"envi": _envi, "ome-zarr": _ome_zarr}


def export_images(captures: Sequence[Capture], out: Path, file_format: str, progress: Progress) -> Json:
    """Fill the new folder `out`, whole or not at all, with subject/lesion/capture/`measurement` and maps."""
    if file_format not in WRITERS:
        raise InputError(f"unknown format {file_format!r}; there are: csv, {', '.join(WRITERS)}")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists; images go into a new or empty folder, and none is replaced")

    def write(capture: Capture) -> int:
        refresh(capture)
        result = capture.result()
        images = {"measurement": load_modality(capture.modality).measurement(capture.recording())}
        images |= result.maps if result else {}
        (aside / capture.path).mkdir(parents=True)
        for name, image in images.items():
            WRITERS[file_format](aside / capture.path / name, image, capture)
        return len(images)

    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".export-", dir=out.parent))
        aside = scratch / "images"  # unlike the scratch folder, it gets the usual permissions
        try:
            count = sum(each("Exporting", write, captures, progress))
            if out.exists():
                out.rmdir()
            aside.rename(out)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return {"format": file_format, "captures": [capture.path for capture in captures], "images": count}
