"""This module parses dates and times as people write them, such as "15 juillet 2021 13h00".

The order of day and month is never guessed.
"""

import re
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.ingest.columns.cells import TEXT, encode
from recsys.ingest.columns.names import normalize

_MOST_DAYS = 500_000
_FIRST_OF_1900S = 40
"""The two-digit year 40 is 1940, and 39 is 2039."""
_SCATTERED = timedelta(days=20 * 365)
_CLOCK = (
    r"(?i)^(?P<before>|.*?\D)(?P<hour>\d\d?)[:h](?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
    r"[\s\x{a0}\x{202f}]*(?:(?P<half>[ap])\.?m\b\.?)?\s*"
    r"(?P<zone>(?:UTC|GMT)?\s?[+-]\d\d?(?::?\d\d)?|[A-Z]{1,4}\b)?(?P<after>[^(\[]*)"
)
_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"(\d \d\d?)\.(\d\d)\.(\d\d)((\.\d+)?( [AP]M)?)$": r"\1:\2:\3\4",
    r"(\d{4} \d\d?)\.(\d\d)$": r"\1:\2",
    r"(?i)( \d\d?) ?([ap]m)$": r"\1:00 \2",
}
# Abbreviations with several meanings, such as CST, IST and BST, are left out.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_MONTHS = (
    "january janvier januar enero gennaio janeiro",
    "february fevrier februar febrero febbraio fevereiro",
    "march mars marz mrz marzo marco",
    "april avril abril aprile",
    "may mai mayo maggio maio",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho",
    "august aout agosto",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december decembre dezember diciembre dicembre dezembro",
)
_FILLERS = re.compile(
    "t|st|nd|rd|th|er|of|at|de|le|a|um|[年月日]|(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    "|(lun|mar|mercre|jeu|vendre|same)di|dimanche"
)


def parse_datetimes(
    text: pa.Array, place: str, date_format: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give three arrays with an entry for each text: its day, its time of day and its zone.

    The day is a datetime64, or NaT if the text is unreadable. The time of day is in nanoseconds.
    The zone is in minutes east of UTC, or NaN if the text names none.
    """
    for pattern, usual in _REWRITES.items():
        text = pc.replace_substring_regex(text, pattern, usual)
    parts = pc.extract_regex(text, _CLOCK)
    field = {f.name: pc.struct_field(parts, f.name).fill_null("") for f in parts.type}
    around = pc.binary_join_element_wise(field["before"], field["after"], pa.scalar(" ", TEXT))
    dates, zones = encode(pc.if_else(parts.is_valid(), around, text)), encode(field["zone"])
    if max(len(dates.values), len(zones.values)) > _MOST_DAYS:
        raise InputError(f'{place}: "{text[0]}" is not a known form. Set source.date_format.')
    days = _parse_days(dates.values.to_pylist(), place, date_format)[dates.codes]
    offset = np.array([_offset(zone) for zone in zones.values.to_pylist()])[zones.codes]
    field["fraction"] = pc.utf8_rpad(field["fraction"], 9, "0")
    hour, minute, second, fraction = (
        pc.utf8_lpad(field[name], 1, "0").cast(pa.int64()).to_numpy()
        for name in ("hour", "minute", "second", "fraction")
    )
    morning, evening = (np.array(pc.equal(pc.utf8_lower(field["half"]), half)) for half in "ap")
    hour = hour + 12 * (evening & (hour < 12)) - 12 * (morning & (hour == 12))
    seconds = (hour * 60 + minute) * 60 + second
    days[(seconds > 86_400) | (minute > 59) | (second > 60) | np.isinf(offset)] = "NaT"
    return days, seconds * 10**9 + fraction, np.where(np.isinf(offset), 0, offset)


def _offset(zone: str) -> float:
    """Give a zone's minutes east of UTC: NaN for no zone, and infinity for an unknown one."""
    if found := re.search(r"([+-])(\d\d?):?(\d\d)?$", zone):
        return int(f"{found[1]}1") * (int(found[2]) * 60 + int(found[3] or 0))
    return _ZONES.get(zone.upper(), np.inf) * 60 if zone else np.nan


def _parse_days(texts: list[str], place: str, date_format: str | None) -> np.ndarray:
    """Read dates as datetime64 days, in the one order of day, month and year that fits them all."""
    readings = [_readings(text) for text in texts]
    ambiguous = {text: ways for text, ways in zip(texts, readings, strict=True) if "" not in ways}
    stated = "".join(re.findall("%([dmy])", (date_format or "").lower()))[:3]
    order = stated if stated in ("dmy", "mdy", "ymd") else _infer_order(ambiguous, place)
    return np.array([ways.get("", ways.get(order)) for ways in readings], "M8[D]")


def _infer_order(readings: dict[str, dict[str, date]], place: str) -> str:
    """Give the order, such as "dmy", that fits every text, or stop if the texts leave a doubt."""
    readings = {text: ways for text, ways in readings.items() if ways}
    orders = [o for o in ("dmy", "mdy", "ymd") if all(o in ways for ways in readings.values())]
    cure = 'Set source.date_format, for example "%d/%m/%Y".'
    if not orders:
        first, second = (next(t for t in readings if o not in readings[t]) for o in ("mdy", "dmy"))
        raise InputError(f"{place}: {first} and {second} do not agree on day and month. {cure}")
    if readings and "ymd" in orders[1:]:
        # Days that are taken for years scatter a log over decades.
        spans = [np.ptp(np.array([ways[order] for ways in readings.values()])) for order in orders]
        orders = orders[:-1] if spans[-1] > max(_SCATTERED, *spans[:-1]) else orders
    for text, ways in readings.items():
        days = list(dict.fromkeys(ways[order] for order in orders))
        if len(days) > 1:
            either = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            raise InputError(
                f"{place}: {text} could be {either}, and no other row settles it. {cure}"
            )
    return orders[0]


def _readings(text: str) -> dict[str, date]:
    """Give the dates that a text can be, by order. One that needs no order is under ""."""
    numbers = re.findall(r"[0-9]+", text[:100])
    words = [normalize(word) for word in re.findall(r"[^\W\d_]+", text[:100])]
    months = [_month(word) for word in words if not _FILLERS.fullmatch(word)]
    if not months and len(numbers) == 3:
        if len(numbers[0]) == 4:
            return _valid({"": numbers})
        first, second, third = numbers
        ways = {"dmy": [third, second, first], "mdy": [third, first, second]}
        return _valid(ways | ({"ymd": numbers} if len(third) == 2 else {}))
    if len(months) == 1 and len(numbers) == 2:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return _valid({"": [year, str(months[0]), day]})
    return {}


def _month(word: str) -> int:
    """Give the number of the one month that a word begins, or else 0."""
    fitting = [
        number
        for number, names in enumerate(_MONTHS, 1)
        if len(word) >= 3 and any(name.startswith(word) for name in names.split())
    ]
    return fitting[0] if len(fitting) == 1 else 0


def _valid(ways: dict[str, list[str]]) -> dict[str, date]:
    """Keep those readings of a year, a month and a day that are real dates."""
    dates = {}
    for order, (year, month, day) in ways.items():
        century = 0 if len(year) == 4 else 2000 if int(year) < _FIRST_OF_1900S else 1900
        if len(year) in (2, 4):
            with suppress(ValueError, OverflowError):
                dates[order] = date(century + int(year), int(month), int(day))
    return dates
