"""A stand-in for SensCritique on loopback: a GraphQL schema, invented members, and mishaps."""

import json
import threading
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from graphql import GraphQLError, build_schema, execute_sync, parse, validate

SCHEMA = build_schema("""
    enum ProductAction { DONE RATING WISH }
    enum CollectionSort { LAST_ACTION_DESC }
    type Query { user(username: String): User  product(id: Int!): Product }
    type User {
      id: Int
      username: String
      settings: Settings
      collection(action: ProductAction, universe: String, order: CollectionSort,
                 limit: Int, offset: Int): Collection
      scouts(limit: Int, offset: Int): [User]
      followers(limit: Int, offset: Int): [User]
    }
    type Settings { privacyProfile: Boolean }
    type Collection { total: Int  products: [Product] }
    type Product {
      id: Int  title: String  originalTitle: String  universe: Int  rating: Float
      yearOfProduction: Int  dateRelease: String  genresInfos: [Genre]
      otherUserInfos(username: String): UserInfos
    }
    type Genre { label: String }
    type UserInfos {
      rating: Int  dateDone: String  isDone: Boolean  isWished: Boolean  isReviewed: Boolean
      review: Review
    }
    type Review { id: Int  bodyText: String }
""")
PARIS_MIDNIGHT = "2021-07-14T22:00:00.000Z"
LARGEST_PAGE = 18
SERIES = {"universe": 4}


@dataclass
class Member:
    """`entries` maps a product to the member's data on it, the latest action last."""

    id: int
    private: bool = False
    entries: dict = field(default_factory=dict)
    scouts: list = field(default_factory=list)

    def score(self, product, rating=8, date=PARIS_MIDNIGHT, text=None):
        review = {"id": product, "bodyText": text} if text else None
        self._act(product, rating=rating, dateDone=date, isDone=True, review=review)

    def wish(self, product):
        self._act(product, isWished=True)

    def _act(self, product, **infos):
        self.entries.pop(product, None)
        flags = {"isDone": False, "isWished": False, "isReviewed": bool(infos.get("review"))}
        self.entries[product] = flags | infos


@dataclass
class Reply:
    """With no status, the connection is dropped."""

    status: int | None = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class Site:
    """`mishap(request, reply)` may edit a reply's body, or return another reply."""

    def __init__(self):
        self.members, self.products, self.requests, self.agents = {}, {}, [], set()
        self.null_products, self.null_infos, self.refused_fields = set(), set(), set()
        self.uncounted = 0
        self.mishap = lambda request, reply: None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.site = self
        self.url = f"http://127.0.0.1:{self.server.server_port}/"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def join(self, name, scored=(), **fields):
        known = [member.id for member in self.members.values()]
        member = self.members[name] = Member(max(known, default=0) + 1, **fields)
        for product in scored:
            member.score(product)
        return member

    def offsets(self, name, action="DONE"):
        """The pages of a collection that were asked for."""
        wanted = {"username": name, "action": action}.items()
        return [request["offset"] for request in self.requests if wanted <= request.items()]

    def answer(self, query, variables):
        self.requests.append(variables)
        document, errors = _checked(query)
        errors = errors + [
            GraphQLError(f'Cannot query field "{name}" on type "User".')
            for name in self.refused_fields
            if f"{name}(" in query
        ]
        if errors:
            return Reply(400, {"errors": [error.formatted for error in errors]})
        root = {"user": self._user, "product": self._product}
        result = execute_sync(SCHEMA, document, root, variable_values=variables)
        reply = Reply(200 if result.data else 400, result.formatted)
        return self.mishap(variables, reply) or reply

    def _user(self, _, username):
        name = next((name for name in self.members if name.lower() == username.lower()), None)
        if name is None:
            return None
        member = self.members[name]
        followers = [other for other, them in self.members.items() if name in them.scouts]
        return {
            "id": member.id,
            "username": name,
            "settings": {"privacyProfile": member.private},
            "collection": lambda _, **arguments: self._collection(member, **arguments),
            "scouts": _names(member.scouts),
            "followers": _names(followers),
        }

    def _collection(self, member, action, limit, offset, order=None):
        ids = [id for id, infos in member.entries.items() if self._lists(action, id, infos)]
        page = _page(ids[::-1] if order else sorted(ids), limit, offset)
        products = [None if id in self.null_products else self._product(None, id) for id in page]
        return {"total": len(ids) + self.uncounted, "products": products} if ids else {"total": 0}

    def _lists(self, action, id, infos):
        is_scored = infos.get("rating") is not None
        is_series = SERIES.items() <= self.products.get(id, {}).items()
        is_done = infos["isDone"] and not (is_series and is_scored)
        return {"DONE": is_done, "RATING": is_scored, "WISH": infos["isWished"]}[action]

    def _product(self, _, id):
        def infos(_, username):
            member = next(m for n, m in self.members.items() if n.lower() == username.lower())
            return None if id in self.null_infos else member.entries.get(id)

        return {
            "id": id,
            "title": f"Œuvre {id}",
            "universe": 1,
            "rating": 6.4,
            "yearOfProduction": 2019,
            "dateRelease": "2019-03-06",
            "genresInfos": [{"label": "Drame"}],
            "otherUserInfos": infos,
        } | self.products.get(id, {})


@cache
def _checked(query):
    document = parse(query)
    return document, validate(SCHEMA, document)


def _page(rows, limit, offset):
    return rows[offset : offset + min(limit, LARGEST_PAGE)]


def _names(names):
    return lambda _, limit, offset: [{"username": name} for name in _page(names, limit, offset)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.site.agents.add(self.headers["User-Agent"])
        reply = self.server.site.answer(request["query"], request["variables"])
        if reply.status is None:
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
