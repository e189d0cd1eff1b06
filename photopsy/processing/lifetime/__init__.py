"""The one lifetime fitter, for every FLIM modality. docs/lifetimes.md gives the method."""

from photopsy.processing.lifetime.fit import fit_decays, warm_up
from photopsy.processing.lifetime.pooled import saturation_of
from photopsy.processing.lifetime.result import DecayFit, Reason

__all__ = ["DecayFit", "Reason", "fit_decays", "saturation_of", "warm_up"]
