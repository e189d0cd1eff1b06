"""A pigmented lesion under a halogen lamp, as a hyperspectral snapshot camera sees it."""
