"""A study: subject / lesion / capture, beside the calibrations."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from photopsy.data.errors import InputError, StoreError
from photopsy.data.records import Json
from photopsy.data.store.arrays import array_metadata
from photopsy.data.store.calibrations import CALIBRATIONS, Calibrations
from photopsy.data.store.capture import Capture
from photopsy.data.store.documents import (
    METADATA,
    building,
    members,
    now,
    read_group,
    write_group,
    write_node,
    writing,
)
from photopsy.data.store.identifiers import anonymous_key, folded, identifier
from photopsy.data.store.lesion import NEW_LESION, Lesion
from photopsy.data.store.node import LOCKS, Node, event

FORMAT_VERSION = 1
SPARE_BYTES = 64 * 2**20
_CAPTURE_NAME = re.compile(r".+-\d+T\d{6}-[0-9a-f]{6}")


def _nodes(folder: Path, depth: int) -> list[str]:
    """The captures (`depth` 0), lesions (1) or subjects (2) in a folder, without the folders that people add.

    One that has lost its record still counts if it holds captures, so that they never drop out silently.
    """
    if not depth:
        return [name for name in members(folder) if _CAPTURE_NAME.fullmatch(name)]
    return [
        name
        for name in members(folder)
        if (folder / name / METADATA).is_file() or _nodes(folder / name, depth - 1)
    ]


def _create(root: Path) -> None:
    for outer in root.resolve().parents:
        if (outer / CALIBRATIONS / METADATA).is_file():
            raise InputError(f"{root} lies inside the study {outer}; name that study, or another folder")
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        own = (LOCKS, CALIBRATIONS, METADATA)
        if not (root / LOCKS).exists() and any(
            p.name not in own and p.name[0] != "." for p in root.iterdir()
        ):
            raise InputError(f"{root} holds other files and is not a study; choose a new or empty folder")
        # An empty array, because Zarr readers would warn of lock files in a group.
        write_node(root / LOCKS, array_metadata([0], [1], "uint8"))
        with FileLock(root / LOCKS / "creation.lock"):
            if not (root / METADATA).exists():
                write_group(root / CALIBRATIONS, {})
                lists: Json = {name: [] for name in ("history", "withdrawn", "models", "checks")}
                write_group(root, {"format": FORMAT_VERSION, "created": now(), "blinded": False} | lists)


class Study(Node):
    """Opens the study in the folder `path`; with `create`, makes it if it is not there."""

    def __init__(self, path: "str | os.PathLike[str] | Study", *, create: bool = False) -> None:
        root = path.root if isinstance(path, Study) else Path(path)
        super().__init__(root, root)
        if not (root / METADATA).is_file():
            if not create or root.is_file():
                raise InputError(f"there is no study at {root}")
            _create(root)
        if not (root / LOCKS).is_dir() and not (root / CALIBRATIONS).is_dir():
            raise InputError(f"{root} is a Zarr store but not a Photopsy study")
        if self.record["format"] > FORMAT_VERSION:
            raise InputError(f"{root} has format {self.record['format']}, which needs a newer Photopsy")
        self.calibrations = Calibrations(root)

    def __repr__(self) -> str:
        return f"Study({str(self.root)!r})"

    @property
    def visit_reports(self) -> Path:
        """Beside the study, where the console keeps a folder of reports for each subject."""
        root = self.root.resolve()
        return root.with_name(f"{root.name}-reports")

    @property
    def blinded(self) -> bool:
        return read_group(self.root)["blinded"]

    def set_blinded(self, blinded: bool, *, operator: str | None = None, reason: str | None = None) -> None:
        """While a study is blinded its decisions are stored and never shown. Every change is logged."""
        if not blinded and not (reason or "").strip():
            raise InputError("unblinding is logged and needs a reason; give --reason")
        with self.editing() as record:
            if record["blinded"] != blinded:
                record["blinded"] = blinded
                record["history"].append(event("blind" if blinded else "unblind", operator, reason))

    def check_room(self, needed_bytes: int = 0) -> None:
        """Refuse a full or read-only disk before anyone is exposed or kept waiting for nothing."""
        with writing(self.root), tempfile.TemporaryFile(dir=self.root / LOCKS):
            free, needed = shutil.disk_usage(self.root).free, needed_bytes + SPARE_BYTES
        if free < needed:
            raise StoreError(
                f"{self.root}: the disk has {free / 1e6:,.0f} MB free and this needs "
                f"{needed / 1e6:,.0f} MB. Free some space."
            )

    def withdrawn_keys(self) -> set[str]:
        """The keys of withdrawn subjects, of their captures and of the watched files that those came from."""
        return {
            key for marker in read_group(self.root)["withdrawn"] for key in (marker["key"], *marker["erased"])
        }

    def is_withdrawn(self, subject: str) -> bool:
        return anonymous_key(subject) in self.withdrawn_keys()

    def subjects(self) -> list[str]:
        return _nodes(self.root, 2)

    def lesions(self, subject: str | None = None) -> list[Lesion]:
        names = self.subjects() if subject is None else [identifier(subject, "subject")]
        return [
            Lesion(self.root, self.root / name / own) for name in names for own in _nodes(self.root / name, 1)
        ]

    def lesion(self, subject: str, lesion: str, *, create: bool = False) -> Lesion:
        subject, lesion = identifier(subject, "subject"), identifier(lesion, "lesion")
        folder = self.root / subject / lesion
        if create:
            with self.locked():
                if self.is_withdrawn(subject):
                    raise InputError(f"subject {subject} has withdrawn; a new consent needs a new pseudonym")
                self._ensure(folder.parent, "subject", {})
                self._ensure(folder, "lesion", NEW_LESION)
        elif subject not in members(self.root) or lesion not in _nodes(folder.parent, 1):
            raise InputError(f"{self.root} has no lesion {lesion} of subject {subject}")
        return Lesion(self.root, folder)

    @staticmethod
    def _ensure(folder: Path, what: str, record: Json) -> None:
        names = os.listdir(folder.parent)  # noqa: PTH208 (a Path for each of thousands of subjects is slow)
        if folder.name in names:
            if (folder / METADATA).is_file():
                return
            raise InputError(
                f"{folder} is not a {what} of the study: move that folder away, or restore its {METADATA}"
            )
        wanted = folded(folder.name)
        for name in names:
            if folded(name) == wanted:
                raise InputError(f"{what} {folder.name!r} differs from {name!r} only in case; use that one")
        with building(folder) as aside:
            write_group(aside, record)

    def _captures(self, lesion: Lesion, modality: str | None) -> Iterator[Capture]:
        for name in _nodes(lesion.folder, 0):
            capture = Capture(self.root, lesion.folder / name)
            if modality in (None, capture.modality):
                capture.lesion_node = lesion
                yield capture

    def unread_captures(self, modality: str | None = None) -> list[Capture]:
        """Found without reading any record, so a damaged one hides no other."""
        return [capture for lesion in self.lesions() for capture in self._captures(lesion, modality)]

    def strays(self) -> list[Path]:
        """Folders that are no part of the study, or are left of a subject or lesion whose record is lost."""
        places = [(self.root, 2), *((self.root / name, 1) for name in self.subjects())]
        places += [(lesion.folder, 0) for lesion in self.lesions()]
        return [
            folder / name
            for folder, depth in places
            for name in sorted(set(members(folder)).difference(_nodes(folder, depth)))
        ]

    def captures(
        self, modality: str | None = None, *, subject: str | None = None, lesion: str | None = None
    ) -> list[Capture]:
        """By subject, then lesion, then time."""
        wanted = None if lesion is None else identifier(lesion, "lesion")
        return [
            capture
            for node in self.lesions(subject)
            if wanted in (None, node.name)
            for capture in sorted(
                self._captures(node, modality), key=lambda one: (one.record["taken"], one.record["recorded"])
            )
        ]

    def capture(self, path: str) -> Capture:
        """The capture at subject/lesion/capture, or the one with that last name alone."""
        parts = path.replace("\\", "/").strip("/").split("/")
        if len(parts) == 3:
            folder = self.root.joinpath(*(identifier(part, "capture path") for part in parts))
            found = [folder] if folder.is_dir() else []
        else:
            found = [one.folder for one in self.unread_captures() if [one.folder.name] == parts]
        if not found:
            raise InputError(f"{self.root} has no capture {path}; `photopsy list` shows the paths")
        return Capture(self.root, found[0])
