"""`recsys serve` starts Prefect's server and UI, and runs a study on its schedule."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows.commands import flags
from recsys.store.workspace import Workspace

if TYPE_CHECKING:
    from flows.server.connection import LocalServer


def serve(
    study_file: Annotated[
        Path | None, Argument(metavar="[STUDY.YAML]", help="With none, the demo is served.")
    ] = None,
    out: flags.Out = flags.DEFAULT_OUT,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0: any free one.")] = 4200,
    dask: flags.Dask = None,
) -> None:
    """Start Prefect's server and UI, and run the study every night. Ctrl-C stops it all."""
    from flows.commands.demo import demo_study
    from flows.server.connection import NO_ANALYTICS, LocalServer, client_settings
    from recsys.store.served import serving

    workspace, server = Workspace.create(out), LocalServer(port)
    with serving(workspace, server.address):
        server.start_lasting(workspace)
        try:
            file = (study_file or demo_study(out)).expanduser().absolute()
            for name in [name for name in os.environ if name.startswith("PREFECT_")]:
                del os.environ[name]
            os.environ.update(
                NO_ANALYTICS | client_settings(server.address, server.password),
                PREFECT_HOME=str(workspace.server),
                PREFECT_UI_URL=server.address,
                RECSYS_SERVED_STUDY=str(file),
            )
            _serve(file, workspace, server, dask)
        finally:
            server.stop(seconds=8)


def _serve(file: Path, workspace: Workspace, server: "LocalServer", dask: str | None) -> None:
    """Register the flows, and run what is scheduled. Prefect reads its settings on this import."""
    import asyncio

    from flows.server import deployments
    from flows.server.connection import check_server
    from recsys.display import terminal
    from recsys.store.served import password_file
    from recsys.study import load_study

    study = load_study(file)
    night = deployments.night_of(study, file.name)
    os.chdir(file.parent)  # Paths typed into the UI's form start where the study's own do.
    check_server(retries=3)
    runner = deployments.register(study, file, night, workspace.root, dask)
    when = f'"{night.cron}" ({night.timezone})'
    if deployments.is_paused():
        terminal.say(f"{file} will not run at {when}: its schedule is paused.", "bold")
        terminal.say("Switch it on in the UI, on the page of the deployment nightly/recsys.")
    else:
        terminal.say(f"{file} runs at {when}.")
    terminal.say(f"The password is the whole line in {password_file(workspace)}")
    terminal.say(f"Prefect UI: {server.address}", "bold")
    asyncio.run(deployments.run_until_stopped(runner, server))
