"""A source names each table by a location, which for the events may be a public data set.

The command line reads this module before it imports pydantic, so the module must stay light.
"""

from dataclasses import dataclass, field

LOCATION_OPTIONS = ("events", "items", "users", "links", "availability", "vectors")
"""These options of a source each take a path or a URL."""


@dataclass(frozen=True)
class DataSet:
    """A public data set is downloaded once, as `files` under its publisher's `address`."""

    address: str
    files: tuple[str, ...]
    terms: str
    md5: dict[str, str] = field(default_factory=dict)
    """These are known digests, by file. With none, the publisher's `.md5` file is trusted."""


def _movielens(name: str, md5: dict[str, str] | None = None) -> DataSet:
    return DataSet(
        "https://files.grouplens.org/datasets/movielens/",
        (f"{name}.zip",),
        "MovieLens is by GroupLens, University of Minnesota. Credit them, and ask their permission "
        "before any commercial use or redistribution. The full terms are in its README.",
        md5 or {},
    )


DATA_SETS = {
    "ml-100k": _movielens("ml-100k", {"u.data": "6e47046882bad158b0efbb84cd5cb987"}),
    "ml-latest-small": _movielens("ml-latest-small"),
    "ml-1m": _movielens("ml-1m"),
    "ml-25m": _movielens("ml-25m"),
    "movietweetings-100k": DataSet(
        "https://raw.githubusercontent.com/sidooms/MovieTweetings/master/snapshots/100K/",
        ("ratings.dat", "movies.dat"),
        "MovieTweetings is by Simon Dooms, under the MIT licence.",
        {"ratings.dat": "f5e9db01cdf9490fa13713a26183b7cf"},
    ),
}
