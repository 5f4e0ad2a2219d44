"""This module writes a log's profile as one HTML file, and as a few sentences."""

import pandas as pd
from markupsafe import Markup

from recsys.display.formatting import figure
from recsys.ingest.validation.profile import LogProfile
from recsys.report.charts import BLUE, GREY, STONE, Spec, data, svg
from recsys.report.templating import render
from recsys.text import counted, percent


def summary(profile: LogProfile) -> dict[str, str]:
    counts, each = profile.counts, profile.events_per_user
    span = " from {:%Y-%m-%d} to {:%Y-%m-%d}".format(*profile.span) if profile.span else ""
    sentences = {
        "size": f"{counted(counts['events'], 'event')} by {counted(counts['users'], 'user')} on "
        f"{counted(counts['items'], 'item')}{span}.",
        "sparsity": f"Sparsity: {profile.sparsity:.3%} of user-item pairs have no event.",
        "users": f"Events for each user: {each['median']:,g} at the median and {each['most']:,.0f} "
        f"at most. {percent(each['single'])} of users have only one.",
        "long_tail": f"{profile.long_tail_sentence}.",
    }
    if profile.like_share is not None:
        sentences["likes"] = f"{percent(profile.like_share)} of the scores are likes."
    if critics := profile.critics:
        other = critics.get("mean without text")
        sentences["critics"] = (
            f"{counted(int(critics['critics']), 'critic')} by "
            f"{counted(int(critics['writers']), 'user')}: {percent(critics['share'])} of the scores"
            f" come with a text. Their mean is {figure(critics['mean'])}"
            + ("." if other is None else f", against {figure(other)} without one.")
        )
    return sentences


def page(profile: LogProfile, name: str, notes: list[str], rejected: str = "") -> str:
    """Write the page. `rejected` is the sentence that tells how to see the rejected rows."""
    charts = {"users": _users(profile.user_activity), "long_tail": _long_tail(profile)}
    if profile.span:
        charts |= {by: _over_time(profile, by) for by in ("category", "kind")}
    if len(profile.scores):
        charts["scores"] = _scores(profile.scores)
    values = {"profile": profile, "summary": summary(profile), "charts": charts, "notes": notes}
    return render("profile", title=f"Profile of {name}", rejected=rejected, **values)


def _amount(field: str, **more: object) -> Spec:
    return {
        "field": field,
        "type": "quantitative",
        "axis": {"format": "~s", "tickMinStep": 1},
    } | more


def _over_time(profile: LogProfile, by: str) -> Markup:
    totals = profile.activity.groupby(["start", by], sort=False).events.sum().reset_index()
    ends = totals.start + pd.DateOffset(**{f"{profile.period}s": 1})
    rows = pd.DataFrame(
        {
            "start": totals.start.dt.strftime("%Y-%m-%d"),
            "end": ends.dt.strftime("%Y-%m-%d"),
            # The space keeps a name such as "constructor" from being one of JavaScript's own.
            "name": totals[by].astype(str) + " ",
            "top": (top := totals.groupby("start").events.cumsum()),
            "bottom": top - totals.events,
        }
    )
    time = {"field": "start", "type": "temporal", "title": None, "scale": {"type": "utc"}}
    encoding = {
        "x": time | {"axis": {"grid": False, "tickCount": 5}},
        "x2": {"field": "end"},
        "y": _amount("top", title=f"events a {profile.period}"),
        "y2": {"field": "bottom"},
        "color": {"field": "name", "type": "nominal", "sort": None},
    }
    return svg({"data": data(rows), "mark": "rect", "encoding": encoding})


def _scores(scores: pd.DataFrame) -> Markup:
    rows = scores.assign(like=scores.like.map({True: "like", False: "not a like"}))
    colours = {"domain": ["like", "not a like"], "range": [BLUE, STONE]}
    axis = {"labelAngle": 0, "labelOverlap": True, "format": ",.4~r"}
    encoding = {
        "x": {"field": "score", "type": "ordinal", "axis": axis},
        "y": _amount("events"),
        "color": {"field": "like", "type": "nominal", "scale": colours},
    }
    return svg({"data": data(rows), "mark": "bar", "encoding": encoding})


def _users(activity: pd.DataFrame) -> Markup:
    bins = {"field": "events", "type": "ordinal", "sort": None, "axis": {"labelAngle": -40}}
    encoding = {"x": bins, "y": _amount("users")}
    return svg({"data": data(activity), "mark": "bar", "encoding": encoding})


def _long_tail(profile: LogProfile) -> Markup:
    share = {"type": "quantitative", "axis": {"format": "%"}, "scale": {"domain": [0, 1]}}
    half = pd.DataFrame({"items": [0, *[profile.head_share] * 2], "activity": [0.5, 0.5, 0]})
    guide = {"type": "line", "color": GREY, "strokeDash": [4, 3], "strokeWidth": 1}
    return svg(
        {
            "encoding": {
                "x": share | {"field": "items", "title": "items, the most active first"},
                "y": share | {"field": "activity", "title": "share of the activity"},
            },
            "layer": [
                {"data": data(profile.long_tail), "mark": "line"},
                {"data": data(half), "mark": guide},
            ],
        }
    )
