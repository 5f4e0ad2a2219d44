"""What stands in a record for a value that is left out of it."""

import hmac
import json
import re
from typing import Any

HIDDEN = "(not recorded)"
MARK = re.compile(r"\(not recorded(?:: [0-9a-f]{16})?\)")


def withheld(value: Any, key: bytes | None) -> str:
    """With a key, equal values give equal marks, and without it nobody can try out guesses."""
    if key is None:
        return HIDDEN
    return f"(not recorded: {keyed(json.dumps(value, sort_keys=True), key)[:16]})"


def keyed(text: str, key: bytes) -> str:
    return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()[:32]
