"""File names as JSON text. A POSIX name is bytes, and need not be UTF-8.

Each byte that is not UTF-8 becomes the private-use character U+10FE00 plus its value. A name that
really holds one of those characters has its bytes escaped too, so no two names share a text.
"""

import os
import re

_BASE = 0x10FE00
_ESCAPES = "\U0010fe80-\U0010feff"
_TO_ESCAPE = re.compile(f"[\udc80-\udcff{_ESCAPES}]")
_TO_BYTES = {_BASE + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}


def path_to_text(path: str | os.PathLike[str]) -> str:
    """The form of a path that survives JSON, and that `path_from_text` turns back exactly."""
    if isinstance(path, str) and path.isascii():
        return path
    text = os.fsencode(path).decode(errors="surrogateescape")
    return _TO_ESCAPE.sub(
        lambda match: "".join(chr(_BASE + byte) for byte in match[0].encode(errors="surrogateescape")), text
    )


def path_from_text(text: str) -> str:
    """The operating system's form of a path that came in JSON."""
    if text.isascii():
        return text
    return os.fsdecode(text.translate(_TO_BYTES).encode(errors="surrogateescape"))
