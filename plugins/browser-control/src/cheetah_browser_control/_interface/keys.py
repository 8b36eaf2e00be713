"""Key names such as ``Enter`` and ``Control+a``, as on a US keyboard."""

import string
from dataclasses import dataclass
from typing import Literal, get_args

from cheetah_core import ActionError
from cheetah_core.support import did_you_mean

Modifier = Literal["Alt", "Control", "Meta", "Shift"]
MODIFIERS: tuple[str, ...] = get_args(Modifier)

_NAMED = {
    "Backspace": 8,
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "Space": 32,
    "PageUp": 33,
    "PageDown": 34,
    "End": 35,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
    "Insert": 45,
    "Delete": 46,
    **{f"F{number}": 111 + number for number in range(1, 13)},
}

# Each key's code and number, and what it types without and with Shift.
_SIGNS = [
    *((f"Digit{digit}", 48 + digit, f"{digit}{sign}") for digit, sign in enumerate(")!@#$%^&*(")),
    ("Semicolon", 186, ";:"),
    ("Equal", 187, "=+"),
    ("Comma", 188, ",<"),
    ("Minus", 189, "-_"),
    ("Period", 190, ".>"),
    ("Slash", 191, "/?"),
    ("Backquote", 192, "`~"),
    ("BracketLeft", 219, "[{"),
    ("Backslash", 220, "\\|"),
    ("BracketRight", 221, "]}"),
    ("Quote", 222, "'\""),
]
_PLACES = {sign: (code, number) for code, number, signs in _SIGNS for sign in signs}
_SHIFTED = {*string.ascii_uppercase, *(signs[1] for *_, signs in _SIGNS)}


@dataclass(frozen=True)
class Key:
    """One key press, in the terms of a ``KeyboardEvent``. ``text`` is what it types."""

    key: str
    code: str
    key_code: int
    text: str
    modifiers: tuple[str, ...]


def parse_key(chord: str) -> Key:
    """Raises ``invalid_key``."""
    prefix, plus, rest = chord[:-1].rpartition("+")
    name = rest + chord[-1]
    modifiers = tuple(prefix.split("+")) if plus else ()
    for modifier in modifiers:
        if modifier not in MODIFIERS:
            raise ActionError("invalid_key", f"{modifier!r} is not one of {', '.join(MODIFIERS)}")
    name = "Space" if name == " " else name
    if name in _NAMED:
        key, code, number = " " if name == "Space" else name, name, _NAMED[name]
        text = {"Enter": "\r", "Space": " "}.get(name, "")
    elif len(name) != 1:
        raise ActionError("invalid_key", f"there is no key named {name!r}{did_you_mean(name, _NAMED)}")
    elif name in string.ascii_letters:
        key = text = name.upper() if "Shift" in modifiers else name
        code, number = f"Key{name.upper()}", ord(name.upper())
    else:
        key = text = name
        code, number = _PLACES.get(name, ("", 0))
    return Key(key, code, number, "" if set(modifiers) - {"Shift"} else text, modifiers)


def key_for(character: str) -> Key:
    """The press that types it."""
    name = {"\n": "Enter", "\t": "Tab"}.get(character, character)
    return parse_key(f"Shift+{name}" if character in _SHIFTED else name)
