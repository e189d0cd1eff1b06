"""Records and units, the Zarr study, and readers and writers of other formats."""
