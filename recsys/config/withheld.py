"""A placeholder stands in a record for a value that is left out of it."""

import hmac
import json
import re
from typing import Any

HIDDEN = "(not recorded)"
MARK = re.compile(r"\(not recorded(?:: [0-9a-f]{16})?\)")


def withheld(value: Any, key: bytes | None) -> str:
    """Return a value's placeholder, which carries a digest of the value if there is a key."""
    if key is None:
        return HIDDEN
    return f"(not recorded: {keyed(json.dumps(value, sort_keys=True), key)[:16]})"


def keyed(text: str, key: bytes) -> str:
    """Return a digest of the text, against which nobody can test a guess without the key."""
    return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()[:32]
