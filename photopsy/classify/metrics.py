"""Figures of merit, and their intervals from resampling subjects."""

import numpy as np

from photopsy.data.records import Json

FIGURES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "f_score": "F-score",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
}
_Z_95 = 1.959964
_VALUES_AT_ONCE = 2_000_000


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(part, whole)


def _tallies(truth: np.ndarray, score: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct scores, rising, and the weight of positive and of negative cases at each."""
    order = np.argsort(score)
    levels, starts = np.unique(score[order], return_index=True)
    weights = weights[..., order]
    positives = np.add.reduceat(weights * truth[order], starts, axis=-1)
    return levels, positives, np.add.reduceat(weights, starts, axis=-1) - positives


def _weighted_auc(truth: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    _, positives, negatives = _tallies(truth, score, weights)
    beaten = negatives.cumsum(axis=-1) - negatives / 2
    return _share((positives * beaten).sum(axis=-1), positives.sum(axis=-1) * negatives.sum(axis=-1))


def auc(truth: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive case outscores a negative one, ties counting half. NaN with one class."""
    return float(_weighted_auc(np.asarray(truth, bool), np.asarray(score), np.ones(len(score))))


def roc(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False and true positive rates from (0, 0), and the falling thresholds: positive is at or above."""
    levels, positives, negatives = _tallies(np.asarray(truth, bool), np.asarray(score), np.ones(len(score)))
    false, true = (np.r_[0, _share(count[::-1].cumsum(), count.sum())] for count in (negatives, positives))
    return false, true, np.r_[np.inf, levels[::-1]]


def best_threshold(truth: np.ndarray, score: np.ndarray) -> float:
    """Where sensitivity plus specificity is greatest, midway between two scores."""
    false, true, levels = roc(truth, score)
    best = 1 + int(np.argmax((true - false)[1:]))
    return float(levels[best : best + 2].mean())


def threshold_for(sensitivity: float, positive_scores: np.ndarray) -> float:
    """The highest of these held-out scores that a new positive case reaches with at least that chance."""
    # A new case falls below the k-th lowest of n with chance k / (n + 1).
    rank = int((1 - sensitivity) * (len(positive_scores) + 1) + 1e-9)
    return float(np.sort(positive_scores)[max(rank, 1) - 1])


def _fractions(truth: np.ndarray, called: np.ndarray, weights: np.ndarray) -> dict[str, tuple]:
    """For each figure but the AUC, what is right and what it is a share of."""
    tp, fn, fp, tn = (weights @ (t & c) for t in (truth, ~truth) for c in (called, ~called))
    return {
        "accuracy": (tp + tn, tp + fn + fp + tn),
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "f_score": (2 * tp, 2 * tp + fp + fn),
        "ppv": (tp, tp + fp),
        "npv": (tn, tn + fn),
    }


def rates(truth: np.ndarray, called: np.ndarray, *names: str) -> dict[str, np.ndarray]:
    """The named figures for each column of `called`, which is one way of calling the cases."""
    fractions = _fractions(truth[:, None], called, np.ones(len(truth)))
    return {name: _share(*fractions[name]) for name in names}


def _wilson(share: float, count: float) -> tuple[float, float]:
    extra = _Z_95**2 / count
    half = np.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return (share + extra / 2 - half) / (1 + extra), (share + extra / 2 + half) / (1 + extra)


def figures(
    truth: np.ndarray, called: np.ndarray, score: np.ndarray, subjects: np.ndarray, resamples: int, seed: int
) -> Json:
    """Each figure, None where it is undefined, and under "intervals" its 95 % limits."""
    if not len(truth):
        return dict.fromkeys(FIGURES) | {"intervals": dict.fromkeys(FIGURES)}

    def measure(weights: np.ndarray) -> dict[str, np.ndarray]:
        shares = {name: _share(*pair) for name, pair in _fractions(truth, called, weights).items()}
        return {"auc": _weighted_auc(truth, score, weights)} | shares

    names, subject = np.unique(subjects, return_inverse=True)
    random = np.random.default_rng(seed)
    block = max(1, _VALUES_AT_ONCE // len(truth))
    draws = []
    for start in range(0, resamples, block):
        picks = random.integers(len(names), size=(min(block, resamples - start), len(names)))
        picks += len(names) * np.arange(len(picks))[:, None]
        times = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
        draws.append(measure(times[:, subject]))

    among = {"sensitivity": truth, "specificity": ~truth, "ppv": called, "npv": ~called}
    among["accuracy"] = np.ones_like(truth)
    scarcer = min(truth, ~truth, key=np.count_nonzero)
    found: Json = {}
    intervals: Json = dict.fromkeys(FIGURES)
    for name, value in measure(np.ones(len(truth))).items():
        found[name] = None if np.isnan(value) else float(value)
        if found[name] is None or not draws:
            continue
        values = np.concatenate([[value], *(draw[name] for draw in draws)])
        low, high = np.percentile(values[~np.isnan(values)], [2.5, 97.5])
        # Resampling cannot show errors that the sample lacks, and would call 8 of 8 certain.
        if low == high or name in among:
            cases = among.get(name, scarcer)
            count = len(set(subject[cases])) if low == high else cases.sum()
            floor, ceiling = _wilson(float(value), max(count, 1))
            low, high = min(low, floor), max(high, ceiling)
        intervals[name] = [max(float(low), 0.0), min(float(high), 1.0)]
    return found | {"intervals": intervals}


def calibration(truth: np.ndarray, risk: np.ndarray) -> Json:
    """Predicted against observed risk in groups of rising risk, and the Brier score."""
    groups = np.array_split(np.argsort(risk, kind="stable"), int(np.clip(len(risk) // 12, 2, 10)))
    return {
        "predicted": [float(risk[group].mean()) for group in groups],
        "observed": [float(truth[group].mean()) for group in groups],
        "brier_score": float(np.mean((risk - truth) ** 2)),
    }
