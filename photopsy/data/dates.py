"""Dates as people type them. One that can be read in two ways is refused."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta

from photopsy.data.errors import InputError

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TIME_OF_DAY = re.compile(r"(t|,? +)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? *([ap]m)? *(z|utc|[+-]\d\d:?(\d\d)?)?$")
_WEEKDAY = re.compile(r"^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b")
_REMEDY = "Write it as year-month-day, such as 2024-01-31."


def parse_date(text: str, what: str = "The date") -> date:
    """One date. `what` starts the message if it is refused."""
    return parse_dates([text], [what])[0]


def parse_dates(texts: Sequence[str], places: Sequence[str]) -> list[date]:
    """Dates from one source: 31/01/2024 among them shows how 01/02/2024 is meant."""
    readings = [_readings(text) for text in texts]
    for text, place, found in zip(texts, places, readings, strict=True):
        if not found:
            raise InputError(f"{place}: {text!r} is not a whole date with a four-digit year. {_REMEDY}")
    shown = {order for found in readings if len(found) == 1 for order in found} - {"certain"}
    dates = []
    for text, place, found in zip(texts, places, readings, strict=True):
        meant = set(found.values())
        if len(meant) > 1 and len(shown) != 1:
            either = " or ".join(f"{day.day} {_MONTHS[day.month - 1].title()}" for day in sorted(meant))
            raise InputError(f"{place}: {text!r} is ambiguous, since it could be {either}. {_REMEDY}")
        dates.append(meant.pop() if len(meant) == 1 else found[next(iter(shown))])
    return dates


def _readings(text: str) -> dict[str, date]:
    """Each date the text could mean, by the order of day and month that it takes."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    text = _WEEKDAY.sub("", _TIME_OF_DAY.sub("", text))
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|[年月日]", " ", text)
    if re.fullmatch(r"(19|20)\d{6}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    numbers = [part for part in parts if part.isdecimal()]
    words = [part for part in parts if not part.isdecimal()]
    if len(parts) != 3 or any(len(number) not in (1, 2, 4) for number in numbers):
        return {}
    years = [number for number in numbers if len(number) == 4]
    rest = [int(number) for number in numbers if len(number) < 4]
    if len(years) != 1 or len(words) > 1:
        return {}
    if words:
        months = [n for n, name in enumerate(_MONTHS, 1) if len(words[0]) >= 3 and name.startswith(words[0])]
        orders = {"certain": (months[0], rest[0])} if months else {}
    elif parts[0] == years[0]:
        orders = {"certain": (rest[0], rest[1])}
    elif parts[2] == years[0]:
        orders = {"day first": (rest[1], rest[0]), "month first": (rest[0], rest[1])}
    else:
        return {}
    year = int(years[0])
    return {order: date(year, *pair) for order, pair in orders.items() if _exists(year, *pair)}


def _exists(year: int, month: int, day: int) -> bool:
    return (
        1900 <= year <= 2200 and 1 <= month <= 12 and (date(year, month, 1) + timedelta(day - 1)).day == day
    )
