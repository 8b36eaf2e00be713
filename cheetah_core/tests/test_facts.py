"""Plugins' facts."""

import json
from types import SimpleNamespace

import pytest

from cheetah_core import AgentConfig, ConfigError, Fact, hookimpl
from cheetah_core._delivery.link import Introduction
from cheetah_core._execution.runtime import open_runtime


async def _claimed(folder, facts):
    plugin = SimpleNamespace(name="hardware", cheetah_register_facts=hookimpl(lambda: facts()))
    async with open_runtime(AgentConfig(enable=[]), folder, plugins=[plugin]) as runtime:
        return json.loads(Introduction(runtime, "0").line())["facts"]


async def test_a_plugins_facts_go_to_the_server_beside_the_machines(tmp_path):
    facts = await _claimed(tmp_path, lambda: [Fact("gpu", "a100"), Fact("raid", True)])
    assert (facts["gpu"], facts["raid"], facts["cpus"] >= 1) == ("a100", True, True)


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        (lambda: [Fact("os", "mine")], "registered by both"),
        (lambda: [Fact("a b", 1)], "hardware.*no name for a fact"),
        (lambda: [Fact("load", 0.5)], "hardware.*whole number"),
        (lambda: [Fact(f"f{number}", 1) for number in range(64)], "at most 64"),
    ],
)
async def test_a_fact_that_could_not_be_selected_stops_the_start(tmp_path, facts, words):
    with pytest.raises(ConfigError, match=words):
        await _claimed(tmp_path, facts)
