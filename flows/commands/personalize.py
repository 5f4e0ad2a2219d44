"""`recsys personalize` has the three commands for working with Amazon Personalize by hand."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from flows.commands import flags
from recsys.errors import InputError, RecsysError
from recsys.surfaces import surface_named

app = Typer(
    help="Amazon Personalize: export its files, print its policies, clean up after a crash.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def export(
    source: flags.Source,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    pivot: Annotated[
        str | None, Option(metavar="DATE", help="Export the events before this date.")
    ] = None,
    user_features: Annotated[
        Literal["none", "metadata", "pca"], Option(help="What users.csv says about people.")
    ] = "none",
    learn_from: Annotated[
        Literal["likes", "all"], Option(help="The events that must reach the service's minimums.")
    ] = "likes",
    candidates: Annotated[
        str | None, Option(metavar="MODEL", help="For a ranking recipe: whose items to re-rank.")
    ] = None,
    items: flags.Items = None,
    users: flags.Users = None,
    window: flags.Window = None,
    settings: flags.Settings = None,
    workspace: flags.Consulted = flags.DEFAULT_OUT,
) -> None:
    """Write the training events, items, users, schemas and batch input. Nothing is uploaded."""
    from recsys.display import terminal
    from recsys.personalize.export import cold_user_notes, datasets_of, write_datasets
    from recsys.personalize.model import MOST_RESULTS
    from recsys.personalize.questions import batches, questions_for, write_questions
    from recsys.pipeline.prepare import prepare
    from recsys.pipeline.stage import Job
    from recsys.store.workspace import Workspace

    pivots = [pivot] if pivot else None
    study = flags.study_from(source, items, users, candidates, pivots, window, None, settings)
    _refuse_to_overwrite(out)
    with Job(Workspace.if_any(workspace)) as job, terminal.progress():
        _, planned = prepare(job, study)
        if len(planned.contexts) > 1:
            names = ", ".join(one.name for one in planned.contexts)
            raise InputError(f"An export is of one context, and there are {names}. Give --pivot.")
        context, plan = planned.contexts[0].load(), planned.plan
        datasets = datasets_of(context.past, user_features, learn_from)
        questions = questions_for(context, study.models[0] if candidates else None, MOST_RESULTS)
    write_datasets(datasets, out)
    for note in cold_user_notes(context, datasets):
        terminal.say(note)
    for name, table in datasets.items():
        terminal.say(f"{out / name}.csv: {len(table):,} rows, with its schema in {name}.avsc.")
    tested = f"the {plan.window} after" if plan.window else "the context"
    for number, batch in enumerate(batches(questions.question) or [[]], 1):
        path = out / ("batch-input.json" if number == 1 else f"batch-input-{number}.json")
        write_questions(batch, path)
        terminal.say(f"{path}: {len(batch):,} test users of {tested} {context.name}.")
    if surface_named(plan.surface).in_window:
        terminal.say(
            f"The batch input asks for one list a user, which cannot react on {plan.surface}. "
            "No request is exported: they would give away each other's truth."
        )
    if learn_from == "likes":
        terminal.say('Create the solution with eventType "like" and performAutoTraining false.')


@app.command()
def policies(
    study: Annotated[
        Path | None, Argument(metavar="[STUDY]", help="Take the names from this study.")
    ] = None,
    bucket: Annotated[str | None, Option(metavar="NAME", help="The S3 bucket.")] = None,
    role_arn: Annotated[str | None, Option(metavar="ARN", help="The service's role.")] = None,
) -> None:
    """Print the IAM and bucket policies that are needed, as JSON."""
    from recsys.display import terminal
    from recsys.personalize.policies import policies
    from recsys.study import build_study, load_study

    given = {"bucket": bucket, "role_arn": role_arn}
    account = load_study(study).personalize.model_dump() if study else {}
    account |= {name: value for name, value in given.items() if value}
    options = build_study({"source": ".", "personalize": account}, Path.cwd(), "options")
    terminal.say(json.dumps(policies(options.personalize), indent=2))


@app.command()
def cleanup(
    out: flags.Out = flags.DEFAULT_OUT,
    poll_seconds: Annotated[
        float, Option(min=0.001, help="The wait between two looks at a resource.")
    ] = 5,
) -> None:
    """Delete what this workspace's crashed runs left at AWS, and nothing else."""
    from recsys.display import terminal
    from recsys.personalize.aws import Polling
    from recsys.personalize.ledger import Ledger
    from recsys.personalize.life_cycle import clean_up
    from recsys.personalize.model import Account

    ledger, failed = Ledger(out.expanduser().resolve()), False
    if not ledger.open_keys():
        terminal.say(f"Nothing to delete: {ledger.workspace} has no record of anything at AWS.")
    for sentence, wrong in clean_up(ledger, Polling(poll_seconds, Account().timeout_hours)):
        terminal.say(sentence)
        failed |= wrong
    if failed:
        raise RecsysError("Some resources are still there, and may bill. Run this again.")


def _refuse_to_overwrite(out: Path) -> None:
    """Refuse a folder that has such files, as they may be the source's own items or users."""
    tables = ("interactions", "items", "users")
    files = [out / f"{table}.{suffix}" for table in tables for suffix in ("csv", "avsc")]
    for path in (out, *files, out / "batch-input.json", *out.glob("batch-input-*.json")):
        if path.is_file():
            raise InputError(f"{path} exists, and nothing is overwritten. Name a new folder.")
