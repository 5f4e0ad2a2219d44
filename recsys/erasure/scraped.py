"""A member is erased from a folder of `recsys scrape`, and is never collected again."""

from pathlib import Path

from recsys.errors import InputError
from recsys.senscritique.export import export
from recsys.senscritique.state import is_scraped, open_state


def erase_member(folder: Path, name: str, dry_run: bool) -> tuple[str, str]:
    """Return the name as the folder's tables spell it, and what the folder had of them."""
    if not is_scraped(folder):
        raise InputError(f"--scraped {folder}: this is not a folder that `recsys scrape` wrote.")
    with open_state(folder) as state:
        spelt = state.value(
            "SELECT name FROM members WHERE name = ?1 UNION ALL SELECT scout FROM links "
            "WHERE scout = ?1 UNION ALL SELECT follower FROM links WHERE follower = ?1",
            name,
        )
        entries = state.value("SELECT count(*) FROM entries WHERE name = ?", spelt)
        links = state.value("SELECT count(*) FROM links WHERE follower = ?1 OR scout = ?1", name)
        if not dry_run:
            state.erase(name)
            export(state, folder)
    return spelt or name, f"{entries:,} entries and {links:,} links, never to be collected again"
