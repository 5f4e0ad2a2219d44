import httpx

from tasks import task
from tests.logs import random_log


def test_an_artifact_that_cannot_be_written_fails_nothing(run_study, tmp_path, monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise httpx.HTTPError("413 Request Entity Too Large")

    monkeypatch.setattr(task, "create_markdown_artifact", refuse)
    random_log(events=300)[0].to_csv(tmp_path / "log.csv", index=False)
    run = run_study(source="log.csv", split={"contexts": 1}, models=["popular"])
    assert run.report.is_file()
    assert "could not be written: 413 Request Entity Too Large" in caplog.text
