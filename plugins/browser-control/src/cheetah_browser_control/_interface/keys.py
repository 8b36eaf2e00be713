"""Key names such as ``Enter`` and ``Control+a``, as on a US keyboard."""

import string
from dataclasses import dataclass

from cheetah_core import ActionError
from cheetah_core.support import did_you_mean

MODIFIERS = ("Alt", "Control", "Meta", "Shift")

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
    elif name in string.ascii_letters + string.digits:
        key = text = name.upper() if "Shift" in modifiers else name
        code, number = ("Digit" if name.isdigit() else "Key") + name.upper(), ord(name.upper())
    else:
        key, code, number, text = name, "", 0, name
    return Key(key, code, number, "" if set(modifiers) - {"Shift"} else text, modifiers)
