"""Each documented way to install, in a clean environment outside the checkout.

Nothing is downloaded: third-party packages come from uv's cache, which the test command has filled.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.deployment import environment
from uv import find_uv_bin

ROOT = Path(__file__).parent.parent
ROLE = ("cheetah_core", "plugins/transport-websocket", "plugins/console-flows", "plugins/console-fs")
OFFLINE = {"UV_OFFLINE": "1", "PIP_NO_INDEX": "1", "UV_CONSTRAINT": str(ROOT / ".ci/constraints.txt")}

pytestmark = pytest.mark.timeout(400)


def sh(*line, cwd=None, **env):
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "UV_PYTHON")
    }
    done = subprocess.run(
        [*map(str, line)], cwd=cwd, env=inherited | OFFLINE | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_checkout(to):
    for name in sh("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, to / name)
    return to


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    copy = copy_of_checkout(tmp_path_factory.mktemp("repository"))
    sh("git", "init", cwd=copy)
    sh("git", "add", ".", cwd=copy)
    sh(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "commit",
        "-m",
        "All",
        cwd=copy,
    )
    return f"git+file://{copy}"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """Built from a copy of the checkout, which is then deleted."""
    copy, dist = copy_of_checkout(tmp_path_factory.mktemp("checkout")), tmp_path_factory.mktemp("dist")
    sh(sys.executable, "-m", "nox", "-s", "build", "--", dist, cwd=copy)
    shutil.rmtree(copy)
    return dist


def new_environment(folder, packages, *extra):
    """Holds pip and what ``packages`` declare of other people's, so that pip has only ours left to install."""
    projects = [tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in packages]
    declared = [project["dependencies"] for project in projects]
    declared += [project.get("optional-dependencies", {}).get("connection", []) for project in projects]
    theirs = [line for lines in declared for line in lines if not line.startswith("cheetah-")]
    sh(find_uv_bin(), "venv", "--python", sys.executable, folder)
    sh(find_uv_bin(), "pip", "install", "--python", folder, "pip", *extra, *theirs, cwd=folder)
    return folder / "bin"


def everything():
    return [
        path.parent for path in (ROOT / "cheetah_core/pyproject.toml", *ROOT.glob("[pc]*/*/pyproject.toml"))
    ]


def assert_main_job_runs(programs, home):
    def cheetah(*arguments):
        return sh(programs / "cheetah", *arguments, cwd=programs, **environment(home))

    assert cheetah("exec", "--", "uname", "-a") == sh("uname", "-a")
    assert "exec uname -a" in cheetah("history")


def test_the_wheels_install_with_the_checkout_gone(dist, tmp_path):
    assert len(list(dist.glob("*.whl"))) == len(list(dist.glob("*.tar.gz"))) == len(everything()) + 1
    programs = new_environment(tmp_path / "env", everything())
    sh(programs / "pip", "install", *dist.glob("*.whl"))
    assert_main_job_runs(programs, tmp_path / "home")


def test_pip_installs_from_a_git_url(repository, tmp_path):
    programs = new_environment(tmp_path / "env", everything(), "hatchling")
    sh(programs / "pip", "install", "--no-build-isolation", repository)
    assert_main_job_runs(programs, tmp_path / "home")


def test_uv_installs_a_tool_from_a_git_url(repository, tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    sh(find_uv_bin(), "tool", "install", "--python", sys.executable, repository, cwd=tmp_path, **places)
    assert_main_job_runs(tmp_path / "bin", tmp_path / "home")


@pytest.mark.parametrize("source", ["wheels", "git"])
def test_a_role_has_only_its_own_code_and_actions(request, source, deployment, tmp_path):
    programs = new_environment(tmp_path / "env", ROLE, "hatchling")
    if source == "wheels":
        stems = ["cheetah_" + Path(folder).name.removeprefix("cheetah_").replace("-", "_") for folder in ROLE]
        wanted = [next(request.getfixturevalue("dist").glob(f"{stem}-*.whl")) for stem in stems]
    else:
        wanted = [f"{request.getfixturevalue('repository')}#subdirectory={folder}" for folder in ROLE]
    sh(programs / "pip", "install", "--no-build-isolation", *wanted)
    installed = {
        package["name"].lower() for package in json.loads(sh(programs / "pip", "list", "--format", "json"))
    }
    assert len({name for name in installed if name.startswith("cheetah")}) == len(ROLE)
    assert not installed & {"fastapi", "sqlalchemy", "psutil", "selectolax", "rich"}

    deployment.start_server()
    deployment.start_agent("files", "--allow", "*", "--root", ".", program=[programs / "cheetah"])
    client = deployment.client()
    plugins = {action["metadata"]["plugin"] for action in client.agent("files").actions}
    assert plugins == {"core", "console-flows", "console-fs"}
    assert client.call("files", "exec", {"argv": ["true"]}).error.code == "unknown_action"
    assert client.call("files", "write_file", {"path": "a", "content": "b"}).status == "applied"


def test_the_guides_plugin_builds_installs_and_answers_through_a_server(dist, deployment, tmp_path):
    (source := tmp_path / "greeter").mkdir()
    guide = (ROOT / "docs/plugins.md").read_text()
    for name, text in re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', guide, re.MULTILINE | re.DOTALL):
        (source / name).write_text(text)
    programs = new_environment(tmp_path / "env", ROLE[:2], "hatchling", "pytest", "pytest-trio")
    wheels = [*dist.glob("cheetah_core-*.whl"), *dist.glob("cheetah_transport*.whl")]
    sh(programs / "pip", "install", "--no-build-isolation", *wheels, source)
    sh(programs / "pytest", cwd=source)

    deployment.start_server()
    deployment.start_agent("a", "--allow", "greet", program=[programs / "cheetah"])
    assert "world" in deployment.client(check=True).call("a", "greet", {"name": "world"}).payload["greeting"]
