"""These tables and sentences tell what production's log says of the variants and the leader."""

import pandas as pd

from recsys.display.estimates import Estimate, estimate_of
from recsys.display.formatting import figure
from recsys.display.sentences import listed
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
    if not bias.flattered:
        return ["Production flatters no model enough to change its place."]
    own = rows[rows.model == leader].set_index("measure")
    return [
        f"Production may flatter {listed(bias.flattered, 'and')}, which another model overtakes "
        "on the likes that production never showed.",
        f"{leader} is {'' if leader in bias.flattered else 'not '}among them: its "
        f"{own.metric[UNSHOWN]} is {number(own.value[UNSHOWN])} on those likes, and "
        f"{number(own.value[ALL_LIKES])} on all.",
    ]


def against_live(found: Findings) -> list[str]:
    online, leader = found.analysis.online, found.headline.leader
    if not (online and leader):
        return []
    if surface_named(found.headline.surface).in_window:
        return [f"{leader} cannot be set against what is live, which is judged as a home page."]
    rows, estimate = online.online.frame(), found.estimates.get(leader, online.metric)
    live = (rows.variant == online.control) & (rows.scope == LIKED) & (rows.metric == online.metric)
    if not (estimate and live.any()):
        return []
    return [
        f"{leader} has {online.metric} {number(estimate.value)} offline. What is live, "
        f'"{online.control}", has {number(rows.value[live].iloc[0])} on its lists that a like '
        "followed. Users and times differ, so only an A/B test can confirm the gap."
    ]


def imitation(rows: pd.DataFrame) -> dict[tuple[str, str], Estimate]:
    """Index the table `imitation` by model and measure."""
    return {(row.model, row.measure): estimate_of(row) for row in rows.itertuples()}


def online(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Make a row for each scope and metric, the deciding one first, and a column per variant."""
    if rows.empty:
        return rows
    interval = " (" + rows.low.map(figure) + "–" + rows.high.map(figure) + ")"
    rows["shown"] = rows.value.map(figure) + interval.where(rows.low.notna(), "")
    rows["scope"] = rows.scope.replace({"all": "every list"})
    rows["variant"] = '"' + rows.variant + '"'
    table = rows.pivot_table("shown", ["metric", "scope"], "variant", "first", sort=False)
    table = table.iloc[:, :20].reset_index()
    return table.sort_values("metric", key=lambda name: name != metric, kind="stable")
