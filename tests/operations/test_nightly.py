import socket
import threading
import time
from contextlib import closing
from select import select
from types import SimpleNamespace

import pandas as pd
import pytest

from recsys.errors import InputError, RecsysError
from recsys.store.locks import if_free
from recsys.study import load_study
from tests.operations.helpers import runs_in, warmed, write_study
from tests.operations.nights import GATES, inbox, states_of, verdict_of
from tests.senscritique.standin import Site


@pytest.fixture
def nightly(prefect_server):
    from flows.nightly import nightly

    return nightly


@pytest.fixture
def messages(prefect_server):
    with inbox() as received:
        yield received


def test_a_night_is_skipped_while_another_holds_the_workspace(nightly, messages, tmp_path):
    with if_free(tmp_path / "locks/nightly.lock"):
        state = nightly(str(write_study(tmp_path, gates=GATES)), str(tmp_path), return_state=True)
    assert states_of(state.state_details.flow_run_id) == ["Skipped"]
    assert not runs_in(tmp_path) and not messages


def test_a_night_evaluates_what_it_has_just_scraped(nightly, tmp_path):
    with closing(Site()) as site:
        for shift, name in enumerate(["ada", "bo", "cy"]):
            member = site.join(name)
            for day in range(1, 21):
                member.score(day + shift, 4 + day % 7, f"2021-07-{day:02}T12:00:00+00:00")
        scrape = {"usernames": ["ada", "bo", "cy"], "out": "site", "pause": 0, "endpoint": site.url}
        split = {"pivots": ["2021-07-19"], "window": "1d"}
        study = write_study(tmp_path, source="site", scrape=scrape, split=split)
        run = nightly(str(study), str(tmp_path / "out"))
    assert run.manifest()["counts"]["events"] == 60


def test_a_night_evaluates_even_if_scraping_fails(nightly, messages, clean_run, tmp_path):
    scrape = {"usernames": ["ada"], "endpoint": "not an address"}
    study = write_study(tmp_path, scrape=scrape, gates=GATES, export="lists.csv")
    out = tmp_path / "out"
    with pytest.raises(RecsysError, match=r"scrape\.endpoint"):
        nightly(str(study), str(warmed(clean_run, out, "validate")))
    assert len(runs_in(out)) == 1 and not (tmp_path / "lists.csv").exists()
    (message,) = messages
    assert message.startswith("recsys: the night failed") and "scrape.endpoint" in message

    study.unlink()  # The latest run still knows whom to tell.
    state = nightly(str(study), str(out), return_state=True)
    assert len(messages) == 2 and "No such file" in messages[1]
    assert verdict_of(state.state_details.flow_run_id).startswith("**Failed.** ")


def test_a_night_with_no_lists_in_advance_says_so_and_passes(nightly, clean_run, tmp_path):
    study = write_study(tmp_path, surface="next_item", export="lists.csv")
    run = nightly(str(study), str(warmed(clean_run, tmp_path / "out", "validate")))
    assert "cannot be made in advance" in run.manifest()["export"][0]
    assert not (tmp_path / "lists.csv").exists()


def test_a_night_whose_export_fails_still_sends_its_verdict(nightly, messages, clean_run, tmp_path):
    study = write_study(tmp_path, schedule=GATES, export="log.csv/lists.csv")
    out = warmed(clean_run, tmp_path / "out", "validate")
    state = nightly(str(study), str(out), return_state=True)
    assert states_of(state.state_details.flow_run_id) == ["Failed"] * 2
    (message,), (run,) = messages, runs_in(out)
    assert message.startswith("recsys: the night failed") and "cannot be written" in message
    assert run.manifest()["sentences"][0] in message


def test_a_failed_gate_is_told_once(nightly, messages, clean_run, tmp_path):
    study = write_study(tmp_path, gates=GATES | {"max_age": "2d"})
    out = warmed(clean_run, tmp_path / "out", "validate")
    state = nightly(str(study), str(out), return_state=True)
    assert states_of(state.state_details.flow_run_id) == ["Failed"] * 2
    (message,) = messages
    assert message.startswith("recsys: a gate failed") and "report.html" in message
    verdict = verdict_of(state.state_details.flow_run_id)
    assert verdict.startswith("**Failed.** The last event") and "A gate failed" in verdict


def test_every_night_sends_its_verdict(nightly, messages, clean_run, tmp_path):
    from prefect.blocks.core import Block

    Block.load(GATES["notify"]).save("verdicts", overwrite=True)
    schedule, out = {"notify": "custom-webhook/verdicts"}, tmp_path / "out"
    study = write_study(tmp_path, gates=GATES, schedule=schedule, export="lists.csv")
    run = nightly(str(study), str(warmed(clean_run, out, "validate")))
    (message,) = messages
    assert message.startswith("recsys: the night's verdict") and "Wrote 3,000 rows" in message
    assert run.manifest()["sentences"][0] in message and "report.html" in message

    write_study(tmp_path, gates=GATES | {"max_age": "2d"}, schedule=schedule, export="lists.csv")
    nightly(str(study), str(out), return_state=True)
    assert [one.split(": ")[1] for one in messages[1:]] == ["a gate failed", "the night failed"]
    for said in (run.manifest()["sentences"][0], "Nothing is exported"):
        assert said in messages[1] and said in messages[2]
    assert set(pd.read_csv(tmp_path / "lists.csv").run) == {run.id}

    study.write_text(study.read_text()[:-1])
    nightly(str(study), str(out), return_state=True)
    assert len(messages) == 5 and messages[3] == messages[4]


def test_a_scrape_that_hangs_ends_at_the_time_limit(nightly, messages, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # Twelve hours pass as soon as the site has been called.
        monkeypatch.setattr(
            "recsys.processes.supervisor.monotonic",
            lambda: 43_201 * len(select([silent], [], [], 0)[0]),
        )
        scrape = {"usernames": ["ada"], "endpoint": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        study = write_study(tmp_path, scrape=scrape | {"out": "site"}, gates=GATES)
        state = nightly(str(study), str(tmp_path / "out"), return_state=True)
    assert states_of(state.state_details.flow_run_id) == ["Failed"] * 2
    (message,) = messages
    assert "time limit of 12h" in message
    with if_free(tmp_path / "out/locks/nightly.lock") as free:
        assert free


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("models: {params: {api_key: hunter2}}", "models"),
        ("schedule: {time_limit: soon}", "20s, 30m or 2h"),
        ("models: [popular", "study.yaml, line"),
    ],
)
def test_a_broken_study_still_names_whom_to_tell(nightly, messages, tmp_path, line, problem):
    gates = f"gates:\n  # notify: slack-webhook/old\n  notify: {GATES['notify']}"
    (tmp_path / "study.yaml").write_text(f"source: log.csv\n{line}\n{gates}\n")
    state = nightly(str(tmp_path / "study.yaml"), str(tmp_path / "out"), return_state=True)
    (message,) = messages
    assert state.is_failed() and problem in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("refusals", "pauses", "delivered"),
    [([429], [7], 1), ([503, 500], [1, 5], 1), ([503] * 4, [1, 5, 20], 0), ([404], [], 0)],
)
def test_a_message_is_tried_again_and_counts_only_once_it_is_delivered(
    nightly, tmp_path, monkeypatch, refusals, pauses, delivered
):
    from prefect.client.orchestration import get_client

    from flows.server import notify

    waited = []
    monkeypatch.setattr(notify, "time", SimpleNamespace(sleep=waited.append))
    parameters = {"study_file": str(write_study(tmp_path, gates=GATES))}
    with inbox([*refusals]) as messages, get_client(sync_client=True) as client:
        night = client.create_flow_run(nightly, parameters=parameters)
        notify.notify_of_night(night, "It broke.")
        assert (waited, len(messages)) == (pauses, delivered)
        notify.notify_of_night(night, "It broke.")
        assert len(messages) == 1


def test_the_next_night_ends_one_that_was_cut_short(nightly, messages, tmp_path):
    from prefect.client.orchestration import get_client
    from prefect.states import Running

    study = write_study(tmp_path, gates=GATES, models="wrong")
    parameters = {"study_file": str(study), "out": str(tmp_path)}
    with get_client(sync_client=True) as client:
        earlier = client.create_flow_run(nightly, parameters=parameters, state=Running())
    (tmp_path / "locks").mkdir()
    (tmp_path / "locks/unfinished-night").write_text(str(earlier.id))
    for _ in range(2):
        nightly(**parameters, return_state=True)
    assert states_of(earlier.id) == ["Failed"]
    assert ["never finished" in message for message in messages] == [True, False, False]


@pytest.mark.parametrize(("key", "value"), [("cron", "nightly"), ("timezone", "Paris")])
def test_a_wrong_schedule_is_named(tmp_path, key, value):
    from flows.server.deployments import night_of

    study = load_study(write_study(tmp_path, schedule={key: value}))
    with pytest.raises(InputError, match=f'study.yaml: schedule.{key}: .*"{value}"'):
        night_of(study, "study.yaml")


def test_a_wrong_study_fails_the_night_with_a_message_and_no_secret(nightly, tmp_path, caplog):
    study = write_study(
        tmp_path,
        source=["https://ada:hunter2@h/log.csv?token=hunter2"],
        gates={"notify": "https://hooks.example/hunter2"},
    )
    state = nightly(str(study), str(tmp_path / "out"), return_state=True)
    assert state.is_failed() and "gates.notify: name a saved Prefect block" in caplog.text
    assert "Traceback" not in caplog.text and "hunter2" not in caplog.text + state.message


def test_waiting_for_the_cores_is_not_counted(monkeypatch):
    from recsys.pipeline import progress
    from recsys.pipeline.resources import CORES

    clock, works, paused = [0.0], [], threading.Event()

    def stage():
        with progress.working("recommend") as work, CORES:
            clock[0] += 2
        works.append(work)

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(
        progress.logger, "debug", lambda *_, extra: "ended" in extra and paused.set()
    )
    with CORES:
        (thread := threading.Thread(target=stage)).start()
        assert paused.wait(60)
        clock[0] += 100
    thread.join()
    assert works[0].seconds == 2
