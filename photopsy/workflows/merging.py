"""Merge a cart's study into the lab's: verified, safe to repeat, and with nothing overwritten."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from photopsy.data.errors import InputError, PhotopsyError
from photopsy.data.progress import Progress, each, quiet
from photopsy.data.records import Json
from photopsy.data.store.capture import Capture
from photopsy.data.store.documents import building, members, sweep, sync_folder
from photopsy.data.store.identifiers import anonymous_key
from photopsy.data.store.lesion import Lesion
from photopsy.data.store.node import event
from photopsy.data.store.study import Study
from photopsy.data.store.verify import verify_capture, verify_result
from photopsy.workflows.analysing import StudySource, refresh_series
from photopsy.workflows.withdrawing import scrub


@dataclass
class Merged:
    """Paths of the source's captures by what became of them, and what a person must settle."""

    copied: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    withdrawn: int = 0
    conflicts: list[str] = field(default_factory=list)


def _copy(source: Path, target: Path, check: Callable[[Path], None]) -> None:
    """Copy a folder aside, sync it and read the copy back; only then does it get its name."""

    def synced(one: str, other: str) -> None:
        with Path(one).open("rb") as original, Path(other).open("wb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())

    with building(target) as aside:
        unfinished = shutil.ignore_patterns(".*", "*.lock", "*.__lock")
        shutil.copytree(source, aside, ignore=unfinished, copy_function=synced, dirs_exist_ok=True)
        for folder, _, _ in os.walk(aside):
            Path(folder).chmod(target.parent.stat().st_mode)  # the source may be a read-only copy
            sync_folder(Path(folder))
        check(aside)


def _missing(theirs: list[Json], ours: list[Json]) -> list[Json]:
    """Events are told apart by their time, since a withdrawal may have blanked the rest."""
    known = {entry["time"] for entry in ours}
    return [entry for entry in theirs if entry["time"] not in known]


class _Merge:
    def __init__(self, source: Study, target: Study) -> None:
        self.source, self.target = source, target
        self.done = Merged()
        self.series: set[tuple[str, str, str]] = set()
        ours = target.captures()
        self.by_name = {capture.folder.name: capture for capture in ours}
        self.by_content = {capture.digest: capture for capture in ours if capture.status == "complete"}

    def study_record(self) -> None:
        theirs = self.source.record
        enrolled = {anonymous_key(name): name for name in self.target.subjects()}
        for marker in theirs["withdrawn"]:
            if name := enrolled.get(marker["key"]):
                self.done.conflicts.append(
                    f"{name} withdrew in {self.source.root}; run `photopsy withdraw` here too"
                )
        markers = [marker for marker in theirs["withdrawn"] if marker["key"] not in enrolled]
        withdrawn = self.target.withdrawn_keys()
        models = [
            model | {"subjects": [name for name in model["subjects"] if anonymous_key(name) not in withdrawn]}
            for model in theirs["models"]
        ]
        with self.target.editing() as record:
            for name, entries in (("withdrawn", markers), ("checks", theirs["checks"]), ("models", models)):
                record[name] = sorted(
                    record[name] + _missing(entries, record[name]), key=lambda one: one["time"]
                )

    def calibration(self, key: str) -> None:
        if not (self.target.calibrations.folder / key).exists():
            _copy(self.source.calibrations.folder / key, self.target.calibrations.folder / key, verify_result)

    def rig_calibration(self, key: str) -> None:
        """Those of imported files come only with their captures, which may have been withdrawn."""
        if "made" in self.source.calibrations.describe(key):
            self.calibration(key)

    def lesion(self, theirs: Lesion) -> None:
        ours = self.target.lesion(theirs.subject, theirs.name, create=True)
        where = f"{ours.subject}/{ours.name}"
        with ours.editing() as record:
            sweep(ours.folder)
            new = _missing(theirs.labels, record["labels"])
            for day, diagnosis in theirs.current_labels().items():
                have, added = ours.current_labels().get(day), [one for one in new if one["date"] == day]
                if have is None:
                    record["labels"] += added
                elif added and have != diagnosis:
                    self.done.conflicts.append(f"{where} is labelled {have} here and {diagnosis} there")
            changes = _missing(theirs.record["history"], record["history"])
            for name in sorted({name for change in changes for name in change["values"]}):
                have, value = record["covariates"].get(name), theirs.covariates[name]
                if have is None:
                    record["covariates"][name] = value
                    record["history"].append(event("merge", values={name: value}))
                elif have != value:
                    self.done.conflicts.append(f"{where} has {name} {have} here and {value} there")
            record["doses"] = theirs.record["doses"] | record["doses"]

    def capture(self, theirs: Capture) -> None:
        withdrawn = self.target.withdrawn_keys()
        ours = self.by_name.get(theirs.folder.name)
        if ours is not None:
            self._compare(theirs, ours)
        elif withdrawn & {anonymous_key(theirs.subject), theirs.key}:
            self.done.withdrawn += 1
            return
        elif theirs.status == "recording":
            raise InputError("it is still being recorded; merge again afterwards")
        elif (twin := self.by_content.get(theirs.digest)) and twin.subject != theirs.subject:
            raise InputError(f"it holds the same recording as {twin.path} here")
        else:
            verify_capture(theirs)
            if theirs.record["calibration"]:
                self.calibration(theirs.record["calibration"])
            root = self.target.root
            folder = (
                self.target.lesion(theirs.subject, theirs.lesion, create=True).folder / theirs.folder.name
            )
            _copy(theirs.folder, folder, lambda copy: verify_capture(Capture(root, copy)))
            ours = Capture(root, folder)
            self.done.copied.append(theirs.path)
        scrub(ours, withdrawn)
        self.series.add((ours.modality, ours.subject, ours.lesion))

    def _compare(self, theirs: Capture, ours: Capture) -> None:
        if theirs.digests != ours.digests:
            raise InputError(f"its raw data differs from that of {ours.path} here")
        changes = _missing(theirs.record["history"], ours.record["history"])
        if changes and (theirs.path, theirs.review) != (ours.path, ours.review):
            raise InputError(
                f"it was amended there ({changes[-1]['reason']}) and is {theirs.review}; here it is "
                f"{ours.path}, {ours.review}. Settle it with `photopsy amend`."
            )
        self.done.present.append(theirs.path)

    def attempt(self, what: str, work: Callable[[], None]) -> None:
        try:
            work()
        except PhotopsyError as error:
            self.done.conflicts.append(f"{what}: {error}")


def merge(
    source: StudySource, into: StudySource, *, operator: str | None = None, progress: Progress = quiet
) -> Merged:
    """Copy what `into` lacks. The source is only read; subjects who have withdrawn do not come back."""
    source = Study(source)
    target = Study(into, create=True)
    if source.root.resolve() == target.root.resolve():
        raise InputError("a study cannot be merged into itself")
    if source.blinded and not target.blinded:
        if target.subjects():
            raise InputError(f"{source.root} is blinded and {target.root} is not; blind it first")
        target.set_blinded(True, operator=operator, reason="merged from a blinded study")
    with target.locked("merge"):
        job = _Merge(source, target)
        job.study_record()
        for key in members(source.calibrations.folder):
            job.attempt(key, partial(job.rig_calibration, key))
        for lesion in source.lesions():
            if not target.is_withdrawn(lesion.subject):
                job.attempt(f"{lesion.subject}/{lesion.name}", partial(job.lesion, lesion))
        captures = source.unread_captures()
        list(
            each("Merging", lambda one: job.attempt(one.path, partial(job.capture, one)), captures, progress)
        )
        if job.done.copied:
            with target.editing() as record:
                record["history"].append(event("merge", operator, f"{len(job.done.copied)} captures"))
    for series in sorted(job.series):  # a lesion's visits may have been split between the two studies
        job.attempt("/".join(series[1:]), partial(refresh_series, target, *series))
    return job.done
