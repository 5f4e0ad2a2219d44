import pytest

from recsys.config.limits import bytes_in, seconds_in


@pytest.mark.parametrize(
    ("limit", "size"),
    [("8GiB", 8 * 2**30), ("8 gib", 8 * 2**30), ("0.5TB", 5 * 10**11), ("1kb", 1000)],
)
def test_a_size_is_read_in_decimal_or_binary_units(limit, size):
    assert bytes_in(limit) == size


@pytest.mark.parametrize("limit", ["8", "8G", "8Gbit", "1,5GB", "0GiB", "-1GB", "8GiB each", ""])
def test_a_size_that_could_be_misread_is_refused(limit):
    with pytest.raises(ValueError, match="Write one such as 500MiB or 8GiB"):
        bytes_in(limit)


def test_a_length_of_time_needs_its_unit():
    assert [seconds_in(one) for one in ("20s", "1.5 m", "2h", "1d")] == [20, 90, 7200, 86400]
    for limit in ("20", "0s", "PT20S"):
        with pytest.raises(ValueError, match="Write one such as 20s"):
            seconds_in(limit)
