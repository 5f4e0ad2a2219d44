"""What a stage gives."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, PrivateAttr

from recsys.store.stages import StageRecord
from recsys.store.tables import Table


class Result(BaseModel):
    """A field that is a `Table` is stored as Parquet under its name, and any other as JSON."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)

    context: str | None = None
    model: str | None = None
    notes: list[str] = []
    """Sentences for the terminal and the report."""
    _stage: StageRecord | None = PrivateAttr(None)

    @classmethod
    def stored_as(cls, stage: StageRecord, tables: dict[str, Table]) -> Self:
        result = cls.model_validate(stage.facts | tables | {"notes": stage.notes})
        result._stage = stage
        return result

    @property
    def stage(self) -> StageRecord | None:
        """Where it is stored, if it is."""
        return self._stage

    @property
    def tables(self) -> dict[str, Table]:
        return {name: value for name, value in self if isinstance(value, Table)}

    @property
    def facts(self) -> dict[str, Any]:
        return {name: value for name, value in self if name not in (*self.tables, "notes")}

    def is_fresh(self, now: int) -> bool:
        """Whether the same arguments would still give this result at that time of the clock."""
        return True

    def enforce(self) -> None:
        """Raise if this result stops the run. It has been stored and shown by then."""
