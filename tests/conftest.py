import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs and expected values, which cannot be shipped with the project."""
    folder = Path(os.environ.get("RECSYS_TEST_DATA", REPOSITORY.parent / "shared")).resolve()
    if (folder / "data").is_dir():
        return folder
    reason = f"no real logs in {folder}: set RECSYS_TEST_DATA"
    return (
        pytest.fail(reason) if os.environ.get("RECSYS_REQUIRE_TEST_DATA") else pytest.skip(reason)
    )
