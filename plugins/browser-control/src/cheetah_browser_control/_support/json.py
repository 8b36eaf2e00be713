"""JSON from a browser."""

import json
from typing import Any

from cheetah_core import Refused
from cheetah_core.protocol import decode

Json = dict[str, Any]


def read_json(data: bytes) -> Any:
    """Decode a browser's JSON. A lone surrogate, which any page can make, becomes U+FFFD."""
    try:
        return decode(data)
    except Refused:
        text = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
