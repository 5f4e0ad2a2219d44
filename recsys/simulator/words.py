"""The community's genres, titles, descriptions and critics are made from these words."""

import numpy as np

SUBJECTS = {
    "Action": ["a heist that goes wrong", "a chase across three borders", "a last mission"],
    "Comedy": ["a disastrous wedding", "rival neighbours", "an office in revolt"],
    "Drama": ["a family reunion", "a village in decline", "an old friendship"],
    "Romance": ["a summer love", "letters never sent", "a second chance"],
    "Crime": ["an unsolved murder", "a corrupt port", "a detective's last case"],
    "Horror": ["a haunted farm", "a cult in the hills", "a night without end"],
    "Science fiction": ["a colony ship", "a machine that dreams", "first contact"],
    "Fantasy": ["a stolen crown", "the last dragon", "a school of sorcery"],
    "History": ["a fallen empire", "a long siege", "a forgotten revolution"],
    "Animation": ["a talking fox", "a flying town", "a toy that runs away"],
    "Strategy": ["trade routes and treaties", "building a city", "armies on a map"],
    "Puzzle": ["locked rooms", "mirrors and light", "shifting mazes"],
    "Rock": ["loud guitars", "life on the road", "garage anthems"],
    "Pop": ["bright choruses", "dancing all night", "first heartbreak"],
    "Hip hop": ["street chronicles", "dusty samples", "rhymes and rivalry"],
    "Electronic": ["analogue synthesisers", "warehouse nights", "slow pulses"],
    "Jazz": ["late improvisations", "a smoky trio", "brass and swing"],
    "Classical": ["a string quartet", "piano nocturnes", "a choir at dawn"],
}
GENRES = list(SUBJECTS)
_STORIES = GENRES[: GENRES.index("Strategy")]
MEDIA = {
    "film": _STORIES,
    "series": _STORIES,
    "game": ["Action", "Horror", "Science fiction", "Fantasy", "Strategy", "Puzzle"],
    "book": ["Drama", "Romance", "Crime", "Horror", "Science fiction", "Fantasy", "History"],
    "music": GENRES[GENRES.index("Rock") :],
}
MOODS = [
    ("dark", "sunny"),
    ("slow", "frantic"),
    ("spare", "lavish"),
    ("classic", "daring"),
    ("tender", "savage"),
    ("earnest", "playful"),
]
"""Each pair names the two ends of one axis of style."""

_FORMS = {"film": "film", "series": "series", "game": "game", "book": "novel", "music": "album"}
_ADJECTIVES = """Silent Broken Golden Hollow Distant Burning Frozen Hidden Crimson Endless Pale Wild
Last Electric Sunken Bitter Velvet Restless Northern Paper Iron Glass Midnight Wandering Quiet
Borrowed Crooked Silver Forgotten Blue Salt Narrow Secret Painted Fading Second Lonely Bright"""
_NOUNS = """Harbour Garden Signal Kingdom River Mirror Orchard Frontier Lantern Engine Island Winter
Tower Promise Circus Meridian Tide Archive Summer Compass Valley Parade Station Echo Citadel Road
Horizon Carnival Bridge Forest Machine Letter Desert Comet Theatre Voyage Market Storm Avenue"""
_ENDINGS = ["", "", " at Dawn", " of Ash", " by the Sea", " in the Rain", " of Stars", " Below"]
_NUMERALS = np.array(["", " II", " III", " IV"])
_VERDICTS = [
    ["A chore from start to end.", "I gave up halfway.", "Nothing here works."],
    ["A good idea, thinly spread.", "Careful and a little dull.", "It left me cold."],
    ["Uneven, but worth the time.", "Better than I expected.", "Solid work with real charm."],
    ["I have thought of little else since.", "A marvel.", "The best of its year."],
]


def titles(saga: np.ndarray, episode: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each saga a title of its own, and number its sequels."""
    adjectives, nouns = np.array(_ADJECTIVES.split()), np.array(_NOUNS.split())
    shape = (len(adjectives), len(nouns), len(_ENDINGS))
    drawn = rng.choice(np.prod(shape), len(saga), replace=False)[saga]
    adjective, noun, ending = np.unravel_index(drawn, shape)
    stem = np.where(ending == 0, "The ", "") + adjectives[adjective] + " " + nouns[noun]
    return stem + np.array(_ENDINGS)[ending] + _NUMERALS[episode]


def descriptions(
    medium: np.ndarray, genre: np.ndarray, style: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Say each item's two strongest moods and its subject, so that text predicts taste."""
    axes = np.argsort(-np.abs(style), axis=1, kind="stable")[:, :2]
    moods = np.array(MOODS)[axes, (np.take_along_axis(style, axes, axis=1) > 0).astype(int)]
    form = np.array([_FORMS[name] for name in MEDIA])[medium]
    subject = np.array(list(SUBJECTS.values()))[genre, rng.integers(3, size=len(genre))]
    opening = np.strings.capitalize(moods[:, 0]) + ", " + moods[:, 1]
    return opening + " " + form + " about " + subject + "."


def critics(rating: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a sentence that agrees with each score."""
    return np.array(_VERDICTS)[np.digitize(rating, [4, 6, 9]), rng.integers(3, size=len(rating))]
