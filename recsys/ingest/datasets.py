"""Public data sets that a study can name. Each is downloaded once, from its publisher."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DataSet:
    address: str
    files: tuple[str, ...]
    terms: str
    md5: dict[str, str] = field(default_factory=dict)
    """Known digests of its files. With none, the publisher's `.md5` file vouches for a download."""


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
