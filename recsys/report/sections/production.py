"""These tables and sentences tell what production's log says of the variants and the leader."""

import pandas as pd

from recsys.display.formatting import figure
from recsys.display.sentences import named
from recsys.online.bias import ALL_LIKES, UNSHOWN
from recsys.online.served import LIKED
from recsys.report.findings import Findings
from recsys.surfaces import surface_named
from recsys.text import number


def flattery(found: Findings) -> list[str]:
    """Say which models may owe their place to imitating production, and whether the leader does."""
    bias, leader = found.analysis.imitation, found.headline.leader
    if not (bias and leader):
        return []
    rows = bias.imitation.frame()
    unshown = rows[rows.measure == UNSHOWN]
    if len(unshown) < 2 or leader not in set(unshown.model):
        return []
    own = rows[rows.model == leader].set_index("measure")
    flattered = "Production flatters no model enough to change its place."
    if bias.flattered:
        flattered = (
            f"Production may flatter {named(bias.flattered, 'and')}, which another model overtakes "
            "on the likes that production never showed."
        )
    return [
        flattered,
        f'On the likes never shown, the {own.metric[UNSHOWN]} of "{leader}" goes from '
        f"{number(own.value[ALL_LIKES])} to {number(own.value[UNSHOWN])}, and "
        f"{'another' if leader in bias.flattered else 'no'} model overtakes it.",
    ]


def against_live(found: Findings) -> list[str]:
    online, leader = found.analysis.online, found.headline.leader
    if not (online and leader):
        return []
    if surface_named(found.headline.surface).in_window:
        return [f'"{leader}" cannot be set against what is live, which is judged as a home page.']
    rows, estimate = online.online.frame(), found.estimates.get(leader, online.metric)
    live = (rows.variant == online.control) & (rows.scope == LIKED) & (rows.metric == online.metric)
    if not (estimate and live.any()):
        return []
    return [
        f'"{leader}" has {online.metric} {number(estimate.value)} offline. What is live, '
        f'"{online.control}", has {number(rows.value[live].iloc[0])} on its lists that a like '
        "followed. Users and times differ, so only an A/B test can confirm the gap."
    ]


def online(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Make a row for each scope and main metric, and a column for each variant."""
    rows = rows[rows.metric.isin([metric, "hit_ratio", "recall", "coverage"])].copy()
    if rows.empty:
        return rows
    interval = " (" + rows.low.map(figure) + "–" + rows.high.map(figure) + ")"
    rows["shown"] = rows.value.map(figure) + interval.where(rows.low.notna(), "")
    rows["scope"] = rows.scope.replace({"all": "every list"})
    rows["variant"] = '"' + rows.variant + '"'
    table = rows.pivot_table("shown", ["metric", "scope"], "variant", "first", sort=False)
    table = table.iloc[:, :20].reset_index()
    return table.sort_values("metric", key=lambda name: name != metric, kind="stable")
