"""`recsys scrape` runs the flow that collects from SensCritique."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flows.commands.flags import is_study
from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.senscritique import Scrape


def scrape(
    usernames: Annotated[
        list[str],
        Argument(metavar="USERNAME...", help="Members to start from, or one study.yaml."),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write (default data/senscritique).")
    ] = None,
    max_users: Annotated[
        int | None, Option(metavar="N", help="Follow scouts until the folder has N members.")
    ] = None,
    max_links: Annotated[
        int | None, Option(metavar="N", help="The most scouts, and followers, read for a member.")
    ] = None,
    pause: Annotated[
        float | None, Option(metavar="SECONDS", help="Between requests (default 3).")
    ] = None,
    max_wait: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop if the site asks for a longer wait.")
    ] = None,
    reread_days: Annotated[
        float | None, Option(metavar="DAYS", help="Read collections whole again after this long.")
    ] = None,
    endpoint: Annotated[
        str | None,
        Option(metavar="URL", help="The GraphQL address; or set RECSYS_SENSCRITIQUE_ENDPOINT."),
    ] = None,
) -> None:
    """Collect public profiles from SensCritique. Its API is unofficial: check the site's terms."""
    from flows.server.connection import PrefectConnection
    from recsys.display import terminal

    connection = PrefectConnection()
    options = options_from(
        usernames,
        out=out and str(out.expanduser().absolute()),
        max_users=max_users,
        max_links=max_links,
        pause=pause,
        max_wait=max_wait,
        reread_days=reread_days,
        endpoint=endpoint,
    )
    connection.open()

    from flows.scrape import scrape

    connection.run(scrape, options)
    terminal.say(f"Next: recsys evaluate {shlex.quote(options.out)}")


def options_from(usernames: list[str], **flags: Any) -> "Scrape":
    """Take the options from a study's `scrape` section or the usernames, with the flags on top."""
    from recsys.config.options import validated
    from recsys.config.yaml_text import read_options
    from recsys.senscritique import Scrape

    section, base, origin = {"usernames": usernames}, Path.cwd(), "options"
    if any(map(is_study, usernames)):
        if len(usernames) > 1:
            raise InputError("Give either usernames or one study file.")
        path = Path(usernames[0])
        section = read_options(path).get("scrape", "")
        base, origin = path.resolve().parent, path.name
    if not isinstance(section, dict):
        raise InputError(f'{origin} needs a section such as "scrape: {{usernames: [ada]}}".')
    given = {name: value for name, value in flags.items() if value is not None}
    return validated(Scrape, section | given, origin, base)
