"""JSON as every side of Cheetah reads and writes it, and the limits on it."""

import json
from json.encoder import c_make_encoder, encode_basestring  # type: ignore[attr-defined]
from typing import Any

from jiter import from_json

from ._errors import Refused, Unreachable

MAX_MESSAGE_BYTES = 1024 * 1024
MAX_DEPTH = 100

# Made once. `JSONEncoder.encode` makes one for each call, which takes longer than a small message does.
_encoder = c_make_encoder(
    None, json.JSONEncoder().default, encode_basestring, None, ":", ",", False, False, False
)


def encode(value: Any, *, max_depth: int | None = None) -> bytes:
    """Compact UTF-8 JSON on one line. Raises `Refused` for whatever JSON cannot hold exactly."""
    try:
        data = "".join(_encoder(value, 0)).encode()
    except RecursionError:
        raise _too_deep(max_depth or MAX_DEPTH) from None
    except UnicodeEncodeError:
        raise Refused("invalid_json", "a string is not valid Unicode") from None
    except (TypeError, ValueError) as error:
        raise Refused("invalid_json", f"not a JSON value: {error}") from None
    # Text with few brackets cannot be deep, which spares most values the walk.
    if max_depth is not None and data.count(b"{") + data.count(b"[") > max_depth:
        _check_depth(value, max_depth)
    return data


def decode(data: bytes | str, *, unique: bool = False) -> Any:
    """Parse JSON. Raises `Refused` with the position of the fault, which with ``unique`` may be a repeated key."""
    text = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    try:
        return from_json(text, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=unique)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep(MAX_DEPTH) from None
        raise Refused("invalid_json", f"not valid JSON: {error}") from None


def splice(head: dict[str, Any], **encoded: bytes) -> bytes:
    """``head``, which is not empty, as JSON with more members that are JSON already."""
    if not encoded:
        return encode(head)
    parts = [encode(head)[:-1]]
    for key, value in encoded.items():
        parts += f',"{key}":'.encode(), value
    parts.append(b"}")
    return b"".join(parts)


def check_size(data: bytes, what: str) -> bytes:
    """Return ``data`` if it fits in one message, else raise `Refused`."""
    if len(data) > MAX_MESSAGE_BYTES:
        raise Refused("too_large", f"{what} is {len(data):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    return data


def server_error(url: str, status: int, body: bytes) -> Refused | Unreachable:
    """What an HTTP error means. Only Cheetah's own refusals are final: a proxy's may pass."""
    try:
        error = decode(body)["error"]
        code, message = str(error["code"]), str(error["message"])
    except (Refused, KeyError, TypeError):
        return Unreachable(f"{url} answered with HTTP {status}, and not as a Cheetah server does")
    return Refused(code, message) if 400 <= status < 500 else Unreachable(message, code)


def take_frame(messages: list[bytes]) -> bytes:
    """Remove as many messages from the front as fit in one frame, and join them."""
    size = count = 0
    for message in messages:
        size += len(message) + 1
        if count and size > MAX_MESSAGE_BYTES:
            break
        count += 1
    frame = b"\n".join(messages[:count])
    del messages[:count]
    return frame


def _check_depth(value: Any, limit: int) -> None:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list | tuple)
        ]
        if not level:
            return
    raise _too_deep(limit)


def _too_deep(limit: int) -> Refused:
    return Refused("too_deep", f"JSON is nested more than {limit} levels deep")
