import json
import os
import shutil
import subprocess

import pytest
import trio

from cheetah_core import path_from_text
from cheetah_core.testing import check_actions, check_descriptors, open_harness


@pytest.fixture
def open_agent(tmp_path):
    return lambda **settings: open_harness(
        plugins=["example-plugin"],
        settings={"example-plugin": settings},
        read_only_roots=[tmp_path],
        workdir=tmp_path,
    )


async def test_the_plugin_conforms(open_agent):
    examples = [
        ("disk_usage", {"path": "."}),
        ("memory_usage", {}),
        ("watch_memory", {"count": 2, "every_ms": 10}),
        ("list_processes", {"sort": "cpu", "limit": 1}),
    ]
    async with open_agent() as harness:
        await check_actions(harness)
        await check_descriptors(harness, examples)


@pytest.mark.parametrize(("percent", "low"), [(0, False), (100, True)])
async def test_the_settings_say_when_a_disk_is_low(open_agent, tmp_path, percent, low):
    (tmp_path / "file").write_text("takes some space")
    async with open_agent(low_disk_percent=percent) as harness:
        disk = (await harness.run("disk_usage")).payload
    assert (disk["path"], disk["total_bytes"], disk["low"]) == (
        str(tmp_path),
        shutil.disk_usage(tmp_path).total,
        low,
    )


@pytest.mark.parametrize(
    ("path", "code"), [("..", "policy_denied"), ("link", "policy_denied"), ("a", "not_found")]
)
async def test_only_folders_in_the_roots_are_measured(open_agent, tmp_path, path, code):
    (tmp_path / "link").symlink_to("/")
    async with open_agent() as harness:
        assert (await harness.run("disk_usage", {"path": path})).code == code


async def test_memory_is_sampled_from_the_first_use_and_old_samples_go(open_agent, autojump_clock):
    counts = []
    async with open_agent(sample_every_s=10, samples_kept=3) as harness:
        for pause_s in (100, 25, 100):
            await trio.sleep(pause_s)
            memory = (await harness.run("memory_usage")).payload
            counts.append(len(memory["samples"]))
    assert counts == [0, 2, 3]
    assert 0 < memory["samples"][-1]["available_bytes"] < memory["total_bytes"]


@pytest.mark.parametrize(("percent", "events"), [(0, []), (100, ["memory.low"])])
async def test_low_memory_is_one_event(open_agent, autojump_clock, percent, events):
    async with open_agent(low_memory_percent=percent) as harness:
        await harness.run("memory_usage")
        await trio.sleep(600)
        assert [kind for kind, _ in harness.events] == events


async def test_samples_stream_until_a_cancel_which_keeps_the_lowest(open_agent):
    async with open_agent() as harness:
        command = harness.send("watch_memory", {"every_ms": 3_600_000})
        sample = json.loads(await command.until_output(b"\n"))
        command.cancel()
        result = await command.wait()
    assert (result.status, result.payload) == ("cancelled", {"lowest_bytes": sample["available_bytes"]})


@pytest.mark.parametrize(("sort", "key"), [("memory", "memory_bytes"), ("cpu", "cpu_ms")])
async def test_processes_come_largest_first_and_without_their_arguments(open_agent, sort, key):
    async with open_agent() as harness:
        listed = (await harness.run("list_processes", {"sort": sort, "limit": 10_000})).payload["processes"]
        assert len((await harness.run("list_processes", {"limit": 1})).payload["processes"]) == 1
    assert listed == sorted(listed, key=lambda process: -process[key])
    (ours,) = (process for process in listed if process["pid"] == os.getpid())
    assert (ours[key] > 0, "argv" in ours) == (True, False)


async def test_arguments_are_shown_if_the_owner_says_so(open_agent):
    argv = ["sh", "-c", "echo; read x", os.fsdecode(b"\xff")]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        async with open_agent(show_arguments=True) as harness:
            listed = (await harness.run("list_processes", {"limit": 10_000})).payload["processes"]
    (shown,) = (process["argv"] for process in listed if process["pid"] == child.pid)
    assert list(map(path_from_text, shown)) == argv
