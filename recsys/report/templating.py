"""This module renders templates. Whatever a template prints is escaped, unless it is `Markup`."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from recsys.display.formatting import cell, figure, p_value, shorten
from recsys.display.nouns import in_own_words
from recsys.text import counted, duration, percent, printable, size

_FILTERS = (cell, counted, duration, figure, p_value, percent, shorten, size)


def render(template: str, **values: Any) -> Markup:
    page = _environment().get_template(f"{template}.html").render(values)
    return Markup(printable(page))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("recsys.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {one.__name__: one for one in _FILTERS}
    environment.filters |= {"breakable": _breakable, "say": _say, "own": _own}
    return environment


@pass_context
def _say(context: Context, text: str) -> Markup:
    """Set a sentence as `Prose.say` does. A profile has no glossary."""
    return context["prose"].say(text) if "prose" in context else escape(text)


@pass_context
def _own(context: Context, text: str) -> str:
    """Give a heading the log's own nouns, and no links."""
    return in_own_words(text, context["subject"])


def _breakable(name: str) -> Markup:
    """Let a narrow column break a name after `_` or `=`."""
    return Markup("<wbr>").join(re.split("(?<=[_=])", name))
