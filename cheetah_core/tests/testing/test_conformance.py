"""Each check passes a sound plugin, and names the fault in a bad one."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trio
from pydantic import BaseModel, ConfigDict

from cheetah_core import (
    ActionError,
    Artifact,
    Credential,
    Definition,
    NoParams,
    Params,
    PolicyDenied,
    Secret,
    Unreachable,
    action,
    hookimpl,
)
from cheetah_core.testing import (
    MemoryConnection,
    MemoryTransport,
    check_actions,
    check_capture_providers,
    check_descriptors,
    check_guards,
    check_parser_engines,
    check_targets,
    check_transports,
    open_harness,
)


def plugin(**contributions):
    def hook(items):
        return hookimpl(lambda: items)

    hooks = {f"cheetah_register_{kind}": hook(items) for kind, items in contributions.items()}
    return type("Sample", (), {name: staticmethod(function) for name, function in hooks.items()})


def altered(base, **members):
    return type(base.__name__, (base,), members)()


def answers(value):
    async def method(*args, **options):
        if isinstance(value, Exception):
            raise value
        return value

    return method


async def hangs(*args, **options):
    await trio.sleep_forever()


async def expect(fault, check):
    """``fault`` is part of the check's complaint, or None if it must pass."""
    if fault is None:
        await check
    else:
        with pytest.raises(AssertionError, match=fault):
            await check


class Greeting(Params):
    name: str
    times: int = 1
    password: Secret[str] | None = None


class Leaky(Params):
    password: str | None = None


class Open(BaseModel):
    name: str


class Overpromising(Greeting):
    model_config = ConfigDict(json_schema_extra={"required": ["name", "times"]})


@action(summary="Greet.", read_only=True, log_params=["name"])
async def greet(ctx, params: Greeting):
    return {"text": params.name * params.times}


async def yields(ctx, params):
    yield {}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, None),
        ({"params": None}, None),
        ({"summary": " "}, "no summary"),
        ({"timeout_s": 0}, "timeout_s"),
        ({"handler": lambda params: None}, r"\(ctx, params\)"),
        ({"handler": yields}, "ctx.progress"),
        ({"recover": hangs}, "never be called"),
        ({"log_params": ["nmae"]}, "'nmae', which is not a param"),
        ({"params": Open}, "unknown params"),
        ({"params": {"type": "object"}}, "unknown params"),
        ({"params": Leaky, "log_params": []}, "'password' would be kept"),
    ],
)
async def test_check_actions(changes, fault):
    async with open_harness(actions=[replace(greet, **changes)]) as harness:
        await expect(fault, check_actions(harness))


@pytest.mark.parametrize("check", [check_actions, check_targets, check_guards, check_capture_providers])
async def test_a_check_with_nothing_to_check_fails(check):
    async with open_harness() as harness:
        await expect("no plugin in the harness registers", check(harness))


SCHEMA = {"type": "object", "properties": {"name": {}, "times": {}}, "additionalProperties": False}


def forgets_times(ctx, params: Greeting):
    return {"text": params.name}


def writes(ctx, params: Greeting):
    with ctx.files.open(params.name, "w") as file:
        file.write("x" * params.times)


def by_dict(handler):
    return {"params": SCHEMA, "handler": handler}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, None),
        ({"handler": lambda ctx, params: params.model_dump()}, None),
        ({"handler": writes, "read_only": False}, None),
        (by_dict(lambda ctx, params: {"text": params["name"] * params.get("times", 1)}), None),
        (by_dict(lambda ctx, params: {**params}), None),
        (
            by_dict(lambda ctx, params: {"text": params["name"] * params.get("count", 1)}),
            r"reads \['count'\]",
        ),
        (by_dict(lambda ctx, params: {"text": params["name"]}), r"advertises \['times'\]"),
        ({"handler": forgets_times}, r"advertises \['times'\]"),
        ({"handler": writes}, "read_only, but writes"),
        ({"handler": lambda ctx, params: params.colour}, "handler_error"),
        ({"params": SCHEMA}, "its handler takes Greeting"),
        ({"params": Overpromising}, "which its schema forbids"),
        ({"params": NoParams, "handler": lambda ctx, params: None}, "does not fit the advertised schema"),
    ],
)
async def test_check_descriptors(changes, fault, tmp_path):
    async with open_harness(
        actions=[replace(greet, **changes)], roots=[tmp_path], workdir=tmp_path
    ) as harness:
        await expect(fault, check_descriptors(harness, [("greet", {"name": "a", "times": 2})]))


def no_root(command, params):
    return "not root" if isinstance(params, Greeting) and params.name == "root" else None


async def raises_denial(command, params):
    if reason := no_root(command, params):
        raise PolicyDenied(reason, rule="names")


@pytest.mark.parametrize(
    ("guard", "fault"),
    [
        (no_root, None),
        (raises_denial, None),
        (lambda command, params: "no" if params.name == "root" else None, "some_other_action, raised"),
        (lambda command, params: no_root(command, params) is None, "returned True"),
        (lambda command, params: None, "should be refused"),
        (lambda command, params: "never", "should pass"),
    ],
)
async def test_check_guards(guard, fault):
    requests = {"allowed": [("greet", {"name": "a"})], "refused": [("greet", {"name": "root"})]}
    async with open_harness(actions=[greet], plugins=[plugin(guards=[guard])]) as harness:
        await expect(fault, check_guards(harness, **requests))


class Screens:
    kind = "screen_id"
    default = answers(1)

    async def resolve(self, target_id):
        if target_id != 1:
            raise ActionError("target_not_found", "there is one screen")
        return SimpleNamespace()

    def state(self):
        return [{"id": 1}]

    settle = answers(True)
    screenshot = answers(Artifact(b"\x89PNG\r\n\x1a\n"))
    dom = answers(Artifact("<p>"))


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({}, None),
        ({"default": answers(ActionError("target_not_found", "name one"))}, None),
        ({"default": answers(2)}, "omits the default"),
        ({"resolve": answers("anything")}, "must raise ActionError"),
        ({"resolve": answers(None)}, "returned None"),
        ({"resolve": answers(KeyError(1))}, "raised KeyError"),
        ({"state": lambda self: [{"number": 1}]}, "needs an id"),
        ({"state": lambda self: [{"id": 1}, {"id": 1}]}, "share an id"),
        ({"state": lambda self: [{"id": 1, "tags": {"a"}}]}, "not a JSON value"),
    ],
)
async def test_check_targets(members, fault):
    async with open_harness(plugins=[plugin(targets=[altered(Screens, **members)])]) as harness:
        await expect(fault, check_targets(harness))


UNSUPPORTED = answers(ActionError("unsupported", "not here"))


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({}, None),
        ({"screenshot": UNSUPPORTED, "settle": UNSUPPORTED}, None),
        ({"screenshot": UNSUPPORTED, "dom": UNSUPPORTED}, "nothing can be captured"),
        ({"screenshot": answers(Artifact(b"\xff\xd8\xff"))}, "PNG"),
        ({"dom": answers("<p>")}, "Artifact of text"),
        ({"settle": answers(None)}, "not True or False"),
        ({"settle": hangs}, "ignores timeout_s"),
        ({"kind": "window_id"}, "no plugin provides the window_id"),
    ],
)
async def test_check_capture_providers(members, fault, autojump_clock):
    sample = plugin(targets=[Screens()], capture_providers=[altered(Screens, **members)])
    async with open_harness(plugins=[sample]) as harness:
        await expect(fault, check_capture_providers(harness))


class Counter:
    name = "count"

    def read_definition(self, source):
        try:
            return Definition("words", "1", json.loads(source))
        except ValueError:
            raise ActionError("invalid_definition", "not JSON") from None

    async def compile(self, definition, options):
        if "word" not in definition:
            raise ActionError("invalid_definition", "no word")
        return definition["word"]

    async def parse(self, compiled, html, *, url, timeout_s):
        return {"success": True, "data": html.count(compiled), "details": {}}


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({}, None),
        ({"read_definition": lambda self, source: Definition("w", "1", json.loads(source))}, "garbage"),
        ({"compile": answers("a")}, "invalid_definition"),
        ({"parse": answers({"data": 2})}, "needs success"),
        ({"parse": answers({"success": False, "data": None, "details": {}})}, "needs an error"),
        ({"parse": answers({"success": True, "data": 3, "details": {}})}, "expected 2"),
    ],
)
async def test_check_parser_engines(members, fault):
    async with open_harness(plugins=[plugin(parser_engines=[altered(Counter, **members)])]) as harness:
        await expect(fault, check_parser_engines(harness, definition=b'{"word": "a"}', html="a a", data=2))


class Echo(MemoryTransport):
    name = "echo"
    schemes = ("echo",)
    absent = Unreachable("nobody is there")
    largest = None

    @asynccontextmanager
    async def open_endpoint(self, credential):
        if "offline" in credential.url:
            raise self.absent
        yield self

    @asynccontextmanager
    async def connect(self):
        loop = MemoryConnection(*trio.open_memory_channel(100))
        yield SimpleNamespace(send=lambda frame: loop.send(frame[: self.largest]), receive=loop.receive)


async def first_chunk_only(self, command_id, read):
    return self.put_blob(await read())


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({}, None),
        ({"largest": 65_536}, "frame 2 came back changed"),
        ({"absent": ConnectionRefusedError()}, "must raise Unreachable"),
        ({"upload": first_chunk_only}, r"upload\(\) of 2,097,155 bytes"),
        ({"download": answers(None)}, "came back changed"),
    ],
)
async def test_check_transports(members, fault):
    addresses = {"echo": Credential("echo://server", "a"), "offline": Credential("echo://offline", "a")}
    async with open_harness(plugins=[altered(Echo, **members)]) as harness:
        await expect(fault, check_transports(harness, **addresses))
