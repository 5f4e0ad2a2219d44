"""How the Prefect UI shows each stage's result."""

from base64 import b64encode
from typing import Any

import pandas as pd

from recsys.personalize import own_metrics
from recsys.pipeline.analysis import LongTail, OnlineTest, PersonaPages, TypicalRequests
from recsys.pipeline.archetypes import ArchetypeTables
from recsys.pipeline.comparison import Comparison
from recsys.pipeline.evaluation import Measurements, Recommendations, Truth
from recsys.pipeline.gates import GateChecks
from recsys.pipeline.personalize import Delivered, Export
from recsys.pipeline.planning import Planning
from recsys.pipeline.production import Imitation, Online
from recsys.pipeline.publishing import Report, board
from recsys.pipeline.reading import Ingestion, LikeIndex, Validation
from recsys.pipeline.tuning import BestValues, TrialScore
from recsys.ranking.layouts import TOP
from recsys.report.details import sized_tests
from recsys.report.findings import Findings
from recsys.report.leaderboard import leaderboard
from recsys.report.markdown import PREVIEW_ROWS, facts, page, table, text
from recsys.text import duration, percent

_MOST_ROWS = 200
_UNSHOWN = ["user_id", "session_id", "like"]
"""Previews name nobody, and likes are not known when the log is read."""


def ingest(result: Ingestion) -> str:
    log = result.log()
    preview = log.frame(log.events[-PREVIEW_ROWS:]).drop(columns=_UNSHOWN, errors="ignore")
    blocks = [facts(result.counts), "The last events:", table(preview)]
    if len(rejected := result.rejected.frame()):
        blocks.append(table(rejected))
    return page("The log, as it was read", *blocks, notes=[f"{result.balance}.", *result.notes])


def likes(result: LikeIndex) -> str:
    shown = {"likes": result.like_count, "share of the events": percent(result.like_share)}
    if result.like_above is not None:
        shown["a like is a score above"] = result.like_above
    return page("What counts as a like", facts(shown), notes=[f"Why: {result.why}."])


def validate(result: Validation) -> str:
    return page(
        "Checks of the data", table(result.validation.frame(), _MOST_ROWS), notes=result.notes
    )


def plan(result: Planning) -> str:
    contexts = result.contexts.frame(["context", "window"])
    return page(
        "The contexts that are tested", table(contexts, _MOST_ROWS), notes=result.plan.notes
    )


def trial(result: TrialScore) -> str:
    return page(f"A trial of {result.model}", facts(result.trial.arrow().to_pylist()[0]))


def tune(result: BestValues) -> str:
    return page(f"Tuning {result.model}", table(result.trials.frame(), 100), notes=result.notes)


def export(result: Export) -> str:
    rows = {name: len(one.arrow()) for name, one in result.tables.items()}
    return page(f"Export for {result.model} at {result.context}", facts(rows))


def deliver(result: Delivered) -> str:
    blocks = [facts(_durations(result.seconds))]
    if len(metrics := result.service_metrics.frame()):
        blocks += [text(own_metrics.caption(metrics)), table(metrics[["metric", "value"]], 50)]
    return page(f"{result.model} at {result.context}", *blocks, notes=result.notes)


def split(result: Truth) -> str:
    shown = {result.heading(name): one for name, one in result.sizes.items() if one is not None}
    shown |= {name: percent(one) for name, one in shown.items() if isinstance(one, float)}
    return page(f"Training and test events at {result.context}", facts(shown))


def recommend(result: Recommendations) -> str:
    shown: dict[str, Any] = _durations(result.seconds)
    shown["lists in the fallback order"] = percent(result.fallback_share)
    for name, value in result.diagnostics.items():
        shown[name.replace("_", " ")] = [*value][:5] if isinstance(value, dict) else value
    example = table(pd.DataFrame(result.example, columns=["item_id", "title", "category"]))
    title = f"The lists of {result.model} at {result.context}"
    return page(title, facts(shown), "One of them starts with:", example, notes=result.notes)


def _durations(seconds: dict[str, float]) -> dict[str, str]:
    return {
        name.removesuffix("_seconds").replace("_", " "): duration(one)
        for name, one in seconds.items()
    }


def measure(result: Measurements) -> str:
    layouts = result.measures().per_user.items()
    means = pd.DataFrame({name: pd.DataFrame(one, dtype=float).mean() for name, one in layouts})
    shown = table(means.reset_index(names="metric"), _MOST_ROWS)
    return page(f"The metrics of {result.model} at {result.context}", shown, notes=result.notes)


def compare(result: Comparison) -> str:
    metrics, metric = result.metrics.frame(), result.question.metric
    blocks = [*map(text, result.sentences)]
    if (metrics.metric == metric).any():
        blocks.append(table(leaderboard(metrics, metric, result.question.own), _MOST_ROWS))
    return page("The models compared", *blocks)


def online(result: Online) -> str:
    rows = result.online.frame()
    deciding = table(rows[rows.metric == result.metric], 100)
    return page("Production, online", deciding, notes=result.notes + result.sentences)


def imitation(result: Imitation) -> str:
    shown = table(result.imitation.frame(), _MOST_ROWS)
    return page("Models and production", shown, notes=result.sentences)


def long_tail(result: LongTail) -> str:
    shares = result.long_tail.frame().pivot(index="bin", columns="model", values="exposure_share")
    shown = table(shares.map(percent).reset_index(names="part"), _MOST_ROWS)
    note = "Each model's share of exposure, from the most used part of the catalogue to the least."
    return page("Where the exposure goes", shown, notes=[note])


def online_test(result: OnlineTest) -> str:
    note = "The smallest gain for each user that a test of that length could detect."
    shown = table(sized_tests(result.online_test.frame()))
    return page("What an A/B test could detect", shown, notes=[note])


def requests(result: TypicalRequests) -> str:
    rows = result.typical_requests.frame()
    hits = rows.pivot_table("hit", "request", "model", aggfunc="sum", sort=False)
    hits.index = [f"Request {number}" for number in range(1, len(hits) + 1)]
    note = "They go from the easiest to the hardest. The report shows each one."
    return page("Hits in typical requests", table(hits.reset_index(names="")), notes=[note])


def archetypes(result: ArchetypeTables) -> str:
    if (sizes := result.archetypes.frame()).empty:
        none = (
            "There are no archetypes: too few test users had differing likes before the contexts."
        )
        return page("Archetypes", notes=[none])
    shown = sizes.drop(columns="name").assign(share=sizes.share.map(percent))
    return page("Groups of users with like tastes", table(shown, _MOST_ROWS))


def personas(result: PersonaPages) -> str:
    rows = result.persona_pages.frame()
    first = rows[(rows.layout == TOP) & (rows["rank"] <= 3)].drop(columns=["layout", "shelf"])
    return page("Personas", table(first, 100), notes=result.notes)


def gates(result: GateChecks) -> str:
    checks = table(result.gates.frame(["gate", "status", "reason"]), _MOST_ROWS)
    return page("Gates", *map(text, result.caveats), checks)


def report(result: Report, found: Findings) -> str:
    blocks = [*map(text, [*found.comparison.sentences, *found.caveats])]
    if len(shown := board(found)):
        blocks.append(table(shown, _MOST_ROWS))
    for title, svg in result.pictures.items():
        image = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
        blocks.append(f"#### {text(title)}\n\n![{text(title)}]({image})")
    return page("The answer, with charts", *blocks)
