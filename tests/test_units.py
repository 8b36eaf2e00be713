"""The systemd units of the manual."""

import configparser
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.deployment import CHEETAH, environment
from support.mounts import writing_only_in
from support.programs import require

MANUAL = (Path(__file__).parent.parent / "docs/production.md").read_text()
UNITS = dict(re.findall(r"```ini\n# /etc/systemd/system/(\S+)\n(.*?)```", MANUAL, re.DOTALL))
SORT = """
import sys
from cheetah_server._store.sql.engine import create_engine
rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) SELECT randomblob(1000) FROM n"
with create_engine(sys.argv[1]).connect() as connection:
    print(sum(1 for _ in connection.exec_driver_sql(f"{rows} ORDER BY 1")))
"""


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    program = require(shutil.which("systemd-analyze"), "systemd")
    assert set(UNITS) == {"cheetah-server.service", "cheetah-agent.service"}
    for name, text in UNITS.items():
        (tmp_path / name).write_text(text.replace("/opt/cheetah/bin/cheetah", CHEETAH))
        (unit := configparser.ConfigParser()).read_string(text)
        service = unit["Service"]
        assert (service["OOMPolicy"], service["RestartSec"]) == ("continue", "2")
        assert service["WorkingDirectory"].removeprefix("/var/lib/") in service["StateDirectory"].split()
    verdict = subprocess.run([program, "verify", *tmp_path.glob("*.service")], capture_output=True, text=True)
    # A misspelt key is only a warning. The machine's own units may have some too.
    assert (verdict.returncode, re.findall(r".*cheetah.*", verdict.stdout + verdict.stderr)) == (0, [])


def test_all_works_with_only_the_state_folder_writable(deployment, tmp_path):
    assert "ProtectSystem=strict" in UNITS["cheetah-server.service"]
    confined = writing_only_in(deployment.home)
    deployment.start_server("--tls", program=(*confined, CHEETAH))
    in_own_folder = (*writing_only_in(deployment.folder / "agent-a"), CHEETAH)
    deployment.start_agent("a", "--allow", "exec", program=in_own_folder)
    client = deployment.client()
    record = client.call("a", "exec", {"command": "head -c 600000 /dev/zero | tr '\\0' x"})
    assert record.payload["stdout"] == "x" * 600_000
    assert any(path.stat().st_size > 600_000 for path in deployment.home.glob("server/blobs/*/*"))

    def run(*line):
        done = subprocess.run(
            [*confined, *line], env=environment(deployment.home), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(CHEETAH, "server", "backup", deployment.home / "backup")
    assert run(sys.executable, "-c", SORT, f"sqlite:///{deployment.home}/server/cheetah.db") == "30000\n"
