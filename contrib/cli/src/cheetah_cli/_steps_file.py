"""Reads a steps file, and refuses whatever mistakes can be found in it before anything runs."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, StrictInt, model_validator

from cheetah_core.protocol import (
    ActionName,
    Capture,
    ConfigError,
    Model,
    Refused,
    Target,
    path_from_text,
    path_to_text,
    templates,
)
from cheetah_core.support import check_settings, did_you_mean, duration_ms, read_toml
from cheetah_sdk import AsyncClient, CopyOptions, SendOptions, Step

_Duration = Annotated[int, BeforeValidator(lambda value: duration_ms(str(value)))]
_USUAL_PARAMS = ("command", "argv", "env", "cwd", "stdin", "path", "content", "url")
_OPTIONS = ("on", "batch", "max_failures", "queue", "sensitive")
_SERVERS_KEY = re.compile(r"(steps|on_failure|vars)\b")


def _as_text(value: Any) -> str:
    if isinstance(value, str | int):
        return str(value).lower() if isinstance(value, bool) else str(value)
    raise ValueError("put it in quotes, so that it is filled in just as it is written")


def _tables(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("each step's heading takes two brackets, as in [[steps]]")
    return value


def _refuse_strays(table: Any, keys: Sequence[str], advice: str) -> None:
    if isinstance(table, dict) and (key := next((each for each in keys if each in table), None)):
        raise ValueError(advice.format(key=key, option=key.replace("_", "-")))


class _Table(Model):
    model_config = ConfigDict(strict=False)


class _CopyTable(_Table):
    source: str = Field(alias="from", min_length=1)
    to: str = Field(min_length=1)
    archive: bool = False
    follow_links: bool = False
    delete: bool = False
    exclude: list[str] = []


class _StepTable(_Table):
    name: str | None = None
    action: ActionName | None = None
    params: dict[str, Any] = {}
    copying: _CopyTable | None = Field(default=None, alias="copy")
    target: Target | None = None
    capture: Capture | None = None
    also: list[ActionName] = []
    timeout: _Duration | None = None
    retries: StrictInt = 0
    retry_delay: _Duration | None = None
    return_within: _Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _params_are_within(cls, table: Any) -> Any:
        _refuse_strays(table, _USUAL_PARAMS, "{key!r} is a param, so write it as params.{key}")
        return table

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.action is None) == (self.copying is None) or (self.copying and self.params):
            raise ValueError("a step has either an 'action', with its 'params', or a 'copy'")
        if self.retry_delay and not self.retries:
            raise ValueError("'retry_delay' does nothing without 'retries'")
        return self


_Steps = Annotated[list[_StepTable], BeforeValidator(_tables)]


class _Tables(_Table):
    vars: dict[str, Annotated[str, BeforeValidator(_as_text)]] | None = None
    steps: _Steps = Field(min_length=1)
    on_failure: _Steps = []

    @model_validator(mode="before")
    @classmethod
    def _options_are_outside(cls, table: Any) -> Any:
        _refuse_strays(table, _OPTIONS, "{key!r} is given on the command line, as --{option}")
        return table


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    on_failure: Sequence[Step] = ()
    vars: Mapping[str, str] | None = None


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{key}.{name}")
    else:
        yield key, value


class StepsFile:
    """``settings`` are those of ``--var``. Every fault is a `ConfigError` that names the file and the key."""

    def __init__(self, path: Path, settings: Sequence[str]) -> None:
        self._path = path
        tables = check_settings(_Tables, read_toml(path), str(path))
        self._count, self._vars = len(tables.steps), tables.vars
        self._steps = {
            f"{kind}.{number}": step
            for kind in ("steps", "on_failure")
            for number, step in enumerate(getattr(tables, kind))
        }
        self._copies = {key: step.copying for key, step in self._steps.items() if step.copying}
        used = {name for key, step in self._steps.items() for name in self._names_in(key, step)}
        for name in self._vars or ():
            if not re.match(templates.VARIABLE, name):
                raise self._fault(f"vars.{name}", "a variable's name has only letters, digits, _ and -")
        for setting in settings:
            self._set(setting, {name for name in used if "." not in name})

    def _fault(self, key: str, why: str) -> ConfigError:
        return ConfigError(f"{self._path}: {key}: {why}")

    def _parse(self, key: str, text: str) -> tuple[list[str], list[str]]:
        try:
            return ([text], []) if self._vars is None else templates.parse(text)
        except ValueError as error:
            raise self._fault(key, str(error)) from None

    def _names_in(self, key: str, step: _StepTable) -> Iterator[str]:
        written = step.model_dump(by_alias=True, exclude_defaults=True, exclude={"capture"})
        for place, value in _leaves(written, key):
            if not isinstance(value, str | int) and not (isinstance(value, float) and math.isfinite(value)):
                raise self._fault(place, f"JSON has no such value as {value}; put it in quotes")
            names = self._parse(place, value)[1] if isinstance(value, str) else []
            if names and not place.startswith((f"{key}.params.", f"{key}.copy.")):
                raise self._fault(place, "names are filled in only in 'params' and 'copy'")
            yield from names

    def _set(self, setting: str, used: set[str]) -> None:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ConfigError(f"--var {name}: give it as NAME=VALUE")
        if self._vars is None:
            raise ConfigError(
                f"--var {name}: {self._path} has no [vars] table, so nothing in it is filled in"
            )
        if name not in (known := used | self._vars.keys()):
            raise ConfigError(
                f"--var {name}: {self._path} has no such variable{did_you_mean(name, known, cutoff=0)}"
            )
        self._vars = {**self._vars, name: path_to_text(value)}

    def _filled(self, key: str, text: str) -> str:
        """For what is read on this machine, where no agent's name or label has a meaning."""
        (texts, names), known = self._parse(key, text), self._vars or {}
        for name in names:
            if name not in known:
                raise self._fault(
                    key, f"it takes only [vars], and {name!r} is not one{did_you_mean(name, known)}"
                )
        values = [known[name] for name in names]
        if (which := templates.climbs(texts, values)) is not None:
            raise self._fault(key, f"{{{{ {names[which]} }}}} would add a `..` step to a path")
        if names and texts[-2].endswith("/") and not (values[-1] + texts[-1]).strip("./"):
            raise self._fault(key, f"{{{{ {names[-1]} }}}} is empty, so the path would be the whole folder")
        return "".join(text + value for text, value in zip(texts, [*values, ""], strict=True))

    def _source(self, key: str, copy: _CopyTable) -> str:
        if copy.to.partition("/")[0] == "~":
            raise self._fault(
                f"{key}.to", "~ means nothing to an agent; give a full path, or one from its workdir"
            )
        source = os.path.join(self._path.parent, path_from_text(self._filled(f"{key}.from", copy.source)))
        if not os.path.lexists(source):
            beside: list[str] = []
            with suppress(OSError, ValueError):
                beside = os.listdir(os.path.dirname(source))
            raise self._fault(
                f"{key}.from", f"there is no {source}{did_you_mean(os.path.basename(source), beside)}"
            )
        return source

    def _rules(self, key: str, copy: _CopyTable) -> CopyOptions:
        exclude = [self._filled(f"{key}.exclude", pattern) for pattern in copy.exclude]
        return CopyOptions(**copy.model_dump(include={"archive", "follow_links", "delete"}), exclude=exclude)

    def _outline(self, key: str, copy: _CopyTable) -> Step:
        """What a copy asks of policy, with none of its files. A plain file is one that any agent can take."""
        source, rules = self._source(key, copy), self._rules(key, copy)
        is_plain = os.path.isfile(source) and not (rules.archive or rules.delete)
        params: dict[str, Any] = {"path": copy.to, **({"sha256": "0" * 64} if is_plain else {"stream": True})}
        if (name := os.path.basename(source.rstrip("/"))) not in ("", ".", ".."):
            params["name"] = path_to_text(name)
        return Step("receive_file", params, SendOptions(also=["delete_tree"] * rules.delete, input=True))

    async def _upload(self, client: AsyncClient, on: str, key: str, copy: _CopyTable) -> Step:
        try:
            return await client.upload_step(on, self._source(key, copy), copy.to, self._rules(key, copy))
        except Refused as error:
            raise (
                self._fault(f"{key}.from", error.message) if error.code == "local_error" else error
            ) from None

    def _as_written(self, copy: Step) -> Step:
        """What was read on this machine is filled in already, so the server is to take it as it is."""
        if self._vars is None:
            return copy
        params = dict(copy.params)
        params |= {"name": templates.escape(params["name"])} if params.get("name") else {}
        params |= {"exclude": [*map(templates.escape, params["exclude"])]} if "exclude" in params else {}
        return replace(copy, params=params)

    def _plan(self, copies: Mapping[str, Step]) -> Plan:
        steps = []
        for key, table in self._steps.items():
            step = Step(table.action, table.params) if table.action else self._as_written(copies[key])
            given = {"target": table.target, "capture": table.capture, "timeout_ms": table.timeout}
            options = replace(step.options, also=(*step.options.also, *table.also), **given)
            pauses = {"retry_delay_ms": table.retry_delay, "return_within_ms": table.return_within}
            steps.append(replace(step, options=options, name=table.name, retries=table.retries, **pauses))
        return Plan(steps[: self._count], steps[self._count :], self._vars)

    async def checked(self, client: AsyncClient, on: str) -> Plan:
        """The steps, once the server has found no mistake in them. They are good only for a dry run."""
        plan = self._plan({key: self._outline(f"{key}.copy", copy) for key, copy in self._copies.items()})
        body = {key: [step.to_json() for step in getattr(plan, key)] for key in ("steps", "on_failure")}
        with self.blamed():
            await client.request(
                "POST", "/v1/dry-run", {"on": on, "vars": plan.vars, **body}, query={"only_check": True}
            )
        return plan

    async def stored(self, client: AsyncClient, on: str) -> Plan:
        """The steps, once the files of each copy are on the server."""
        return self._plan(
            {key: await self._upload(client, on, f"{key}.copy", copy) for key, copy in self._copies.items()}
        )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the server's refusal of a step in the file's own terms."""
        try:
            yield
        except Refused as error:
            message = error.message.removeprefix("the body: ")
            if error.code != "invalid_request" or not _SERVERS_KEY.match(message):
                raise
            message = re.sub(r"^(\S+)_ms:", r"\1, in milliseconds:", message)
            for key in self._copies:
                message = message.replace(f"{key}.params.path:", f"{key}.copy.to:")
                if message.startswith(f"{key}.params.stream:"):
                    message = f"{key}.copy: the agents are too old for more than a plain file; upgrade them"
            raise ConfigError(f"{self._path}: {message}") from None
