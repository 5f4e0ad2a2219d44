"""The names that people give columns, and how a header is matched with them."""

import re
import unicodedata
from functools import lru_cache

Names = tuple[str, ...]
INSIDE = "[]."
"""Joins the name of a list of records to that of a field: `items[].price`."""


def names(text: str) -> Names:
    return tuple(text.split())


def ids(nouns: str) -> Names:
    forms = ("{}id", "id{}", "{}idx", "{}no", "{}number", "{}code", "{}key", "{}uuid")
    return tuple(form.format(noun) for form in forms for noun in nouns.split())


PEOPLE = (
    "user customer reviewer household member client visitor account profile shopper buyer viewer "
    "listener reader player subscriber person cust utilisateur usuario cliente kunde"
)
_THINGS = (
    "item movie product article book song track game video film content anime recipe business "
    "artist stock news produit producto artikel"
)
# The likeliest name comes first. "*date" matches any header that ends in the word "date".
USER = ids(PEOPLE) + names(f"uid username kundennummer kundennr {PEOPLE}")
ITEM = ids(_THINGS) + names(
    f"parentasin asin isbn isbn13 sku iid artikelnummer artikelnr {_THINGS} aid"
)
TIME = names(
    "timestamp unixreviewtime eventtimestamp eventtime datetime ts unixtime epoch timestampms "
    "timestamputc ratedat eventdate invoicedate orderdate date createdat *timestamp *ts time "
    "tdat when *datetime *date *at *time ratedon createdon watchedon purchasedon day dt datum "
    "fecha horodatage"
)
QUANTITY = names("quantity qty quantite qte menge anzahl cantidad quantidade quantita units")
RATING = names(
    "rating overall stars score note grade vote eventvalue liked like clicked isclick label "
    "ratingvalue thumb thumbs thumbsup thumbup isliked bewertung rui ytrue *rating *score *stars"
)
CATEGORY = names(
    "maincat maincategory category department categorie itemcategory productcategory categoryname "
    "categorycode categoryid categoryl1 universe medium mediatype"
)
TITLE = names(
    "title movietitle booktitle itemname productname producttitle titre itemtitle moviename "
    "trackname songname gamename"
)
NOT_THE_EVENTS = re.compile(
    "releas|birth|^dob$|signup|regist|join|publi|expir|updat|modif|collect|play(ing)?time|watchtime"
    "|dwell|avail|ship|deliver|export|(?<!down)load|av(era)?g|mean|imdb|predict|(?<!dis)(?<!ac)count"
    "|^num|total(rat|sco|sta)|agerating|contentrating|fraud|risk|credit|loyal|churn|helpful"
    "|sentimentscore|popular|propensity|model|mpaa|stock|inventory"
)
"""Marks a time, a score or a quantity as that of something else, such as `avg_rating`."""


def plain(header: str) -> str:
    """A header without case, accents, punctuation or RecBole's type: `User-ID` is `userid`."""
    return "".join(_split(header))


def without_type(header: str) -> str:
    """RecBole writes `age:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", header)


def _split(header: str) -> list[str]:
    bare = without_type(header.strip())
    bare = "".join(c for c in unicodedata.normalize("NFKD", bare) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).casefold())


@lru_cache(maxsize=2**16)
def words(header: str) -> Names:
    """Without a closing remark such as "(UTC)", or the name of the list that it is in."""
    return tuple(_split(re.sub(r"[(\[].*[)\]]\s*\*?$", "", header.rpartition(INSIDE)[2][:200])))


def answers_to(header: str) -> Names:
    """The names that match a header: the whole of it, its last word or two, and its first."""
    whole = "".join(parts := words(header))
    if NOT_THE_EVENTS.search(whole):
        return (whole,)
    return whole, "*" + "".join(parts[-1:]), "*" + "".join(parts[-2:]), "".join(parts[:1]) + "*"
