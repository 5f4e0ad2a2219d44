"""This module reads YAML within limits of size and depth, and says plainly what is wrong."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from recsys.errors import InputError

MOST_BYTES = 1 << 20
MOST_VALUES = 100_000
MOST_DEPTH = 20


def read_options(path: Path) -> dict[str, Any]:
    """Read the keys and values of a study's file."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"{path.name} is larger than a study's limit of 1 MiB.")
    options = parse_yaml(content, path.name)
    if not isinstance(options, dict):
        raise InputError(f'{path.name} is not a study. It needs at least "source: ratings.csv".')
    return options


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML, or raise an InputError whose message starts with `origin`."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # An unquoted password that starts with * or ! is taken for an alias or a tag.
        problem = re.sub(
            r"(alias|tag|handle) ['\"].*", r"\1. Put the value in quotes", str(error.problem)
        )
        raise InputError(f"{origin}, line {line}: {problem}.{_cure(error)}") from None
    except yaml.reader.ReaderError as error:
        place = f"{origin}, near character {error.position + 1}"
        raise InputError(f"{place}: {error.reason}. Save it as plain text in UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: {error}") from None


def _cure(error: yaml.MarkedYAMLError) -> str:
    if "\\t" in str(error.problem):
        return " Indent with spaces, not tabs."
    pasted = error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or "")
    return " It holds no-break spaces: replace them with plain ones." if pasted else ""


class _Loader(yaml.SafeLoader):
    """This loader keeps `007`, `1.10` and `no` as text, and refuses a key that appears twice."""

    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]
    depth = values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, self.depth = self.peek_event().start_mark, self.depth + 1
        if self.depth > MOST_DEPTH:
            raise _problem(f"the nesting passes the limit of {MOST_DEPTH} levels", mark)
        before, node = self.values, super().compose_node(parent, index)
        # An alias counts as all that it stands for; one inside its own anchor stands for no end.
        if node is not None and node.start_mark is not mark:
            self.values += vars(node).get("size", MOST_VALUES + 1)
        else:
            self.values += 1
            vars(node)["size"] = self.values - before
        if self.values > MOST_VALUES:
            raise _problem(f"the study passes the limit of {MOST_VALUES:,} values", mark)
        self.depth -= 1
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key must be plain text", key.start_mark)
            if key.value in seen:
                raise _problem(f'the key "{key.value}" appears twice', key.start_mark)
            seen.add(key.value)
        return node


for _tag, _pattern in {
    "null": r"|~|null|Null|NULL",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(0|[1-9]\d*)(\.(0|\d*[1-9])([eE][-+]?\d+)?|[eE][-+]\d+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)
