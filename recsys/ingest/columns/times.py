"""This module reads times, however they are stored, as int64 nanoseconds since 1970 in UTC.

A column may hold timestamps, numbers, or dates as people write them, such as "15 juillet 2021
13h00". The order of day and month is never guessed.
"""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.frames import to_pandas
from recsys.ingest.columns.cells import (
    TEXT,
    Column,
    as_text,
    encode,
    is_missing,
    is_number,
    is_text,
    writable,
)
from recsys.ingest.columns.names import normalize
from recsys.log import DAY

NO_TIME = np.iinfo(np.int64).min
"""An empty cell is read as this time. As a datetime64 it is NaT."""
BAD_TIME = NO_TIME + 1
"""A cell that holds no readable time is read as this time."""
EARLIEST, LATEST = -9 * 10**18, 9 * 10**18
"""Times beyond these (the years 1684 and 2255) are moved to them."""

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR, _MONTH, _DAY = r"(19\d|20[0-4])\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DIGITS_OF_DATES = {
    "%Y": _YEAR,
    "%Y%m": _YEAR + _MONTH,
    "%y%m%d": rf"\d\d{_MONTH}{_DAY}",
    "%d%m%Y": rf"[1-3]?\d{_DAY}{_YEAR}",
}
_EXCEL_DAY_OF_1970 = 25_569
_ORDER_ONLY = re.compile(r"%[dm]\W%[dm]\W%[yY]|%y\W%m\W%d")
_MOST_DAYS = 500_000
_FIRST_OF_1900S = 40
"""The two-digit year 40 is 1940, and 39 is 2039."""
_SCATTERED = timedelta(days=20 * 365)
_CLOCK = (
    r"(?i)^(?P<before>|.*?\D)(?P<hour>\d\d?)[:h](?P<minute>\d\d?)"
    r"(?::(?P<second>\d\d?)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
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


def read_times(column: Column, place: str, zone: str, date_format: str | None = None) -> np.ndarray:
    """Read a column as times. Those that name no zone are in `zone`.

    `place` names the column in messages.
    """
    if is_text(column) and not has_pattern(date_format):
        column = cast_simple_times(column)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        return _from_timestamps(column, zone)
    if has_pattern(date_format):
        return _from_pattern(column, place, zone, str(date_format))
    if is_number(column):
        return _from_numbers(column, place, zone, date_format)
    cells = encode(column)
    return _from_text(cells.values, place, zone, date_format)[cells.codes]


def has_pattern(date_format: str | None) -> bool:
    """Tell whether `date_format` is a full pattern, and not only an order of day and month."""
    return bool(date_format and "%" in date_format and not _ORDER_ONLY.match(date_format))


def cast_simple_times(text: Column) -> Column:
    """Cast text to integers or to ISO times if every cell is one, or else give it back."""
    for kind in (pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            _cast(text[:100], kind)  # A failing cast is slow, so try a few rows first.
            return _cast(text, kind)
    return text


def _cast(text: Column, kind: pa.DataType) -> Column:
    """Cast with empty cells as nulls, so that an empty line does not force the slow path."""
    empty = pc.equal(pc.binary_length(text), 0)
    return (pc.if_else(empty, None, text) if pc.any(empty).as_py() else text).cast(kind)


def _from_timestamps(column: Column, zone: str) -> np.ndarray:
    step = _NANOSECONDS[column.type.unit]
    times = column.cast(pa.int64())
    times = writable(times.fill_null(0) if column.null_count else times, np.int64)
    np.clip(times, EARLIEST // step, LATEST // step, out=times)
    times *= step
    if column.type.tz is None:
        times = local_to_utc(times, zone)
    if column.null_count:
        times[np.array(column.is_null())] = NO_TIME
    return times


def local_to_utc(clock: np.ndarray, zone: str) -> np.ndarray:
    """Convert nanoseconds on the local clock of `zone` to UTC.

    An hour that the clocks repeat is its first pass. A time that they skip becomes the next time
    that exists.
    """
    if zone == "UTC":
        return clock
    local = pd.DatetimeIndex(clock.view("M8[ns]"))
    first_pass = np.ones(len(local), bool)
    return np.array(local.tz_localize(zone, ambiguous=first_pass, nonexistent="shift_forward").asi8)


def _from_numbers(column: Column, place: str, zone: str, date_format: str | None) -> np.ndarray:
    """Read epoch times, a spreadsheet's day numbers, or dates in digits such as 20210715."""
    if column.type == pa.float32() and (pc.max(column).as_py() or 0) > 2**24:
        raise InputError(
            f"{place}: the times are 32-bit floats, which are up to a minute off and so put events "
            "in the wrong order. Export them as integers or as 64-bit floats."
        )
    column = column.cast(pa.int64() if pa.types.is_integer(column.type) else "f8", safe=False)
    absent = np.array(column.is_null(nan_is_null=True))
    numbers = np.array(pc.if_else(absent, 0, column) if absent.any() else column)
    known = numbers[~absent] if absent.any() else numbers
    typical = np.median(known[:: len(known) // 10_000 + 1]) if len(known) else 0
    if date_format == "excel" and typical < 10**6:  # It may be meant for another table.
        seconds = np.round((numbers - _EXCEL_DAY_OF_1970) * (DAY / 10**9)).clip(-9e9, 9e9)
        times = local_to_utc(seconds.astype(np.int64) * 10**9, zone)
    elif date_format == "epoch":
        times = _from_epoch(numbers)
    elif compact := [form for n, form in _COMPACT.items() if 19 <= typical / 10 ** (n - 2) < 21]:
        times = _with_pattern(as_text(column), place, zone, compact[0])
    elif len(known) and 25_000 < typical < 60_000 and known.min() > 20_000 and known.max() < 80_000:
        raise InputError(
            f"{place}: {typical:g} could be a spreadsheet's day number or seconds since 1970. "
            'Set source.date_format to "excel" or "epoch".'
        )
    else:
        if 1900 <= typical < 10**8:
            _refuse_digits_of_dates(known, place)
        times = _from_epoch(numbers)
    times[absent] = NO_TIME
    return times


def _refuse_digits_of_dates(numbers: np.ndarray, place: str) -> None:
    """Stop at numbers such as 202107. As seconds, they would all be in the early 1970s."""
    text = as_text(pa.array(numbers[:: len(numbers) // 1000 + 1]))
    for pattern, shape in _DIGITS_OF_DATES.items():
        if pc.all(pc.match_substring_regex(text, f"^{shape}$")).as_py():
            raise InputError(
                f"{place}: {text[0]} could be a date or seconds since 1970. Set "
                f'source.date_format to a pattern such as "{pattern}", or to "epoch".'
            )


def _from_epoch(numbers: np.ndarray) -> np.ndarray:
    """Each number's size tells its unit: seconds would pass the year 5000 at 10^11."""
    numbers = numbers.clip(EARLIEST, LATEST)
    step = np.full(len(numbers), 10**9, np.int32)
    for bound in (10**11, 10**14, 10**17):
        step[(numbers >= bound) | (numbers <= -bound)] //= 1000
    limit = LATEST // step.astype(np.int64)
    times = np.minimum(numbers.astype(np.int64), limit)
    np.maximum(times, np.negative(limit, out=limit), out=times)
    times *= step
    if numbers.dtype.kind == "f":
        # A float64 of seconds is exact only to the microsecond.
        times += np.round(np.modf(numbers)[0] * step, -3).astype(np.int64)
    return times


def _from_pattern(column: Column, place: str, zone: str, pattern: str) -> np.ndarray:
    """Read the cells that fit the user's pattern by it, and the others as any text."""
    cells = encode(column)
    text = cells.values
    if re.fullmatch("(%[dmy]){2}%[yY]", pattern):
        # A number has lost its leading zero, and 1112021 must not become the 11th.
        width = len(pattern) + 2 * ("Y" in pattern)
        text = pc.replace_substring_regex(text, rf"^(\d{{{width - 1}}})$", r"0\1")
    times = _with_pattern(text, place, zone, pattern)
    others = (times == BAD_TIME) & ~np.array(pc.utf8_is_digit(cells.values))
    times[others] = _from_text(cells.values.filter(others), place, zone, pattern)
    return times[cells.codes]


def _with_pattern(text: pa.Array, place: str, zone: str, pattern: str) -> np.ndarray:
    zoned = "%z" in pattern.lower()
    try:
        parsed = pd.to_datetime(to_pandas(text), format=pattern, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise InputError(f'{place}: source.date_format "{pattern}" is unusable: {error}.') from None
    times = _from_timestamps(pa.array(parsed), zone)
    unread = (times == NO_TIME) & ~np.array(is_missing(text))
    times[unread] = BAD_TIME
    if parsed.dt.unit == "ns":  # Then pandas 2 has also refused the years that this unit lacks.
        times[unread] = [_far_time(cell, pattern) for cell in text.filter(unread).to_pylist()]
    return times


def _far_time(cell: str, pattern: str) -> int:
    """Give the nearest limit for a time that is out of range, and `BAD_TIME` for any other cell."""
    with suppress(ValueError):
        if not 1677 < (year := datetime.strptime(cell, pattern).year) < 2262:
            return EARLIEST if year < 1970 else LATEST
    return BAD_TIME


def _from_text(text: pa.Array, place: str, zone: str, date_format: str | None) -> np.ndarray:
    """Read texts that may mix numbers and written dates."""
    times = np.full(len(text), NO_TIME)
    whole = np.array(pc.match_substring_regex(text, r"^-?(\d{1,18}|[1-8]\d{18})$"))
    fraction = np.array(pc.match_substring_regex(text, r"^\d+([.,]\d+|\.\d{8,}[eE]\+?\d\d?)$"))
    for rows, number in ((whole, pa.int64()), (fraction, pa.float64())):
        numbers = pc.replace_substring(text.filter(rows), ",", ".").cast(number)
        times[rows] = _from_numbers(numbers, place, zone, date_format)
    written = ~(whole | fraction | np.array(is_missing(text)))
    if written.any():
        days, clock, offset = parse_datetimes(text.filter(written), place, date_format)
        local = days.astype(np.int64).clip(EARLIEST // DAY, LATEST // DAY) * DAY + clock
        stated = local - np.nan_to_num(offset).astype(np.int64) * 60 * 10**9
        instants = np.where(np.isnan(offset), local_to_utc(local, zone), stated)
        times[written] = np.where(np.isnat(days), BAD_TIME, instants)
    return times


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
