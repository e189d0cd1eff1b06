"""Decisions for stored captures."""

from photopsy.data.errors import InputError
from photopsy.data.progress import Progress, quiet
from photopsy.data.records import Decision, Json
from photopsy.data.store.study import Study
from photopsy.workflows.analysing import process
from photopsy.workflows.cohorts import Source, current_result, study_case
from photopsy.workflows.models import ModelSource, open_model


def classify_captures(
    study: Source, model: ModelSource, *, subject: str | None = None, progress: Progress = quiet
) -> list[Json]:
    """Store a decision for each capture of the model's modality, and return what may be shown of them.

    `trained_on` marks the subjects that the model has seen: their decisions say nothing of its accuracy.
    """
    study = Study(study)
    model = open_model(model, studies=[study])
    failed = process(study, model.modality, progress=progress).failed
    captures = [
        each for each in study.captures(model.modality, subject=subject) if each.status != "recording"
    ]
    if not captures:
        raise InputError(
            f"{study.root} has no {model.modality} capture" + (f" of {subject}" if subject else "")
        )
    cases = [study_case(capture, study, failed.get(capture.path)) for capture in captures]
    seen = model.training.subjects_among(cases)
    decisions: list[Json] = []
    for capture, case in zip(captures, cases, strict=True):
        progress("Classifying", len(decisions), len(captures))
        if capture.review == "excluded":
            decision = Decision.withheld("the capture was excluded", simulated=capture.simulated)
        elif case.problem:
            decision = Decision.withheld(case.problem, simulated=capture.simulated)
        else:
            result = current_result(capture, None if model.classifier.needs_results else ())
            decision = model.decide(result, simulated=capture.simulated, sample=capture.sample)
        where = {"capture": capture.path, "subject": capture.subject, "lesion": capture.lesion}
        shown = capture.add_decision(decision, model.id).to_json()
        decisions.append(where | shown | {"model": model.id, "trained_on": capture.subject in seen})
    return decisions
