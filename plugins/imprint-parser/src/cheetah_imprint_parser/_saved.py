"""The text of a saved file: HTML, JSON, or the MHTML archive that a browser writes."""

import email
import json
import re

from w3lib.encoding import html_to_unicode

from ._results import Fault

_MIME_HEADERS = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*+)*?content-type:\s*multipart/related", re.I)


def read_page(saved: bytes) -> tuple[str, str | None]:
    """The HTML, and the page's address if the file records it. Raises Fault."""
    archive = saved.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not _MIME_HEADERS.match(archive):
        return html_to_unicode(None, saved)[1], None
    message = email.message_from_bytes(archive)
    pages = [part for part in message.walk() if part.get_content_subtype() in ("html", "xhtml+xml")]
    if not pages or message.defects:
        raise Fault("invalid_input", "the MHTML file is cut short or holds no HTML page; save it again")
    # Frames are parts too. The page itself is the one named as the start, or else the first.
    start = message.get_param("start")
    page = next((part for part in pages if start and part["Content-ID"] == start), pages[0])
    content = page.get_payload(decode=True)
    assert isinstance(content, bytes)
    address = "".join(str(page.get("Content-Location", "")).split())
    return html_to_unicode(str(page["Content-Type"]), content)[1], address or None


def read_document(saved: bytes) -> str:
    """The text of a JSON file. Raises Fault."""
    try:
        return saved.decode(json.detect_encoding(saved))
    except UnicodeDecodeError as error:
        raise Fault(
            "invalid_input", f"the JSON file is not valid {error.encoding}; save it as UTF-8"
        ) from None
