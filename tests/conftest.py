import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from flows.server.connection import NO_ANALYTICS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parent.parent

# Before Prefect is imported: the tests never see the developer's own server or settings.
for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[name]
os.environ.update(NO_ANALYTICS, PREFECT_HOME=tempfile.mkdtemp(prefix="recsys-tests-"))
os.environ["RECSYS_SENSCRITIQUE_ENDPOINT"] = ""  # refused, so no test can reach the real site
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile its imports anew
atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)

# A shell's background job ignores SIGINT, and so would every process that a test starts. A handler
# is not inherited in that way, so with one in place those processes answer Ctrl-C as usual.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_FIXTURES = {"browser", "command", "postgres", "prefect_server", "shared"}


def pytest_itemcollected(item):
    """Mark a test as slow if it uses a slow fixture, directly or through another fixture."""
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs and expected values, which cannot be shipped with the project."""
    folder = Path(os.environ.get("RECSYS_TEST_DATA", REPOSITORY.parent / "shared")).resolve()
    if (folder / "data").is_dir():
        return folder
    reason = f"no real logs in {folder}: set RECSYS_TEST_DATA"
    if os.environ.get("RECSYS_REQUIRE_TEST_DATA"):
        pytest.fail(reason)
    return pytest.skip(reason)


@pytest.fixture(scope="session")
def prefect_server():
    """The address of one real Prefect server. Flows called in this process use it too."""
    from prefect.settings import get_current_settings
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180):
        yield get_current_settings().api.url


@pytest.fixture(scope="session")
def command():
    """Run `recsys ARGS` in a process of its own, with no server."""

    def run(*args, env=None, **options):
        line = [Path(sys.executable).with_name("recsys"), *map(str, args)]
        environment = os.environ | (env or {})
        return subprocess.run(
            line, env=environment, capture_output=True, text=True, timeout=600, **options
        )

    return run


@pytest.fixture(scope="session")
def served_command(command, prefect_server):
    """`command`, pointed at the tests' server."""

    def run(*args, env=None, **options):
        return command(*args, env={"PREFECT_API_URL": prefect_server} | (env or {}), **options)

    return run


@pytest.fixture
def run_study(prefect_server, tmp_path):
    """Run the flow in this process on a study's options, and return the `Run`."""
    from flows.evaluate import evaluate
    from recsys.study import build_study

    def run(out="workspace", **options):
        return evaluate(build_study(options, tmp_path, "study"), str(tmp_path / out))

    return run
