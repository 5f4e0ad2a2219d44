"""`recsys score` measures lists that were made elsewhere."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from flows.commands import flags


def score(
    lists: Annotated[
        str, Argument(metavar="LISTS", help="CSV, Parquet, JSON Lines or a TREC run.")
    ],
    truth: Annotated[str, Option(metavar="FILE", help="What the users liked: events or qrels.")],
    k: Annotated[int, Option("--k", "-k", metavar="N", help="The places that count.")] = 25,
    as_json: Annotated[bool, Option("--json", help="Print only {metric: value}.")] = False,
    train: Annotated[str | None, Option(metavar="FILE", help="The training events.")] = None,
    items: flags.Items = None,
    cutoff: Annotated[
        list[int] | None, Option(metavar="N", help="Also measure the first N places; repeatable.")
    ] = None,
    like_above: Annotated[
        float | None, Option(metavar="X", help="A score above this is a like.")
    ] = None,
    context: Annotated[
        str | None, Option(metavar="NAME", help="Whose lists, if the file has several contexts.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="How a file is read: lists.columns.rank=pos."),
    ] = None,
) -> None:
    """Measure lists made elsewhere, exactly as they are given."""
    import pandas as pd

    from recsys.display import terminal
    from recsys.library import score as scoring

    options: dict[str, Any] = {
        "k": k,
        "cutoffs": cutoff or [],
        "like_above": like_above,
        "context": context,
    }
    flags.apply_settings(options, settings)
    scored = scoring.score(lists, truth, train, items, options.pop("lists", None), **options)
    counts = "; ".join(f"{name}: {count:,}" for name, count in scored.counts.items())
    for line in [*scored.notes, f"At k = {options['k']}, {counts}."]:
        (terminal.err if as_json else terminal.out).print(terminal.plain(line))
    if as_json:
        print(json.dumps(scored.metrics))
    else:
        terminal.show_table(pd.DataFrame(scored.metrics.items(), columns=["metric", "value"]))
