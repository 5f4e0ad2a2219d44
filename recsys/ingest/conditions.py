"""A condition of `source.where` is parsed here. Nothing in it is ever run as code."""

import re
from dataclasses import dataclass
from typing import Self

_WORD_OPERATORS = "not starts with|starts with|not in|in"
_CONDITION = re.compile(rf"(.+?)(?:(==|!=|<=|>=|<|>|=)| ({_WORD_OPERATORS}) )(.+)", re.DOTALL)
_VALUE = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]+)""")


@dataclass(frozen=True)
class Condition:
    """A condition of `source.where` compares a column with values, and is never run as code.

    For example, `Country in UK, Eire` is `Condition("Country", "in", ("UK", "Eire"))`.
    """

    column: str
    operator: str
    values: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse one condition, or raise a `ValueError` that explains the grammar."""
        found = _CONDITION.fullmatch(text.strip())
        if not found or re.search(r"^[<>=]|\s(and|or)\s.*[<>=]", found[4], re.IGNORECASE):
            raise ValueError(
                f'"{text}" is not one condition. Write a column, one of == != < <= > >= '
                f'{_WORD_OPERATORS.replace("|", ", ")}, and a value, as in "Quantity > 0"; '
                "list several conditions to require them all."
            )
        operator, value = found[2] or found[3], found[4].strip()
        values = _VALUE.findall(value.strip("[]()")) if operator.endswith("in") else [value]
        operator = "==" if operator == "=" else operator
        return cls(_unquote(found[1]), operator, tuple(map(_unquote, values)))


def _unquote(text: str) -> str:
    return text.strip().strip("\"'`")
