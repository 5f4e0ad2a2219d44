"""One odd product must not stop a crawl. A page of them means that the API has changed."""

from typing import Any

from pydantic import ValidationError

from recsys.senscritique.replies import Product

_OPINION = "otherUserInfos"


def mend_products(data: dict[str, Any]) -> list[str]:
    """Null what cannot be read in a collection's reply, and say what that was."""
    try:
        products = data["user"]["collection"]["products"]
        faults = {at: _faults(product) for at, product in enumerate(products) if product}
    except (KeyError, TypeError):
        return []
    if len(faults) > 1 and all(faults.values()):
        return []
    said = []
    for at, fields in faults.items():
        for field in fields:
            _null(products, at, field)
            outcome = "counts as unknown" if products[at] else "its entry is passed over"
            said.append(f"a product's {'.'.join(field) or 'shape'} is unreadable, and {outcome}.")
    return list(dict.fromkeys(said))


def _faults(product: Any) -> list[tuple[str, ...]]:
    """The fields of the product, and of the member's data on it, that cannot be read."""
    try:
        Product.model_validate(product)
    except ValidationError as error:
        places = (tuple(map(str, fault["loc"])) for fault in error.errors())
        return [place[: 2 if place[:1] == (_OPINION,) else 1] for place in places]
    return []


def _null(products: list[Any], at: int, field: tuple[str, ...]) -> None:
    # Without its score, a dislike would be read as a like.
    if not products[at] or field in ((), ("id",), (_OPINION,), (_OPINION, "rating")):
        products[at] = None
    else:
        holder = products[at][_OPINION] if len(field) == 2 else products[at]
        holder[field[-1]] = None
