"""This module holds the usual names of columns and of event types, and matches text with them.

Names are compared once normalized, which drops case, accents and punctuation: the header `User-ID`
is the name `userid`. A name such as `*date` matches any header whose last word is "date", and
`qty*` any whose first word is "qty".
"""

import re
import unicodedata
from functools import lru_cache

from recsys.log import Kind

Names = tuple[str, ...]
INSIDE = "[]."
"""This joins the name of a list of records to that of a field, as in `items[].price`."""


def names(text: str) -> Names:
    return tuple(text.split())


def ids(nouns: str) -> Names:
    """Give the names of the ids of some nouns, such as `userid` and `userno` for "user"."""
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
# Beside Olist's customer_unique_id, the customer_id is a new one for each order.
USER = ("customeruniqueid", *ids(PEOPLE), *names(f"uid username kundennummer kundennr {PEOPLE}"))
ITEM = ids(_THINGS) + names(
    f"parentasin asin isbn isbn13 sku iid artikelnummer artikelnr {_THINGS} aid"
)
TIME = names(
    "timestamp unixreviewtime eventtimestamp eventtime datetime ts unixtime epoch timestampms "
    "timestamputc ratedat eventdate invoicedate orderdate date createdat *timestamp *ts time "
    "tdat when *datetime *date *at *time ratedon createdon watchedon purchasedon day dt datum "
    "fecha horodatage datecreated transactiondt"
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
ORDERS = "basket invoice transaction order cart"
PLACEHOLDER_ID = (
    r"(?i)^[(<\[]?(nan|na|#?n/a|null|none|nil|undefined|unknown|guest|anonymous|not[ _]?set|-1|-"
    r"|0[0-]*)[)>\]]?$"
)
"""This matches ids that often stand for nobody, and may yet be a person's."""
ZERO_ID = r"^0[0-]*$"
_OTHER_SUBJECT = re.compile(
    "releas|birth|^dob$|signup|regist|join|publi|expir|updat|modif|collect|play(ing)?time|watchtime"
    "|dwell|avail|ship|deliver|export|(?<!down)load|av(era)?g|mean|imdb|predict|(?<!dis)(?<!ac)count"
    "|^num|total(rat|sco|sta)|agerating|contentrating|fraud|risk|credit|loyal|churn|helpful"
    "|sentimentscore|popular|propensity|model|mpaa|stock|inventory"
)
"""These words show that a time, a score or a quantity is not the event's own."""
_CONTAINERS = re.compile(
    r"(?i)^(((event_?)?(properties|props|params|data)|payload|attributes|details?|meta(data)?|body"
    r"|context|ecommerce)\.)+(?=\w{3})"
)
"""These records say nothing of their fields, so `properties.product_id` is `product_id`."""


def normalize(header: str) -> str:
    """Normalize a header: drop its case, accents, punctuation and RecBole's type."""
    return "".join(_split(header))


def without_type(header: str) -> str:
    """Drop the type that RecBole puts after a header, as in `age:token`."""
    return re.sub(r"(?i):(token|float)([_ ]seq)?$", "", header)


def _split(header: str) -> list[str]:
    bare = without_type(header.strip())
    bare = "".join(c for c in unicodedata.normalize("NFKD", bare) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).casefold())


@lru_cache(maxsize=2**16)
def words(header: str) -> Names:
    """Split a header into words, without a closing remark such as "(UTC)" or what holds it."""
    own = _CONTAINERS.sub("", header.rpartition(INSIDE)[2][:200])
    return tuple(_split(re.sub(r"[(\[].*[)\]]\s*\*?$", "", own)))


def has_other_subject(header: str) -> bool:
    """Tell whether a header, such as `avg_rating`, is about something other than the event."""
    return bool(_OTHER_SUBJECT.search("".join(words(header))))


def matching_names(header: str) -> Names:
    """Give the names that match a header: all of it, its last word or two, and its first word."""
    whole = "".join(parts := words(header))
    if has_other_subject(header):
        return (whole,)
    return whole, "*" + "".join(parts[-1:]), "*" + "".join(parts[-2:]), "".join(parts[:1]) + "*"


IGNORED, UNTYPED, ACTION = -1, -2, -3
"""A type of event can mean one of these in place of a `Kind`.

An untyped event or an action, such as a play, gets its kind later, from whether it has a score.
"""
_TYPES_BY_KIND = {
    Kind.REVIEW: "review reviewed rating rate rated score",
    Kind.CRITIC: "critic critique",
    Kind.BOOKMARK: "bookmark bookmarked wish wishlist addtowishlist watchlist addtowatchlist save",
    Kind.INTERACTION: "interaction",
    ACTION: "click clicked view viewed pageview productviewed watch watched play played listen "
    "listened stream read purchase purchased buy bought order transaction checkout cart addtocart "
    "like liked favorite favourite download install share",
}
USUAL_TYPES = {word: int(kind) for kind, words in _TYPES_BY_KIND.items() for word in words.split()}


def usual_kind(word: str) -> int | None:
    """Give the usual meaning of a normalized type of event, or of its plural."""
    return USUAL_TYPES.get(word, USUAL_TYPES.get(word.removesuffix("s")))
