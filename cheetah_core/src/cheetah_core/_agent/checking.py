"""All of an agent's start that can be tried while that agent runs. It opens no journal, and gets no command."""

import hashlib
import logging
from contextlib import AsyncExitStack, suppress
from itertools import product
from pathlib import Path
from typing import BinaryIO

import trio

from .._api.providers import Endpoint
from .._delivery.failover import open_failover
from .._delivery.journal import check_journal
from .._delivery.link import Introduction
from .._delivery.rotation import next_file
from .._execution.core_actions import Runtime
from .._execution.runtime import open_runtime
from .._plugins.composition import InUse
from .._plugins.config import AgentConfig
from ..protocol import Refused, Unreachable, frames, ungrouped
from ..support import Credential, open_lock, printable
from .enrolment import CREDENTIAL_FILE

LOCK_FILE = "agent.lock"

_FIRST_STEPS_S = 0.25  # For a plugin's task that fails as soon as it runs.
_ANSWER_S = 20

log = logging.getLogger("cheetah.agent")


def _line(plugin: str, config: AgentConfig) -> bytes:
    return hashlib.sha256(repr((plugin, config.plugins.get(plugin))).encode()).hexdigest().encode()


def note_open_plugins(lock: BinaryIO, runtime: Runtime, config: AgentConfig) -> None:
    """Leave word in the running agent's lock file of which plugins it has, and with which settings."""
    with suppress(OSError):  # A full disk must not stop a start.
        lock.truncate(0)
        lock.write(b"\n".join(_line(owner.plugin.name, config) for owner in runtime.composition.plugins))


def _is_open_in_agent(plugin: str, config: AgentConfig, state_dir: Path) -> bool:
    """Whether an agent is running with the plugin, set up as it is now. One of 0.1.0 does not say which it has."""
    with suppress(OSError):
        noted = (state_dir / LOCK_FILE).read_bytes().split()
        try:
            open_lock(state_dir / LOCK_FILE, shared=True).close()
        except BlockingIOError:
            return not noted or _line(plugin, config) in noted
    return False


async def _dial(endpoint: Endpoint, trial: bytes) -> None:
    with trio.move_on_after(_ANSWER_S), ungrouped():
        async with endpoint.connect() as connection:
            await connection.send(trial)
            while True:
                for line in frames.lines(await connection.receive()):
                    match frames.read(frames.parse(line), frames.TO_AGENT):
                        case frames.Welcome():
                            return
                        case frames.Complaint(code=code, message=message):
                            raise Refused(code, message)
    raise Unreachable(f"no answer came within {_ANSWER_S} s")


async def _why_unreached(runtime: Runtime, hello: Introduction, credentials: list[Credential]) -> str | None:
    """None if any of its addresses takes any of the credentials."""
    faults = []
    for credential, url in product(credentials, runtime.config.servers or [credentials[0].url]):
        async with open_failover(runtime.composition, credential, [url]) as endpoint:
            try:
                await _dial(endpoint, hello.line(frames.Trial))
            except (Refused, Unreachable) as error:
                faults.append(printable(error.message))
            else:
                return None
    return "; ".join(dict.fromkeys(faults))


async def try_start(
    config: AgentConfig, state_dir: Path, credential: Credential | None, *, dials: bool
) -> tuple[Runtime, str | None]:
    """The runtime that it would have, closed again, and why the server was not reached if it ``dials`` in vain.

    Raises `CheetahError` if the agent would not start.
    """
    check_journal(state_dir / "journal.db")
    left_out: set[str] = set()
    while True:
        try:
            async with (
                open_runtime(config, state_dir, is_check=True, left_out=left_out) as runtime,
                AsyncExitStack() as stack,
            ):
                if credential:
                    failover = open_failover(runtime.composition, credential, config.servers)
                    await stack.enter_async_context(failover)
                hello = Introduction(runtime, "0" * 32)
                await trio.sleep(_FIRST_STEPS_S)
                await stack.aclose()
                if not (credential and dials):
                    return runtime, None
                # Halfway through a rotation, the server takes only the next one.
                following = Credential.load(next_file(state_dir / CREDENTIAL_FILE))
                return runtime, await _why_unreached(runtime, hello, [*filter(None, (credential, following))])
        except InUse as error:
            if not _is_open_in_agent(error.plugin, config, state_dir):
                raise
            log.warning(
                "warning: %s; the running agent has that plugin open, so it is not tried further", error
            )
            left_out.add(error.plugin)
