"""What the agent knows of selectors, which the page script reads: which ones wait, and how their faults are worded."""

import json
import re

from cheetah_core import ActionError, Model, Payload
from cheetah_core.protocol import shorten, validate

from .._interface.driver import Document

# For a selector that is not plain CSS, unless its action is told otherwise.
USUAL_WAIT_MS = 5000

_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
_NOT_CSS = re.compile(r"\A\s*[\w-]+\s*=|(?<!>)>>(?!>)")
_MAX_NAME = 80


def is_css(selector: str) -> bool:
    return not _NOT_CSS.search(_QUOTED.sub("_", selector))


class Unmatched(ActionError):
    """A selector found nothing, or too much. Its document can say more, once that is known to be final."""

    def __init__(self, code: str, message: str, selector: str, document: Document, *, top: bool) -> None:
        super().__init__(code, message)
        self.selector, self.document, self.top = selector, document, top


class _Match(Model):
    reference: str
    role: str
    name: str
    within: str


class _Matches(Model):
    count: int
    listed: list[_Match]
    next_reference: int


class _Offer(Model):
    form: str
    text: str


class _Suggestions(Model):
    step: str
    among: int
    hidden: int
    nearest: list[_Offer]


def _quoted(text: str) -> str:
    """It is cut only here, where its secrets are masked already."""
    return json.dumps(shorten(text, _MAX_NAME), ensure_ascii=False)


def with_matches(error: ActionError, reply: Payload) -> ActionError:
    found = validate(_Matches, reply)
    lines, listed = [], []
    for match in found.listed[:10]:
        within = f" in {_quoted(match.within)}" if match.within not in ("", match.name) else ""
        lines.append(f"{match.role} {_quoted(match.name)} {match.reference}{within}")
        listed.append(
            {"reference": match.reference, "role": match.role, "name": shorten(match.name, _MAX_NAME)}
        )
    more = f"; and {found.count - len(lines)} more" if found.count > len(lines) else ""
    message = f"{error.message}: {'; '.join(lines)}{more}. Use a reference, or add `>> nth=0`"
    return ActionError(error.code, message, details={"count": found.count, "matches": listed})


def _selector_for(offer: _Offer) -> str:
    # The beginning of a long text is a bare value, since it equals nothing.
    whole = len(offer.text) <= _MAX_NAME
    value = _quoted(offer.text) if whole else re.split(r"\]|>>", offer.text[:_MAX_NAME])[0].strip()
    return f"{offer.form}[name={value}]" if offer.form.startswith("role=") else f"{offer.form}={value}"


def with_suggestions(error: ActionError, reply: Payload) -> ActionError:
    found = validate(_Suggestions, reply)
    nearest = list(map(_selector_for, found.nearest[:3]))
    parts = [error.message]
    if found.among:
        parts.append(f"{found.among} matched before `{shorten(found.step, 200)}`")
    if found.hidden:
        parts.append(f"{found.hidden} would match, but {'is' if found.hidden == 1 else 'are'} not visible")
    if nearest:
        parts.append(f"nearest: {', '.join(nearest)}")
    return ActionError(error.code, "; ".join(parts), details={"nearest": nearest} if nearest else None)
