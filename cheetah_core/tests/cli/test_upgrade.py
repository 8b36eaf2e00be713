"""Which wheels ``cheetah upgrade`` takes, and which versions it keeps. tests/test_installs.py runs it whole."""

import subprocess
import sys
import zipfile

import pytest

from cheetah_core import CheetahError, ConfigError
from cheetah_core.cli._upgrade.command import _build
from cheetah_core.cli._upgrade.versions import SCRIPT, Versions
from cheetah_core.cli._upgrade.wheels import choose


def wheel(folder, name, *requires, version="1"):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        lines = [f"Name: {name}", *(f"Requires-Dist: {each}" for each in requires)]
        archive.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(lines))
    return path


def test_a_folder_gives_what_is_installed_or_required_and_the_rest_is_kept(tmp_path):
    new, old = tmp_path / "new", tmp_path / "old"
    expected = {
        "cheetah-core": wheel(
            new, "cheetah_core", "trio", "cheetah-x; extra == 'x'", "cheetah-y; extra == 'y'"
        ),
        "cheetah-x": wheel(new, "cheetah_x"),
        "acme": wheel(tmp_path, "Acme", "Cheetah_Core[x] ~=0.1", "acme.base>=1"),
        "acme-base": wheel(new, "acme_base", "cheetah-core"),
        "other": wheel(old, "other"),
    }
    for unwanted in ("cheetah_y", "cheetah_console_exec", "trio", "acme"):
        wheel(new, unwanted)
    kept = [expected["other"], wheel(old, "cheetah_core"), wheel(old, "gone")]
    assert choose([new, expected["acme"]], {"cheetah-core", "other", "gone"}, kept, {"gone"}) == expected


def test_it_never_leaves_a_choice_to_an_index_or_to_chance(tmp_path):
    def refusal(*sources, installed=(), removed=()):
        with pytest.raises(ConfigError) as raised:
            choose(sources, set(installed), [], set(removed))
        return str(raised.value)

    assert "neither a wheel nor a folder with wheels" in refusal(tmp_path)
    acme = wheel(tmp_path, "acme", "cheetah-sdk")
    assert "no wheel for cheetah-core, cheetah-sdk (which acme requires)" in refusal(
        acme, installed=["cheetah-core"]
    )
    assert "acme requires it" in refusal(acme, installed=["cheetah-sdk"], removed=["cheetah-sdk"])
    assert "it is not installed" in refusal(acme, removed=["acne"])
    wheel(tmp_path, "acme", version="2")
    assert "several wheels for acme" in refusal(tmp_path, installed=["acme"])
    acme.write_bytes(acme.read_bytes()[:-30])
    assert "not a whole wheel" in refusal(acme)


def test_only_the_current_version_the_one_before_and_those_in_use_stay(tmp_path, monkeypatch):
    for name in ("bin", "lib"):
        (tmp_path / name).mkdir()
    (tmp_path / SCRIPT).write_text("first")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    versions, made = Versions(), []
    with versions.locked():
        with pytest.raises(CheetahError, match="already"), Versions().locked():
            pass
        for number in range(1, 5):
            made.append(version := versions.add())
            (version / "bin").mkdir()
            (version / SCRIPT).write_text(str(number))
            versions.switch(version)
        unfinished = versions.add()
    monkeypatch.setattr(sys, "prefix", str(made[0]))
    versions = Versions()
    assert (versions.link.read_text(), versions.previous) == ("4", made[2])
    unneeded = versions.unneeded([f"{made[0]}/bin/python {versions.link} agent"])
    assert sorted(each.name for each in unneeded) == ["0", "2", unfinished.name]


def test_it_needs_no_library_that_an_older_environment_might_lack():
    script = """
import runpy, sys
from importlib.metadata import packages_distributions
for name in packages_distributions().keys() - {"cheetah_core", "click"} - sys.modules.keys() - sys.stdlib_module_names:
    sys.modules[name] = None
sys.argv[1:] = ["upgrade", "--help"]
runpy.run_module("cheetah_core.cli", run_name="__main__")
"""
    assert "--rollback" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_a_removal_can_be_repeated(tmp_path, monkeypatch):
    def install(environment, *names):
        for name in names:
            (folder := environment / f"lib/python3/site-packages/{name}-1.dist-info").mkdir(parents=True)
            (folder / "METADATA").write_text(f"Name: {name}")

    install(tmp_path, "cheetah_core", "cheetah_gone")
    (tmp_path / "bin").mkdir()
    (tmp_path / SCRIPT).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    versions = Versions()
    install(version := versions.add(), "cheetah_core")
    wheel(version / "wheels", "cheetah_core")
    versions.switch(version)
    assert _build(versions, [], {"cheetah-gone"}, True, None) == version
    with pytest.raises(ConfigError, match="not installed"):
        _build(versions, [], {"cheetah-goen"}, True, None)
