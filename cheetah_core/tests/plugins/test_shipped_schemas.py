"""Our packages ship their actions' schemas. That they match the models is the reference's test."""

import subprocess
import sys

from cheetah_core import ActionContext, NoParams, Secret, action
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
    params = type("NoParams", (NoParams,), {"__annotations__": {"pin": Secret[str]}, "__module__": __name__})
    result = type("Pong", (Pong,), {"__annotations__": {"token": Secret[str]}, "__module__": __name__})

    @action(summary="Sign in.")
    async def sign_in(ctx: ActionContext, params: params) -> result: ...

    async with open_harness(actions=[sign_in]) as harness:
        described = harness.descriptors["sign_in"]
    assert described["schema"]["properties"]["pin"]["writeOnly"] is True
    assert described["result_schema"]["required"] == ["timestamp", "token"]
    assert described["traits"] == {"secret_result": True}
