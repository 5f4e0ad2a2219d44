"""How the Prefect UI shows each stage's result."""

from base64 import b64encode
from typing import Any

import pandas as pd

from recsys.personalize import own_metrics
from recsys.pipeline.analysis import Clusters, LongTail, OnlineTest, PersonaPages, TypicalRequests
from recsys.pipeline.comparison import Comparison
from recsys.pipeline.evaluation import Measurements, Recommendations, Truth
from recsys.pipeline.gates import GateChecks
from recsys.pipeline.personalize import Delivered, Export
from recsys.pipeline.planning import Planning
from recsys.pipeline.production import Imitation, Online
from recsys.pipeline.publishing import Report, board
from recsys.pipeline.reading import Ingestion, LikeIndex, Validation
from recsys.pipeline.tuning import BestValues, TrialScore
from recsys.report.details import sized_tests
from recsys.report.findings import Findings
from recsys.report.leaderboard import leaderboard
from recsys.serving.layouts import TOP
from tasks.markdown import PREVIEW_ROWS, facts, page, table, text

_MOST_ROWS = 200
_UNSHOWN = ["user_id", "session_id", "like"]
"""Previews name nobody, and likes are not known when the log is read."""


def ingest(result: Ingestion) -> str:
    log = result.log()
    preview = log.frame(log.events[-PREVIEW_ROWS:]).drop(columns=_UNSHOWN, errors="ignore")
    read_from = {f"{role} is read from": header for role, header in result.columns.items()}
    blocks = [facts(result.counts | read_from), table(preview)]
    blocks += [table(rejected)] if len(rejected := result.rejected.frame()) else []
    return page("The log", *blocks, notes=[f"{result.balance}.", *result.notes])


def likes(result: LikeIndex) -> str:
    shown = {"likes": result.like_count, "share of the events": result.like_share}
    shown |= {} if result.like_above is None else {"like_above": result.like_above}
    return page("Like index", facts(shown), notes=[f"Why: {result.why}."])


def validate(result: Validation) -> str:
    return page("Validation", table(result.validation.frame(), _MOST_ROWS), notes=result.notes)


def plan(result: Planning) -> str:
    return page("Contexts", table(result.contexts.frame(), 50), notes=result.plan.notes)


def trial(result: TrialScore) -> str:
    return page(f"A trial of {result.model}", facts(result.trial.arrow().to_pylist()[0]))


def tune(result: BestValues) -> str:
    return page(f"Tuning {result.model}", table(result.trials.frame(), 100), notes=result.notes)


def export(result: Export) -> str:
    rows = {name: len(one.arrow()) for name, one in result.tables.items()}
    return page(f"Export for {result.model} at {result.context}", facts(rows))


def deliver(result: Delivered) -> str:
    blocks = [facts(result.seconds)]
    if len(metrics := result.service_metrics.frame()):
        blocks += [text(own_metrics.caption(metrics)), table(metrics[["metric", "value"]], 50)]
    return page(f"{result.model} at {result.context}", *blocks, notes=result.notes)


def split(result: Truth) -> str:
    shown = {result.heading(name): one for name, one in result.sizes.items() if one is not None}
    truth = result.truth.arrow()[:PREVIEW_ROWS].to_pandas().drop(columns=_UNSHOWN, errors="ignore")
    return page(f"Context {result.context}", facts(shown), table(truth))


def recommend(result: Recommendations) -> str:
    shown: dict[str, Any] = result.seconds | {"given the fallback order": result.fallback_share}
    for name, value in result.diagnostics.items():
        shown[name] = ", ".join([*value][:5]) if isinstance(value, dict) else value
    example = table(pd.DataFrame(result.example, columns=["item_id", "title", "category"]))
    return page(f"{result.model} at {result.context}", facts(shown), example, notes=result.notes)


def measure(result: Measurements) -> str:
    means = pd.DataFrame({name: one.mean() for name, one in result.measures().per_user.items()})
    shown = table(means.reset_index(names="metric"), _MOST_ROWS)
    return page(f"{result.model} at {result.context}", shown, notes=result.notes)


def compare(result: Comparison) -> str:
    metrics, metric = result.metrics.frame(), result.question.metric
    blocks = [*map(text, result.sentences)]
    if (metrics.metric == metric).any():
        blocks.append(table(leaderboard(metrics, metric, result.question.own), _MOST_ROWS))
    return page("Verdict", *blocks)


def online(result: Online) -> str:
    rows = result.online.frame()
    deciding = table(rows[rows.metric == result.metric], 100)
    return page("Production, online", deciding, notes=result.notes + result.sentences)


def imitation(result: Imitation) -> str:
    shown = table(result.imitation.frame(), _MOST_ROWS)
    return page("Models and production", shown, notes=result.sentences)


def long_tail(result: LongTail) -> str:
    shares = result.long_tail.frame().pivot(index="bin", columns="model", values="exposure_share")
    title = "Exposure, from the most used part of the catalogue to the least"
    return page(title, table(shares.reset_index(names=""), _MOST_ROWS))


def online_test(result: OnlineTest) -> str:
    title = "The smallest gain for each user that an A/B test could detect"
    return page(title, table(sized_tests(result.online_test.frame())))


def requests(result: TypicalRequests) -> str:
    rows = result.typical_requests.frame()
    hits = rows.groupby(["request", "model"], sort=False).hit.sum().reset_index(name="hits")
    return page("Typical requests", table(hits, _MOST_ROWS), notes=["The report shows each one."])


def archetypes(result: Clusters) -> str:
    if (sizes := result.archetypes.frame()).empty:
        none = (
            "There are no archetypes: too few test users had differing likes before the contexts."
        )
        return page("Archetypes", notes=[none])
    return page("Archetypes", table(sizes.drop(columns="name"), _MOST_ROWS))


def personas(result: PersonaPages) -> str:
    rows = result.persona_pages.frame()
    first = rows[(rows.layout == TOP) & (rows["rank"] <= 3)].drop(columns=["layout", "shelf"])
    return page("Personas", table(first, 100), notes=result.notes)


def gates(result: GateChecks) -> str:
    checks = table(result.gates.frame(["gate", "status", "reason"]), _MOST_ROWS)
    return page("Gates", *map(text, result.caveats), checks)


def report(result: Report, found: Findings) -> str:
    blocks = [*map(text, [*found.comparison.sentences, *found.caveats])]
    blocks += [table(shown, _MOST_ROWS)] if len(shown := board(found)) else []
    for title, svg in result.pictures.items():
        image = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
        blocks.append(f"#### {text(title)}\n\n![{text(title)}]({image})")
    return page("The answer", *blocks)
