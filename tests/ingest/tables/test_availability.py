import pandas as pd
import pytest

from recsys.library.logs import read_source
from recsys.log import NEVER, WHOSE
from tests.ingest.files import refused, write

EVENTS = "user,item,date\nu,a,2021-03-04\nv,b,2021-03-05\nw,b,2021-03-06\n"
USERS = "user,country,band\nu,FR,1.50\nv,DE,2\n"


def read(folder, rules, **options):
    write(folder, EVENTS, "events/day-1.csv")
    write(folder, USERS, "users.csv")
    return read_source(
        folder, availability=str(write(folder, rules, "events/stock.csv")), **options
    )


@pytest.mark.parametrize("until", ["99991231", "0", "0000-00-00 00:00:00", "infinity"])
def test_a_placeholder_is_no_end(tmp_path, until):
    rules = f"sku,start_date,end_date\na,20210301,{until}\nb,20210301,20210401\n"
    ends = read(tmp_path, rules).log.availability.end
    assert list(ends) == [NEVER, pd.Timestamp("2021-04-01").value]


def test_an_unreadable_row_does_not_open_its_item_to_all(tmp_path):
    rules = "item,available_from,country\na,soon,FR\nb,2021-03-01,DE\n"
    rows = read(tmp_path, rules, max_rejected=1).log.availability
    assert list(rows.start) == [NEVER, pd.Timestamp("2021-03-01").value]
    assert list(rows[WHOSE + "country"]) == ["fr", "de"]


def test_numbers_are_compared_as_numbers_and_null_is_everyone(tmp_path):
    rows = read(tmp_path, "item,band\na,1.50\nb,02\nc,NULL\n").log.availability
    assert list(rows[WHOSE + "band"]) == ["1.5", "2", ""]


def test_a_row_can_name_a_user_whom_only_the_log_knows(tmp_path):
    assert list(read(tmp_path, "item,user_id\na,w\n").log.availability[WHOSE + "user_id"]) == ["w"]


@pytest.mark.parametrize("cell", ["FR|DE", '"FR, IT"', "ALL"])
def test_a_cell_for_several_countries_is_not_for_nobody(tmp_path, cell):
    with refused("a row for each value"):
        read(tmp_path, f"item,country\na,FR\nb,{cell}\n")


def test_values_that_no_user_has_are_counted(tmp_path):
    notes = read(tmp_path, "item,country\na,FR\nb,IT\n").notes
    assert any('no user has 1 of its values of country, such as "it"' in note for note in notes)
