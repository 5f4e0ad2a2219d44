import subprocess
import sys

import pandas as pd

import recsys
from tests.logs import random_log


def test_the_library_gives_the_commands_numbers(run_study, tmp_path):
    events, items = random_log()
    events.to_parquet(tmp_path / "events.parquet")
    items.to_parquet(tmp_path / "items.parquet")
    options = {
        "models": ["popular", "als"],
        "split": {"window": "2d", "contexts": 2},
        "cutoffs": [5],
    }
    run = run_study(source=".", **options)
    result = recsys.evaluate(recsys.log_from_frames(events, items), **options)
    for name in ("metrics", "comparisons"):
        ours, theirs = getattr(result, name), run.frame(name)
        untimed = (one[~one.metric.str.endswith("seconds")] for one in (ours, theirs))
        pd.testing.assert_frame_equal(
            *(one.reset_index(drop=True) for one in untimed), check_dtype=False
        )


def test_the_library_needs_neither_prefect_nor_the_flows():
    code = (
        "import sys, recsys; recsys.evaluate; print({'prefect', 'flows', 'tasks'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
