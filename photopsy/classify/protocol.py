"""How an estimate is made: the settings that all classifiers share, and the folds that follow from them."""

import re
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from photopsy.classify.classifier import Classifier
from photopsy.classify.cohort import Cohort
from photopsy.classify.folds import Fold, subject_folds, usual_count
from photopsy.data.errors import InputError
from photopsy.data.options import Options


class Protocol(Options):
    folds: int | None = Field(
        None, ge=0, description="how many folds; 1 tests on a quarter of the subjects; 0 trains with no test"
    )
    test_subjects: tuple[str, ...] = Field((), description="a fixed split: these are tested, the rest train")
    protocol: Literal["nested", "paper"] = Field("nested", description="'paper' leaks, as the paper did")
    unit: Literal["lesion", "capture"] | None = Field(
        None, description="count each lesion's last accepted capture, or every accepted capture"
    )
    sensitivity: float | None = Field(
        None, gt=0, lt=1, description="set the threshold for this, such as 0.95"
    )
    namesakes_differ: bool = Field(
        False, description="for a frozen model: another study's subjects of the same names are other people"
    )
    permutations: int = Field(0, ge=0, le=100_000, description="shuffles of the labels, for a p-value")
    resamples: int = Field(2000, ge=0, le=100_000, description="of the subjects, for the intervals")
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("test_subjects", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return re.findall(r"[^,;\s](?:[^,;]*[^,;\s])?", value) if isinstance(value, str) else value

    def split(self, classifier: Classifier, cohort: Cohort) -> tuple[list[Fold], str]:
        """The folds over the cohort's cases, and their description. Only trainable cases ever train."""
        rows, groups = cohort.trainable, cohort.groups
        subjects = len(set(groups[rows]))
        if self.test_subjects:
            if self.folds is not None:
                raise InputError("Give either folds or test subjects, not both.")
            if unknown := sorted(set(self.test_subjects) - set(groups)):
                raise InputError(f"These test subjects have no labelled case: {', '.join(unknown)}.")
            tested = [np.isin(groups, self.test_subjects)]
            words = f"a fixed split, testing on {len(set(self.test_subjects))} subjects"
        else:
            count = self.folds or classifier.folds or usual_count(subjects)
            folds = subject_folds(cohort.y[rows], groups[rows], 4 if count == 1 else count, self.seed)
            tested = [np.isin(groups, groups[rows[test]]) for _, test in folds[: 1 if count == 1 else None]]
            tested[0] |= ~np.isin(groups, groups[rows])  # no fold trains on these, so any may score them
            words = (
                "leaving out one subject at a time"
                if len(tested) == subjects
                else f"{count} folds by subject"
            )
            words = "one split, testing on a quarter of the subjects" if count == 1 else words
        splits = [(rows[~test[rows]], np.flatnonzero(test)) for test in tested]
        if any(len(set(cohort.task.is_positive[cohort.y[train]])) < 2 for train, _ in splits):
            raise InputError(f"Too few subjects: with {words}, one class only is left to train on.")
        return splits, words
