"""A token's limits on params. They are matched as text, and nothing here knows what a value will mean."""

import json
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from cheetah_core.protocol import ActionName, Work, schema_branches, shorten, variants
from cheetah_core.support import did_you_mean

_ALWAYS = "timeout_ms"
_NEVER = "terminal"  # Pagers and editors offer a shell to whoever has one.
_SHELL_LINE = "command"
# Also as a URL may spell it.
_CLIMB = re.compile(r"(?:\.|%2e)[\t\r\n]*(?:\.|%2e)[\x00-\x20]*(?:[/\\?#]|%2f|%5c|\Z)", re.IGNORECASE)
_BETWEEN_WORDS = re.compile(r"([^\w@%+=:,./*-])", re.ASCII)

_Text = Annotated[str, Field(max_length=4096)]
_Pattern = (
    _Text
    | Annotated[list[_Text], Field(max_length=256)]
    | Annotated[dict[_Text, _Text], Field(max_length=64)]
)
_ParamName = Annotated[str, Field(pattern=r"^[^\x00-\x20]{1,128}$")]
_Choices = Annotated[list[_Pattern], Field(min_length=1, max_length=256)]

Limits = Mapping[str, Mapping[str, list[Any]]]


def _can_match(limits: Limits) -> Limits:
    for action, params in limits.items():
        if _NEVER in params:
            raise ValueError(f"{action}.{_NEVER}: a token that is limited by params never gets a terminal")
        for name, patterns in params.items():
            for each in patterns:
                texts = [each] if isinstance(each, str) else each.values() if isinstance(each, dict) else each
                if climbing := next(filter(_CLIMB.search, texts), None):
                    raise ValueError(f"{action}.{name}: {climbing!r} has a '..' step, which never matches")
    return limits


ParamLimits = Annotated[
    dict[ActionName, Annotated[dict[_ParamName, _Choices], Field(max_length=64)]],
    Field(min_length=1, max_length=64),
    AfterValidator(_can_match),
]


def _word_fits(pattern: str, word: str) -> bool:
    # A wildcard stands for a value, and must not become an option.
    if word.startswith("-") and not pattern.startswith("-"):
        return False
    return fnmatchcase(word, pattern.replace("[", "[[]").replace("?", "[?]"))


def _line_fits(pattern: str, line: str) -> bool:
    """In a line of shell, a wildcard stands for part of one word, with nothing in it that a shell acts on."""
    wanted, given = _BETWEEN_WORDS.split(pattern), _BETWEEN_WORDS.split(line, len(pattern) + 1)
    return "*" not in line and len(wanted) == len(given) and all(map(_word_fits, wanted, given))


def _fits(pattern: Any, value: Any, *, is_line: bool = False) -> bool:
    if isinstance(pattern, list):
        return isinstance(value, list) and len(value) == len(pattern) and all(map(_fits, pattern, value))
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(
            key in pattern and _fits(pattern[key], value[key]) for key in value
        )
    if isinstance(value, list | dict):
        return False
    text = value if isinstance(value, str) else json.dumps(value)
    return not _CLIMB.search(text) and (_line_fits if is_line else _word_fits)(pattern, text)


def breach(allowed: Mapping[str, list[Any]], request: Work) -> str | None:
    """How a request goes beyond the limits on its action. The value is left out, since it may be secret."""
    for name, value in request.params.items():
        if name not in allowed:
            if name != _ALWAYS:
                names = ", ".join(dict.fromkeys([*allowed, _ALWAYS]))
                return f"the token may not give {request.action} {shorten(name, 64)!r}, only {names}"
        elif not any(_fits(pattern, value, is_line=name == _SHELL_LINE) for pattern in allowed[name]):
            choices = " or ".join(json.dumps(pattern, ensure_ascii=False) for pattern in allowed[name])
            return f"the token is only for a {request.action}.{name} like {shorten(choices, 300)}"
    # Optional input is dropped instead, so that a caller whose stdin is merely open can go on.
    if request.input and not (request.input is True and getattr(request, "input_optional", False)):
        return f"the token is limited by params, so it may not give {request.action} input"
    if any(digest not in request.params.values() for digest in getattr(request, "blobs", ())):
        return (
            f"the token is limited by params, so it may not give {request.action} blobs that no param names"
        )
    return None


def slip_in(limits: Limits, descriptors: Iterable[Mapping[str, Any]]) -> str | None:
    """A misspelt action would leave the real one unlimited. ``descriptors`` are all that agents offer."""
    schemas: dict[str, list[Any]] = {}
    for descriptor in descriptors:
        schemas.setdefault(descriptor["name"], []).extend(each.get("schema") for each in variants(descriptor))
    for action, params in limits.items():
        if action not in schemas and (hint := did_you_mean(action, schemas, cutoff=0.75)):
            return f"params: no agent offers {action!r}{hint}"
        if not (kinds := _kinds(schemas.get(action, []))):
            continue
        for name, patterns in params.items():
            if name not in kinds:
                return f"params: {action} has no param {name!r}{did_you_mean(name, kinds)}"
            if kinds[name] - {"null"} == {"array"} and not all(isinstance(each, list) for each in patterns):
                return f'params: {action}.{name} is a list, so write its pattern as one, such as ["a", "*"]'
    return None


def _kinds(schemas: list[Any]) -> dict[str, set[str]]:
    """Each param's JSON types. Nothing, unless all the schemas can be followed and list their params."""
    kinds: dict[str, set[str]] = {}
    try:
        for schema in schemas:
            for name, param in schema["properties"].items():
                kinds.setdefault(name, set()).update(
                    str(each["type"]) for each in schema_branches(param, schema) if "type" in each
                )
    except (AttributeError, KeyError, TypeError, RecursionError):
        return {}
    return kinds
