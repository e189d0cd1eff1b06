"""Whether the date or the rig alone predicts the class. A model could then learn drift, and not disease."""

from itertools import islice

import numpy as np

from photopsy.classify.cohort import Cohort
from photopsy.classify.folds import shuffled_labels
from photopsy.classify.metrics import auc

_PERIODS = 4
_SHUFFLES = 399
_LEAST_AUC = 0.65
_MOST_P = 0.02


def _auc_by_batch(truth: np.ndarray, batch: np.ndarray) -> float:
    """The AUC of calling each case by the share of positives in its batch."""
    return auc(truth, (np.bincount(batch, truth) / np.bincount(batch))[batch])


def confound_warnings(cohort: Cohort, seed: int) -> list[str]:
    cases = [cohort.cases[row] for row in cohort.trainable]
    truth, groups = cohort.task.is_positive[cohort.y[cohort.trainable]], cohort.groups[cohort.trainable]
    if len(set(truth)) < 2:
        return []
    batches = {"rig": np.array([case.rig or "" for case in cases])}
    days = np.array([case.example.taken.toordinal() for case in cases if case.example.taken])
    if len(days) == len(cases):
        batches["date"] = np.sort(days).searchsorted(days) * _PERIODS // len(days)
    warnings = []
    for name, values in batches.items():
        batch = np.unique(values, return_inverse=True)[1]
        found = _auc_by_batch(truth, batch)
        if found < _LEAST_AUC:
            continue
        shuffles = islice(shuffled_labels(truth, groups, seed), _SHUFFLES)
        chance = (1 + sum(_auc_by_batch(dealt, batch) >= found for dealt in shuffles)) / (1 + _SHUFFLES)
        if chance <= _MOST_P:
            warnings.append(
                f"The {name} alone predicts the class (AUC {found:.2f}, p = {chance:.3f}), so the model may "
                f"have learnt the {name} and not the disease. Image both classes alike, "
                f"{'on each rig' if name == 'rig' else 'in the same weeks'}."
            )
    return warnings
