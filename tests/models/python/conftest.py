import pytest

from tests.logs import context_of
from tests.models.python.files import ROWS, WINDOW


@pytest.fixture(scope="session")
def context():
    return context_of(ROWS + WINDOW, 5)
