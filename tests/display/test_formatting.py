import numpy as np
import pytest

from recsys.display.formatting import figure, shorten, told_apart
from recsys.text import counted, duration, percent, printable


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (figure(0.14141), "0.141"),
        (figure(0.09996), "0.100"),
        (figure(0.00002), "0.00002"),
        (figure(2013.24), "2013.2"),
        (figure(0.02, sign=True), "+0.0200"),
        (figure(0.0, sign=True), "0"),
        (figure(np.int64(12000)), "12,000"),
        (figure(np.nan), "–"),
        (percent(0.3839, sign=True), "+38.4%"),
        (percent(0.0001), "< 0.1%"),
        (percent(0.9999), "> 99.9%"),
        (percent(0.03, sign=True), "+3.0%"),
        (printable("a\x1b[2J\u202eb\n"), "a\ufffd[2J\ufffdb\n"),
        (percent(None), "–"),
        (duration(2100), "2,100 s"),
        (duration(0.1978), "198 ms"),
        (duration(0.0000237), "23.7 µs"),
        (duration(None), "–"),
        (counted(np.int64(1), "gate"), "1 gate"),
        (shorten("personalize_with_metadata_2", 15), "personali…ata_2"),
    ],
)
def test_a_value_is_shown_as_a_reader_expects(shown, expected):
    assert shown == expected


def test_long_labels_stay_distinct():
    labels = [f"a very long name with {size} factors and a very long end" for size in (32, 64)]
    names = told_apart([*labels, "short", "x y", "x  y"], lambda label: shorten(label, 18))

    assert len(set(names.values())) == 5 and names["short"] == "short"
    assert "32" in names[labels[0]] and "64" in names[labels[1]]
