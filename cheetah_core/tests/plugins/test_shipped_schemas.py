"""Our packages ship their actions' schemas. That they match the models is the reference's test."""

import subprocess
import sys
from dataclasses import dataclass

import pydantic_core
import pytest
from pydantic import Field, TypeAdapter

from cheetah_core import ActionContext, Model, NoParams, Params, Secret, action
from cheetah_core._execution.core_results import Pong
from cheetah_core.testing import open_harness

START = """
import trio
from cheetah_core._execution.core_actions import CheckParams, results
from cheetah_core.testing import open_harness

async def main():
    async with open_harness() as harness:
        described = harness.descriptors["check_policy"]
        print(described["schema"]["required"], described["result_schema"]["required"])
        print(CheckParams.__pydantic_complete__, results.Ruling.__pydantic_complete__)
        await harness.run("check_policy", {"action": "ping"})
        print(CheckParams.__pydantic_complete__, results.Ruling.__pydantic_complete__)

trio.run(main)
"""


def test_an_agent_describes_our_actions_and_builds_their_models_only_for_a_command():
    said = subprocess.run(
        [sys.executable, "-P", "-c", START], capture_output=True, text=True, check=True
    ).stdout
    assert said.splitlines() == ["['action'] ['allowed', 'code', 'reason']", "False False", "True True"]


async def test_another_packages_model_is_described_from_itself_even_under_one_of_our_names():
    params = type("NoParams", (NoParams,), {"__annotations__": {"pin": Secret[str]}, "__module__": "acme"})
    result = type("Pong", (Pong,), {"__annotations__": {"token": Secret[str]}, "__module__": "acme"})

    @action(summary="Sign in.")
    async def sign_in(ctx: ActionContext, params: params) -> result: ...

    async with open_harness(actions=[sign_in]) as harness:
        described = harness.descriptors["sign_in"]
    assert described["schema"]["properties"]["pin"]["writeOnly"] is True
    assert described["result_schema"]["required"] == ["timestamp", "token"]
    assert described["traits"] == {"secret_result": True}


def test_anyone_elses_model_is_built_as_it_is_defined():
    class Leaf(Model):
        __module__ = "acme"  # This file counts as part of the core.
        size: int

    @dataclass
    class Branch:
        leaf: "Leaf"  # Only a build that sees this function's names can find it.

    class Tree(Params):
        __module__ = "acme"
        branch: Branch

    assert Tree.model_validate_json('{"branch": {"leaf": {"size": 2}}}').branch.leaf.size == 2
    with pytest.raises(pydantic_core.SchemaError, match="look-around"):

        class Broken(Pong):
            __module__ = "acme"
            text: str = Field(pattern="(?=a)")


def test_an_adapter_for_one_of_our_models_is_built_at_once():
    """FastAPI logs a warning for one that is not."""
    ours = type("Unused", (Model,), {"__annotations__": {"size": int}, "__module__": Pong.__module__})
    assert not ours.__pydantic_complete__
    assert isinstance(TypeAdapter(ours).validator, pydantic_core.SchemaValidator)
