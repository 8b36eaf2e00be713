"""A caller carries no agent."""

import os
import subprocess
import sys

AGENT = {"trio", "click", "pluggy", "fcntl"}


def run(code, *args, **env):
    argv = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(argv, env=os.environ | env, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_no_name_loads_the_agents_libraries():
    loaded = run("import sys; from cheetah_sdk import *; print(*sys.modules)").split()
    assert "cheetah_sdk._blocking" in loaded
    assert AGENT.isdisjoint(loaded)


def test_a_client_works_where_they_cannot_be_imported(fleet, remote, tmp_path):
    code = f"""
import sys
sys.modules.update(dict.fromkeys({AGENT}))
from cheetah_sdk import Client
sent, remote, back = sys.argv[1:]
with Client() as client:
    print(client.call("web-1", "ping").status)
    client.upload("web-1", sent, remote)
    client.download("web-1", remote, back)
"""
    (tmp_path / "sent").write_bytes(data := os.urandom(100_000))
    (tmp_path / "back").write_text("Replacing a file asks for its flags.")
    login = {"CHEETAH_URL": fleet.login.url, "CHEETAH_TOKEN": fleet.login.token}
    assert run(code, tmp_path / "sent", remote / "copy", tmp_path / "back", **login) == "applied\n"
    assert (tmp_path / "back").read_bytes() == data
