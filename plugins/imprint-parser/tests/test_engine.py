"""The engine with its real worker processes. Processes are watched through Linux's /proc."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import cheetah_imprint_parser
from cheetah_core import ActionContext, ActionError, Artifact, NoParams, action, hookimpl
from cheetah_core.protocol import Capture
from cheetah_core.testing import open_harness

# The HTML parser looks through every open element for each new one, so this would take many minutes.
ENDLESS_PAGE = "<div>" * 1_000_000
MIB = 1024 * 1024


def stat(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def children(parent=None):
    parent = str(parent or os.getpid())
    return {int(pid) for pid in os.listdir("/proc") if pid.isdigit() and (stat(pid) or "??")[1] == parent}


def ended(pid):
    return (stat(pid) or "Z")[0] == "Z"


def cpu_ticks(pid):
    return int(stat(pid)[11])


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.01)


async def until_working(pid, idle_ticks):
    await until(lambda: cpu_ticks(pid) > idle_ticks + 5)


@pytest.fixture
def workers():
    """This process's children, apart from those that other tests left."""
    others = children()
    return lambda: children() - others


@pytest.fixture
def parse(engine, define, workers):
    async def parse(html, rule="h1", *, timeout_s=60, url=None):
        compiled = await engine.compile(define({"a": rule}), {})
        return await engine.parse(compiled, html, url=url, timeout_s=timeout_s)

    return parse


async def test_one_worker_starts_on_first_use_and_serves_every_definition(parse, workers):
    assert not workers()
    page = "<h1>A</h1><a href=b>B</a>"
    result = await parse(page)
    assert result["data"] == {"a": "A"}
    assert isinstance(result["details"]["timing_ms"], int)
    [worker] = workers()
    link = {"css": "a", "attr": "href", "type": "url"}
    assert (await parse(page, link, url="http://shop.test/"))["data"] == {"a": "http://shop.test/b"}
    assert (await parse(page))["data"] == {"a": "A"}
    assert workers() == {worker}


async def test_a_refused_definition_leaves_the_last_one_usable(engine, parse, define):
    await parse("<h1>A")
    for definition, options, code, path in [
        (define({"a": {"regex": "("}}), {}, "invalid_definition", "/fields/a/regex"),
        (define({"a": {"default": float("nan")}}), {}, "invalid_definition", ""),
        (define({"a": "h1"}), {"locale": "xx"}, "invalid_options", ""),
    ] * 2:
        with pytest.raises(ActionError) as caught:
            await engine.compile(definition, options)
        assert (caught.value.code, caught.value.details) == (code, {"path": path})
    assert (await parse("<h1>A"))["data"] == {"a": "A"}


async def test_a_definition_is_refused_one_byte_past_its_limit(engine, define):
    room = 262_144 - len(json.dumps(define({"a": {"default": ""}}), separators=(",", ":")))
    await engine.compile(define({"a": {"default": "x" * room}}), {})
    with pytest.raises(ActionError, match="262,144 bytes"):
        await engine.compile(define({"a": {"default": "x" * (room + 1)}}), {})


async def test_a_page_is_refused_one_byte_past_its_limit(parse):
    page = "<h1>A</h1>" + "é" * (8 * MIB - 5)
    assert (await parse(page))["data"] == {"a": "A"}
    assert (await parse(page + "x"))["error"]["code"] == "input_too_large"


async def test_a_byte_order_mark_and_half_a_surrogate_pair_do_no_harm(parse):
    assert (await parse("\ufeff<title>a\ud83d</title>", "head > title"))["data"] == {"a": "a\ufffd"}


@pytest.mark.parametrize(
    ("page", "selector"),
    [(ENDLESS_PAGE, "h1"), ("<span>" * 40_000, ":not(:has(span span span b)) b, span:has(span span span b)")],
    ids=["page", "selector"],
)
async def test_a_timeout_ends_the_work_and_the_next_parse_succeeds(parse, workers, page, selector):
    result = await parse(page, selector, timeout_s=0.2)
    assert (result["data"], result["error"]["code"], result["error"]["path"]) == (None, "timeout", "")
    assert result["details"]["timing_ms"] >= 200
    assert not workers()
    assert (await parse("<h1>A"))["data"] == {"a": "A"}


async def test_starting_a_worker_does_not_count_against_the_time_limit(parse, monkeypatch, tmp_path):
    await parse(ENDLESS_PAGE, timeout_s=0.01)
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert (await parse("<h1>A", timeout_s=0.9))["data"] == {"a": "A"}


async def test_a_slow_parse_holds_up_no_other_and_a_cancel_ends_it(parse, workers):
    await parse("<h1>A")
    [slow] = workers()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(parse, ENDLESS_PAGE)
        await until_working(slow, cpu_ticks(slow))
        assert (await parse("<h1>B"))["data"] == {"a": "B"}
        assert not ended(slow)
        nursery.cancel_scope.cancel()
    assert stat(slow) is None


async def test_a_crowd_shares_four_workers_and_each_gets_its_own_answer(parse, workers):
    answers = {}

    async def ask(number):
        answers[number] = (await parse(f"<h1>{number}", {"css": f"h1, #n{number % 3}", "type": "integer"}))[
            "data"
        ]

    async with trio.open_nursery() as nursery:
        for number in range(30):
            nursery.start_soon(ask, number)
    assert answers == {number: {"a": number} for number in range(30)}
    assert len(workers()) == 4


async def test_a_worker_that_dies_fails_only_the_parse_it_was_running(parse, workers, nursery):
    await parse("<h1>A")
    [idle] = workers()
    os.kill(idle, signal.SIGKILL)
    await until(lambda: ended(idle))
    assert (await parse("<h1>A"))["success"]

    async def kill_when_working(pid):
        await until_working(pid, cpu_ticks(pid))
        os.kill(pid, signal.SIGKILL)

    nursery.start_soon(kill_when_working, *workers())
    assert (await parse(ENDLESS_PAGE))["error"]["code"] == "worker_failed"
    assert (await parse("<h1>A"))["success"]


async def test_a_page_that_multiplies_itself_runs_into_the_memory_limit(parse, workers):
    await parse("<h1>A")
    [worker] = workers()
    limit, hard = resource.prlimit(worker, resource.RLIMIT_AS)
    assert 0 < limit <= 2048 * MIB
    resource.prlimit(worker, resource.RLIMIT_AS, (200 * MIB, hard))  # To get there sooner.
    # Every paragraph reopens all the formatting elements that the first one left open.
    page = "<p>" + "".join(f"<b id={number}>" for number in range(2000)) + "<p>x" * 20_000
    assert (await parse(page))["error"]["code"] == "worker_failed"
    assert (await parse("<h1>A"))["success"]


async def test_a_worker_that_cannot_start_is_reported(parse, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(ActionError, match="could not be started"):
        await parse("<h1>A")


async def test_closing_the_plugin_leaves_no_process_or_descriptor(define, workers):
    descriptors = set(os.listdir("/proc/self/fd"))
    async with cheetah_imprint_parser.open_plugin(None) as engine:
        await engine.compile(define({"a": "h1"}), {})
        assert workers()
    assert not workers()
    assert set(os.listdir("/proc/self/fd")) <= descriptors


class Kiosk:
    """A plugin with one target, which always shows the same page."""

    kind = "kiosk_id"

    @hookimpl
    def cheetah_register_targets(self):
        return [self]

    @hookimpl
    def cheetah_register_capture_providers(self):
        return [self]

    def state(self):
        return [{"id": 1}]

    async def resolve(self, target_id):
        return target_id

    async def dom(self, target):
        return Artifact("<p>1,500</p>", "https://kiosk.test/")

    default = settle = screenshot = resolve  # The protocols ask for these, and no test calls them.


async def test_an_agent_loads_the_plugin_by_name_and_parses_a_capture(define):
    @action(summary="Do nothing.", target="kiosk_id")
    async def look(ctx: ActionContext, params: NoParams) -> None:
        pass

    async with open_harness(actions=[look], plugins=["imprint-parser", Kiosk()]) as harness:

        async def run(rule):
            request = {"definition": define({"a": rule}), "options": {"locale": "de"}}
            capture = Capture().with_imprint_parser("shop.item", "1", **request)
            return await harness.run("look", target={"kiosk_id": 1}, capture=capture)

        parsed = await run({"css": "p", "type": "number"})
        assert parsed.payload["_capture"]["parsers"]["shop.item"]["data"] == {"a": 1.5}
        refused = await run("p >")
        assert (refused.code, refused.started) == ("invalid_definition", False)


AGENT = """
import sys, trio, cheetah_imprint_parser

async def main():
    async with cheetah_imprint_parser.open_plugin(None) as engine:
        definition = {"imprint": 1, "id": "a", "version": "1", "locale": "de", "fields": {"a": "p"}}
        compiled = await engine.compile(definition, {})
        await engine.parse(compiled, "<p>x", url=None, timeout_s=60)
        heavy = {"selectolax", "re2", "babel", "ruamel", "ada_url", "w3lib"}
        print(sorted(heavy & set(sys.modules)), flush=True)
        await engine.parse(compiled, "<div>" * 1_000_000, url=None, timeout_s=600)

trio.run(main)
"""


async def test_an_agent_imports_no_parsing_library_and_its_busy_worker_dies_with_it():
    with subprocess.Popen([sys.executable, "-c", AGENT], stdout=subprocess.PIPE) as agent:
        try:
            assert agent.stdout.readline() == b"[]\n"
            [worker] = children(agent.pid)
            await until_working(worker, cpu_ticks(worker))
        finally:
            agent.kill()
    await until(lambda: ended(worker))
