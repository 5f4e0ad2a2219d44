import logging
import os
import signal
import socket
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor, wait
from importlib import metadata

import pandas as pd
import psutil
import pytest

import recsys
from recsys.errors import ModelError
from recsys.models.python.child import main, wire
from recsys.models.python.child.data import Data
from recsys.models.python.loaded import current, recording
from recsys.models.python.messages import table_of
from recsys.models.python.model import Python
from recsys.models.python.process import Launcher, stop_launchers
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from tests.conftest import REPOSITORY
from tests.logs import context_of, random_log
from tests.models.fitted import tops_of
from tests.models.python.files import first, model_in, write, written
from tests.operations.helpers import alive, family, started, until

pytestmark = pytest.mark.slow

STRAYS = """
import subprocess
line = ["sh", "-c", "trap '' TERM; sleep 600 > /dev/null & echo $!"]
orphan = subprocess.run(line, stdout=subprocess.PIPE, start_new_session=True).stdout
child = subprocess.Popen(["sleep", "600"])
open(f"{HERE}/pids", "w").write(f"{os.getpid()} {child.pid} {int(orphan)}")
"""
GROW = "held = [b'x' * 20_000_000 for _ in range(20)]; time.sleep(600)"
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")


def left(folder):
    pids = [*map(int, (folder / "pids").read_text().split())]
    assert len(pids) == 3
    return [pid for pid in pids if psutil.pid_exists(pid)]


@linux
@pytest.mark.parametrize(
    ("fault", "options", "cause", "printed"),
    [
        ("os._exit(0)", {}, "exit status 0", ""),
        ("import ctypes; ctypes.string_at(0)", {}, r"SIGSEGV \(Segm", 'mine.py", line'),
        ("os.killpg(0, 9)", {}, "SIGKILL, probably for running out of memory", ""),
        ("time.sleep(600)", {"time_limit": "1s"}, "time_limit of 1s", 'mine.py", line'),
        (GROW, {"memory_limit": "300MiB"}, r"held \d+ MiB.*memory_limit of 300MiB", ""),
        (f"if os.fork(): time.sleep(600)\n{GROW}", {"memory_limit": "300MiB"}, "memory_limit", ""),
        ("1 / 0", {}, r"ZeroDivisionError.*mine.py, line", "Traceback"),
        ("breakpoint()", {}, "give it to recsys.evaluate", "Traceback"),
    ],
    ids=["exit", "segfault", "kill", "hang", "growth", "a worker's growth", "raise", "breakpoint"],
)
def test_a_fault_is_named_and_leaves_nothing(
    fault, options, cause, printed, tmp_path, context, capsys, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("recsys"), "isEnabledFor", lambda level: False)
    model = written(tmp_path, fit=f"{STRAYS}print('last words', end='')\n{fault}", **options)
    with recording() as loaded, pytest.raises(ModelError, match=f'"mine" failed at .*{cause}'):
        first(model, context)
    output = capsys.readouterr().err
    assert f"mine at {context.name}: last words" in output and printed in output
    assert not left(tmp_path) and current(loaded) != loaded


def test_a_crash_while_it_answers_fails_it_too(tmp_path, context):
    with pytest.raises(ModelError, match="exit status 3"):
        first(written(tmp_path, "os._exit(3)"), context)


@linux
def test_a_good_fit_exits_in_order_and_reports_its_peak(tmp_path, context):
    fit = f"{STRAYS}b'x' * 300_000_000\nself.file = open(HERE + '/log', 'w'); self.file.write('a')"
    result = recommend(written(tmp_path, fit=fit, memory_limit="1GB"), context, Layouts())
    assert 300e6 < result.peak_memory < 600e6
    assert not left(tmp_path) and (tmp_path / "log").read_text() == "a"


@linux
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_program(number, tmp_path):
    written(tmp_path, fit=f"{STRAYS}open(HERE + '/ready', 'w'); time.sleep(600)")
    program = f"""
from tests.logs import context_of
from tests.models.python.files import *
from recsys.models.python.model import Python
first(Python(path="{tmp_path}/mine.py:Mine"), context_of(ROWS + WINDOW, 5))"""
    (temporary := tmp_path / "tmp").mkdir()
    with started("python", "-c", program, cwd=REPOSITORY, env={"TMPDIR": str(temporary)}) as run:
        until(lambda: (tmp_path / "ready").exists() or run.poll() is not None)
        members = family(run)
        os.killpg(run.pid, number)
        until(lambda: not any(map(alive, members)), 20)
    assert len(members) == 6 and not list(temporary.iterdir())


def test_launchers_can_be_warmed_and_stopped(tmp_path, context):
    stop_launchers()
    before, model = {*psutil.Process().children()}, written(tmp_path)
    model.warm()
    (launcher,) = {*psutil.Process().children()} - before
    assert first(model, context) == "3" and {*psutil.Process().children()} - before == {launcher}
    stop_launchers()
    assert not launcher.is_running()


def test_prints_reach_the_logger(tmp_path, context, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("recsys"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("recsys"), "propagate", False)
    fit = r"""
    import ctypes
    print("10%\r100%")
    os.write(2, b"\xff\n")
    ctypes.CDLL(None).printf(b"from C")"""
    with caplog.at_level(logging.INFO, "recsys"):
        assert first(written(tmp_path, fit=fit), context) == "3"
    lines = "\n".join(caplog.messages).splitlines()
    assert lines == [f"mine at {context.name}: {text}" for text in ("100%", "\ufffd", "from C")]


@pytest.mark.parametrize(
    "mapping",
    [
        "get_context('fork').Pool(2).map(self.work, [0, 1])",
        "get_context('spawn').Pool(1).map(self.work, [0])",
        "ProcessPoolExecutor(1, get_context('forkserver')).map(self.work, [0])",
        "Parallel(2)([delayed(self.work)(0)])",
    ],
    ids=["fork", "spawn", "forkserver", "joblib"],
)
def test_workers_get_its_module_and_data_and_are_watched(mapping, tmp_path, context):
    source = f"""
    import os
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context
    from joblib import Parallel, delayed
    class Mine:
        def work(self, _):
            from only_in_workers import PLACE
            return os.getpid(), self.data.item_ids[PLACE]
        def fit(self, data):
            self.data = data
            pid, self.item = next(iter({mapping}))
            assert pid != os.getpid()
        def recommend(self, users, k): return [[self.item] for _ in users]
    """
    file = tmp_path / ("json.py" if "spawn" in mapping else "mine.py")
    write(file, source)
    write(tmp_path / "only_in_workers.py", "PLACE = 3")
    with recording() as loaded:
        assert first(Python(path=f"{file}:Mine"), context) == "3"
    assert str(tmp_path / "only_in_workers.py") in loaded and current(loaded) == loaded


def test_forks_and_threads_fetch_tables_at_once(tmp_path, context):
    head = """
    import multiprocessing
    from concurrent import futures
    def size(name): return getattr(DATA, name).shape[0]"""
    fit = """
    global DATA
    DATA, names = data, ["events", "items", "users", "likes", "history", "links"]
    for pool in multiprocessing.get_context("fork").Pool(3), futures.ThreadPoolExecutor():
        assert list(pool.map(size, names)) == [5, 4, 2, 2, 2, 0]"""
    assert first(written(tmp_path, head=head, fit=fit), context) == "3"


def test_its_data_is_the_same_as_in_this_process(tmp_path):
    events, items = random_log()
    users = pd.DataFrame({"user_id": ["u1", "u2"], "age": [30, None], "town": ["Metz", None]})
    context = context_of(events, 30, items, users=users)
    fit = "import pickle; open(HERE + '/data', 'wb').write(pickle.dumps(data))"
    written(tmp_path, fit=fit).fit(context.past).close()
    there = pd.read_pickle(tmp_path / "data")
    here = Data(lambda name: table_of(context.past, name), context.past.pivot, False, "home")
    for name in ("events", "items", "users", "links"):
        pd.testing.assert_frame_equal(getattr(there, name), getattr(here, name))
    assert (there.likes != here.likes).nnz == 0 and there.pivot == here.pivot


def test_only_the_tables_that_it_touches_are_made(tmp_path, context, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "recsys.models.python.model.table_of",
        lambda past, name: asked.append(name) or table_of(past, name),
    )
    first(written(tmp_path, fit="data.likes, data.likes"), context)
    assert asked == ["item_ids", "likes"]


def test_nothing_survives_from_one_fit_to_the_next(tmp_path, context):
    fit = """
    import numpy
    assert not hasattr(numpy, "mark") and "MARK" not in os.environ
    numpy.mark = os.environ["MARK"] = "here"
    print(numpy.random.random(), file=open(HERE + "/drawn", "a"))"""
    model = written(tmp_path, fit=fit)
    assert first(model, context) == first(model, context)
    assert len({*(tmp_path / "drawn").read_text().split()}) == 2


def test_variables_set_before_numpy_is_imported_take_effect(tmp_path, context):
    head = """
    os.environ["OPENBLAS_NUM_THREADS"] = str(int(os.environ.get("OPENBLAS_NUM_THREADS", 0)) + 1)
    assert "numpy" not in sys.modules"""
    with recording() as loaded:
        assert first(written(tmp_path, head=head), context) == "3"
    assert current(loaded) == loaded


def test_its_times_leave_out_starting_and_messages(tmp_path, context, monkeypatch):
    """The pipeline's clock jumps by an hour at each message."""
    hours, clock, send = [], time.perf_counter, wire.send
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 3600 * len(hours))
    monkeypatch.setattr(wire, "send", lambda *message: hours.append(send(*message)))
    seconds = recommend(written(tmp_path, fit="data.events"), context, Layouts()).seconds
    assert len(hours) > 5 and len(seconds) == 4 and max(seconds.values()) < 1800


def test_a_second_environment_needs_only_the_four_libraries(tmp_path, context):
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    write(site / "only_there.py", "ITEM = '3'")
    head = """
    from importlib.util import find_spec
    from only_there import ITEM
    assert not any(map(find_spec, ["numba", "pydantic", "prefect", "psutil", "flows"]))"""
    model = written(tmp_path, "ITEM", head, "data.events, data.likes", interpreter="env/bin/python")
    with pytest.raises(ModelError, match="env/bin/python needs NumPy, SciPy, pandas and PyArrow"):
        first(model, context)

    for name in ("numpy", "scipy", "pandas", "pyarrow", "python-dateutil", "six", "pytz"):
        package = metadata.distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(package.locate_file(top))
    with recording() as loaded:
        assert first(model, context) == "3"
    assert current(loaded) == loaded
    write(site / "only_there-2.0.dist-info/METADATA", "")
    assert current(loaded)[f"package:{site}/only_there.py"].startswith("2.0 ")
    assert current(loaded) != loaded


EVERY_TABLE = "data.events, data.items, data.users, data.links, data.history, data.sessions"
ANSWERS = {
    "recommend(self, users, k)": "[list(self.counts.index) for _ in users]",
    "score(self, users)": "self.counts",
    "score_requests(self, requests)": "requests.events.size * 0 + requests.likes @ self.together",
    "recommend_requests(self, requests, k)": "[self.after(one) for one in requests.sequences]",
}


@pytest.mark.parametrize("method", ANSWERS)
def test_the_oldest_python_gives_the_same_lists(tmp_path, context, method):
    if not (oldest := os.environ.get("RECSYS_TEST_OLDEST_PYTHON")):
        pytest.skip("RECSYS_TEST_OLDEST_PYTHON names no environment of Python 3.9")
    source = f"""
    import sys
    class Mine:
        def __init__(self, minor):
            assert sys.version_info[:2] == (3, minor), sys.version
        def fit(self, data):
            {EVERY_TABLE}
            self.counts = data.events.groupby("item_id").size()
            self.together = data.likes.T @ data.likes
            self.ids, self.longest = data.item_ids, max(data.sequences, key=len)
        def after(self, sequence):
            return self.ids[self.longest[len(sequence) :][::-1]]
        def {method}:
            return {ANSWERS[method]}
    """
    write(tmp_path / "mine.py", source)
    old = model_in(tmp_path, "mine.py:Mine", params={"minor": 9}, interpreter=oldest)
    ours = model_in(tmp_path, "mine.py:Mine", params={"minor": sys.version_info.minor})
    assert tops_of(old, context) == tops_of(ours, context)


def test_memory_is_limited_where_only_root_may_see_what_is_shared(tmp_path, context, monkeypatch):
    def denied(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", denied)
    model = written(tmp_path, fit=STRAYS + GROW, memory_limit="300MiB", time_limit="60s")
    with pytest.raises(ModelError, match="over its memory_limit"):
        first(model, context)


def test_a_fits_channels_stay_open_until_the_launcher_has_them():
    launcher = Launcher(None, bare=True)
    assert launcher.loaded
    launcher.process.send_signal(signal.SIGSTOP)
    with socket.socket() as channel, ThreadPoolExecutor(1) as thread:
        forking = thread.submit(launcher.fork, [channel.fileno()] * 4)
        returned = wait([forking], 0.2).done
        launcher.process.kill()
    launcher.stop()
    assert not returned


@pytest.mark.parametrize("answers", [True, False])
def test_a_tables_channel_stays_open_until_the_pipeline_has_it(monkeypatch, answers):
    (ours, theirs), (near, far) = socket.socketpair(), socket.socketpair()
    monkeypatch.setattr(socket, "socketpair", lambda: (near, far))
    with theirs, ThreadPoolExecutor(1) as thread, ours:
        fetching = thread.submit(main._fetch, theirs, "events")
        wait([fetching], 0.1)
        assert far.fileno() >= 0
        if answers:
            with socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) as channel:
                wire.send(channel, wire.receive(channel))
            assert fetching.result() == {"table": "events"}
    assert answers or isinstance(fetching.exception(), EOFError)


def test_an_interpreter_that_does_not_start_is_named(tmp_path, context):
    (tmp_path / "script").write_text("#!/bin/sh\necho no Python here")
    (tmp_path / "script").chmod(0o755)
    for name, cause in [("gone", "No such file"), ("script", "no Python here")]:
        model = written(tmp_path, interpreter=name)
        model.warm()
        with pytest.raises(ModelError, match=f"{name} did not start. {cause}"):
            first(model, context)


def test_a_class_that_is_given_to_the_library_can_be_debugged(monkeypatch):
    class Mine:
        def fit(self, data):
            breakpoint()

        def recommend(self, users, k):
            return {}

    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals))
    recsys.evaluate(recsys.log_from_frames(random_log()[0]), models=[Mine], split={"contexts": 1})
    assert len(stops[0]["data"].events)
