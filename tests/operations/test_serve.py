"""One `recsys serve`, started from a folder that has its own `flows/` and `tasks.py`."""

import html
import os
import re
import shutil
import signal
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import psutil
import pytest

from recsys.pipeline.todays_lists import study_from_latest_run
from recsys.store.workspace import Workspace
from recsys.study import load_study
from tests.models.python.files import GUARDED
from tests.operations.helpers import (
    alive,
    assert_own_flows_and_tasks_ran,
    family,
    fitting,
    held_model,
    runs_in,
    started,
    until,
    watching_the_network,
    with_own_flows_and_tasks,
    write_study,
)
from tests.operations.nights import GATES, inbox, states_of

pytestmark = pytest.mark.slow

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Api(httpx.Client):
    def __init__(self, address, password):
        super().__init__(base_url=address, auth=tuple(password.split(":")), timeout=120)
        token = self.get("/api/csrf-token", params={"client": "test"}).json()["token"]
        self.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"})

    def ask(self, path, **body):
        """Once, as the UI does."""
        return self.post(f"/api/{path}", json=body).raise_for_status().json()

    def artifacts(self, run):
        found = self.ask("artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        return {one["key"]: one for one in found}

    def deployment(self, flow):
        return self.get(f"/api/deployments/name/{flow}/recsys").raise_for_status().json()["id"]

    def start(self, flow):
        return self.ask(f"deployments/{self.deployment(flow)}/create_flow_run")["id"]

    def ended(self, run):
        def final():
            found = self.get(f"/api/flow_runs/{run}").json()
            return found if found["end_time"] else threading.Event().wait(0.3)

        return until(final)


@contextmanager
def serving(folder, env=None):
    log, out = folder / "serve.log", folder / "out"
    line = "serve", "study.yaml", "--out", "out", "--port", 0
    with log.open("w") as file, started("recsys", *line, cwd=folder, env=env, stdout=file) as run:
        until(lambda: "Prefect UI" in log.read_text() or run.poll() is not None)
        assert run.poll() is None, log.read_text()
        address = re.search(r"Prefect UI: (\S+)", log.read_text())[1]
        password = (out / "server/password").read_text().strip()
        with closing(Api(address, password)) as api:
            yield SimpleNamespace(
                process=run, address=address, password=password, api=api, out=out, log=log
            )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Rewrites the study, whose catalogue is at a URL that needs a token."""
    folder = tmp_path_factory.mktemp("served")

    class Guarded(SimpleHTTPRequestHandler):
        def do_GET(self):
            super().do_GET() if self.path.endswith("?token=hunter2") else self.send_error(403)

    with_own_flows_and_tasks(folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=folder)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        items = f"http://127.0.0.1:{site.server_port}/items.csv?token=hunter2"
        schedule = {"cron": "30 4 29 2 *", "timezone": "Asia/Tokyo"}
        source = {"events": "log.csv", "items": items}
        yield partial(write_study, folder, source=source, schedule=schedule)
        site.shutdown()


@pytest.fixture(scope="module")
def server(study):
    folder = study().parent
    with serving(folder, watching_the_network(folder / "watch") | {"WORD": "hunter3"}) as server:
        yield server


@pytest.fixture(scope="module")
def report(server, study, command):
    """The path of the report of a run from the command line."""
    done = command("evaluate", study(), "--out", server.out)
    assert (done.returncode, done.stderr) == (0, "")
    return f"/reports/{runs_in(server.out)[-1].id}/report.html"


@pytest.fixture(scope="module")
def nights(server, report, study):
    """Two that were asked for together, after the study had changed."""
    study(title="Tonight", **with_own_flows_and_tasks(server.out.parent))
    started_together = [server.api.start("nightly") for _ in range(2)]
    return sorted(map(server.api.ended, started_together), key=lambda run: run["start_time"])


def test_a_command_finds_the_server(server, report):
    links = server.api.ask("artifacts/filter", artifacts={"key": {"any_": ["report-link"]}})
    assert any(server.address + report in link["data"] for link in links)


def test_nights_never_overlap_and_each_reads_the_study_afresh(server, nights):
    assert [night["state_name"] for night in nights] == ["Completed"] * 2
    assert nights[0]["end_time"] <= nights[1]["start_time"]
    assert [run.manifest()["study"]["title"] for run in runs_in(server.out)].count("Tonight") == 2


def test_a_nights_model_imports_the_folders_own_flows_and_tasks(server, nights):
    assert_own_flows_and_tasks_ran(runs_in(server.out)[1])


def test_a_night_is_named_and_has_the_verdict_and_the_link(server, nights):
    night, run = nights[1], runs_in(server.out)[2]
    answer, artifacts = run.manifest()["sentences"][0], server.api.artifacts(night)
    assert re.fullmatch(
        r'Tonight, [\d-]{10} \d\d:\d\d: (no clear winner|".+" is best)', night["name"]
    )
    assert night["state"]["message"].startswith(answer)
    assert set(artifacts) == {"verdict", "report-link"}
    verdict = html.unescape(artifacts["verdict"]["data"])
    assert answer in verdict and f"/reports/{run.id}/report.html" in verdict


def test_runs_that_are_submitted_together_wait_for_the_database(server):
    path = f"deployments/{server.api.deployment('evaluate')}/create_flow_run"
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2200-01-01T00:00:00Z"}}
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: server.api.ask(path, state=later), range(6)))
    assert [server.api.delete(f"/api/flow_runs/{run['id']}").status_code for run in runs] == [
        204
    ] * 6


def test_cached_stages_show_with_their_artifacts(server, nights):
    within = {"parent_flow_run_id": {"any_": [nights[0]["id"]]}}
    (evaluation,) = server.api.ask("flow_runs/filter", flow_runs=within)
    ours = {"flow_run_id": {"any_": [evaluation["id"]]}}

    def tasks():
        found = server.api.ask("task_runs/filter", task_runs=ours)
        states = {task["name"]: task["state_name"] for task in found}
        done = "draw the report" in states and {*states.values()} <= {"Completed", "Cached"}
        return found if done else threading.Event().wait(0.3)

    named = {task["name"]: task for task in until(tasks)}
    lists = named["recommend with popular at 2021-08-02"]
    assert lists["state_name"] == named["read the log"]["state_name"] == "Cached"
    artifacts = server.api.artifacts(evaluation)
    assert "verdict" not in artifacts  # The night has it, and the history lists it once.
    assert artifacts["ingest"]["task_run_id"] == named["read the log"]["id"]
    assert len(artifacts) < 20 and not any("2021" in key for key in artifacts)
    model = artifacts["model-popular"]["data"]
    assert "lists of popular at 2021-08-02" in model and "metrics of popular at 2021-08-02" in model
    assert re.search(r"\| freshness \| \d{4}(\.\d)? \|", model)
    assert "**book, game, film**" in artifacts["split"]["data"]


def test_a_run_from_the_form_gets_its_secrets_back(server, study, nights):
    (server.out.parent / "mine.py").write_text(GUARDED)
    params = {"dsn": "host=db password=hunter2", "word": "${WORD}", "item": "i7"}
    file = study(models=[{"name": "python", "path": "mine.py:Mine", "params": params}])
    form = load_study(file).record()
    form["models"][0]["params"]["item"] = "i8"
    path = f"deployments/{server.api.deployment('evaluate')}/create_flow_run"
    ended = server.api.ended(server.api.ask(path, parameters={"study": form, "trial": False})["id"])
    assert ended["state_name"] == "Completed", ended["state"]["message"]
    recalled = study_from_latest_run(Workspace(server.out), None)[0]
    assert recalled.models[0].params == params | {"item": "i8"}
    study()


def test_it_is_closed_to_all_but_its_owner(server, report):
    (_, prefect, *_) = family(server.process)
    listening = [one for one in prefect.net_connections() if one.status == psutil.CONN_LISTEN]
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
    assert stat.S_IMODE((server.out / "server/password").stat().st_mode) == 0o600
    assert stat.S_IMODE((server.out / "server").stat().st_mode) == 0o700
    for path in ("/api/admin/settings", report, "/reports/pass", f"{report}?pass="):
        assert httpx.get(server.address + path).status_code == 401
        assert httpx.get(server.address + path, auth=("recsys", "wrong")).status_code == 401
    no_csrf_token = httpx.post(f"{server.address}/api/flows/filter", auth=server.api.auth)
    assert no_csrf_token.status_code == 403
    foreign = {"Origin": "http://other.example", "Access-Control-Request-Method": "POST"}
    preflight = server.api.options("/api/flows/filter", headers=foreign)
    assert "access-control-allow-origin" not in preflight.headers
    assert server.api.get(report, headers={"Host": "other.example"}).status_code == 400


def test_reports_are_served_and_nothing_else_is(server, report):
    page = server.api.get(report)
    assert page.content == (server.out / report.replace("/reports", "runs")).read_bytes()
    assert page.headers["content-security-policy"].startswith("sandbox")
    others = report.replace("report.html", "manifest.json"), "/reports/%2e%2e/server/password"
    assert [server.api.get(path).status_code for path in others] == [404, 404]


def test_a_second_server_is_refused(server, command, tmp_path):
    again = command("serve", "--out", server.out, "--port", 0)
    assert again.returncode == 2 and f"already served at {server.address}" in again.stderr
    taken = command("serve", "--out", tmp_path, "--port", server.address.rpartition(":")[2])
    assert taken.returncode == 2 and "Choose another with --port" in taken.stderr


def scheduled_nights(api):
    runs = api.ask("flow_runs/filter", flow_runs={"state": {"type": {"any_": ["SCHEDULED"]}}})
    return [datetime.fromisoformat(run["expected_start_time"]) for run in runs]


def test_every_flow_is_registered_and_the_night_is_in_its_zone(server):
    assert len({server.api.deployment(flow) for flow in ("evaluate", "nightly", "scrape")}) == 3
    (nightly,) = server.api.ask("deployments/filter", flows={"name": {"any_": ["nightly"]}})
    ((schedule, active),) = [(one["schedule"], one["active"]) for one in nightly["schedules"]]
    assert (schedule["cron"], schedule["timezone"], active) == ("30 4 29 2 *", "Asia/Tokyo", True)


@pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not on the PATH")
def test_in_a_browser_a_changed_parameter_leads_to_a_report(server, report):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        context, hosts = browser.new_context(), set()
        context.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        context.on("request", lambda request: hosts.add(httpx.URL(request.url[:99]).host))
        page, address = context.new_page(), server.address.replace("127.0.0.1", "localhost")
        page.goto(address)
        page.locator("input[type=password]").fill(server.password)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")

        page.goto(f"{address}/deployments/deployment/{server.api.deployment('evaluate')}/run")
        expect(page.locator("form fieldset label").first).to_have_text("Split (Optional)")
        rare = page.get_by_text("The heading of the report.")
        expect(rare).to_be_hidden()
        for usual in ("The labels of the models to watch.", "similar_items"):
            expect(page.get_by_text(usual).first).to_be_visible()
        page.get_by_role("button", name="More options").last.click()
        expect(rare).to_be_visible()
        assert not re.search("Property is type|\\bstr\\b", page.locator("form").inner_text())
        page.get_by_role("button", name="Fewer options").click()
        window = page.locator("form fieldset textarea").first
        window.fill("7 dayz")
        page.get_by_role("button", name="Submit").click()
        expect(page.get_by_text("length of time such as 12h").first).to_be_visible()
        expect(page.get_by_text("does not match")).to_have_count(0)
        page.reload()  # The message covers Submit.
        window.fill("Week")
        page.get_by_role("spinbutton", name="Top (Optional)").fill("7")
        page.get_by_role("tab", name="trending", exact=True).last.click()
        page.get_by_role("button", name="Select usual").filter(has_text="ndcg").click()
        page.get_by_role("option", name="recall", exact=True).click()
        about_top = "The number of items in the ranked list, which mixes all categories."
        expect(page.get_by_text(about_top)).to_be_visible()
        expect(page.locator(".cm-editor:visible")).to_have_count(0)
        with page.expect_response("**/create_flow_run") as created:
            page.get_by_role("button", name="Submit").click()
        flow_run = server.api.ended(created.value.json()["id"])
        assert flow_run["state_name"] == "Completed", flow_run["state"]["message"]
        run = runs_in(server.out)[-1]
        study = run.manifest()["study"]
        assert (study["layouts"]["top"], study["metric"]) == (7, "recall")
        assert [model["name"] for model in study["models"]] == ["popular", "trending"]

        page.goto(f"{address}/runs/flow-run/{flow_run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        cards = page.get_by_test_id("flow-run-artifacts-grid").locator("h3")
        expect(cards.last).to_have_text("ingest")
        assert cards.all_inner_texts()[:3] == ["verdict", "report-link", "report"]
        cards.first.click()
        with context.expect_event("response", lambda one: "?pass=" in one.url) as opened:
            page.locator(f"a[href$='/reports/{run.id}/report.html']").first.click()
        assert opened.value.status == 200
        expect(opened.value.frame.get_by_text("trending").first).to_be_visible()

        seen = opened.value.url
        page.goto(seen)
        expect(page.get_by_text("trending").first).to_be_visible()
        page.goto(address)
        page.get_by_role("link", name="Latest report").click()
        page.wait_for_url("**/report.html?pass=*")
        *_, night = (one for one in runs_in(server.out) if not one.manifest()["trial"])
        assert run.manifest()["trial"] and flow_run["name"].startswith("Trial: ")
        expect(page.get_by_text(night.id).first).to_be_attached()
        page.goto(address)
        page.get_by_text("Logout").click()
        expect(page.locator("input[type=password]")).to_be_visible()
        for link in (seen, address + report):
            page.goto(link)
            expect(page.get_by_text("Log in to the Prefect UI")).to_be_visible()
        assert context.request.get(address + report).status == 401
        browser.close()
    assert hosts - {""} == {"localhost"}


def client_of(server):
    """Within the block, Prefect's own client talks to this server."""
    from prefect.settings import temporary_settings

    api = {"api.url": f"{server.address}/api", "api.auth_string": server.password}
    return temporary_settings(api)


@pytest.fixture(scope="module")
def received(server):
    with ExitStack() as stack:
        with client_of(server):
            received = stack.enter_context(inbox())
        yield received


@pytest.fixture
def messages(received):
    received.clear()
    return received


def held_night(server, study, name):
    """The id of a night that is fitting a model, and its processes, its own being the first."""
    folder = server.out.parent / name
    study(models=[held_model(folder)], gates=GATES)
    night = server.api.start("nightly")
    fitter = psutil.Process(until(lambda: fitting(folder))[0])
    (own,) = [one for one in fitter.parents() if one.ppid() == server.process.pid]
    return night, family(own)


@pytest.mark.parametrize("fault", ["cancelled", "interrupted, killed", "lack of memory"])
def test_a_night_that_is_stopped_fails_and_says_so_once(server, study, messages, fault):
    night, members = held_night(server, study, fault)
    if fault == "cancelled":
        server.api.ask(f"flow_runs/{night}/set_state", state={"type": "CANCELLING"})
    else:
        members[fault == "lack of memory"].kill()
    with client_of(server):
        until(lambda: states_of(night) == ["Failed"] * 2 or threading.Event().wait(0.3), 120)
    until(lambda: not any(map(alive, members)), 60)
    (message,) = messages
    assert fault in message and "hunter2" not in message


def test_ctrl_c_stops_everything_and_nothing_was_sent_or_leaked(server, study, messages):
    folder = server.out.parent
    held_night(server, study, "held")
    members = family(server.process)
    os.killpg(server.process.pid, signal.SIGINT)
    assert server.process.wait(timeout=120) == 0
    until(lambda: not any(map(alive, members)))
    assert len(messages) == 1 and "the night failed" in messages[0]
    assert len(members) >= 3 and not (server.out / "server/address").exists()
    assert set((folder / "watch/hosts").read_text().split()) == {"127.0.0.1"}
    secrets = b"hunter", server.password.encode()
    for file in [server.log, *server.out.glob("server/prefect.db*"), *server.out.glob("runs/*/*")]:
        assert not any(secret in file.read_bytes() for secret in secrets), file


def test_a_restart_resumes_the_schedule_and_sigterm_stops_it(server, study):
    server.process.kill()
    server.process.wait()
    file = study(schedule={"cron": "30 4 * * *", "timezone": "Asia/Tokyo"})
    with serving(file.parent) as again:
        assert again.password == server.password
        running = {"state": {"type": {"any_": ["RUNNING", "CANCELLING"]}}}
        assert again.api.ask("flow_runs/count", flow_runs=running) == 0
        stopped = {"state": {"type": {"any_": ["CANCELLED", "CRASHED"]}}}
        assert again.api.ask("flow_runs/count", flow_runs=stopped) == 0
        nights = until(lambda: scheduled_nights(again.api) or threading.Event().wait(0.3))
        assert {f"{night.astimezone(ZoneInfo('Asia/Tokyo')):%H:%M}" for night in nights} == {
            "04:30"
        }
        assert "study.yaml runs at" in again.log.read_text()
        nightly = f"/api/deployments/{again.api.deployment('nightly')}/schedules"
        (schedule,) = again.api.get(nightly).json()
        again.api.patch(f"{nightly}/{schedule['id']}", json={"active": False}).raise_for_status()
        members = family(again.process)
        again.process.terminate()
        assert again.process.wait(timeout=120) == 0
        until(lambda: not any(map(alive, members)))
    assert "Traceback" not in again.log.read_text()
    with serving(file.parent) as paused:
        assert "its schedule is paused" in paused.log.read_text()


def test_a_night_that_a_power_cut_ended_is_found_and_the_missed_ones_are_skipped(
    server, study, messages
):
    server.process.kill()
    server.process.wait()
    daily = partial(study, schedule={"cron": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"})
    with serving(daily().parent) as before:
        nightly = f"/api/deployments/{before.api.deployment('nightly')}/schedules"
        (schedule,) = before.api.get(nightly).json()
        before.api.patch(f"{nightly}/{schedule['id']}", json={"active": True}).raise_for_status()
        night, _ = held_night(before, daily, "cut")
        until(lambda: scheduled_nights(before.api) or threading.Event().wait(0.3))
        members = family(before.process)
        for end in (psutil.Process.suspend, psutil.Process.kill):
            for member in members:
                end(member)
    with closing(sqlite3.connect(server.out / "server/prefect.db")) as database, database:
        missed = database.execute(
            "update flow_run set expected_start_time = :past, next_scheduled_start_time = :past "
            "where state_type = 'SCHEDULED' returning id",
            {"past": "2021-01-01 03:00:00.000000"},
        ).fetchall()
    with serving(server.out.parent) as after, client_of(after):
        assert states_of(night) == ["Failed"] * 2
        assert missed and all(states_of(one) == ["Skipped"] for (one,) in missed)
    (message,) = messages
    assert "never finished" in message
