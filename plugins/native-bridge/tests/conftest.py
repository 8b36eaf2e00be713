"""Agents with bridges, which are real programs."""

import itertools
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trio

import cheetah_native_bridge
from cheetah_core.testing import open_harness


@pytest.fixture(autouse=True)
def prompt_restarts(monkeypatch):
    monkeypatch.setattr("cheetah_native_bridge._bridge.backoff", lambda: itertools.repeat(0.01))


@pytest.fixture
def puppet():
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("puppet.py"))]


@pytest.fixture
def agent(puppet, tmp_path):
    """An agent with the bridge "one", a puppet unless ``table`` says otherwise, and any ``others``."""

    def start(others=None, allow=("*",), inherit_env=(), **table):
        bridges = {"one": {"command": puppet, **table}, **(others or {})}
        return open_harness(
            plugins=[cheetah_native_bridge],
            settings={"native-bridge": {"bridges": bridges, "inherit_env": list(inherit_env)}},
            workdir=tmp_path,
            allow=allow,
        )

    return start


@pytest.fixture
def until_dead():
    async def wait(*pids):
        with trio.fail_after(10):
            for pid in pids:
                with suppress(psutil.NoSuchProcess):
                    while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                        await trio.sleep(0.01)

    return wait
