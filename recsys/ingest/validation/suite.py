"""This module alone calls Great Expectations, in memory and offline."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic.alias_generators import to_snake

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ingest.validation.expectations import Expectation

_ONE_CONTEXT = threading.Lock()
"""Great Expectations keeps the current context in a global."""


@dataclass(frozen=True)
class ExpectationResult:
    """A result says whether a check passed, and what it observed in words for the user."""

    success: bool
    observed: str


def load() -> Any:
    """Import Great Expectations. That takes seconds, so call this early, where a core is idle."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations

    return great_expectations


def run_suites(
    frames: Mapping[str, pd.DataFrame], checks: Sequence[tuple[Expectation, dict[str, Any]]]
) -> list[ExpectationResult]:
    """Run one suite for each table. Each check comes with its arguments; outcomes are in order."""
    gx, outcomes = load(), {}
    with _ONE_CONTEXT:
        source = _context().data_sources.add_pandas("log")
        for table, frame in frames.items():
            built = [_build(at, *each) for at, each in enumerate(checks) if each[0].table == table]
            whole = source.add_dataframe_asset(table).add_batch_definition_whole_dataframe(table)
            suite = gx.ExpectationSuite(table, expectations=built)
            validated = whole.get_batch({"dataframe": frame}).validate(suite, result_format="BASIC")
            for result in validated.results:
                at = result.expectation_config.meta["at"]
                outcomes[at] = _outcome(result, checks[at][0])
    return [outcomes[at] for at in range(len(checks))]


def _context() -> Any:
    from great_expectations import get_context
    from great_expectations.data_context.types import base
    from great_expectations.execution_engine import pandas_execution_engine

    # Under this size it hashes every row for a fingerprint, which takes longer than the checks.
    pandas_execution_engine.HASH_THRESHOLD = 0
    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    return get_context(project_config=config, mode="ephemeral")


def _build(at: int, check: Expectation, arguments: dict[str, Any]) -> Any:
    """Make the library's own check, which carries its position `at` into its result."""
    from great_expectations import expectations

    known = {
        to_snake(name).removeprefix("expect_"): getattr(expectations, name)
        for name in dir(expectations)
        if name.startswith(("ExpectColumn", "ExpectTable", "ExpectCompound", "ExpectMulticolumn"))
    }
    if check.expect not in known:
        cure = nearest(check.expect, list(known))
        raise InputError(f'expectations: unknown check "{check.expect}". {cure}')
    try:
        return known[check.expect](**arguments, meta={"at": at})
    except (ValueError, TypeError) as error:
        cause = " ".join(str(error).partition("\n")[2].split()) or error
        raise InputError(f"expectations: {check.expect} is given wrongly: {cause}.") from None


def _outcome(result: Any, check: Expectation) -> ExpectationResult:
    """Read a result of Great Expectations, or stop if the check could not be run."""
    info = result.exception_info or {}
    for problem in (info, *info.values()):
        if hasattr(problem, "get") and problem.get("raised_exception"):
            raise InputError(
                f"expectations: {check.expect} cannot be run on {check.column or check.table}: "
                f"{problem['exception_message']}"
            )
    return ExpectationResult(result.success, _observed(result.result, check.is_personal))


def _observed(found: dict[str, Any], personal: bool) -> str:
    """Say what a check found, without any value that could name a person."""
    if "unexpected_count" in found:
        count = f"{found['unexpected_count']:,} unexpected"
        first = found.get("partial_unexpected_list", [])[:3]
        examples = ", ".join(dict.fromkeys(str(value)[:60] for value in first))
        return f"{count}, such as {examples}" if examples and not personal else count
    value = found.get("observed_value")
    if isinstance(value, list):
        return f"{len(value):,} values" if personal else ", ".join(map(str, value[:20]))
    if isinstance(value, str) and personal:
        return "a value"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
