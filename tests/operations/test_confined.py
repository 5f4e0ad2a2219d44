"""The command runs where it has less than the whole machine."""

import resource
import subprocess
import sys

import pytest

from recsys.report.charts import NO_CHARTS
from tests.operations.helpers import assert_same_metrics, runs_in, warmed


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux applies this limit")
def test_a_limit_on_virtual_memory_costs_only_the_charts_and_only_while_it_lasts(
    served_command, evaluate_file, tiny_study, clean_run, tmp_path
):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (16 * 2**30, 16 * 2**30))

    out = warmed(clean_run, tmp_path, "validate")
    done = served_command("evaluate", tiny_study, "--out", out, preexec_fn=limit)
    assert (done.returncode, done.stderr) == (0, "")
    (run,) = runs_in(out)
    assert_same_metrics(run, clean_run)
    assert NO_CHARTS in run.manifest()["notes"]
    assert "Charts are left out" in (run.folder / "report.html").read_text()
    report = (evaluate_file(tiny_study, out).folder / "report.html").read_text()
    assert "Charts are left out" not in report and "<figure>" in report


@pytest.mark.slow
def test_kernels_work_with_nowhere_to_keep_them(tmp_path):
    for name in ("home", "__pycache__"):  # Not even root can make a folder inside a file.
        (tmp_path / name).touch()
    (tmp_path / "double.py").write_text(
        "from recsys.compute.kernel import kernel\nprint(kernel(lambda x: 2 * x)(21))"
    )
    line, home = [sys.executable, tmp_path / "double.py"], {"HOME": str(tmp_path / "home")}
    done = subprocess.run(line, env=home, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("42\n", "")
