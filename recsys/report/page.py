"""The report: one HTML file that works offline."""

from typing import Any

import pandas as pd

from recsys.report.leaderboard import leaderboard


def render(manifest: dict[str, Any], tables: dict[str, pd.DataFrame]) -> str:
    board = leaderboard(tables["metrics"], manifest["study"]["metric"]).to_html(index=False)
    return f'<!doctype html><meta charset="utf-8"><title>recsys</title>{board}'
