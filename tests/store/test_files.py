"""The files that a model or a metric declares are found behind links too."""

import pytest

from recsys.metrics.own import OwnMetric
from recsys.models.python.model import Python
from recsys.store.files import files_within


@pytest.mark.parametrize("reader", ["model", "metric"])
def test_a_linked_folder_inside_a_declared_one_is_seen(tmp_path, reader):
    weights, code = tmp_path / "weights", f"{tmp_path / 'mine.py'}:mine"
    weights.mkdir()
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/w.txt").write_text("1")
    (weights / "current").symlink_to(tmp_path / "v1")
    if reader == "model":
        declared = Python(path=code, depends_on=[str(weights)])
    else:
        declared = OwnMetric(path=code, better="higher", reads=[str(weights)])
    assert declared.depends_on() == [weights / "current/w.txt"]


def test_a_folder_counts_under_each_of_its_names_and_a_loop_ends(tmp_path):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/w").touch()
    for name, target in {"current": "v1", "v1/up": "..", "broken": "no", "self": "self"}.items():
        (tmp_path / name).symlink_to(target)
    assert sorted(files_within([tmp_path])) == [tmp_path / "current/w", tmp_path / "v1/w"]
