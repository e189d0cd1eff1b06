"""A study's content in formats that other programs read."""

import os
from pathlib import Path

from photopsy.classify.cohort import Case
from photopsy.data.errors import InputError
from photopsy.data.progress import Progress, quiet
from photopsy.data.records import Json
from photopsy.data.store.study import Study
from photopsy.modalities.modality import load_modality
from photopsy.workflows.cohorts import Source, study_cases
from photopsy.workflows.feature_tables import write_cases
from photopsy.workflows.outputs import replacing


def export(
    study: Source,
    out: str | os.PathLike[str],
    *,
    modality: str | None = None,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> Json:
    """A name that ends in .csv gets the feature table: a row for each accepted capture."""
    study, out = Study(study), Path(out)
    if out.suffix.casefold() != ".csv":
        raise InputError(f"{out}: name a .csv file, for the table of features")
    with replacing(out, overwrite=overwrite) as aside:
        return {"out": out} | _export_features(study, aside, modality, progress)


def _export_features(study: Study, out: Path, name: str | None, progress: Progress) -> Json:
    present = sorted({capture.modality for capture in study.captures()})
    if name is None and len(present) != 1:
        raise InputError(
            f"{study.root} holds {' and '.join(present) or 'no'} captures; a table is of one modality"
        )
    modality = load_modality(name or present[0])
    cases = [case for case in study_cases(study, modality, progress) if isinstance(case, Case)]
    if not cases:
        raise InputError(f"{study.root} has no accepted {modality.name} capture")
    write_cases(out, modality, cases)
    return {"modality": modality.name, "rows": len(cases)}
