"""What becomes of one command: its checks, its handler's faults, cancellation and the fence."""

import json
import logging
import sys
import threading
from types import SimpleNamespace

import pytest
import trio

from cheetah_core import ActionError, NoParams, OutcomeUnknown, Params, Secret, action, hookimpl
from cheetah_core.testing import open_harness


class GreetParams(Params):
    name: str
    times: int = 1
    password: Secret[str] = ""


@action(summary="Greet.", log_params=["name", "password"])
async def greet(ctx, params: GreetParams):
    await ctx.progress({"step": 1})
    if not params.name:
        raise ActionError("empty_name", "name is empty", payload={"so_far": 0})
    return {"greeting": f"Hello, {params.name}"}


@action(summary="Wait for ever.")
async def stuck(ctx, params: NoParams):
    ctx.keep({"so_far": 1})
    await trio.sleep_forever()


def doing(function, **options):
    return action(name="do", summary="Do.", schema=False, **options)(function)


async def test_a_handler_gets_checked_params_and_its_progress_comes_before_its_result():
    async with open_harness(actions=[greet]) as harness:
        result = await harness.run("greet", {"name": "you"})
        assert (result.status, result.started, result.progress) == ("applied", True, [{"step": 1}])
        assert result.payload == {"greeting": "Hello, you"}
        failed = await harness.run("greet", {"name": ""})
        assert (failed.status, failed.code, failed.started, failed.payload) == (
            "failed",
            "empty_name",
            True,
            {"so_far": 0},
        )


@pytest.mark.parametrize(
    ("name", "params", "code", "words"),
    [
        ("gret", {}, "unknown_action", "did you mean 'greet'"),
        ("greet", {}, "missing_param", "'name' is required"),
        ("greet", {"name": "x", "times": "2"}, "invalid_param", "times"),
        ("greet", {"name": "x", "times": True}, "invalid_param", "times"),
        ("greet", {"name": "x", "tims": 2}, "invalid_param", "did you mean 'times'"),
        ("greet", {"name": "x", "password": ["hunter2"]}, "invalid_param", "password"),
        ("raw", {}, "missing_param", "'n'"),
        ("raw", {"n": "hunter2"}, "invalid_param", "integer"),
    ],
)
async def test_a_bad_command_fails_before_any_handler_and_quotes_no_value(name, params, code, words):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    raw = action(name="raw", summary="Raw.", schema=schema)(lambda ctx, params: params)
    async with open_harness(actions=[greet, raw]) as harness:
        result = await harness.run(name, params)
    assert (result.status, result.code, result.started) == ("failed", code, False)
    assert words in result.error.message
    assert "hunter2" not in result.error.message


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        ({"allow": []}, "policy.allow"),
        ({"allow": ["plugin:core", "gree"]}, "policy.allow"),
        ({"allow": ["*"], "deny": ["gr*"]}, "policy.deny"),
        ({"allow": ["greet"], "deny": ["plugin:test-*"]}, "policy.deny"),
        ({"allow": ["gr*"]}, None),
        ({"allow": ["plugin:test-actions"]}, None),
    ],
)
async def test_local_policy_denies_by_default_and_names_the_setting(policy, rule):
    async with open_harness(actions=[greet], **policy) as harness:
        result = await harness.run("greet", {"name": "x"})
        question = await harness.run("check_policy", {"action": "greet", "params": {"name": "x"}})
    assert question.payload["allowed"] is (rule is None)
    assert question.progress == []
    if rule is None:
        assert result.status == "applied"
    else:
        assert (result.status, result.started, result.error.details["rule"]) == ("denied", False, rule)
        assert rule in result.error.message


async def test_the_queries_pass_any_policy_and_restarting_does_not():
    async with open_harness(actions=[greet], allow=[], deny=["*"]) as harness:
        for name, key in (
            ("ping", "timestamp"),
            ("get_actions", "actions"),
            ("get_capabilities", "plugins"),
            ("get_state", "running"),
            ("get_policy", "deny"),
        ):
            result = await harness.run(name, capture={"screenshot": True})
            assert key in result.payload
            assert "_capture" not in result.payload
        assert (await harness.run("get_actions")).payload["actions"] == list(harness.descriptors.values())
        assert (await harness.run("restart_agent")).status == "denied"
        assert harness.descriptors["restart_agent"]["traits"] == {"restarts": True}


@pytest.mark.parametrize("guard", [lambda *_: "not today", lambda *_: False, lambda *_: 1 / 0])
async def test_a_guard_can_only_refuse_and_does_so_when_broken(guard):
    plugin = SimpleNamespace(name="wary", cheetah_register_guards=hookimpl(lambda: [guard]))
    async with open_harness(actions=[greet], plugins=[plugin]) as harness:
        result = await harness.run("greet", {"name": "x"})
    assert (result.status, result.started, result.error.details["rule"]) == ("denied", False, "guard of wary")


async def _crashing_child(ctx, params):
    async def child():
        raise ActionError("inner", "from a task")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(child)


async def _unsure(ctx, params):
    raise OutcomeUnknown("no_answer", "who knows")


@pytest.mark.parametrize(
    ("handler", "status", "code"),
    [
        (lambda ctx, params: int(params["secret"]), "failed", "handler_error"),
        (lambda ctx, params: sys.exit(1), "failed", "handler_error"),
        (lambda ctx, params: [1], "failed", "invalid_payload"),
        (lambda ctx, params: {"x": object()}, "failed", "invalid_payload"),
        (lambda ctx, params: {"x": float("nan")}, "failed", "invalid_payload"),
        (lambda ctx, params: {"x": "\ud800"}, "failed", "invalid_payload"),
        (lambda ctx, params: {"x": json.loads("[" * 200 + "]" * 200)}, "failed", "invalid_payload"),
        (lambda ctx, params: {"_capture": {}}, "failed", "invalid_payload"),
        (lambda ctx, params: ctx.progress_from_thread([1]), "failed", "invalid_payload"),
        (lambda ctx, params: None, "applied", None),
        (lambda ctx, params: trio.sleep(0), "applied", None),
        (_crashing_child, "failed", "inner"),
        (_unsure, "unknown", "no_answer"),
    ],
)
async def test_a_handlers_fault_is_its_own_commands_alone(handler, status, code):
    async with open_harness(actions=[doing(handler), stuck]) as harness:
        bystander = harness.send("stuck")
        result = await harness.run("do", {"secret": "hunter2"})
        assert (result.status, result.code, result.started) == (status, code, True)
        assert "hunter2" not in result.model_dump_json()
        assert [job["id"] for job in (await harness.run("get_state")).payload["running"]] == [bystander.id]


async def test_a_timeout_and_a_cancel_stop_the_handler_and_keep_its_payload(autojump_clock):
    async with open_harness(actions=[stuck]) as harness:
        for timeout_s, expected_s in ((None, 300), (3600, 3600)):
            began = trio.current_time()
            result = await harness.run("stuck", timeout_s=timeout_s)
            assert (result.status, result.code, result.payload) == ("failed", "timeout", {"so_far": 1})
            assert trio.current_time() - began == pytest.approx(expected_s)
        command = harness.send("stuck")
        await command.until_started()
        command.cancel()
        result = await command.wait()
        assert (result.status, result.started, result.payload) == ("cancelled", True, {"so_far": 1})


async def test_a_handler_that_returns_in_spite_of_a_cancel_is_applied(autojump_clock):
    async def stubborn(ctx, params):
        with trio.CancelScope(shield=True):
            await trio.sleep(10)
        return {"done": True}

    async with open_harness(actions=[doing(stubborn)]) as harness:
        command = harness.send("do")
        await command.until_started()
        command.cancel()
        result = await command.wait()
    assert (result.status, result.cancel_requested, result.payload) == ("applied", True, {"done": True})


async def test_a_threaded_handler_is_cancelled_only_once_its_thread_has_returned():
    returned = threading.Event()

    def polling(ctx, params):
        ctx.progress_from_thread({"in": "thread"})
        while not ctx.cancelled:
            returned.wait(0.001)
        returned.set()
        return {"stopped": "early"}

    async with open_harness(actions=[doing(polling)]) as harness:
        command = harness.send("do")
        await command.until_progress()
        command.cancel()
        result = await command.wait()
        assert returned.is_set()
    assert (result.status, result.payload) == ("cancelled", {"stopped": "early"})


async def test_a_large_payload_travels_as_a_blob_and_keeps_its_status_if_it_cannot(monkeypatch):
    async with open_harness(actions=[doing(lambda ctx, params: {"text": "é" * 3_000_000})]) as harness:
        result = await harness.run("do")
        assert result.payload_blob.size > 6_000_000
        assert result.payload == {"text": "é" * 3_000_000}

        def disk_full(descriptor):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr("os.fsync", disk_full)
        result = await harness.run("do")
        assert (result.status, result.payload, result.payload_lost) == ("applied", None, True)


async def test_each_command_is_logged_with_secrets_masked_and_escapes_as_text(caplog):
    caplog.set_level(logging.INFO, "cheetah")
    async with open_harness(actions=[greet]) as harness:
        result = await harness.run("greet", {"name": "\x1b[2J\nforged", "password": "hunter2"})
    assert [line for line in caplog.messages if result.id in line] == [
        rf"command {result.id}: greet name='\x1b[2J\nforged' password='********' from test",
        f"command {result.id}: applied",
    ]


class Inner(Params):
    count: int


class NumberParams(Params):
    flow_id: int = 0
    limit: int | None = None
    items: list[Inner] = []
    free: dict = {}


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        ({"flow_id": 2.0, "limit": 1e3}, {"flow_id": 2, "limit": 1000}),
        ({"flow_id": 2.0, "free": {"a_id": "2", "b": 2.0}}, {"flow_id": 2, "free": {"a_id": "2", "b": 2.0}}),
        ({"items": [{"count": 1}, {"count": 2.0}]}, {"items": [{"count": 1}, {"count": 2}]}),
        *(({"flow_id": wrong}, None) for wrong in (2.5, True, "2", 1e30)),
    ],
)
async def test_a_number_that_can_mean_only_one_integer_is_taken_as_it(given, taken):
    @action(summary="Echo.")
    async def echo(ctx, params: NumberParams):
        return params.model_dump(exclude_unset=True)

    async with open_harness(actions=[echo]) as harness:
        result = await harness.run("echo", given)
    assert (repr(result.payload), result.code) == (repr(taken), None if taken else "invalid_param")


@pytest.mark.parametrize("declared", [True, False])
async def test_a_declared_exit_code_is_known_even_if_the_payload_cannot_be_sent(declared):
    @action(summary="Run.", schema=False, traits={"exit_code": "code"} if declared else None)
    async def run(ctx, params):
        return {"code": 3, "unsendable": object()}

    async with open_harness(actions=[run]) as harness:
        result = await harness.run("run")
    assert (result.payload, result.exit_code) == (None, 3 if declared else None)


@pytest.mark.parametrize(
    ("policy", "also", "code"),
    [
        ({"allow": ["do", "wipe"]}, "wipe", None),
        ({"allow": ["do", "erase"]}, "wipe", "policy_denied"),
        ({"deny": ["wipe"]}, "wipe", "policy_denied"),
        ({"deny": ["era*"]}, "wipe", "policy_denied"),
        ({}, "no_such", "unknown_action"),
    ],
)
async def test_each_further_action_of_a_command_must_pass_local_policy(policy, also, code):
    def tell(ctx, params):
        return {"also": ctx.command.also}

    wipe = action(name="wipe", summary="Wipe.", schema=False, traits={"covered_by": ["erase"]})(tell)
    async with open_harness(actions=[doing(tell), wipe], **policy) as harness:
        result = await harness.run("do", also=[also])
        assert (result.code, result.payload) == (code, None if code else {"also": [also]})
        assert (await harness.run("check_policy", {"action": "do", "also": [also]})).payload["code"] == code
