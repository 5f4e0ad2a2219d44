"""`recsys erase` removes a person from a workspace and from a scraped folder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.errors import InputError


def erase(
    user: Annotated[str, Argument(metavar="USER", help="The id, as the log writes it.")],
    out: flags.Out = flags.DEFAULT_OUT,
    scraped: Annotated[
        Path | None, Option(metavar="DIR", help="Also erase them from this scraped folder.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Erase a person from a workspace, and name what is out of reach. Metrics stay."""
    from recsys.display import terminal
    from recsys.erasure import Person, erase_member, erase_person, out_of_reach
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
        for line in erase_person(workspace, Person(user), dry_run):
            terminal.say(f"  {line}")
    terminal.say("Out of reach:", "bold")
    if workspace:
        for line in out_of_reach(workspace, Person(user), scraped):
            terminal.say(f"  {line}")
    else:
        terminal.say("  Any workspace that has read the folder. Name it with --out.")
