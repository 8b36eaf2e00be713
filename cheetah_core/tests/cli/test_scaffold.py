"""``cheetah plugins new``."""

import json
import os
import subprocess
import sys
import zipfile

import importlib_metadata
import pytest
from click.testing import CliRunner

from cheetah_core import ConfigError


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plugins = importlib_metadata.distribution("cheetah-core").entry_points["plugins"].load()
    return lambda *arguments: CliRunner().invoke(plugins, ["new", *arguments], catch_exceptions=False)


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_package_passes_its_tests_builds_and_loads(new, tmp_path):
    assert new("acme-backup").exit_code == 0
    package, site = tmp_path / "acme-backup", tmp_path / "site"
    only_trio = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "5 passed" in python("-m", "pytest", "-p", "trio", "-W", "error", cwd=package, env=only_trio)

    python("-m", "hatchling", "build", "-t", "wheel", cwd=package)
    with zipfile.ZipFile(next(package.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    (tmp_path / "agent.toml").write_text("enable = ['acme-backup']")
    script = "import importlib_metadata as m; m.distribution('cheetah-core').entry_points['cheetah'].load()()"
    env = {**os.environ, "PYTHONPATH": str(site), "CHEETAH_HOME": str(tmp_path)}
    listed = {p["name"]: p for p in json.loads(python("-c", script, "plugins", "--json", env=env))["plugins"]}
    assert listed["acme-backup"]["contributions"] == {"actions": ["acme_backup_greet", "acme_backup_shout"]}


@pytest.mark.parametrize("name", ["Acme_Backup", "cheetah-acme-backup"])
def test_other_spellings_of_a_name_give_the_same_package(new, tmp_path, name):
    new("acme-backup", "--dir", "plain")
    new(name, "--dir", "other")
    plain, other = (
        {path.relative_to(folder): path.read_text() for path in folder.rglob("*.*")}
        for folder in (tmp_path / "plain", tmp_path / "other")
    )
    assert (len(plain), other) == (5, plain)


@pytest.mark.parametrize("name", ["", "../up", "two words", "1st", "a--b", 'a"', "é", "x" * 65, "core"])
def test_a_bad_name_writes_nothing(new, tmp_path, name):
    with pytest.raises(ConfigError, match="name"):
        new(name)
    assert os.listdir(tmp_path) == []


def test_existing_files_are_never_overwritten(new, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(ConfigError, match="already exists"):
        new("acme", "--dir", ".")
    assert (os.listdir(tmp_path), (tmp_path / "README.md").read_text()) == (["README.md"], "mine")
