"""The questions that we ask the site. A doubtful answer is asked for again before it is used."""

from typing import Any

from recsys.senscritique.connection import SiteConnection, Unavailable
from recsys.senscritique.mending import mend_products
from recsys.senscritique.replies import (
    ChangedApi,
    Contacts,
    ProductPage,
    Profile,
    ProfilePage,
    read_user,
)

PAGE_SIZE = 30
_WHO = "id settings { privacyProfile }"
_PROFILE = f"query Profile($username: String!) {{ user(username: $username) {{ {_WHO} }} }}"
_COLLECTION = """query Collection(
  $username: String!, $action: ProductAction, $limit: Int, $offset: Int
) {
  user(username: $username) {
    id settings { privacyProfile }
    collection(action: $action, order: LAST_ACTION_DESC, limit: $limit, offset: $offset) {
      total
      products {
        id title originalTitle universe yearOfProduction dateRelease genresInfos { label }
        otherUserInfos(username: $username) {
          rating dateDone isDone isWished isReviewed review { id bodyText }
        }
      }
    }
  }
}"""
_CONTACTS = """query Contacts($username: String!, $limit: Int!, $offset: Int!) {
  user(username: $username) { members: %s(limit: $limit, offset: $offset) { username } }
}"""


class Withdrawn(Exception):
    """The profile turned private or went while its collection was being read."""


class Client:
    def __init__(self, connection: SiteConnection) -> None:
        self.connection = connection

    def profile(self, username: str) -> Profile | None:
        return read_user(Profile, self._data(_PROFILE, username=username))

    def profiles(self, usernames: list[str]) -> dict[str, Profile | None]:
        """A page's worth of profiles in one request."""
        keys = {f"u{number}": name for number, name in enumerate(usernames)}
        variables = ", ".join(f"${key}: String!" for key in keys)
        fields = " ".join(f"{key}: user(username: ${key}) {{ {_WHO} }}" for key in keys)
        data = self._data(f"query Profiles({variables}) {{ {fields} }}", **keys)
        return {name: read_user(Profile, data, key) for key, name in keys.items()}

    def page(self, username: str, action: str, offset: int) -> ProductPage:
        """Part of a collection, the latest action first."""
        page = self._page(username, action, offset)
        if not page.products and offset < page.total:
            page = self._page(username, action, offset)
        if page.products is None and offset < page.total:
            raise ChangedApi(f"user.collection.products is null, and its total is {page.total}")
        return page

    def contacts(self, username: str, relation: str, offset: int) -> list[str | None] | None:
        """Part of a member's `scouts` or `followers`, or None if the list is withheld."""
        data = self._data(_CONTACTS % relation, username=username, limit=PAGE_SIZE, offset=offset)
        user = read_user(Contacts, data)
        if user is None or user.members is None:
            return None
        return [member.username if member else None for member in user.members]

    def _page(self, username: str, action: str, offset: int) -> ProductPage:
        where = {"username": username, "action": action, "limit": PAGE_SIZE, "offset": offset}
        data = self._data(_COLLECTION, **where)
        mended = mend_products(data)
        user = read_user(ProfilePage, data)
        if user is None or not user.is_public:
            raise Withdrawn
        for line in mended:
            self.connection.say(f"{username!r}: {line}")
        return user.collection

    def _data(self, query: str, **variables: Any) -> dict[str, Any]:
        body = self.connection.post(query, variables)
        if body.get("errors"):
            body = self.connection.post(query, variables)
        if body.get("errors") and not _blank_failed_products(body):
            raise Unavailable(f"it reports {repr(body['errors'])[:300]}")
        if not isinstance(body.get("data"), dict):
            raise ChangedApi('the reply has no "data"')
        return body["data"]


def _blank_failed_products(body: dict[str, Any]) -> bool:
    """Null each product in which a field failed, lest a failed score be read as no score.

    Returns whether that accounts for every error.
    """
    try:
        for error in body["errors"]:
            if error["path"][:3] != ["user", "collection", "products"]:
                return False
            body["data"]["user"]["collection"]["products"][error["path"][3]] = None
    except (LookupError, TypeError):
        return False
    return True
