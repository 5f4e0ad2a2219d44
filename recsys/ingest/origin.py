"""A source's origin tells which log it is, from one night to the next."""

import os
import re
from urllib.parse import parse_qsl

from recsys.ingest.source import Source
from recsys.store.keys import digest

_SIGNING = re.compile(
    r"x-(amz|goog)-.*|.*(token|key|key-?pair-?id|access(key)?id|secret|password|sig|signature)"
    r"|auth|policy|exp|expires|hmac|nonce"
    r"|s[eiprstv]|s(ip|pr|rt|dd)|sk([estv]|oid|tid)",  # Azure's shared access signatures
    re.IGNORECASE,
)


def origin(source: Source) -> str:
    """Return a digest that tells which log a source is, from one night to the next.

    The digest follows a URL's query and a query's database, but not their credentials. Not all
    credentials can be recognised, so it is recorded only with the workspace's key.
    """
    place = source.events or os.environ.get(source.database_env, "")
    if "://" not in place:
        return digest(place, source.query)
    address, _, query = place.partition("?")
    asked = [pair for pair in parse_qsl(query, True) if not _SIGNING.fullmatch(pair[0])]
    return digest(re.sub("(?<=://)[^/]*@", "", address), sorted(asked), source.query)
