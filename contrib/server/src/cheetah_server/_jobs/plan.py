"""A job's request with its variables filled in, from which each agent's commands are made."""

from collections.abc import Mapping
from typing import Any

from cheetah_core.protocol import CommandRequest, Refused, decode, encode, validate

from .._access.policy import descriptor_for
from .._agents.descriptions import Descriptions
from .._store import Row
from . import filling
from .filling import Syntax, Template
from .request import JobRequest


class Plan:
    """While its steps have names left to fill in for each agent, the request's ``vars`` is empty and not None."""

    def __init__(self, request: JobRequest, syntax: list[Syntax]) -> None:
        self.request, self.syntax = request, syntax
        self.largest = max(len(encode(step.model_dump())) for step in request.all_steps)
        self.names: dict[str, str] = {}
        self._commands = [request.command(number) for number in range(len(request.all_steps))]
        self._templates: dict[int, Template] = {}  # Of the steps that differ between agents.
        self._misread: dict[tuple[int, str | None], bool] = {}
        for number, template in enumerate(_templates(request, syntax)):
            self.names = template.names | self.names
            if template.names:
                self._templates[number] = template
            else:
                self._commands[number] = self._commands[number].model_copy(
                    update={"params": template.fill({})}
                )

    def to_bytes(self) -> bytes:
        return encode({**self.request.model_dump(exclude_defaults=True), "syntax": self.syntax})

    def varies(self, number: int) -> bool:
        return number in self._templates

    def command(self, number: int, agent: Row) -> CommandRequest:
        """``agent`` has its ``fillings``."""
        template = self._templates.get(number)
        params = {"params": template.fill(agent["fillings"])} if template else {}
        return self._commands[number].model_copy(update={"agent": agent["name"], **params})

    def is_misread(self, number: int, description: str | None, actions: Mapping[str, Any]) -> bool:
        """Whether an agent now takes a param for a line of shell that was not quoted as one, or the reverse."""
        step = self._commands[number]
        if not (self.syntax and self.syntax[number] and step.action in actions):
            return False
        if (number, description) not in self._misread:
            now = filling.syntax(descriptor_for(actions, step.action, step.target))
            self._misread[number, description] = any(
                (kind == "shell") != (now.get(param) == "shell")
                for param, kind in self.syntax[number].items()
            )
        return self._misread[number, description]

    def filled(self, agent: Row) -> list[Row]:
        """The steps that differ between agents, as they are for one."""
        return [{"step": number, "params": self.command(number, agent).params} for number in self._templates]


def _templates(request: JobRequest, syntax: list[Syntax]) -> list[Template]:
    return [
        Template(step.params, syntax[number], f"{request.key(number)}.params")
        for number, step in enumerate(request.all_steps if request.vars is not None else ())
    ]


def from_bytes(data: bytes) -> Plan:
    request = decode(data)
    syntax = request.pop("syntax", [])
    return Plan(validate(JobRequest, request), syntax)


async def descriptors_of(request: JobRequest, members: list[Row], known: Descriptions) -> list[list[Any]]:
    """For each step, the different things that the agents which have its action say of it."""
    samples = {agent["description"]: agent for agent in members}.values()
    described = [(await known.of(agent))["actions"] for agent in samples]
    return [
        [descriptor_for(actions, step.action, step.target) for actions in described if step.action in actions]
        for step in request.all_steps
    ]


def draw_up(request: JobRequest, members: list[Row], descriptors: list[list[Any]]) -> tuple[Plan, list[Row]]:
    """The plan, and the members with their ``fillings``. Raises `Refused` unless all can be filled in."""
    if request.vars is None:
        return Plan(request, []), members
    syntax = [
        filling.agreed_syntax(step.params, descriptors[number], request.key(number))
        for number, step in enumerate(request.all_steps)
    ]
    templates = _templates(request, syntax)
    for template in templates:
        filling.check_names(template.names, request.vars)
    varies = any(template.names.keys() - request.vars.keys() for template in templates)
    steps = [
        step.model_copy(update={"params": template.fill(request.vars, as_template=varies)})
        for step, template in zip(request.all_steps, templates, strict=True)
    ]
    count = len(request.steps)
    filled: Row = {"steps": steps[:count], "on_failure": steps[count:], "vars": {} if varies else None}
    used = [  # An empty kind stands for a param that is filled in as plain text.
        {param: each.get(param, "") for param in template.params}
        for each, template in zip(syntax, templates, strict=True)
    ]
    plan = Plan(request.model_copy(update=filled), used)
    members = [{**agent, "fillings": filling.fillings(plan.names, agent) or None} for agent in members]
    for agent in members if varies else ():
        try:
            plan.filled(agent)
        except Refused as error:
            raise Refused(error.code, f"{error.message}, on {agent['name']}") from None
    return plan, members
