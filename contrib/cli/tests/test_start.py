"""What people type most starts without the libraries that take longest to load."""

import os
import subprocess

import pytest
from support.deployment import CHEETAH


@pytest.mark.parametrize(
    "line",
    [
        "exec --on web-1 -- true",
        "exec --on web-1 -- seq 500000",
        "run --on web-1 ping",
        "cp {here} web-1:{there}",
        "cp web-1:{there} {here}",
    ],
)
def test_it_loads_no_heavy_library(fleet, tmp_path, line):
    paths = {"here": tmp_path / "file", "there": fleet.root / tmp_path.name}
    for path in paths.values():
        path.write_bytes(os.urandom(10))
    done = subprocess.run(
        [CHEETAH, *line.format(**paths).split()],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {row.rpartition("|")[2].strip().partition(".")[0] for row in done.stderr.splitlines()}
    assert "websockets" in loaded
    assert loaded.isdisjoint({"pydantic", "pydantic_core", "httpx", "trio", "rich", "jsonschema"})
