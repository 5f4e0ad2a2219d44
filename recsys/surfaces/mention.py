"""A list of runs names their surfaces, and must not wait for the import of any of them."""

from recsys.surfaces import DEFAULT_SURFACE


def surface_suffix(name: str | None) -> str:
    """Give words such as ", on basket" to follow a result. The default surface goes unsaid."""
    return "" if name in (None, DEFAULT_SURFACE) else f", on {name}"
