import doctest
import re
from pathlib import Path

import pytest
import yaml

from recsys.metrics.registry import METRICS
from recsys.study import build_study

DOCS = Path(__file__).parents[2] / "docs"
LAYOUTS = {"both": ("top", "per_category"), "page": ("per_category",)}


def test_the_page_defines_every_metric_as_it_is_declared():
    row = r"^\| `(\w+)` \| (higher|lower|neither) \| (\w+) \|"
    rows = re.findall(row, (DOCS / "reference/metrics.md").read_text(), re.MULTILINE)
    documented = {name: (better, LAYOUTS.get(where, (where,))) for name, better, where in rows}
    assert documented == {name: (one.better, one.layouts) for name, one in METRICS.items()}


@pytest.mark.parametrize("page", ["how-to/own-metric.md", "how-to/lists.md"])
def test_the_studies_are_valid(page, tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    studies = [build_study(yaml.safe_load(block), tmp_path, page) for block in blocks]
    assert {Path(study.source.events).parent for study in studies} == {tmp_path}


def test_the_example_runs():
    assert doctest.testfile(str(DOCS / "how-to/lists.md"), module_relative=False) == (0, 5)
