"""All of an agent's start that can be tried while that agent runs. It dials nobody, and opens no journal."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from .._delivery.failover import open_failover
from .._delivery.journal import check_journal
from .._delivery.link import introduction
from .._execution.core_actions import Runtime
from .._execution.runtime import open_runtime
from .._plugins.config import AgentConfig
from ..support import Credential

_FIRST_STEPS_S = 0.25  # For a plugin's task that fails as soon as it runs.


@asynccontextmanager
async def open_check(
    config: AgentConfig, state_dir: Path, credential: Credential | None
) -> AsyncIterator[Runtime]:
    """Raises `CheetahError` if the agent would not start."""
    check_journal(state_dir / "journal.db")
    async with open_runtime(config, state_dir, is_check=True) as runtime, AsyncExitStack() as stack:
        if credential:
            await stack.enter_async_context(open_failover(runtime.composition, credential, config.servers))
        introduction(runtime, "0" * 32)
        await trio.sleep(_FIRST_STEPS_S)
        yield runtime
