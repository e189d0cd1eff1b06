"""The small symmetric solve that the quartic fits and the skin model share."""

import numpy as np

from photopsy.processing.threads import inlined


@inlined
def solve(system: np.ndarray, solution: np.ndarray, terms: int, smallest: float) -> bool:
    """Reads the upper triangle, and the right-hand side in the last column. False if singular."""
    for i in range(terms):
        if not system[i, i] > smallest:
            return False
        system[i, i] = 1 / system[i, i]
        for j in range(i + 1, terms):
            factor = system[i, j] * system[i, i]
            for k in range(j, terms + 1):
                system[j, k] -= factor * system[i, k]
    for i in range(terms - 1, -1, -1):
        value = system[i, terms]
        for j in range(i + 1, terms):
            value -= system[i, j] * solution[j]
        solution[i] = value * system[i, i]
    return True
