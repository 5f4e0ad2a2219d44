"""`recsys demo` evaluates a simulated community."""

from pathlib import Path

from flows.commands import flags
from flows.commands.evaluate import run_evaluation

STUDY = """title: A simulated community
source: {events: ., stale_after_days: 0}
production: {path: production.parquet, control: recent_popularity, start: 2024-09-09, days: 56}
"""


def demo(
    out: flags.Out = flags.DEFAULT_OUT,
    models: flags.Models = None,
    surface: flags.Surface = None,
    settings: flags.Settings = None,
    verbose: flags.Verbose = False,
) -> None:
    """Evaluate a simulated community of five media, offline."""
    from recsys.display import terminal

    terminal.say("This community is simulated: its numbers say nothing about real people.", "bold")
    settings = flags.with_surface(settings, surface)
    run_evaluation(
        lambda: flags.study_from(str(demo_study(out)), models=models, settings=settings),
        out,
        verbose,
    )


def demo_study(out: Path) -> Path:
    """Simulate the community into the workspace, and return its study file."""
    from recsys.simulator import simulate
    from recsys.store.files import write_text
    from recsys.store.workspace import Workspace, claim

    folder = claim(Workspace.create(out).root / "demo")
    simulate(folder)
    write_text(folder / "study.yaml", STUDY)
    return folder / "study.yaml"
