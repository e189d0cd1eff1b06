"""Forward search for QDA's features, every candidate scored on subjects left out one at a time.

Nothing is refitted. A fold's covariance is the class's less the subject's share, and choosing a feature adds
one row to each fold's Cholesky factor. What is then left of a candidate, a variance for each fold and class
and a residual for each case, gives its log odds directly.
"""

from typing import NamedTuple

import numpy as np

from photopsy.classify.metrics import auc
from photopsy.data.limits import check_size
from photopsy.processing.threads import bare_kernel

_MOST_PAIRS = 100_000  # up to here, counting pairs is quicker than sorting


class _State(NamedTuple):
    y: np.ndarray  # (case,), 0 or 1
    fold: np.ndarray  # (case,)
    centred: np.ndarray  # (case, feature), about the mean of the case's class
    kept: np.ndarray  # (fold, class): the cases that train
    shift: np.ndarray  # (fold, class, feature): their mean, about the class's
    variance: np.ndarray  # (fold, class, feature), given the chosen features
    residual: np.ndarray  # (case, class, feature), likewise
    factor: np.ndarray  # (step, fold, class, feature)


@bare_kernel
def _leave_out(state: _State, ridge: float) -> None:
    """Each fold's means and variances, and each case's distance from the means that never saw it."""
    y, fold, centred, kept, shift, variance, residual, _ = state
    cases, features = centred.shape
    for i in range(cases):
        f, c = fold[i], y[i]
        for j in range(features):
            shift[f, c, j] -= centred[i, j] / kept[f, c]
            variance[f, c, j] -= centred[i, j] ** 2
    for f in range(len(kept)):
        for c in range(2):
            scale = (1 - ridge) / (kept[f, c] - 1)
            for j in range(features):
                variance[f, c, j] = scale * (variance[f, c, j] - kept[f, c] * shift[f, c, j] ** 2) + ridge
    for i in range(cases):
        for c in range(2):
            for j in range(features):
                residual[i, c, j] -= shift[fold[i], c, j]


@bare_kernel
def _choose(state: _State, scatter: np.ndarray, best: int, step: int, ridge: float) -> None:
    """Take feature `best` out of all others. `scatter` is its row of each class's scatter matrix."""
    y, fold, centred, kept, shift, variance, residual, factor = state
    cases, features = centred.shape
    for i in range(cases):
        row, value = factor[step, fold[i], y[i]], centred[i, best]
        for j in range(features):
            row[j] -= value * centred[i, j]
    for f in range(len(kept)):
        for c in range(2):
            row, scale = factor[step, f, c], (1 - ridge) / (kept[f, c] - 1)
            moved = kept[f, c] * shift[f, c, best]
            for j in range(features):
                row[j] = scale * (row[j] + scatter[c, j] - moved * shift[f, c, j])
            for earlier in range(step):
                value = factor[earlier, f, c, best]
                for j in range(features):
                    row[j] -= value * factor[earlier, f, c, j]
            scale = 1 / np.sqrt(variance[f, c, best])
            for j in range(features):
                row[j] *= scale
    for i in range(cases):
        for c in range(2):
            row = factor[step, fold[i], c]
            value = residual[i, c, best] / np.sqrt(variance[fold[i], c, best])
            for j in range(features):
                residual[i, c, j] -= value * row[j]
    for f in range(len(kept)):
        for c in range(2):
            for j in range(features):
                left = variance[f, c, j] - factor[step, f, c, j] ** 2
                variance[f, c, j] = left if left > 1e-12 else 1e-12


@bare_kernel
def _score(state: _State, log_ratio: np.ndarray, so_far: np.ndarray, odds: np.ndarray) -> None:
    """The log odds of each case with each candidate added."""
    fold, variance, residual = state.fold, state.variance, state.residual
    for i in range(len(odds)):
        f = fold[i]
        for j in range(odds.shape[1]):
            nearer = residual[i, 0, j] ** 2 / variance[f, 0, j] - residual[i, 1, j] ** 2 / variance[f, 1, j]
            odds[i, j] = so_far[i] + (nearer + log_ratio[f, j]) / 2


@bare_kernel
def _count_pairs(y: np.ndarray, odds: np.ndarray, wins: np.ndarray) -> None:
    for high in range(len(y)):
        for low in range(len(y) if y[high] else 0):
            if not y[low]:
                for j in range(len(wins)):
                    wins[j] += (odds[high, j] > odds[low, j]) + (odds[high, j] >= odds[low, j])


def forward_search(
    x: np.ndarray, y: np.ndarray, fold: np.ndarray, steps: int, ridge: float, *, in_order: bool = False
) -> tuple[list[int], np.ndarray]:
    """The columns of `x` in the order chosen by AUC, and the held-out log odds `(case, step)` after each.

    `x` is standardised, `y` is 0 or 1, and `fold` numbers the subjects from 0. Ties go to the first column.
    With `in_order` the columns are taken as they stand, which cross-validates a given set.
    """
    (cases, features), folds = x.shape, fold.max() + 1
    check_size((steps + 3, folds, 2, features), float, f"The search of {features:,} features")
    member = np.array([1.0 - y, y])
    sizes = member.sum(axis=1)
    means = member @ x / sizes[:, None]
    centred = np.ascontiguousarray(x - means[y])
    kept = sizes - np.bincount(2 * fold + y, minlength=2 * folds).reshape(folds, 2)
    variance = np.empty((folds, 2, features))
    variance[:] = member @ centred**2
    residual = np.ascontiguousarray(x[:, None] - means)
    factor = np.zeros((steps, *variance.shape))
    state = _State(y, fold, centred, kept, np.zeros_like(variance), variance, residual, factor)
    _leave_out(state, ridge)

    chosen: list[int] = []
    path, odds = np.empty((steps, cases)), np.empty((cases, features))
    so_far = np.log(kept[:, 1] / kept[:, 0])[fold]
    for step in range(steps):
        _score(state, np.log(variance[:, 0] / variance[:, 1]), so_far, odds)
        merit = np.zeros(features)
        if not in_order and sizes[0] * sizes[1] <= _MOST_PAIRS:
            _count_pairs(y, odds, merit)
        elif not in_order:
            merit[:] = [auc(y, column) for column in odds.T]
        merit[chosen] = -1
        best = int(merit.argmax())
        chosen.append(best)
        so_far = path[step]
        so_far[:] = odds[:, best]
        if step + 1 < steps:
            _choose(state, (member * centred[:, best]) @ centred, best, step, ridge)
    return chosen, path.T
