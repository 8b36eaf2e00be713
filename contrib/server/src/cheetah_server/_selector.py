"""Selectors: names, name globs, ``key=value`` labels and ``@fact=glob``, each perhaps negated, joined by commas."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field

from cheetah_core.protocol import shorten
from cheetah_core.protocol.facts import FACT_NAME, OUR_FACTS
from cheetah_core.support import did_you_mean

_LABEL_KEY = r"[A-Za-z0-9][A-Za-z0-9._/-]{0,62}"
_LABEL_VALUE = r"[^\x00-\x20,=]{1,128}"
_GLOB = r"[A-Za-z0-9._*?\[\]-][A-Za-z0-9._*?\[\]!-]*"
_TEST = re.compile(f"({_LABEL_KEY}|@{FACT_NAME}) *(!?)= *({_LABEL_VALUE})")
_NAME = re.compile(f"(!?) *({_GLOB})")
# Slips, and what was meant.
_REPAIRS = (
    (r"^! *([^!=]+?) *=(?!=)", r"\1!="),
    (r" *(?:==|:) *", "="),
    (r" *(?:<>|!==) *", "!="),
    (r"(?i) +(?:and|&&?) +| *; *|(?<=[^=! ]) +(?=[^=! ])", ","),
    (r"^(@[^=]*)$", r"\1=VALUE"),
)

LabelKey = Annotated[str, Field(pattern=f"^{_LABEL_KEY}$")]
LabelValue = Annotated[str, Field(pattern=f"^{_LABEL_VALUE}$")]

_Agent = Mapping[str, Any]


class _Test(NamedTuple):
    key: str  # A fact's starts with @.
    value: str
    negated: bool

    @property
    def is_fact(self) -> bool:
        return self.key.startswith("@")

    def found_in(self, agent: _Agent) -> str | None:
        if not self.is_fact:
            return agent["labels"].get(self.key)  # type: ignore[no-any-return]
        value = (agent["facts"] or {}).get(self.key[1:])
        return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)

    def passes(self, agent: _Agent) -> bool:
        found = self.found_in(agent)
        is_so = found is not None and (
            fnmatchcase(found, self.value) if self.is_fact else found == self.value
        )
        return is_so != self.negated

    def slip_among(self, agents: Sequence[_Agent]) -> str | None:
        """Why a negation that leaves no agent out looks like a mistake, if it does.

        It is none by itself: `retired!=true` and `zone!=eu-3` are written for the day that an agent is so.
        """
        if not self.negated or not all(map(self.passes, agents)):
            return None
        part = f"{self.key}!={self.value}"
        if found := {value for agent in agents if (value := self.found_in(agent)) is not None}:
            if near := next((each for each in sorted(found) if _is_slip_for(self.value, each)), None):
                return f"{part!r} leaves no agent out; did you mean '{self.key}!={near}'?"
        elif self.key not in (keys := self.keys_among(agents)) and (
            hint := did_you_mean(self.key, keys, cutoff=0.75)
        ):
            return f"no agent has {self.key!r}, so {part!r} leaves none out{hint}"
        return None

    def keys_among(self, agents: Iterable[_Agent]) -> set[str]:
        """What its key might have been meant to be."""
        facts = {f"@{key}" for agent in agents for key in agent["facts"] or ()}
        labels = {key for agent in agents for key in agent["labels"]}
        return {*facts, *labels, *(f"@{key}" for key in OUR_FACTS)}


def _is_glob(name: str) -> bool:
    return not set(name).isdisjoint("*?[")


def _is_slip_for(written: str, value: str) -> bool:
    """Values that differ in a number or in one letter, as zones and versions do, are siblings and no slips."""
    written, value = written.lower().strip("'\""), value.lower()
    if fnmatchcase(value, written):  # A label's value is no glob.
        return True
    is_sibling = len(written) == len(value) and sum(map(str.__ne__, written, value)) == 1
    if is_sibling or re.findall(r"\d+", written) != re.findall(r"\d+", value):
        return False
    is_cut = len(written) > 2 and len(value) > 2 and (value.startswith(written) or written.startswith(value))
    return is_cut or sorted(written) == sorted(value) or bool(did_you_mean(written, [value], cutoff=0.85))


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """As quick for a list of a thousand names as for one."""
    names = frozenset(patterns)
    globs = re.compile("|".join(translate(each) for each in patterns if _is_glob(each)) or "(?!)")
    return lambda name: name in names or globs.match(name) is not None


@dataclass
class Selector:
    """An agent matches if it passes every test, has no name that is ``excluded``, and has one of any ``names``."""

    names: Sequence[str]
    excluded: Sequence[str]
    tests: Sequence[_Test]

    def __post_init__(self) -> None:
        self._is_named, self._is_excluded = _matcher(self.names or ["*"]), _matcher(self.excluded)

    def matches(self, agent: _Agent) -> bool:
        name = agent["name"]
        return (
            self._is_named(name) and not self._is_excluded(name) and all(t.passes(agent) for t in self.tests)
        )

    @property
    def facts(self) -> list[str]:
        return [test.key for test in self.tests if test.is_fact]

    @property
    def rests_on_facts(self) -> bool:
        """Whether any agent could get itself chosen by what it claims."""
        has_label = any(not (test.is_fact or test.negated) for test in self.tests)
        has_names = self.names and all(re.sub(r"[*?]|\[.+?\]", "", name) for name in self.names)
        return bool(self.facts) and not (has_label or has_names)

    def slip_among(self, agents: Sequence[_Agent]) -> str | None:
        """A misspelling that would leave a machine out in silence, or in."""
        known = {agent["name"] for agent in agents}
        for mark, names in (("", self.names), ("!", self.excluded)):
            for name in names:
                if name not in known and not _is_glob(name):
                    labels = {f"{key}={value}" for agent in agents for key, value in agent["labels"].items()}
                    where = f" in {mark + name!r}" if mark else ""
                    return f"no agent matches {name!r}{where}{did_you_mean(name, known | labels)}"
        return self.idle_negation_among(agents)

    def idle_negation_among(self, agents: Sequence[_Agent]) -> str | None:
        """A misspelt `key!=value`, which would let in the very agents that it is to leave out."""
        return next(filter(None, (test.slip_among(agents) for test in self.tests)), None)

    def why_none(self, text: str, agents: Sequence[_Agent]) -> str:
        """For a selector that matches none of ``agents``: which part is to blame, and what is near it."""
        for test in self.tests:
            if not test.negated and not any(map(test.passes, agents)):
                part = f"{test.key}={test.value}"
                found = {value for agent in agents if (value := test.found_in(agent)) is not None}
                keys = [test.key] if found else test.keys_among(agents) - {test.key}
                hint = did_you_mean(part, {f"{test.key}={value}" for value in found})
                hint = hint or did_you_mean(test.key, keys).replace("'?", f"={test.value}'?") * (not found)
                return (
                    f"no agent matches {part!r}{'' if part == text else f' in {shorten(text, 100)!r}'}{hint}"
                )
        hint = "" if self.tests or self.excluded else did_you_mean(text, [agent["name"] for agent in agents])
        return f"no agent matches {shorten(text, 200)!r}{hint}"


@lru_cache(maxsize=1024)
def parse_selector(text: str) -> Selector:
    """Raises `ValueError`."""
    names: dict[str, list[str]] = {"": [], "!": []}
    tests = []
    for number, part in enumerate((part.strip() for part in text.split(",")), start=1):
        if test := _TEST.fullmatch(part):
            tests.append(_Test(test[1], test[3], bool(test[2])))
        elif name := _NAME.fullmatch(part):
            names[name[1]].append(name[2])
        else:
            raise ValueError(
                f"{part[:100]!r} in the selector (part {number}) is not a name, a name glob or key=value"
                f"{_repair(part[:100])}"
            )
    return Selector(names[""], names["!"], tests)


def _repair(part: str) -> str:
    for slip, meant in _REPAIRS:
        repaired = re.sub(slip, meant, part)
        if all(_TEST.fullmatch(each) or _NAME.fullmatch(each) for each in repaired.split(",")):
            return f"; did you mean {repaired!r}?"
    return ""


def _checked(text: str) -> str:
    parse_selector(text)
    return text


def _without_facts(text: str) -> str:
    if facts := parse_selector(text).facts:
        raise ValueError(
            f"{facts[0]!r} is a fact, which is the agent's own claim, and so cannot decide a scope or an approval; "
            "use a label"
        )
    return text


SelectorText = Annotated[str, Field(max_length=8192), AfterValidator(_checked)]
ScopeText = Annotated[SelectorText, AfterValidator(_without_facts)]
