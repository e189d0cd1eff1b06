"""A file that appears whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from photopsy.data.errors import InputError
from photopsy.data.store.documents import writing


@contextmanager
def replacing(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes that name if the block ends well."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or replace it with --overwrite")
    aside = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        aside.touch()
    try:
        yield aside
        with writing(path):
            aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)
