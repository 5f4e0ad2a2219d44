import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest

from recsys.ingest.columns.times import BAD_TIME, EARLIEST, LATEST, NO_TIME, read_times
from recsys.library.logs import log_from_frames
from tests.ingest.files import refused


def times(*cells, zone="UTC", form=None):
    return list(read_times(pa.chunked_array([list(cells)]), "log", zone, form))


def at(*texts):
    return [pd.Timestamp(text).value for text in texts]


@pytest.mark.parametrize(
    "cell",
    [
        1626354000,
        1626354000.0,
        1626354000_000,
        1626354000_000_000,
        1626354000_000_000_000,
        "1626354000",
        "1626354000.0",
        "20210715130000",
        "2021-07-15T13:00:00Z",
        "2021-07-15 15:00:00+02",
        "2021-07-15 13:00:00 UTC",
        "2021-07-15T15:00:00+02:00[Europe/Paris]",
        "20210715T130000Z",
        "15.7.2021 13.00.00",
        "2021/7/15 13:00",
        "15/07/2021 13:00",
        "15.07.2021, 13:00:00",
        "7/15/21 1:00 PM",
        "15-Jul-21 13:00",
        "July 15th, 2021 at 1:00 pm",
        "15 juillet 2021 à 13h00",
        "Thu, 15 Jul 2021 09:00:00 -0400",
        "Thu Jul 15 13:00:00 +0000 2021",
        "Thu Jul 15 15:00:00 CEST 2021",
        "Thu Jul 15 2021 15:00:00 GMT+0200 (Central European Summer Time)",
        "15/Jul/2021:13:00:00 +0000",
        "2021年7月15日 13:00",
    ],
)
def test_spellings_of_one_instant(cell):
    assert times(cell) == at("2021-07-15 13:00")


def test_one_column_may_mix_forms():
    mixed = times("1626354000", "1626354000500", "2021-07-15", "2021-07-15T02:00+02:00", "", "soon")
    expected = at("2021-07-15 13:00", "2021-07-15 13:00:00.5", "2021-07-15", "2021-07-15")
    assert mixed == [*expected, NO_TIME, BAD_TIME]


@pytest.mark.parametrize("cell", ["2021-02-30", "31/02/2021", "2021-07-15 25:00", "1.62635E+09"])
def test_impossible_and_rounded_times_are_unreadable(cell):
    assert times(cell) == [BAD_TIME]


def test_day_and_month_are_settled_by_a_row_or_an_option_and_never_guessed():
    with refused("03/04/2021 could be 3 April 2021 or 4 March 2021.*source.date_format"):
        times("03/04/2021", "05/05/2021")
    with refused("do not agree"):
        times("13/04/2021", "04/13/2021")
    with refused("15 July 2021 or 21 July 2015"):
        times("15/07/21")
    assert times("03/04/2021", "13/04/2021") == at("2021-04-03", "2021-04-13")
    assert times("03/04/2021", "04/13/2021") == at("2021-03-04", "2021-04-13")
    assert times("03/04/2021 12:30 AM", form="%d/%m/%Y") == at("2021-04-03 00:30")
    assert times("2021-03-04", form="%Y-%d-%m") == at("2021-04-03")
    assert times(2021071513, form="%Y%m%d%H") == at("2021-07-15 13:00")


def test_two_digit_years_do_not_depend_on_the_clock():
    assert times("28/07/21", "03/07/21") == at("2021-07-28", "2021-07-03")
    assert times("1-Jan-39", "1-Jan-40") == at("2039-01-01", "1940-01-01")
    for cells in (["31/07/21"], ["21/07/28", "21/07/03"]):
        with refused("no other row settles it"):
            times(*cells)


def test_numbers_that_are_not_epochs():
    assert times(20210715) == at("2021-07-15")
    with refused("day number"):
        times(44392.5)
    assert times(44392.5, form="excel") == at("2021-07-15 12:00")
    assert times(44392, form="epoch") == [44392 * 10**9]


def test_times_are_exact():
    assert times(1700000001, 1700000050) == [1700000001 * 10**9, 1700000050 * 10**9]
    assert times("2021-07-15 13:00:00.123456789", "x")[0] == at("2021-07-15 13:00:00.123456789")[0]


def test_float32_cannot_hold_times():
    with refused("32-bit"):
        read_times(pa.array([1700000001.0, 1700000050.0], pa.float32()), "log", "UTC")


@pytest.mark.parametrize("machine", ["UTC", "Asia/Tokyo"])
def test_the_studys_zone_decides_and_never_the_machines(machine):
    cells = "2021-07-15 01:00", "2021-07-15 01:00+02:00", "1626303600"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", machine)
        time.tzset()
        paris, utc = times(*cells, zone="Europe/Paris"), times(*cells)
    time.tzset()
    assert paris == at("2021-07-14 23:00") * 3
    assert utc == at("2021-07-15 01:00", "2021-07-14 23:00", "2021-07-14 23:00")


def test_hours_that_the_clocks_repeat_or_skip_are_kept():
    read = times("2021-10-31 02:30", "2021-03-28 02:30", zone="Europe/Paris")
    assert read == at("2021-10-31 00:30", "2021-03-28 01:00")


def test_datetime_objects_keep_their_own_zones():
    noon = datetime(2021, 7, 15, 12)
    cells = [noon.replace(tzinfo=ZoneInfo("Asia/Tokyo")), noon.replace(tzinfo=UTC), noon]
    events = pd.DataFrame({"user": "u", "item": list("abc"), "timestamp": cells})
    log = log_from_frames(events, timezone="America/New_York")
    assert list(log.events.time) == at("2021-07-15 03:00", "2021-07-15 12:00", "2021-07-15 16:00")


def test_a_year_out_of_range_is_the_nearest_limit_under_any_pandas():
    found = times("01012999", "01011605", "31022999", form="%d%m%Y")
    assert found == [LATEST, EARLIEST, BAD_TIME]
