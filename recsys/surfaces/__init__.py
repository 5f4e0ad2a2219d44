"""A surface is a place where lists are shown. It decides which requests a context makes.

Each surface is the object `SURFACE` in the file of its name. Other code asks that object, and
never goes by the name. The command line reads the names here, so this file imports no surface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from recsys.surfaces.surface import Surface

SurfaceName = Literal["home", "next_item", "similar_items", "basket", "slate"]
DEFAULT_SURFACE: SurfaceName = "home"


def surface_named(name: str | None) -> "Surface":
    """Give the surface of this name, or the default one."""
    return import_module(f"{__name__}.{name or DEFAULT_SURFACE}").SURFACE


def all_surfaces() -> list["Surface"]:
    return [surface_named(name) for name in get_args(SurfaceName)]


def surface_suffix(name: str | None) -> str:
    """Give words such as ", on basket" to follow a result. The default surface goes unsaid."""
    return "" if name in (None, DEFAULT_SURFACE) else f", on {name}"
