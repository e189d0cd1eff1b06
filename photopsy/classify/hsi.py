"""The three-class rule on the window curves, with the paper's constants or with fitted ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from photopsy.classify import skin
from photopsy.classify.classifier import ABSTAIN, Arrays, BuiltIn, Classifier, Setup, Task, Verdict
from photopsy.data.errors import InputError
from photopsy.data.hsi import FEATURES, PAPER_GEOMETRY
from photopsy.data.records import Json, Result

BENIGN, MALIGNANT, MELANOMA = range(3)
TASK = Task(
    classes=("benign", "malignant", "melanoma"),
    positive=("malignant", "melanoma"),
    diagnoses=dict.fromkeys(skin.BENIGN, "benign")
    | dict.fromkeys(skin.CARCINOMAS, "malignant")
    | dict.fromkeys(skin.MELANOMAS, "melanoma"),
)

PAPER_CONSTANTS = (2.86, 0.109, 0.05, 0.05, 0.395)  # one for each of FEATURES
# The features of each class's step. Benign needs both of its own below; the others need one above.
_COLUMNS = {MELANOMA: [0], BENIGN: [1, 2], MALIGNANT: [3, 4]}
_MOST_CUTS = 100  # tried for each constant


@dataclass
class Rule:
    """Melanoma first, then the other two steps in order. A lesion that passes none is not classified."""

    constants: np.ndarray
    benign_first: bool = True

    def steps(self) -> tuple[int, ...]:
        return (MELANOMA, BENIGN, MALIGNANT) if self.benign_first else (MELANOMA, MALIGNANT, BENIGN)

    def passes(self, step: int, features: np.ndarray) -> np.ndarray:
        values, constants = features[:, _COLUMNS[step]], self.constants[_COLUMNS[step]]
        return np.all(values < constants, axis=1) if step == BENIGN else np.any(values > constants, axis=1)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.select([self.passes(step, features) for step in self.steps()], self.steps(), ABSTAIN)

    def fit(self, features: np.ndarray, classes: np.ndarray, groups: object = None) -> Self:
        """Fit step by step, in both orders, and keep the order that is worth more."""
        counts = np.bincount(classes, minlength=3)
        if not counts[BENIGN] or not counts[MALIGNANT] + counts[MELANOMA]:
            raise InputError("The rule needs both benign lesions and cancers to learn from.")
        # What each call is worth: the classes count alike, and naming the wrong cancer is half a mistake.
        worth = np.array([[1, -1, -1], [-1, 1, -0.5], [-1, -0.5, 1]])[classes] / counts[classes, None]
        fits = [_fit_steps(Rule(np.zeros(len(FEATURES)), first), features, worth) for first in (True, False)]
        best = max(fits, key=lambda fit: fit[0])[1]
        self.constants, self.benign_first = best.constants, best.benign_first
        return self

    def deciding_feature(self, features: np.ndarray, label: int) -> int:
        """The column that made the call for one lesion; of the benign pair, the one nearer its constant."""
        columns = _COLUMNS[label]
        margins = (features - self.constants) / np.maximum(np.abs(self.constants), 1e-9)
        return columns[int(margins[columns].argmax())]


def _fit_steps(rule: Rule, features: np.ndarray, worth: np.ndarray) -> tuple[float, Rule]:
    left, total = np.ones(len(features), bool), 0.0
    for step in rule.steps():
        gains = worth[:, step] * left
        # One feature above its constant is the complement of all below theirs.
        rule.constants[_COLUMNS[step]] = _best_corner(
            features[:, _COLUMNS[step]], gains if step == BENIGN else -gains
        )
        taken = left & rule.passes(step, features)
        total += gains[taken].sum()
        left &= ~taken
    return total, rule


def _best_corner(values: np.ndarray, gains: np.ndarray) -> list[float]:
    """The limits, one a column, for which the rows below all of them have the largest sum of gains."""
    cuts = [_cuts(column) for column in values.T]
    sums = np.zeros([cut.size + 1 for cut in cuts])
    np.add.at(
        sums,
        tuple(np.searchsorted(cut, column, "right") for cut, column in zip(cuts, values.T, strict=True)),
        gains,
    )
    for axis in range(sums.ndim):
        sums = sums.cumsum(axis).take(range(cuts[axis].size), axis)
    ties = np.argwhere(sums >= sums.max() - 1e-12)
    # Of equally good limits, the most central leave the widest margin.
    central = ties[np.abs(ties - ties.mean(axis=0)).sum(axis=1).argmin()]
    return [float(cut[index]) for cut, index in zip(cuts, central, strict=True)]


def _cuts(values: np.ndarray) -> np.ndarray:
    """Limits between the values, and one well beyond each end."""
    levels = np.unique(values)
    between = ((levels[1:] + levels[:-1]) / 2)[:: levels.size // _MOST_CUTS + 1]
    beyond = 10 * max(np.ptp(levels), np.abs(levels).max(), 1e-3)
    return np.concatenate([[levels[0] - beyond], between, [levels[-1] + beyond]])


def paper_rule(setup: Setup | None = None) -> Rule:
    return Rule(np.array(PAPER_CONSTANTS))


class CurveRule(Classifier):
    name = "rule"
    title = "Curve rule"
    built_in = {"paper": BuiltIn(paper_rule, PAPER_GEOMETRY, FEATURES)}  # noqa: RUF012

    def choose_features(self, available: Sequence[str], options: Any) -> tuple[str, ...]:
        if missing := [name for name in FEATURES if name not in available]:
            raise InputError(f"The curve rule needs the features {', '.join(missing)}.")
        return FEATURES

    def make(self, setup: Setup) -> Rule:
        return Rule(np.full(len(FEATURES), np.nan))

    def save(self, estimator: Rule) -> tuple[Arrays, Json]:
        return {"constants": estimator.constants}, {"benign_first": estimator.benign_first}

    def load(self, arrays: Arrays, values: Json, setup: Setup) -> Rule:
        return Rule(arrays["constants"].reshape(len(FEATURES)), bool(values["benign_first"]))

    def judge(self, estimator: Rule, result: Result, setup: Setup, *, live: bool) -> Verdict:
        features = np.array([result.features[name] for name in FEATURES])
        label = int(estimator.predict(features[None])[0])
        steps = np.empty(len(FEATURES), int)
        for place, step in enumerate(estimator.steps(), start=1):
            steps[_COLUMNS[step]] = place
        shown = {"rule_constants": estimator.constants, "rule_steps": steps}
        if label == ABSTAIN:
            return Verdict(
                reason="The curves meet none of the rule's three tests.", evidence=Result(curves=shown)
            )
        shown["deciding_feature"] = np.array([estimator.deciding_feature(features, label)])
        return Verdict(label=label, evidence=Result(curves=shown))

    def choices(self, estimator: Rule, setup: Setup) -> dict[str, float | str | list[str]]:
        limits = {
            f"limit of {name}": float(limit)
            for name, limit in zip(FEATURES, estimator.constants, strict=True)
        }
        return {**limits, "second step": TASK.classes[estimator.steps()[1]]}


CLASSIFIERS = (CurveRule(),)
