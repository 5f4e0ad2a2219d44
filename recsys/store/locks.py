"""Locks tell who is using a workspace. A lock is released when its process ends, in any way."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from recsys.store.runs import ID
from recsys.store.workspace import Workspace


@contextmanager
def if_free(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Yield whether the lock could be had. If so, it is held for the block."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=seconds))
            free = True
        except Timeout:
            free = False
        yield free


def is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with if_free(path) as free:
        return not free


@contextmanager
def in_use(workspace: Workspace, run_id: str) -> Iterator[None]:
    """Keep any cleaning away for the block."""
    with ExitStack() as stack:
        with FileLock(workspace.locks / "clean.lock"):
            stack.enter_context(FileLock(workspace.locks / f"run-{run_id}.lock"))
        yield


@contextmanager
def if_unused(workspace: Workspace) -> Iterator[bool]:
    """Yield whether no run is in progress. None can start during the block."""
    with FileLock(workspace.locks / "clean.lock"):
        runs = {path for path in workspace.locks.glob("run-*.lock") if ID.fullmatch(path.stem[4:])}
        dead = {path for path in runs if not is_held(path)}
        for path in dead:
            path.unlink(missing_ok=True)
        yield runs == dead
