"""What people type most starts without the libraries that take longest to load."""

import os
import subprocess

import pytest
from support.deployment import CHEETAH

VETO = """
from cheetah_core import PolicyDenied, hookimpl

def veto(command, params):
    raise PolicyDenied("not today", rule="acme")

@hookimpl
def cheetah_register_guards():
    return [veto]
"""


def loaded_by(line):
    """The modules, and the packages that they are in."""
    done = subprocess.run(
        [CHEETAH, *line.split()],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    names = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    return names | {name.partition(".")[0] for name in names}


@pytest.mark.parametrize(
    "line",
    [
        "exec --on web-1 -- true",
        "exec --on web-1 -- seq 500000",
        "run --on web-1 stat_path path={there}",
        "cp {here} web-1:{there}",
        "cp web-1:{there} {here}",
    ],
)
def test_it_loads_no_heavy_library(fleet, tmp_path, line):
    paths = {"here": tmp_path / "file", "there": fleet.root / tmp_path.name}
    for path in paths.values():
        path.write_bytes(os.urandom(10))
    loaded = loaded_by(line.format(**paths))
    assert "websockets" in loaded
    assert loaded.isdisjoint({"pydantic", "pydantic_core", "httpx", "trio", "rich", "jsonschema"})


def test_a_request_over_http_loads_no_trio(fleet):
    loaded = loaded_by("history --json")
    assert "httpcore" in loaded
    assert loaded.isdisjoint({"pydantic", "trio._core"})


def test_an_embedded_exec_loads_only_what_it_uses(cli):
    cli("exec", "--", "true")  # The first makes the database.
    loaded = loaded_by("exec -- true")
    assert {"sqlalchemy", "cheetah_console_exec._exec", "cheetah_server._serving.startup"} <= loaded
    unused = """
        alembic babel cryptography.x509 fastapi httpx jinja2 jsonschema lxml prometheus_client psycopg rich
        sqlalchemy.dialects.postgresql.base cheetah_server._jobs.plan cheetah_browser_control._cdp.page
    """
    assert loaded & set(unused.split()) == set()


def test_an_embedded_action_needs_no_web_framework(cli):
    loaded = loaded_by("run stat_path path=/")
    assert "cheetah_console_fs" in loaded
    assert loaded.isdisjoint({"fastapi", "httpx"})


def test_an_embedded_exec_meets_the_guards_of_others(cli, tmp_path, monkeypatch):
    (tmp_path / "acme_veto.py").write_text(VETO)
    (info := tmp_path / "acme_veto-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-veto\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[cheetah.plugins]\nacme-veto = acme_veto\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "not today" in cli("exec", "--", "true", status=255).err
