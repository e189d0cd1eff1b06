"""Networks: backbones from ImageNet weights, and one training loop.

This file loads no torch. Call `require_deep` before importing `backbones` or `loop`, which do.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from photopsy.data.errors import require
from photopsy.data.options import Options


class TrainingOptions(Options):
    """Subclass it to add a network's own settings, or to change a default."""

    epochs: int = Field(50, ge=1, description="The most passes over the training data.")
    patience: int = Field(5, ge=1, description="Stop after this many epochs with no better validation loss.")
    batch: int = Field(32, ge=2, le=4096, description="Examples in one step.")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="Adam's, at the start.")
    weight_decay: float = Field(0, ge=0, description="Decoupled, as in AdamW.")
    schedule: Literal["constant", "cosine", "plateau"] = Field(
        "constant", description="Of the learning rate."
    )
    plateau_epochs: int = Field(10, ge=1, description="Epochs with no gain before `plateau` lowers the rate.")
    plateau_factor: float = Field(0.2, gt=0, lt=1, description="What `plateau` multiplies the rate by.")
    validation: float = Field(0.1, ge=0, le=0.5, description="The share of subjects kept for validation.")
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        "auto", description="auto is a GPU if there is one."
    )
    mixed_precision: bool = Field(True, description="Train in 16 bits where the hardware is faster so.")


def require_deep() -> None:
    """Say how to install torch and timm if either is missing."""
    require("torch", "deep")
    require("timm", "deep")


def validation_split(
    y: np.ndarray, groups: Sequence[str] | np.ndarray, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and to validate on, with no subject in both.

    Each class gives `share` of its subjects, and at least one. If a class has under three, none is held out.
    """
    y, groups = np.asarray(y), np.asarray(groups)
    names, subject = np.unique(groups, return_inverse=True)
    highest = np.zeros(len(names), int)
    np.maximum.at(highest, subject, y)
    strata = [np.flatnonzero(highest == kind) for kind in np.unique(highest)]
    rng, held = np.random.default_rng(seed), []
    if share and min(map(len, strata)) >= 3:
        held = [each for s in strata for each in rng.permutation(s)[: max(round(share * len(s)), 1)]]
    validating = np.isin(subject, held)
    if set(y[~validating]) != set(y):
        validating[:] = False
    return np.flatnonzero(~validating), np.flatnonzero(validating)
