"""The name that a response gives its file."""

from contextlib import suppress
from urllib.parse import unquote

from cheetah_core.support.downloads import name_in_url, safe_name


def _unescape(name: str) -> str:
    """Browsers read percent escapes and mail's encoded words in a plain ``filename``, if they are sound."""
    from email.errors import HeaderParseError
    from email.header import decode_header, make_header

    with suppress(ValueError, LookupError, HeaderParseError):
        if name.startswith("=?"):
            return str(make_header(decode_header(name)))
        return unquote(name, errors="strict")
    return name


def _from_disposition(header: str) -> str:
    from email.message import Message
    from email.utils import collapse_rfc2231_value

    message = Message()
    message["Content-Disposition"] = header[:4096]
    with suppress(ValueError, TypeError):  # What the parser raises for a malformed filename*.
        params = message.get_params([], header="Content-Disposition")
        # filename* is listed last, and outranks the plain form.
        for value in reversed([value for key, value in params if key.lower() == "filename"]):
            text = collapse_rfc2231_value(value)
            if name := safe_name(text if isinstance(value, tuple) else _unescape(text)):
                return name
    return ""


def served_name(final_url: str, disposition: str) -> str:
    return _from_disposition(disposition) or name_in_url(final_url)
