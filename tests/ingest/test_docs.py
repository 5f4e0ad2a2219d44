import re

import pytest
import yaml

from recsys.ingest.validation.validation import validate
from recsys.library.logs import read_log
from recsys.study import build_study
from tests.conftest import REPOSITORY
from tests.ingest.files import CLEAN, write

NAMES = ("reference/sources.md", "reference/columns.md", "concepts/quality.md")
PAGES = "".join((REPOSITORY / "docs" / name).read_text() for name in NAMES)


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES, re.DOTALL)


def study_with(word, folder):
    text = next(example for example in examples("yaml") if word in example)
    return build_study(yaml.safe_load(text), folder, "docs")


@pytest.mark.parametrize("text", examples("yaml"))
def test_each_study_is_valid(text, tmp_path):
    source = build_study(yaml.safe_load(text), tmp_path, "docs").source
    assert source.query or source.events.startswith(str(tmp_path))


def test_the_shop_example(tmp_path):
    rows = "1,mug,1,03/04/2021 10:00,ann\nTEST2,pen,1,03/04/2021,ann\n3,POST,1,03/04/2021,ann\n"
    write(tmp_path, f"InvoiceNo,StockCode,Quantity,InvoiceDate,Buyer\n{rows}", "sales/1.csv")
    log = read_log(study_with("Buyer", tmp_path).source)
    assert list(log.frame(log.events).timestamp.astype(str)) == ["2021-04-03 09:00:00+00:00"]


def test_the_expectations_example(tmp_path):
    write(tmp_path, CLEAN, "ratings.csv")
    study = study_with("expectations", tmp_path)
    results = validate(read_log(study.source), study.expectations)
    assert list(results.status[-3:]) == ["failed", "failed", "warning"]
