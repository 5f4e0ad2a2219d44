"""Which column plays which role, from the names that people give them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from recsys.errors import InputError

Names = tuple[str, ...]
UNUSED = "none"


def names(text: str) -> Names:
    return tuple(text.split())


def _ids(nouns: str, others: str = "") -> Names:
    forms = ("{}id", "id{}", "{}idx", "{}no", "{}number", "{}code", "{}key", "{}uuid")
    spelt = [form.format(noun) for form in forms for noun in nouns.split()]
    return (*spelt, *others.split(), *nouns.split())


# The likeliest name comes first. "*date" matches any header whose last word is "date".
USER = _ids(
    "user customer reviewer household member client visitor account profile shopper buyer viewer "
    "listener reader player subscriber person cust utilisateur usuario cliente kunde",
    "uid username kundennummer kundennr",
)
ITEM = _ids(
    "item movie product article book song track game video film content anime recipe business "
    "artist stock news produit producto artikel",
    "parentasin asin isbn isbn13 sku iid artikelnummer artikelnr",
)
SESSION = _ids("session visit basket invoice transaction", "usersession gasessionid")
SESSION += _ids("order cart")[:-2]
TIME = names(
    "timestamp unixreviewtime eventtimestamp eventtime datetime ts unixtime epoch timestampms "
    "timestamputc ratedat eventdate invoicedate orderdate date createdat *timestamp *ts time "
    "tdat when *datetime *date *at *time ratedon createdon watchedon purchasedon day dt datum "
    "fecha horodatage"
)
RATING = names(
    "rating overall stars score note grade vote eventvalue liked like clicked isclick label "
    "ratingvalue thumb thumbs thumbsup thumbup isliked bewertung *rating *score *stars"
)
CATEGORY = names(
    "maincat maincategory category department categorie itemcategory productcategory categoryname "
    "categorycode categoryid categoryl1 universe medium mediatype"
)
_NOT_EVENT_TIMES = re.compile(
    "releas|birth|signup|regist|join|publi|expir|updat|modif|collect|play(ing)?time|watchtime"
    "|dwell|avail|ship|deliver|export|(?<!down)load"
)
_NOT_OWN_SCORES = re.compile(
    "av(era)?g|mean|imdb|predict|count|num|total|age|content|fraud|risk|credit|loyal|churn|helpful"
    "|sentiment|popular|propensity|model|mpaa"
)


def plain(header: str) -> str:
    """A header without case, accents, punctuation or RecBole's type: `User-ID` is `userid`."""
    return "".join(_words(header))


def _words(header: str) -> list[str]:
    bare = re.sub(r":(token|float)(_seq)?$", "", header.strip())
    bare = "".join(c for c in unicodedata.normalize("NFKD", bare) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).casefold())


@lru_cache(maxsize=2**16)
def _gist(header: str) -> tuple[str, str]:
    """A header and its last word, without a closing remark such as "(UTC)"."""
    words = _words(re.sub(r"[(\[].*[)\]]\s*\*?$", "", header[:200]))
    return "".join(words), "".join(words[-1:])


def _matches(name: str, header: str) -> bool:
    whole, last = _gist(header)
    if not name.startswith("*"):
        return whole == name
    others = _NOT_EVENT_TIMES if name in TIME else _NOT_OWN_SCORES
    return last == name[1:] and not others.search(whole)


@dataclass(frozen=True)
class Wanted:
    """The columns to take from a table."""

    required: Mapping[str, Names]
    """Each role's usual names, in the form that `plain` gives."""
    optional: Mapping[str, Names] = field(default_factory=dict)
    named: Mapping[str, str] = field(default_factory=dict)
    """Headers that the user gave for some roles. They come before the usual names."""
    rest: bool = False
    """Also take every other column, under its own header."""
    instead: Mapping[str, str] = field(default_factory=dict)
    """For a required role, an optional one that makes up for it."""
    option: str = "source.columns"
    """Where the user can name a column."""

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each role that the header has."""
        roles = {**self.required, **self.optional}
        found: dict[str, int] = {}
        for role, name in self.named.items():
            places = [at for at, cell in enumerate(header) if cell.strip() == name]
            places += [at for at, cell in enumerate(header) if plain(cell) == plain(name) != ""]
            if role in roles and places:
                found[role] = places[0]
        for role, known in roles.items():
            if role not in found and self.named.get(role) != UNUSED:
                # A filter reads a column without using it up.
                taken = {at for other, at in found.items() if roles[other]}
                free = [at for at in range(len(header)) if at not in taken]
                usual = (at for name in known for at in free if _matches(name, header[at]))
                if (place := next(usual, None)) is not None:
                    found[role] = place
        return found

    def fits(self, header: Sequence[str]) -> bool:
        return not self._lacking(self.find(header))

    def _lacking(self, found: Mapping[str, int]) -> list[str]:
        return [role for role in self.required if not {role, self.instead.get(role)} & {*found}]

    def choose(self, header: Sequence[str], file: str) -> dict[str, int]:
        """The position of each column to take, or an error that lists the columns found."""
        found = self.find(header)
        if lacking := self._lacking(found):
            raise self.missing(lacking[0], header, file)
        for role, at in found.items():
            if [cell.strip() for cell in header].count(header[at].strip()) > 1:
                raise InputError(
                    f'{file}: two columns are called "{header[at]}", so either could be the '
                    f"{role}. Rename or remove one."
                )
        if self.rest:
            taken, roles = set(found.values()), {*self.required, *self.optional}
            for at, cell in enumerate(header):
                if at not in taken and cell.strip() and cell.strip() not in roles:
                    found.setdefault(cell.strip(), at)
        return found

    def missing(self, role: str, header: Sequence[str], file: str) -> InputError:
        listed = ", ".join(f'"{cell[:40]}"' for cell in header[:40]) or "none"
        if role in self.named:
            option = f"{self.option}.{role}" if role.isidentifier() else "source.where"
            return InputError(
                f'{file}: there is no column "{self.named[role]}", which {option} names. '
                f"Columns found: {listed}."
            )
        return InputError(
            f"{file}: no column is recognised as {role}. Columns found: {listed}. "
            f"Name it in {self.option}.{role} or, if the file has no header, list its columns in "
            "source.header. If they are run together, set source.delimiter."
        )
