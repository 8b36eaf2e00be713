"""Pairing, and the host program as Chrome would run it."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from cheetah_core import ConfigError
from cheetah_extension import pair, unpair


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "config"


def framed(message):
    return len(message).to_bytes(4, sys.byteorder) + message


def test_each_browser_that_exists_is_paired_and_unpaired(config, tmp_path):
    with pytest.raises(ConfigError, match="--user-data-dir"):
        pair(tmp_path / "state", tmp_path / "sock")
    for name in ("google-chrome", "chromium"):
        (config / name).mkdir(parents=True)
    (pair(tmp_path / "state", tmp_path / "sock").extension / "stale.js").touch()
    pairing = pair(tmp_path / "state", tmp_path / "sock")
    assert [path.parents[1].name for path in pairing.manifests] == ["google-chrome", "chromium"]
    host = json.loads(pairing.manifests[0].read_text())
    assert host["allowed_origins"] == [f"chrome-extension://{pairing.extension_id}/"]
    assert [(pairing.extension / name).exists() for name in ("worker.js", "stale.js")] == [True, False]
    assert (unpair(), unpair()) == (pairing.manifests, [])


def test_a_profile_is_not_taken_for_the_data_folder(tmp_path):
    (tmp_path / "Default").mkdir()
    (tmp_path / "Default/Preferences").touch()
    (tmp_path / "Local State").touch()
    with pytest.raises(ConfigError, match="the folder above it"):
        pair(tmp_path / "state", tmp_path / "sock", [tmp_path / "Default"])


def test_the_host_waits_for_an_agent_relays_and_ends_with_either_side(tmp_path, monkeypatch):
    folder = tmp_path / ("it's $long é " * 10)
    (manifest,) = pair(folder, folder / "sock", [tmp_path / "browser"]).manifests
    program = Path(json.loads(manifest.read_text())["path"])
    assert subprocess.run([program], input=b"", timeout=20).returncode == 0

    monkeypatch.chdir(folder)
    with (
        subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host,
        socket.create_server("sock", family=socket.AF_UNIX) as listener,
    ):
        with listener.accept()[0] as agent:
            agent.sendall(framed(b'"down"'))
            assert host.stdout.read(10) == framed(b'"down"')
            host.stdin.write(framed(b'"up"'))
            host.stdin.flush()
            assert agent.recv(8, socket.MSG_WAITALL) == framed(b'"up"')
        assert host.wait(20) == 0
