"""A deployment in which each program is either the release's or today's."""

import os
import subprocess
from pathlib import Path

from support.deployment import CHEETAH, PATIENCE_S, Deployment, Service, environment, free_port, until

assert "RELEASE_BIN" in os.environ, "run these tests with `nox -s release`, which installs the release"
RELEASED = str(Path(os.environ["RELEASE_BIN"], "cheetah"))
RELEASED_PYTHON = str(Path(os.environ["RELEASE_BIN"], "python"))
TODAYS = CHEETAH

CONSOLE = ("--allow", "exec,plugin:console-fs,plugin:console-flows,acquire_lease", "--root", ".")
QUEUE_MS = 600_000

# Over the 1 MiB that a payload keeps of an output, and so over the 256 KiB at which a payload is a blob too.
COUNT = "seq 300000"
COUNTED = "".join(f"{number}\n" for number in range(1, 300_001)).encode()


def run(program, home, *arguments, status=0, **options):
    done = subprocess.run(
        [program, *map(str, arguments)],
        env=environment(home),
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        **{"input": "", **options},
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def assert_counted(client, record):
    """The record of a command that printed `COUNTED` is whole."""
    assert (record.status, record.exit_code, record.payload_lost) == ("applied", 0, False)
    assert record.payload["stdout_bytes"] == len(COUNTED)
    assert len(record.payload["stdout"]) > 1_000_000 and COUNTED.startswith(record.payload["stdout"].encode())
    assert client.history.read_blob(record.id, record.payload["stdout_blob"]["sha256"]) == COUNTED


class Mixed(Deployment):
    """It has one server, which serves TLS so that the pins in credentials and tokens count."""

    def __init__(self, folder, database, config=""):
        super().__init__(folder)
        self.database = database
        self._listen = f"127.0.0.1:{free_port()}"
        self.url = f"https://{self._listen}"
        self._policies = {}
        self.home.mkdir(mode=0o700)
        (self.home / "server.toml").write_text(f"tls = true\n{config}")

    def __exit__(self, *details):
        for gate in self.root.glob("*.gate"):  # A killed agent's programs may still wait at one.
            gate.unlink()
        super().__exit__(*details)

    def serve(self, program):
        """Start the server, in place of the one that runs."""
        self.stop_server()
        line = ["server", "--listen", self._listen, *self.database]
        self.servers.append(Service(self.home, line, "listening on", program=[program]))
        self.servers[0].start()

    def stop_server(self):
        while self.servers:
            self.servers.pop().stop()

    def enrol(self, program, name, policy=CONSOLE, **options):
        self._policies[name] = policy
        return self.start_agent(name, *policy, program=[program], **options)

    def restart(self, program, name, *arguments):
        """Start an enrolled agent with no join string, in place of any that runs."""
        before = self.agents[name]
        before.stop()
        line = ["agent", *self._policies[name], *arguments]
        self.agents[name] = Service(before.home, line, "connected as", cwd=self.root, program=[program])
        return self.agents[name].start()

    def until_online(self, name, online=True):
        with self.client() as client:
            until(lambda: client.request("GET", f"/v1/agents/{name}")["online"] == online, name)

    def gate(self, name):
        """A shell line that notes its process id in ``name``, and then waits for `open_gate`."""
        (self.root / f"{name}.gate").touch()
        return f"echo $$ >> {name}; while [ -e {name}.gate ]; do sleep 0.1; done"

    def arrivals(self, name):
        """The ids of the processes that came to a gate, once there is one."""
        file = self.root / name
        return [int(pid) for pid in until(lambda: file.exists() and file.read_text().split(), name)]

    def open_gate(self, name):
        (self.root / f"{name}.gate").unlink()
