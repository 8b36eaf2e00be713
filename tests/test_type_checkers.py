"""mypy and pyright accept programs that use the typed client rightly, and find each slip in those that do not."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.deployment import cheetah
from support.programs import require

from cheetah_sdk.typed import python_module

HERE = Path(__file__).parent
# Each name hides a type that the module needs.
AWKWARD = {
    "type": "object",
    "properties": {
        name: {"type": "array", "items": {"type": "string"}} for name in ("list", "str", "from", "Any")
    },
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The samples, beside the modules that they import. The example plugin stands for a third party's."""
    folder = tmp_path_factory.mktemp("samples")
    shutil.copytree(HERE / "typing_samples", folder, dirs_exist_ok=True)
    printed = cheetah(tmp_path_factory.mktemp("home"), "actions", "--local", "--python").stdout
    (folder / "their_actions.py").write_text(printed)
    odd = [
        {"name": name, "schema": AWKWARD, "result_schema": AWKWARD} for name in ("list", "str", "a.b", "tab")
    ]
    (folder / "odd_actions.py").write_text(python_module(odd))
    return folder


def marked(folder):
    lines = {
        (path.name, number)
        for path in folder.glob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if "# wrong" in line
    }
    assert {name for name, _ in lines} == {"wrong_params.py", "wrong_fields.py"}
    return lines


def output(folder, *argv):
    return subprocess.run(
        argv, cwd=folder, stdout=subprocess.PIPE, text=True, stdin=subprocess.DEVNULL
    ).stdout


def test_mypy(folder):
    said = output(folder, sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", ".")
    faults = {(name, int(line)) for name, line in re.findall(r"^(\S+):(\d+): error", said, re.MULTILINE)}
    assert faults == marked(folder), said


def test_pyright(folder):
    program = HERE / "js/node_modules/.bin/pyright"
    require(program.exists(), "pyright (npm install --prefix tests/js)")
    said = json.loads(output(folder, program, "--outputjson", "--pythonpath", sys.executable, "."))
    faults = {
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1) for each in said["generalDiagnostics"]
    }
    assert faults == marked(folder), said["generalDiagnostics"]
