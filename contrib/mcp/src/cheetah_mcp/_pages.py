"""What is particular to the browser's actions, and a page told as what changed since it was last shown."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

TAB = "tab_id"
SNAPSHOT = "get_snapshot"
SETTLE = "wait_settled"
OPEN = "create_tab"
SETTLE_MS = 2000
COMPARED_CHARS = 100_000
HEADING = ("url", "title")

SELECTORS = (
    'Selectors: @e7 from a snapshot; CSS; text=save (contains) or text="Save" (equals), and so label=, '
    'placeholder=, testid=, role=button[name="Save"]; A >> B (inside), A >> nth=0, A >> has-text=Bolt.'
)
CHANGES = (
    "Then outline the page, or only its `changes`: + new or changed, - gone, = the line above. "
    "Other references stay good."
)

_CONTEXT_LINES = 3
_GONE_LINES = 3
_WRAPPERS = {"- cell", "- columnheader", "- list", "- listitem", "- rowheader"}
_REFERENCE = re.compile(r"@e\d+$")
_NAMED_LINK = re.compile(r'^(link "(?:[^"\\]|\\.)*"[a-z ]*) href="(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Sight:
    """A whole snapshot that the assistant has been told of."""

    target: object
    text: str
    heading: dict[str, object]


def terse(snapshot: str) -> list[str]:
    """Each line without its dash, half of its indent, or the address of a link that has a name.

    A cell or an item that only wraps one thing gives way to it, and leaves an empty text in its place.
    """
    lines = [((len(line) - len(line.lstrip(" "))) // 2, line.lstrip(" ")) for line in lines_of(snapshot)]
    children, latest = Counter[int | None](), dict[int, int]()
    for at, (depth, _) in enumerate(lines):
        children[latest.get(depth - 1)] += 1
        latest[depth] = at
    short, indents = [], dict[int, int]()
    for at, (depth, line) in enumerate(lines):
        indent, is_wrapper = indents.get(depth, 0), line in _WRAPPERS and children[at] == 1
        indents[depth + 1] = indent + (not is_wrapper)
        short.append("" if is_wrapper else " " * indent + _NAMED_LINK.sub(r"\1", line.removeprefix("- ")))
    return short


def lines_of(snapshot: str) -> list[str]:
    """Only a line feed ends one: a page's text can hold the other characters that `str.splitlines` takes."""
    return snapshot.removesuffix("\n").split("\n") if snapshot else []


def changes(before: str, after: str) -> str | None:
    """None where the whole page is the better answer: it is another document, or as short."""
    old, new = [*filter(None, terse(before))], [*filter(None, terse(after))]
    if old == new:
        return ""
    known, current = ({*filter(None, map(_reference, lines))} for lines in (old, new))
    if known and current and known.isdisjoint(current):
        return None
    told: list[str] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            continue
        added = new[new_start:new_end]
        restated = {*filter(None, map(_reference, added))}
        gone = [line for line in old[start:end] if _reference(line) not in restated]
        is_in_place = [*map(_reference, old[start:end])] == [*map(_reference, added)] and not gone
        if not is_in_place and _reference((gone or added)[0]) not in known - current:
            told += [f"={line}" for line in reversed([*_above(new, new_start)])]
        if len(gone) > _GONE_LINES:
            gone = [gone[0], f"... {len(gone) - 2} more lines, to", gone[-1]]
        told += [f"-{line}" for line in gone] + [f"+{line}" for line in added]
    text = "\n".join(told)
    return text if len(text) < sum(map(len, new)) else None


def _reference(line: str) -> str | None:
    found = _REFERENCE.search(line)
    return found[0] if found else None


def _above(lines: list[str], at: int) -> Iterator[str]:
    """Upwards, as far as a line that a reference tells from all others."""
    for line in reversed(lines[max(at - _CONTEXT_LINES, 0) : at]):
        yield line
        if _reference(line):
            return
