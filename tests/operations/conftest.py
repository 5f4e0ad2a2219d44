import pytest

from recsys.study import load_study
from tests.operations.helpers import write_study


@pytest.fixture(scope="session")
def tiny_study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def evaluate_file(prefect_server):
    from flows.evaluate import evaluate

    return lambda study, out, **options: evaluate(load_study(study), str(out), **options)


@pytest.fixture(scope="session")
def clean_run(tiny_study, evaluate_file, tmp_path_factory):
    """The tiny study, run with no fault in an empty workspace."""
    return evaluate_file(tiny_study, tmp_path_factory.mktemp("clean"))
