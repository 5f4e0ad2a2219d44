"""This module renders templates. Whatever a template prints is escaped, unless it is `Markup`."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from recsys.display.formatting import cell, figure, p_value, shorten
from recsys.display.sentences import concentration
from recsys.text import counted, duration, percent, printable, size

_FILTERS = (cell, concentration, counted, duration, figure, p_value, percent, shorten, size)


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
    environment.filters |= {"breakable": _breakable, "quiet": _quiet}
    return environment


def _breakable(name: str) -> Markup:
    """Let a narrow column break a name after `_` or `=`."""
    return Markup("<wbr>").join(re.split("(?<=[_=])", name))


def _quiet(sentence: str) -> Markup:
    """Set the statistics that end a sentence in smaller type."""
    found = re.fullmatch(r"(.*) (\([^()]*\))\.", sentence, re.DOTALL)
    return Markup("{} <small>{}</small>.").format(*found.groups()) if found else escape(sentence)
