"""Diagnoses of skin lesions as pathologists write them.

Those whose class is a matter of policy are left out on purpose, so that a study states its own: dysplastic
and Spitz naevi, actinic keratosis and keratoacanthoma.
"""


def _kinds(names: tuple[str, ...], *qualifiers: str) -> tuple[str, ...]:
    return tuple(f"{qualifier} {name}".strip() for name in names for qualifier in ("", *qualifiers))


BENIGN = (
    *_kinds(("seborrheic keratosis", "seborrhoeic keratosis", "SK"), "pigmented", "irritated"),
    *_kinds(("nevus", "naevus"), "melanocytic", "junctional", "compound", "dermal", "intradermal", "blue"),
    "pSK",
    "solar lentigo",
    "lentigo simplex",
    "benign keratosis",
    "lichen planus-like keratosis",
    "dermatofibroma",
    "hemangioma",
    "haemangioma",
)
CARCINOMAS = (
    *_kinds(
        _kinds(("basal cell carcinoma", "BCC"), "superficial", "nodular", "infiltrative", "micronodular"),
        "pigmented",
    ),
    *_kinds(("squamous cell carcinoma", "SCC"), "invasive"),
    "squamous cell carcinoma in situ",
    "SCC in situ",
    "Bowen's disease",
)
MELANOMAS = (
    *_kinds(
        ("melanoma",),
        "malignant",
        "invasive",
        "nodular",
        "superficial spreading",
        "acral lentiginous",
        "lentigo maligna",
    ),
    "melanoma in situ",
    "lentigo maligna",
)
