"""Names of subjects and lesions. They become folders, so they must be safe on every file system."""

import hashlib
import re
import unicodedata

from photopsy.data.errors import InputError

MAX_BYTES = 64
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?|zarr\.json", re.IGNORECASE)


def identifier(text: str, what: str) -> str:
    """`text` in its one normal form, or an error that says why it cannot name a `what`."""
    if not isinstance(text, str):
        raise InputError(f'{what} {text!r} must be text, such as "007"')
    name = unicodedata.normalize("NFC", text.strip())
    allowed = all(unicodedata.category(sign)[0] in "LMN" or sign in "-_. " for sign in name)
    if not (name[:1].isalnum() and allowed) or name.endswith("."):
        raise InputError(
            f"{what} {text!r} must start with a letter or digit, hold only letters, digits, spaces "
            "and - _ . and not end in a dot"
        )
    if len(name.encode()) > MAX_BYTES:
        raise InputError(f"{what} {name[:20]!r}... is longer than {MAX_BYTES} bytes")
    if _RESERVED.fullmatch(name):
        raise InputError(f"{what} {name!r} is a reserved file name; choose another")
    return name


def folded(name: str) -> str:
    """Equal for names that some file system, or some reader, would take for the same."""
    return unicodedata.normalize("NFKC", name).casefold()


def retyped(name: str) -> str:
    """Equal for names that a spreadsheet turns into one another, such as 007, 7 and 7.0."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", folded(name))


def anonymous_key(name: str) -> str:
    """Recognises a subject or capture after its withdrawal, without spelling out its name."""
    return hashlib.sha256(folded(name).encode()).hexdigest()[:32]
