"""Other people's subcommands, when they go wrong. tests/test_installs.py installs one that works."""

import subprocess
import sys

import pytest
from support.deployment import cheetah

POINTS = {
    "one": "twice = json:loads\nplain = json:loads\nlost = nowhere:command\nenroll = nowhere:command",
    "two": "twice = json:dumps",
}


@pytest.fixture
def run(home, tmp_path):
    for name, points in POINTS.items():
        (folder := tmp_path / f"{name}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[cheetah.commands]\n{points}\n")
    return lambda *line, **options: cheetah(home, *line, env={"PYTHONPATH": str(tmp_path)}, **options)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("twice", "both one and two"),
        ("plain", "is no click command"),
        ("lost", "one is broken: ModuleNotFound"),
    ],
)
def test_a_broken_one_says_whose_it_is(run, name, words):
    assert words in run(name, status=2).stderr


def test_none_can_take_one_of_the_cores_names(run):
    assert "Enrol this machine" in run("enroll", "--help").stdout


@pytest.mark.parametrize("error", ["RuntimeError(token)", "Refused('no', token)"])
def test_no_way_out_shows_a_secret_setting(error):
    script = f"""
from cheetah_core import Refused, cli, support
import cheetah_core.cli._script as script
def fail(**options):
    support.keep_secret(token := "open" + "-sesame")
    raise {error}
script.cheetah = fail
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1].partition(": ")[2]) == (1, "********")
