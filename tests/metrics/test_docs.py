import re

from recsys.metrics.registry import METRICS
from tests.conftest import REPOSITORY


def test_the_manual_defines_every_metric():
    page = (REPOSITORY / "docs/concepts/metrics.md").read_text("utf-8")
    assert set(METRICS) - set(re.findall(r"(?m)^\| `(\w+)` \|", page)) == set()
