"""The study: one Zarr v3 hierarchy of subjects, lesions and captures. docs/store.md gives the format."""
