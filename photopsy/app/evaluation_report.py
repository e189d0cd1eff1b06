"""An evaluation as a folder: a report to read, and its figures, predictions and numbers to publish."""

import json
import os
from pathlib import Path

from photopsy.app.figures import render
from photopsy.app.pages import Section, write_page
from photopsy.classify.classifier import ABSTAIN
from photopsy.classify.evaluation import Evaluation
from photopsy.classify.views import SIMULATED, method_text, sections
from photopsy.data.records import Json
from photopsy.data.tables import column_key, write_csv
from photopsy.data.views import TableView


def _notes(evaluation: Evaluation) -> dict[str, list[str]]:
    summary, cohort = evaluation.summary, evaluation.cohort
    result = [method_text(summary), f"Data: {', '.join(cohort.sources)}."]
    if summary["folds"] and summary["protocol"] == "nested":
        result[0] += " Scaling, features, weights and thresholds were fitted without the subjects tested."
    result[1] += (
        f" Intervals come from {summary['resamples']:,} resamples of the subjects, with the predictions held "
        "fixed. Predictive values hold only where the classes are as common as here."
    )
    if not evaluation.scores[0].has_probabilities:
        result.append("A rule gives no probabilities, so its AUC is the mean of sensitivity and specificity.")
    return {
        "Result": result,
        "Subgroups": ["The same predictions, split by covariate. Small groups give wide intervals."],
    }


def _write_predictions(path: Path, evaluation: Evaluation) -> None:
    cohort, classes = evaluation.cohort, evaluation.cohort.task.classes
    header = [
        "classifier",
        "subject",
        "lesion",
        "case",
        "diagnosis",
        "class",
        "fold",
        "risk",
        "predicted",
        "withheld",
        "simulated",
    ]
    rows = (
        (
            *(scores.name, case.example.subject, case.example.lesion, case.name, case.diagnosis),
            *(cohort.task.class_of(case.diagnosis or ""), fold, risk),
            *(None if called == ABSTAIN else classes[called], reason, "yes" if case.simulated else "no"),
        )
        for scores in evaluation.scores
        for case, fold, risk, called, reason in zip(
            cohort.cases, scores.fold, scores.risk, scores.called, scores.reasons, strict=True
        )
        if fold
    )
    write_csv(path, header, rows)


def report_evaluation(evaluation: Evaluation, out: str | os.PathLike[str]) -> Json:
    """Write `report.html`, `predictions.csv`, `evaluation.json` and each figure as SVG; give the paths."""
    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    parts, notes, simulated = sections(evaluation), _notes(evaluation), evaluation.cohort.simulated
    page = [
        Section(title, notes.get(title, ()), views, evaluation.warnings if title == "Result" else ())
        for title, views in parts.items()
    ]
    write_page(folder / "report.html", f"Evaluation of {evaluation.modality}", page, simulated=simulated)
    _write_predictions(folder / "predictions.csv", evaluation)
    (folder / "evaluation.json").write_text(json.dumps(evaluation.to_json(), indent=1), "utf-8")
    figures = []
    for view in (view for views in parts.values() for view in views):
        if not isinstance(view, TableView):
            figures.append(folder / f"{column_key(view.title.removesuffix(SIMULATED))}.svg")
            figures[-1].write_bytes(render(view, "svg"))
    return {"report": folder / "report.html", "predictions": folder / "predictions.csv", "figures": figures}
