"""Other instruments' files as recordings, one module a modality."""
