from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError, RecsysError

if TYPE_CHECKING:
    from recsys.pipeline.erasure.person import Person
    from recsys.store.workspace import Workspace


def erase(
    user: Annotated[str, Argument(metavar="USER", help="The id, as the log writes it.")],
    out: flags.Out = flags.DEFAULT_OUT,
    scraped: Annotated[
        Path | None, Option(metavar="DIR", help="Also erase them from this scraped folder.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Erase a person from a workspace, and name what is out of reach. Metrics stay."""
    from recsys.pipeline.erasure.person import Person
    from recsys.pipeline.erasure.scraped import erase_member
    from recsys.pipeline.erasure.workspace import out_of_reach
    from recsys.report import terminal
    from recsys.store.workspace import Workspace

    if not user.strip():
        raise InputError("USER is empty. Give the id as the log writes it.")
    folder_alone = scraped and out == flags.DEFAULT_OUT and not out.exists()
    workspace = None if folder_alone else Workspace.open(out)
    terminal.say("This would be done:" if dry_run else "Done:", "bold")
    if scraped:
        user, had = erase_member(scraped.expanduser(), user, dry_run)
        terminal.say(f"  Erased from {scraped}: {had}")
    if workspace:
        for line in _from_workspace(workspace, Person(user), dry_run):
            terminal.say(f"  {line}")
    terminal.say("Out of reach:", "bold")
    if workspace:
        for line in out_of_reach(workspace, Person(user), scraped):
            terminal.say(f"  {line}")
    else:
        terminal.say("  Any workspace that has read the folder. Name it with --out.")


def _from_workspace(workspace: "Workspace", person: "Person", dry_run: bool) -> list[str]:
    from flows.server.records import erase_records
    from recsys.pipeline.erasure.workspace import changes
    from recsys.store.locks import if_unused
    from recsys.store.served import served_at

    counts, database = Counter[str](), workspace.server / "prefect.db"
    with if_unused(workspace) as unused:
        if not unused or served_at(workspace):
            raise RecsysError(
                f"{workspace.root} is in use, and was left as it is. Let its runs end, stop "
                "`recsys serve`, and erase again."
            )
        for change in changes(workspace, person):
            counts[change.what] += 1
            if not dry_run:
                change.make()
        if database.exists():
            what = "Prefect's artifacts, deleted, and its other records, rewritten"
            counts[what] = erase_records(database, person, dry_run)
    lines = [f"{what}: {count:,}" for what, count in counts.items() if count]
    return lines or [f"Nothing in {workspace.root} has that id. Case and leading zeros count."]
