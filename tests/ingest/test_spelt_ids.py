"""A study may name an id as the log writes it, though the log's reader stores it more plainly."""

import pytest

import recsys


def log_of(tmp_path, rows, **options):
    (tmp_path / "log.csv").write_text("\n".join(["user_id,item_id", *rows]))
    return recsys.read_log(tmp_path / "log.csv", **options)


@pytest.mark.parametrize("point", [".0", ""])
def test_guests_and_excluded_items_are_found_under_either_spelling(tmp_path, point):
    rows = ["1.0,5.0", "1.0,7.0", "2.0,5.0", "2.0,6.0", "99.0,6.0"]
    log = log_of(tmp_path, rows, guest_ids=[f"99{point}"], exclude_items=[f"7{point}"])
    assert list(log.users.user_id) == ["1", "2"]
    assert list(log.items.item_id) == ["5", "6"]


def test_where_the_spelling_matters_only_the_named_id_goes(tmp_path):
    log = log_of(tmp_path, ["a,7.0", "a,7", "b,7.5"], exclude_items=["7.0"])
    assert sorted(log.items.item_id) == ["7", "7.5"]
