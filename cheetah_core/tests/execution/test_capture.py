"""The capture stage, with a provider and an engine that do as each test says."""

import base64
from contextlib import asynccontextmanager

import pytest
import trio
from pydantic import ValidationError

from cheetah_core import ActionError, Artifact, action, hookimpl
from cheetah_core.protocol import Capture
from cheetah_core.testing import open_harness

ALL = {"screenshot": True, "dom_content": True}


class Studio:
    name = "toy"
    kind = "box_id"

    def __init__(self):
        self.calls, self.broken, self.settles_in_s = [], {}, 1

    @hookimpl
    def cheetah_register_capture_providers(self):
        return [self]

    @hookimpl
    def cheetah_register_parser_engines(self):
        return [self]

    def _call(self, name):
        self.calls.append(name)
        if name in self.broken:
            raise self.broken[name]

    async def settle(self, target, *, timeout_s):
        self._call("settle")
        await trio.sleep(min(timeout_s, self.settles_in_s))
        return self.settles_in_s <= timeout_s

    async def screenshot(self, target):
        self._call("screenshot")
        return Artifact(b"PNG of " + target.encode(), "http://box/")

    async def dom(self, target):
        self._call("dom")
        return Artifact("<p>", "http://box/")

    def read_definition(self, source):
        raise NotImplementedError

    async def compile(self, definition, options):
        self._call("compile")
        if "invalid" in definition:
            raise ActionError("invalid_definition", "no good", details={"path": "/invalid"})
        return definition

    async def parse(self, compiled, html, *, url, timeout_s):
        self._call("parse")
        if "fail" in compiled:
            return {
                "success": False,
                "data": None,
                "details": {},
                "error": {"code": "nope", "message": "no", "path": "/a"},
            }
        data = (
            {"pad": "x" * compiled["pad"]}
            if "pad" in compiled
            else {"html": html, "url": url, "s": timeout_s}
        )
        return {"success": True, "data": data, "details": {}}


def parser(key="out", **fields):
    return {"engine": "toy", "parser_id": "p", "version": "1", "output_key": key, "definition": {}, **fields}


@pytest.fixture
def open_studio(boxes):
    @asynccontextmanager
    async def open_studio(**policy):
        studio = Studio()

        @action(summary="Act.", target="box_id", default_target=True, schema={"type": "object"})
        async def act(ctx, params):
            studio._call("act")
            return {"acted": True}

        bare = action(name="bare", summary="Has no target.", schema=False)(act.handler)
        async with open_harness(actions=[act, bare], plugins=[boxes, studio], **policy) as harness:
            yield harness, studio

    return open_studio


def errors(result):
    return [(error["phase"], error["code"]) for error in result.payload["_capture"].get("capture_errors", ())]


async def test_evidence_is_merged_into_the_payload(open_studio, autojump_clock):
    async with open_studio() as (harness, studio):
        result = await harness.run("act", capture={**ALL, "parsers": [parser()]})
    evidence = result.payload.pop("_capture")
    assert (result.status, result.payload) == ("applied", {"acted": True})
    assert studio.calls == ["compile", "act", "screenshot", "dom", "parse"]
    assert evidence.pop("capture_timestamp_ms") > 1.7e12
    identity = {"engine": "toy", "parser_id": "p", "version": "1"}
    assert evidence == {
        "screenshot": base64.b64encode(b"PNG of box 1").decode(),
        "dom_content": "<p>",
        "url": "http://box/",
        "settle_status": "skipped",
        "parsers": {
            "out": {
                **identity,
                "success": True,
                "data": {"html": "<p>", "url": "http://box/", "s": 3},
                "details": {},
            }
        },
    }


async def test_a_parser_uses_the_dom_without_returning_it_and_the_capture_action_does_nothing_else(
    open_studio, autojump_clock
):
    async with open_studio() as (harness, studio):
        result = await harness.run("capture", capture={"parsers": [parser(timeout_ms=500)]})
    assert result.payload["_capture"]["parsers"]["out"]["data"]["s"] == 0.5
    assert "dom_content" not in result.payload["_capture"]
    assert "act" not in studio.calls


@pytest.mark.parametrize(
    ("options", "status", "seconds"),
    [
        ({"settle_strategy": "none", "settle_delay_ms": 9000}, "skipped", 0),
        ({"settle_strategy": "fixed_delay"}, "settled", 5),
        ({"settle_strategy": "fixed_delay", "settle_delay_ms": 250}, "settled", 0.25),
        ({"settle_strategy": "wait_complete"}, "settled", 1),
        ({"settle_strategy": "wait_complete", "settle_delay_ms": 400}, "timeout", 0.4),
    ],
)
async def test_each_settle_strategy(open_studio, autojump_clock, options, status, seconds):
    async with open_studio() as (harness, _):
        began = trio.current_time()
        result = await harness.run("act", capture={"screenshot": True, **options})
        assert trio.current_time() - began == pytest.approx(seconds)
    assert result.payload["_capture"]["settle_status"] == status
    assert "screenshot" in result.payload["_capture"]


async def test_no_command_gets_between_an_action_and_its_capture(open_studio, autojump_clock):
    async with open_studio() as (harness, studio):
        harness.send("act", capture={"screenshot": True, "settle_strategy": "fixed_delay"})
        await harness.run("act")
    assert studio.calls == ["act", "screenshot", "act"]


async def test_artifacts_and_parsers_fail_one_by_one(open_studio, autojump_clock):
    async with open_studio() as (harness, studio):
        studio.broken = {"settle": ActionError("lost", "x"), "screenshot": ZeroDivisionError()}
        parsers = [
            parser("bad", definition={"fail": 1}),
            parser("good"),
            parser("junk", definition={"invalid": 1}),
        ]
        result = await harness.run(
            "act", capture={**ALL, "settle_strategy": "wait_complete", "parsers": parsers}
        )
        evidence = result.payload["_capture"]
        assert (result.status, evidence["dom_content"]) == ("applied", "<p>")
        assert {key: each["success"] for key, each in evidence["parsers"].items()} == {
            "bad": False,
            "good": True,
            "junk": False,
        }
        assert errors(result) == [
            ("preflight", "invalid_definition"),
            ("settle", "lost"),
            ("screenshot", "capture_error"),
            ("parser", "nope"),
        ]
        assert (
            evidence["capture_errors"][-1].items()
            >= {"output_key": "bad", "required": False, "details": {"path": "/a"}}.items()
        )

        studio.broken = {"dom": ActionError("too_deep", "x")}
        result = await harness.run("act", capture={**ALL, "parsers": [parser()]})
        assert "screenshot" in result.payload["_capture"]
        assert errors(result) == [("dom_content", "too_deep"), ("parser", "too_deep")]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"definition": {"invalid": 1}}, "invalid_definition"),
        ({"definition": None}, "parser_not_found"),
        ({"engine": "other"}, "parser_not_found"),
    ],
)
async def test_a_required_parser_that_cannot_run_spares_the_action_and_waits_for_no_lease(
    open_studio, autojump_clock, fields, code
):
    async with open_studio() as (harness, studio):
        await harness.run("acquire_lease", target={"box_id": 1})
        began = trio.current_time()
        result = await harness.run(
            "act", capture={"screenshot": True, "parsers": [parser(required=True, **fields)]}
        )
        assert trio.current_time() == began
    assert (result.status, result.code, result.started) == ("failed", code, False)
    assert errors(result) == [("preflight", code), ("screenshot", "skipped")]
    assert "act" not in studio.calls


async def test_a_required_parser_that_fails_afterwards_fails_the_command_and_keeps_everything(
    open_studio, autojump_clock
):
    async with open_studio() as (harness, _):
        result = await harness.run(
            "act", capture={**ALL, "parsers": [parser(required=True, definition={"fail": 1})]}
        )
    assert (result.status, result.code, result.started) == ("failed", "required_parser_failed", True)
    assert (result.payload["acted"], result.payload["_capture"]["dom_content"]) == (True, "<p>")
    assert result.payload["_capture"]["parsers"]["out"]["error"]["code"] == "nope"


async def test_a_registry_definition_is_fetched_once(open_studio, autojump_clock):
    async with open_studio() as (harness, _):
        options = {
            "capture": {"parsers": [parser(definition=None, required=True)]},
            "registry": {"out": {"pad": 2}},
        }
        await harness.run("act", **options)
        command = harness.send("act", **options)
        harness.blobs.clear()
        assert (await command.wait()).payload["_capture"]["parsers"]["out"]["data"] == {"pad": "xx"}


async def test_the_parsers_output_has_one_budget(open_studio, autojump_clock):
    autojump_clock.autojump_threshold = 60  # A payload this large is spooled by a thread.
    async with open_studio() as (harness, _):
        parsers = [
            parser(key, definition={"pad": pad}) for key, pad in (("a", 300_000), ("b", 300_000), ("c", 10))
        ]
        result = await harness.run("act", capture={"parsers": parsers})
    assert [each["success"] for each in result.payload["_capture"]["parsers"].values()] == [True, False, True]
    assert errors(result) == [("parser", "output_too_large")]


async def test_a_command_that_was_not_applied_has_skipped_records_unless_it_asks_for_more(
    open_studio, autojump_clock
):
    skipped = [("screenshot", "skipped"), ("dom_content", "skipped"), ("parser", "skipped")]
    wanted = {**ALL, "parsers": [parser()]}
    async with open_studio() as (harness, studio):
        assert errors(await harness.run("act", capture=wanted, target={"box_id": 9})) == skipped
        studio.broken = {"act": ActionError("slipped", "x")}
        assert errors(await harness.run("act", capture=wanted)) == skipped
        result = await harness.run("act", capture={**wanted, "on_failure": True})
        assert (result.code, errors(result), result.payload["_capture"]["dom_content"]) == (
            "slipped",
            [],
            "<p>",
        )


async def test_a_cancel_during_capture_leaves_the_action_applied(open_studio, autojump_clock):
    async with open_studio() as (harness, _):
        command = harness.send("act", capture={"screenshot": True, "settle_strategy": "fixed_delay"})
        await trio.sleep(1)
        command.cancel()
        result = await command.wait()
    assert (result.status, result.cancel_requested, errors(result)) == (
        "applied",
        True,
        [("screenshot", "skipped")],
    )


async def test_capture_needs_allowing_only_where_there_is_a_provider(open_studio, autojump_clock):
    async with open_studio(allow=["act", "bare"]) as (harness, _):
        denied = await harness.run("act", capture=ALL)
        assert (denied.status, denied.started) == ("denied", False)
        assert "--allow capture" in denied.error.message
        inert = await harness.run("bare", capture={**ALL, "parsers": [parser()]})
        assert inert.status == "applied"
        assert errors(inert) == [
            ("screenshot", "unsupported"),
            ("dom_content", "unsupported"),
            ("parser", "unsupported"),
        ]
        hopeless = await harness.run("bare", capture={"parsers": [parser(required=True)]})
        assert (hopeless.code, hopeless.started) == ("required_parser_failed", False)


def test_the_helpers_require_a_parser_and_plain_json_does_not():
    assert Capture().with_imprint_parser("a.b", "1").parsers[0].required
    assert not Capture.model_validate({"parsers": [parser()]}).parsers[0].required
    with pytest.raises(ValidationError, match="more than one parser"):
        Capture().with_parser("toy", "a", "1").with_parser("toy", "a", "2")


async def test_a_required_parser_that_a_cancel_kept_from_running_is_no_success(open_studio, autojump_clock):
    async with open_studio() as (harness, _):
        capture = {"settle_strategy": "fixed_delay", "parsers": [parser(required=True)]}
        command = harness.send("act", capture=capture)
        await command.until_started()
        command.cancel()
        result = await command.wait()
    assert (result.status, result.code, result.cancel_requested) == ("failed", "required_parser_failed", True)
    assert result.payload["acted"] is True


@pytest.mark.parametrize(
    ("name", "target"),
    [("act", {"box_id": 9}), ("act", {"tab_id": 1}), ("akt", None), ("bare", {"box_id": 9})],
)
async def test_a_command_that_ends_before_it_has_a_target_has_skipped_records(
    open_studio, autojump_clock, name, target
):
    async with open_studio() as (harness, _):
        result = await harness.run(name, target=target, capture=ALL)
    assert errors(result) == [("screenshot", "skipped"), ("dom_content", "skipped")]


@pytest.mark.parametrize("option", [{"screenshot_full_page": True}, {"screenshot_selector": "h1"}])
async def test_a_provider_that_cannot_frame_a_picture_gives_no_other_in_its_place(open_studio, option):
    async with open_studio() as (harness, studio):
        result = await harness.run("act", capture=option)
    assert (errors(result), studio.calls) == ([("screenshot", "unsupported")], ["act"])


def test_the_framing_options_exclude_each_other_and_are_sent_only_if_used():
    assert not Capture(screenshot=True).model_dump().keys() & {"screenshot_full_page", "screenshot_selector"}
    with pytest.raises(ValidationError, match="not both"):
        Capture(screenshot_full_page=True, screenshot_selector="h1")
