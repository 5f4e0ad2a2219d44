"""The `recsys` command starts here, and lists its subcommands."""

import ctypes
import os
import platform
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from flows.commands import personalize
from recsys.errors import RecsysError

COMMANDS = (
    "demo",
    "evaluate",
    "profile",
    "score",
    "split",
    "recommend",
    "experiment",
    "scrape",
    "serve",
    "runs",
    "show",
    "explain",
    "clean",
    "erase",
)
"""Each is a function in the module of the same name. `--help` lists them in this order."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MIB = 2**20

app = typer.Typer(
    help="Tell whether a recommender is worth shipping.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"flows.commands.{name}"), name))
app.add_typer(personalize.app, name="personalize")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # No other option should wait for this import.

        typer.echo(f"recsys {version('recsys-backtest')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that come before a command's name."""


def main() -> None:
    """Run the command, and turn an expected error into a message and an exit status."""
    _reuse_memory()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An ASCII locale has no accents.
    try:
        app()
    except RecsysError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except MemoryError:
        _fail("The machine ran out of memory.", 1)


def _fail(message: str, status: int) -> None:
    from recsys.display import terminal

    terminal.err.print(terminal.plain(message), style="red")
    sys.exit(status)


def _reuse_memory() -> None:
    """Let the memory that one task frees serve the next, which runs on another thread.

    glibc keeps a pool for each thread, and Arrow one more, which adds a third to the peak. It also
    gives each large array back to the system, and fresh pages take longer than most work on them.
    Call this before any thread or library starts.
    """
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        arenas, mallopt = os.environ.setdefault("MALLOC_ARENA_MAX", "1"), ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, int(arenas))
        mallopt(_M_TRIM_THRESHOLD, 512 * _MIB)
        for largest_kept in (32 * _MIB, 128 * _MIB):  # Older versions refuse the second.
            mallopt(_M_MMAP_THRESHOLD, largest_kept)
