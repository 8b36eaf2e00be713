"""An agent's identity on disk: one folder for each enrolment, named after the agent."""

import hashlib
import os
import re
import socket
from dataclasses import replace
from pathlib import Path

from .._delivery.failover import transport_for
from .._delivery.rotation import next_file
from .._execution.runtime import open_runtime
from .._plugins.config import AgentConfig
from ..protocol import AGENT_NAME, ConfigError, Unreachable
from ..support import Credential, home, write_private

CREDENTIAL_FILE = "credential.json"


def host_name() -> str:
    """This machine's name, as an agent's."""
    return re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname()).strip("._-")[:128] or "agent"


def agent_dir(name: str | None) -> Path:
    """The state folder for ``name``. With no name: the one agent enrolled here, or else this host's."""
    agents = home() / "agents"
    if name is None:
        enrolled = sorted(path.parent.name for path in agents.glob(f"*/{CREDENTIAL_FILE}"))
        if len(enrolled) > 1:
            raise ConfigError(
                f"several agents are enrolled here ({', '.join(enrolled)}); choose one with --name"
            )
        name = enrolled[0] if enrolled else host_name()
    if not re.fullmatch(AGENT_NAME, name):
        raise ConfigError(
            f"agent name {name!r} must be letters, digits, '.', '_' or '-', and start with no mark"
        )
    return agents / name


async def enroll(join_string: str, name: str | None = None, config: AgentConfig | None = None) -> str:
    """Exchange a join string for a stored credential, and return the agent's name.

    Giving the same join string again changes nothing, and finishes an enrolment that was cut short.
    Of ``config``, only the transports' settings are used, and ``servers`` in place of the join string's address.
    Raises `Refused`, `Unreachable` or `ConfigError`.
    """
    invitation = Credential.from_join_string(join_string)
    folder = agent_dir(name)
    digest = hashlib.sha256(invitation.token.encode()).hexdigest().encode()
    spent, attempt = folder / "join.sha256", folder / "join.attempt"
    if spent.exists() and spent.read_bytes() == digest and (folder / CREDENTIAL_FILE).exists():
        return folder.name
    config = config or AgentConfig()
    tables = {plugin: table for plugin, table in config.plugins.items() if plugin.startswith("transport-")}
    only_transports = config.model_copy(update={"enable": [], "workdir": None, "plugins": tables})
    async with open_runtime(only_transports, folder) as runtime:
        ways = [(transport_for(runtime.composition, url), url) for url in config.servers or [invitation.url]]
        if (
            not attempt.exists()
        ):  # This also finds a folder that cannot be written, before the secret is spent.
            write_private(attempt, os.urandom(32).hex().encode())
        for left, (transport, url) in enumerate(ways, start=1 - len(ways)):
            try:
                asking = replace(invitation, url=url, attempt=attempt.read_text())
                credential = await transport.enroll(asking, folder.name)
                break
            except Unreachable:
                if not left:
                    raise
    credential.save(folder / CREDENTIAL_FILE)
    next_file(folder / CREDENTIAL_FILE).unlink(missing_ok=True)
    write_private(spent, digest)
    attempt.unlink(missing_ok=True)
    return folder.name
