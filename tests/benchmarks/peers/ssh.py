"""A private OpenSSH server with throw-away keys, and warm connections to it.

It listens on loopback alone and forwards nothing. HOME is an empty folder, so no shell profile is timed.
"""

import asyncio
import os
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.deployment import free_port, until

from ..measure import timed
from .common import LOOPBACK, daemon, importable, until_listening, why_absent

_SSHD = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")
_CIPHER = "aes128-gcm@openssh.com"  # The quickest on a processor with AES instructions.


def absent(options):
    needs = {"sudo apt-get install openssh-server": _SSHD, "pip install asyncssh": importable("asyncssh")}
    return why_absent(options, "OpenSSH", needs)


def tools_absent(options):
    """For comparisons that need only the programs."""
    needs = {
        "sudo apt-get install openssh-server": _SSHD,
        "sudo apt-get install rsync": shutil.which("rsync"),
    }
    return why_absent(options, "OpenSSH or rsync", needs)


@dataclass
class Ssh:
    connection: Any
    sftp: Any
    client_config: Path

    async def exec_true(self):
        seconds, done = await timed(self.connection.run("true"))
        assert done.exit_status == 0, done
        return seconds

    async def get_with_asyncssh(self, source, copy):
        await self.sftp.get(source, copy)

    async def get_with_openssh(self, source, copy):
        argv = ["sftp", "-q", "-F", self.client_config, f"peer:{source}", copy]
        await asyncio.to_thread(
            subprocess.run, argv, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )


def _write_settings(path, **settings):
    path.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    return path


def _configure(folder, port):
    (folder / "home").mkdir(parents=True)
    for name in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known_hosts").write_text(
        f"{LOOPBACK},[{LOOPBACK}]:{port} {(folder / 'host_key.pub').read_text()}"
    )
    server = _write_settings(
        folder / "sshd_config",
        ListenAddress=f"{LOOPBACK}:{port}",
        HostKey=folder / "host_key",
        AuthorizedKeysFile=folder / "user_key.pub",
        AuthenticationMethods="publickey",
        DisableForwarding="yes",
        MaxSessions=64,  # Channels that are still closing count, so the default of 10 refuses 8 busy ones.
        PermitUserRC="no",
        PidFile="none",
        SetEnv=f"HOME={folder / 'home'}",
        StrictModes="no",
        Subsystem="sftp internal-sftp",
        UseDNS="no",
        UsePAM="no",
    )
    client = _write_settings(
        folder / "ssh_config",
        HostName=LOOPBACK,
        HostKeyAlias=f"[{LOOPBACK}]:{port}",  # Also through a relay.
        Port=port,
        BatchMode="yes",
        Ciphers=_CIPHER,
        ControlPath=folder / "master",
        IdentitiesOnly="yes",
        IdentityAgent="none",
        IdentityFile=folder / "user_key",
        UserKnownHostsFile=folder / "known_hosts",
    )
    return server, client


@contextmanager
def open_sshd(folder):
    """Yields its port, and the client's configuration file."""
    port = free_port()
    server_config, client_config = _configure(folder, port)
    if os.geteuid() == 0:  # Root's sshd needs this empty folder, which only the system's service creates.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    with daemon([_SSHD, "-D", "-e", "-f", server_config], folder / "sshd.log") as sshd:
        until_listening(sshd, port)
        yield port, client_config


@asynccontextmanager
async def open_ssh(options, folder, reach=lambda port: port):
    """Yields None if the peer is absent. ``reach`` gives the port by which asyncssh gets to sshd's."""
    if absent(options):
        yield None
        return
    import asyncssh

    folder = folder / "ssh"
    with (
        open_sshd(folder) as (port, client_config),
        daemon(["ssh", "-F", client_config, "-M", "-N", "peer"], folder / "ssh.log"),
    ):
        until((folder / "master").exists, "ssh's shared connection")
        async with (
            asyncssh.connect(
                LOOPBACK,
                reach(port),
                config=None,
                agent_path=None,
                client_keys=[folder / "user_key"],
                known_hosts=str(folder / "known_hosts"),
                encryption_algs=[_CIPHER],
            ) as connection,
            connection.start_sftp_client() as sftp,
        ):
            yield Ssh(connection, sftp, client_config)
