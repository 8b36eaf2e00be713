"""Fills names into a job's params.

Variables are filled in once, when the job is made. What remains are `agent.name` and `agent.labels.KEY`, whose
values are fixed then too, so a later change of labels never changes what runs. How a value goes in depends on the
`x-syntax` that the action's schema gives the param:

| `x-syntax` | A value |
|---|---|
| `shell` | Is quoted, so that it stays one word. Where no quoting can do that, the job is refused. |
| `argv` | Goes in as it is, unless a program would read it as code |
| `input` | Likewise: it is the input of the program in the action's `shell` or `argv` param |
| `path` | Adds no `..` step, and leaves no last step empty. Nor does it in any other word that has a slash. |
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import MASK, Refused, mask_urls, schema_branches, templates
from cheetah_core.support import did_you_mean

from .._protocol1 import syntax_of
from .._store import Row
from . import scripts, shell

Syntax = dict[str, str]  # By param.

_NAME, _LABEL = "agent.name", "agent.labels."
_NO_WORD = re.compile(r"[\s;&|<>()=]")


def _refusal(key: str, why: str) -> Refused:
    return Refused("invalid_request", f"{key}: {why}")


def syntax(descriptor: Mapping[str, Any]) -> Syntax:
    schema, found = descriptor.get("schema"), syntax_of(descriptor)
    try:
        for branch in schema_branches(schema, schema or {}):
            for param, rule in branch.get("properties", {}).items():
                marks = [
                    each["x-syntax"] for each in schema_branches(rule, schema or {}) if "x-syntax" in each
                ]
                found |= {param: str(marks[0])} if marks else {}
    except (AttributeError, KeyError, TypeError):
        raise Refused("invalid_request", f"the schema of {descriptor['name']!r} cannot be followed") from None
    return found


@dataclass(frozen=True)
class _Text:
    key: str
    texts: list[str]
    names: list[str]
    quotes: list[shell.Quote]
    paths: list[tuple[list[str], list[str]]]  # The texts and names of each path in it.
    takes_nul: bool

    def fill(self, values: Mapping[str, str], *, as_template: bool) -> str:
        for texts, names in self.paths:
            if (which := templates.climbs(texts, [values.get(name, "_") for name in names])) is not None:
                raise _refusal(self.key, f"{{{{ {names[which]} }}}} would add a `..` step to a path")
            if _widens(texts, values.get(names[-1], "_")):
                why = "is empty, so the path would be the whole folder that holds what it is to name"
                raise _refusal(self.key, f"{{{{ {names[-1]} }}}} {why}")
        if any("://" in text for text in self.texts) and self._bares_a_secret(values):
            why = "a value needs quotes that would keep the URL's secret from being masked"
            raise _refusal(self.key, f"{why}; percent-encode it, or pass it in the environment")
        done, run = "", self.texts[0]
        for name, quote, text in zip(self.names, self.quotes, self.texts[1:], strict=True):
            if name not in values:
                done, run = f"{done}{templates.escape(run)}{{{{ {name} }}}}", text
            elif shell.HOLE in values[name] and not self.takes_nul:
                raise _refusal(self.key, f"{{{{ {name} }}}} holds a NUL")
            else:
                run += quote(values[name]) + text
        return done + (templates.escape(run) if as_template else run)

    def _bares_a_secret(self, values: Mapping[str, str]) -> bool:
        def masks(quotes: list[shell.Quote]) -> int:
            parts = zip(self.names, quotes, self.texts[1:], strict=True)
            filled = "".join(quote(values.get(name, "_")) + text for name, quote, text in parts)
            return mask_urls(self.texts[0] + filled, anywhere=True).count(MASK)

        return masks(self.quotes) < masks([str] * len(self.quotes))


def _widens(texts: list[str], last: str) -> bool:
    """Whether the ``last`` value was to be a path's last name and is none, as when a script's variable is unset."""
    before, after = texts[-2:]
    if "://" in texts[0] or not re.fullmatch(r"(/[.*]?)*", after):
        return False
    return not last.strip("./") if before.endswith("/") else bool(after) and texts[:-1] == [last] == [""]


def _paths_among(texts: list[str], names: list[str]) -> list[tuple[list[str], list[str]]]:
    """The words that have both a name and a slash."""
    words: list[tuple[list[str], list[str]]] = [([], [])]
    for text, name in zip(texts, [*names, None], strict=True):
        first, *others = _NO_WORD.split(re.sub("['\"]", "", text))
        words[-1][0].append(first)
        words += [([others[-1]], [])] if others else []
        words[-1][1].extend([name] if name else [])
    return [word for word in words if word[1] and any("/" in text for text in word[0])]


def _leaves(value: Any, change: Callable[[Any, str], Any], key: str) -> Any:
    if isinstance(value, dict):
        return {name: _leaves(item, change, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [_leaves(item, change, f"{key}.{at}") for at, item in enumerate(value)]
    return change(value, key)


@contextmanager
def _explained(key: str) -> Iterator[None]:
    try:
        yield
    except shell.UnsafeError as error:
        advice = "pass it in the environment or as an argument instead"
        raise _refusal(key, f"a value cannot be kept one word {error}; {advice}") from None
    except ValueError as error:
        raise _refusal(key, str(error)) from None


class Template:
    """One step's params, read once to be filled in for many agents. ``key`` is their place in the request."""

    def __init__(self, params: Mapping[str, Any], syntax: Syntax, key: str) -> None:
        self.names: dict[str, str] = {}  # Each with the first place that has it.
        self.params: set[str] = set()  # Those that have a name in them.
        self._given, self._syntax = params, syntax
        self._tree = {param: self._read(param, value, f"{key}.{param}") for param, value in params.items()}

    def fill(self, values: Mapping[str, str], *, as_template: bool = False) -> dict[str, Any]:
        """``as_template`` leaves the names that have no value, for a later filling."""

        def fill(leaf: Any, _: str) -> Any:
            return leaf.fill(values, as_template=as_template) if isinstance(leaf, _Text) else leaf

        return dict(_leaves(self._tree, fill, ""))

    def _read(self, param: str, value: Any, key: str) -> Any:
        kind = self._syntax.get(param)

        def read(leaf: Any, key: str) -> Any:
            if "{{" in key:
                raise _refusal(key, "names are filled into values, and not into keys")
            if not isinstance(leaf, str) or "{{" not in leaf:
                return leaf
            with _explained(key):
                texts, names = templates.parse(leaf)
                paths = [(texts, names)] if names and kind == "path" else _paths_among(texts, names)
                quotes: list[shell.Quote] = [str] * len(names)
                if names and kind == "shell":
                    scripts.check(line := shell.read(texts))
                    texts, quotes = line.texts, line.quotes
            self.names = dict.fromkeys(names, key) | self.names
            self.params |= {param} if names else set()
            return _Text(key, texts, names, quotes, paths, takes_nul=kind in (None, "input"))

        tree = _leaves(value, read, key)
        with _explained(key):
            if param in self.params and kind == "argv":
                scripts.check(self._line(param))
            elif param in self.params and kind == "input":
                programs = [each for each in self._given if self._syntax.get(each) in ("shell", "argv")]
                if any(scripts.runs_its_input(self._line(each)) for each in programs):
                    raise shell.UnsafeError("in a script that a shell reads from its input")
        return tree

    def _line(self, param: str) -> shell.Line:
        value = self._given[param]
        if self._syntax[param] == "shell":
            return shell.read(templates.parse(str(value))[0])
        words = value if isinstance(value, list) else [value]
        return shell.Line(commands=[[shell.HOLE.join(templates.parse(str(word))[0]) for word in words]])


def agreed_syntax(params: Mapping[str, Any], descriptors: list[Any], key: str) -> Syntax:
    """What a step's agents say of its params. ``key`` is the step's place in the request."""
    named, each_agents = Template(params, {}, f"{key}.params").params, [syntax(each) for each in descriptors]
    if named and not descriptors:
        why = "none of the job's agents has described it, so nothing says how to fill in its params"
        raise _refusal(f"{key}.action", why)
    agreed = {param: kind for each in each_agents for param, kind in each.items()}
    for param in named:
        if len({each[param] for each in each_agents if param in each}) > 1 or (
            agreed.get(param) == "shell" and not all(param in each for each in each_agents)
        ):
            raise _refusal(
                f"{key}.params.{param}", "the job's agents disagree on how it is read; use a job for each"
            )
    return agreed


def check_names(names: Mapping[str, str], variables: Mapping[str, str]) -> None:
    """``names`` has the place of each."""
    for name, key in names.items():
        if not (name in variables or name == _NAME or name.startswith(_LABEL)):
            hint = did_you_mean(name, [*variables, _NAME], cutoff=0.85 if "." in name else 0.4)
            if "." in name and not hint:
                hint = f"; did you mean {_LABEL + name.rpartition('.')[2]!r}? Facts are never filled in"
            raise _refusal(key, f"unknown name {name!r}{hint or '; give it a value among the variables'}")


def fillings(names: Mapping[str, str], agent: Row) -> dict[str, str]:
    """An agent's values for ``names``, all of which are about agents."""
    known = {_NAME: agent["name"], **{_LABEL + key: value for key, value in agent["labels"].items()}}
    for name in names.keys() - known.keys():
        label = name.removeprefix(_LABEL)
        raise _refusal(
            names[name], f"{agent['name']} has no label {label!r}{did_you_mean(label, agent['labels'])}"
        )
    return {name: known[name] for name in names}
