"""The stage `archetypes` groups the test users by taste, and measures each group."""

import pandas as pd
import pyarrow.compute as pc

from recsys.analysis.archetypes import Archetypes, Membership, find_archetypes
from recsys.analysis.personas import as_pages
from recsys.frames import STRING, to_pandas
from recsys.log import Events, Log
from recsys.metrics.measure import SET_COLUMNS, Measures
from recsys.metrics.own import OwnMetric
from recsys.pipeline.resources import CORES
from recsys.pipeline.stage import Result, stage, table_page
from recsys.pipeline.stages.backtest import Backtest, Measurements
from recsys.pipeline.stages.plan import ContextRef
from recsys.ranking.layouts import TOP
from recsys.report import markdown
from recsys.store.tables import Table
from recsys.store.views import with_hits
from recsys.text import percent

_METRICS = ("ndcg", "hit_ratio", "recall")
_NONE = "There are no archetypes: too few test users had differing likes before the contexts."


class ArchetypeTables(Result):
    """Each archetype has a size, its likes, its metrics and a typical member's pages."""

    archetypes: Table
    archetype_likes: Table | None = None
    archetype_metrics: Table | None = None
    archetype_pages: Table | None = None

    def artifact(self) -> str:
        if (sizes := self.archetypes.frame()).empty:
            return markdown.page("Archetypes", notes=[_NONE])
        shown = sizes.drop(columns="name").assign(share=sizes.share.map(percent))
        return table_page("Groups of users with like tastes", shown)


@stage("archetypes", "find the archetypes")
def archetypes(
    contexts: list[ContextRef],
    backtest: Backtest,
    options: Archetypes,
    metric: str,
    own: list[OwnMetric],
) -> ArchetypeTables:
    with CORES:
        log, training = _training(contexts)
        tested = (one for one in backtest.truths if one.context in training)
        users = {str(one.context): one.users.frame().user_id for one in tested}
        found = None if log.anonymous else find_archetypes(log, training, users, options)
    if found is None or found.sizes().empty:
        nobody = pd.DataFrame(columns=["archetype", "users", "name", "share"])
        return ArchetypeTables(archetypes=Table(nobody))
    names = list(dict.fromkeys([metric, *_METRICS]))
    return ArchetypeTables(
        archetypes=Table(found.sizes()),
        archetype_likes=Table(found.likes),
        archetype_metrics=Table(_metrics(found, backtest.measurements, names, own)),
        archetype_pages=Table(_pages(found.typical(), backtest, log.items)),
    )


def _training(contexts: list[ContextRef]) -> tuple[Log, dict[str, Events]]:
    """One fold's training events are another's truth, so of folds only the last is used."""
    last = contexts[-1]
    if last.cut.pivot is None:
        past = last.load().past
        return past, {last.name: past.events}
    log = last.log.load()
    ends = {one.name: log.events.count_before(one.cut.pivot or 0) for one in contexts}
    return log, {name: log.events[:end] for name, end in ends.items()}


def _metrics(
    found: Membership, measurements: list[Measurements], names: list[str], own: list[OwnMetric]
) -> pd.DataFrame:
    tables = {(one.context, one.model): one.top for one in measurements}

    def read(context: str, model: str) -> Measures:
        table = tables[context, model]
        values = table.numbers([name for name in names if name in table.columns])
        return Measures({TOP: values}, pd.DataFrame(columns=SET_COLUMNS), {})

    return found.metrics(list(dict.fromkeys(str(one.model) for one in measurements)), read, own)


def _pages(typical: pd.DataFrame, backtest: Backtest, items: pd.DataFrame) -> pd.DataFrame:
    pages, truths = [], {one.context: one.truth for one in backtest.truths}
    for one in backtest.lists:
        if len(members := typical[typical.context == one.context]):
            theirs = pc.field("user_id").isin(list(members.user_id))
            shown = to_pandas(one.lists.arrow().filter(theirs))
            truth = to_pandas(truths[one.context].arrow().filter(theirs))
            shown = with_hits(shown, truth)
            if "request" in shown:
                latest = shown.groupby("user_id", observed=True).request.transform("max")
                shown = shown[shown.request == latest].drop(columns="request")
            names = members.set_index("user_id").archetype
            shown["user_id"] = shown.user_id.astype(STRING).map(names)
            page = as_pages(shown, str(one.model), items, "archetype")
            pages.append(page.assign(hit=shown.hit.to_numpy()))
    return pd.concat(pages)
