"""Templates to HTML. Whatever a template prints is escaped, unless it is `Markup`."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recsys.report import text

_FILTERS = ("cell", "counted", "duration", "figure", "p_value", "percent", "shorten")


def render(template: str, **values: Any) -> Markup:
    page = _environment().get_template(f"{template}.html").render(values)
    return Markup(text.printable(page))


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
    environment.filters |= {name: getattr(text, name) for name in _FILTERS}
    return environment
