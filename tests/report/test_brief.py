"""What the terminal shows of a run, with and without -v."""

from dataclasses import replace

import pytest

from recsys.display import terminal
from recsys.models.registry import default_models
from recsys.pipeline.order import run_stages
from recsys.pipeline.stage import Job
from recsys.report.brief import MOST_DEFAULT_MODELS, say_answer
from recsys.report.findings import findings_of
from recsys.statistics.headline import WeakPoint
from recsys.study import build_study
from recsys.surfaces import all_surfaces
from tests.logs import random_log

OPTIONS = {"source": "log.csv", "split": {"contexts": 1}, "models": ["popular", "most_liked"]}
READING = [
    "rows in = ",
    'read user_id from "user_id"',
    "like_above is 5",
    "repeats is ",
    "window is",
]


def test_the_screen_has_room_for_every_default_model():
    most = max(len(default_models(True, one.name)) for one in all_surfaces())
    assert most == MOST_DEFAULT_MODELS


def test_the_reading_shows_when_it_is_new_and_a_warning_always(run_study, tmp_path, capsys):
    def printed(verbose=False, **changes):
        with terminal.progress(verbose):
            run = run_study(**OPTIONS | changes)
        return capsys.readouterr().out, run.manifest()

    log, _ = random_log()
    log[100:].to_csv(tmp_path / "log.csv", index=False)
    first, _ = printed()
    log.to_csv(tmp_path / "log.csv", index=False)
    grown, manifest = printed()
    whole, _ = printed(verbose=True)
    changed, _ = printed(like_above=7)

    assert [line for line in READING if line not in first or line not in whole] == []
    assert [line for line in READING if line in grown] == []
    assert "like_above is 7" in changed
    assert "rows in = " in printed(surface="next_item")[0]
    assert "Left out, because" in whole and "Left out, because" not in first
    assert all("The log is stale" in text for text in (first, grown, whole, changed))
    assert manifest["sentences"][0] in grown and manifest["sentences"][-1] not in grown
    assert [one for one in manifest["sentences"] + manifest["notes"] if one not in whole] == []
    assert "Add -v" in grown and "Add -v" not in whole
    assert grown.splitlines()[-1].startswith("Report: ")


@pytest.mark.slow
def test_weak_points_give_way_to_the_screen_and_are_counted(tmp_path, capsys):
    random_log()[0].to_csv(tmp_path / "log.csv", index=False)
    models = [{"name": "trending", "label": f"m{days}", "half_life": f"{days}d"} for days in (1, 9)]
    gates = {"floors": [{"at_least": 0.99}], "max_age": "99y"}
    study = build_study(OPTIONS | {"models": ["popular", *models], "gates": gates}, tmp_path, "")
    with Job() as job:
        results = run_stages(job, study)
        found = findings_of(results)

    def screen(rival):
        test = {"segment": "all", "p_value": 0, "these_dates_only": False, "rival_value": 1}
        point = WeakPoint(kind="beyond", metric="dislikes", rival=rival, value=2, **test)
        headline = found.headline.model_copy(update={"weak_points": [point] * 3})
        comparison = found.comparison.model_copy(update={"headline": headline})
        with terminal.progress(verbose=False):
            say_answer(replace(found, comparison=comparison), results.gates, tmp_path)
        lines = [*capsys.readouterr().out.splitlines(), f"Report: {tmp_path}"]
        assert sum(len(terminal.wrapped(line)) or 1 for line in lines) <= terminal.ROWS
        return "\n".join(lines)

    short, long = screen("als"), screen("a long label " * 25)
    assert "Gates: max_age passed, floor failed." in short
    assert short.count("more disliked items") == 3 and "in all" not in short
    assert 1 <= long.count("more disliked items") < 3 and "3 weak points in all" in long
