"""Each documented way to install, in a clean environment outside the checkout.

Nothing is downloaded: third-party packages come from uv's cache, which the test command has filled.
"""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client
from support.deployment import Deployment, Service, environment, free_port, until
from support.programs import require
from uv import find_uv_bin

from cheetah_sdk import Step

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


@pytest.fixture(scope="module")
def acme(tmp_path_factory):
    """Two wheels of a third party's, of which the later cannot be imported."""
    wheels = {}
    for version, first_line in {"1.0": "", "1.1": "import acme_forgotten"}.items():
        source = shutil.copytree(ROOT / "tests/acme", tmp_path_factory.mktemp("acme") / "source")
        (source / "acme/__init__.py").write_text(f'__version__ = "{version}"')
        (source / "acme/plugin.py").write_text(first_line + "\n" + (source / "acme/plugin.py").read_text())
        sh(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=source)
        [wheels[version]] = source.glob("dist/*.whl")
    return wheels


def wheels_of(folders, dist):
    stems = ["cheetah_" + Path(folder).name.removeprefix("cheetah_").replace("-", "_") for folder in folders]
    return [next(dist.glob(f"{stem}-*.whl")) for stem in stems]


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


@pytest.mark.extended
def test_the_wheels_install_with_the_checkout_gone(dist, tmp_path):
    assert len(list(dist.glob("*.whl"))) == len(list(dist.glob("*.tar.gz"))) == len(everything()) + 1
    programs = new_environment(tmp_path / "env", everything())
    sh(programs / "pip", "install", *dist.glob("*.whl"))
    assert_main_job_runs(programs, tmp_path / "home")


@pytest.mark.extended
def test_pip_installs_from_a_git_url(repository, tmp_path):
    programs = new_environment(tmp_path / "env", everything(), "hatchling")
    sh(programs / "pip", "install", "--no-build-isolation", repository)
    assert_main_job_runs(programs, tmp_path / "home")


def test_uv_installs_a_tool_from_a_git_url_with_a_plugin_beside_it(repository, acme, tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    line = ["tool", "install", "--python", sys.executable, repository, "--with", acme["1.0"]]
    sh(find_uv_bin(), *line, cwd=tmp_path, **places)
    assert_main_job_runs(tmp_path / "bin", tmp_path / "home")
    assert sh(tmp_path / "bin/cheetah", "acme") == "Acme 1.0\n"


@pytest.mark.extended
def test_a_role_from_git_has_only_its_own_code_and_actions(repository, deployment, tmp_path):
    programs = new_environment(tmp_path / "env", ROLE, "hatchling")
    wanted = [f"{repository}#subdirectory={folder}" for folder in ROLE]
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


def install_table():
    """The folders of each role in the manual."""
    section = (ROOT / "docs/install.md").read_text().partition("## Only what a role needs")[2]
    agents, others = re.findall(r"\|---\|---\|\n((?:\|.*\n)+)", section)[:2]
    return {
        role: [*always, *re.findall(r"`(\w+/[\w-]+)`", folders)]
        for table, always in ((agents, ROLE[:2]), (others, ROLE[:1]))
        for role, folders in re.findall(r"^\| (.*?) \| (.*) \|$", table, re.MULTILINE)
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server, and one environment that each role has in turn, so that the libraries are compiled once."""
    with Deployment(tmp_path_factory.mktemp("site")) as deployment:
        sh(find_uv_bin(), "venv", "--python", sys.executable, deployment.folder / "env")
        deployment.start_server()
        yield deployment


@pytest.mark.parametrize("role", install_table())
def test_each_row_of_the_install_table_does_its_job(role, dist, site, shop, tmp_path):
    wheels, env = wheels_of(install_table()[role], dist), site.folder / "env"
    sh(find_uv_bin(), "pip", "install", "--exact", "--python", env, *wheels, cwd=env)
    assert len(list(env.glob("lib/*/site-packages/cheetah_*.dist-info"))) == len(wheels)
    program, name, client = env / "bin/cheetah", re.sub(r"\W", "", role), site.client(check=True)
    login = {"CHEETAH_URL": site.login.url, "CHEETAH_TOKEN": site.login.token}

    def start_agent(*arguments, **options):
        return site.start_agent(name, "--allow", "*", *arguments, program=[program], **options)

    def cheetah(*arguments, **more):
        return sh(program, *arguments, cwd=tmp_path, **environment(tmp_path / "home", **more))

    match role:
        case "File server":
            start_agent("--root", ".")
            client.call(name, "write_file", {"path": "a", "content": "b"})
            assert client.call(name, "read_file", {"path": "a"}).payload["content"] == "b"
        case "Managed machine":
            start_agent("--root", ".", "--origin", shop)
            client.call(name, "download_files", {"url": f"{shop}/index.html", "suggested_dir": "in"})
            assert "kettle" in client.call(name, "exec", {"command": "cat in/*"}).payload["stdout"]
        case "Either end of a forwarded port":
            address, port = shop.removeprefix("http://"), free_port()
            start_agent(config=f'plugins.console-forward.to = ["{address}"]')
            line = ["forward", "--on", name, f"{port}:{address}"]
            near_end = Service(tmp_path, line, "Forwarding", env=login, program=[program])
            try:
                near_end.start()
                with socket.create_connection(("127.0.0.1", port)) as near, near.makefile("rb") as answer:
                    near.sendall(b"GET / HTTP/1.0\r\n\r\n")
                    assert b"kettle" in answer.read()
            finally:
                near_end.stop()
        case "Browser worker":
            start_agent("--origin", shop)
            line = ["--parser", ROOT / "docs/examples/product.yaml", "--parsed", tmp_path / "data.json"]
            site.cli("run", "navigate", f"url={shop}/", "--on", name, *line)
            assert json.loads((tmp_path / "data.json").read_text())["name"] == "Trail kettle"
        case "A person's browser":
            agent = start_agent("--origin", shop, config='plugins.browser-control.driver = "extension"')
            profile = f"--user-data-dir={tmp_path}/profile"
            paired = sh(program, "browser", "pair", profile, **environment(agent.home))
            [extension] = (word for word in paired.split() if Path(word, "manifest.json").is_file())
            line = [
                "--headless",
                "--no-sandbox",
                "--no-first-run",
                "--disable-background-networking",
                profile,
            ]
            line += [
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                f"--load-extension={extension}",
            ]
            chromium = require(shutil.which("chromium"), "Chromium")
            browser = Service(tmp_path, line, "", program=[chromium]).start(wait=False)
            try:
                until(lambda: client.call(name, "list_tabs").payload["extension"] == "connected")
                client.call(name, "create_tab", {"url": f"{shop}/"})
                assert [tab["url"] for tab in client.call(name, "list_tabs").payload["tabs"]] == [f"{shop}/"]
            finally:
                browser.stop()
        case "A device with a native program":
            sh("gcc", "-o", tmp_path / "sysmon", ROOT / "plugins/native-bridge/adapters/c/sysmon.c")
            start_agent(config=f'plugins.native-bridge.bridges.sysmon.command = ["{tmp_path}/sysmon"]')
            assert client.call(name, "system_stats").payload
        case "Application":
            site.start_agent(name)
            script = (
                f"import cheetah_sdk\nwith cheetah_sdk.Client() as c: print(c.on({name!r}).ping().timestamp)"
            )
            assert int(sh(env / "bin/python", "-c", script, cwd=tmp_path, **login)) > 0
        case "Operator":
            site.start_agent(name, "--allow", "exec")
            assert cheetah("exec", "--on", name, "--", "echo", "hello", **login) == "hello\n"
        case "An AI assistant's way to a server":
            site.start_agent(name, "--allow", "exec")
            line = ["mcp", "--allow", "exec"]
            assistant = StdioServerParameters(
                command=str(program), args=line, env=environment(tmp_path, **login)
            )

            async def ask():
                async with stdio_client(assistant) as streams, ClientSession(*streams) as session:
                    await session.initialize()
                    return await session.call_tool("exec", {"agent": name, "command": "expr 41 + 1001"})

            assert "1042" in asyncio.run(ask()).content[0].text
        case "Server":
            with Deployment(tmp_path / "own") as own:
                own.start_server("--tls", program=[program])
                own.start_agent("a")
                assert "timestamp" in sh(program, "run", "ping", "--on", "a", **environment(own.home))
        case "Embedded runs and `cheetah up`":
            assert_main_job_runs(env / "bin", tmp_path / "home")
        case _:
            pytest.fail(f"nothing tries the role {role!r}")
    if name in site.agents:
        site.agents[name].stop()


def test_a_job_upgrades_an_agent_and_a_broken_wheel_changes_nothing(dist, acme, deployment, tmp_path):
    env, role = tmp_path / "env", [*ROLE[:3], "plugins/console-exec"]
    sh(find_uv_bin(), "venv", "--python", sys.executable, env)
    sh(find_uv_bin(), "pip", "install", "--python", env, *wheels_of(role, dist), cwd=env)
    program, server = env / "bin/cheetah", deployment.start_server()
    agent = deployment.start_agent("a", "--allow", "*", program=[program], env=OFFLINE)
    client = deployment.client()

    def roll_out(*arguments):
        argv = [*map(str, (program, "upgrade", "--uv", find_uv_bin(), *arguments))]
        return client.start_job("a*", [Step("exec", {"argv": argv}), Step("restart_agent")]).wait()

    def versions():
        return sorted(each.name for each in env.glob("lib/cheetah-versions/[0-9]*"))

    def plugins():
        return {each["name"] for each in client.call("a", "get_capabilities").payload["plugins"]}

    with ThreadPoolExecutor() as service_manager:
        job = service_manager.submit(roll_out, dist, acme["1.0"])
        until(lambda: job.done() or agent.process.poll(), patience_s=300)
        assert agent.process.poll() == 75, job.result()
        agent.wait()
        agent.start()
        assert job.result()["status"] == "succeeded"
    # The folder has every package, and gave only those of the role.
    upgraded = {"core", "console-flows", "console-exec", "transport-websocket", "acme", "transport-acme"}
    assert (plugins(), versions()) == (upgraded, ["0", "1"])
    assert client.call("a", "acme_echo", {"text": "hi"}).payload == {"text": "hi", "version": "1.0"}
    assert "already" in sh(program, "upgrade", acme["1.0"])

    assert roll_out(acme["1.1"])["status"] == "failed"
    [newest] = client.history.list(action="exec", limit=1)
    assert "No module named 'acme_forgotten'" in client.history.get(newest["id"]).payload["stderr"]
    assert (agent.process.poll(), versions()) == (None, ["0", "1"])
    agent.kill()
    agent.start()
    assert client.call("a", "acme_echo", {"text": "hi"}).payload["version"] == "1.0"

    # The same wheel has a subcommand, and a transport that a join string can name.
    assert sh(program, "acme") == "Acme 1.0\n"
    deployment.join_string = lambda: deployment.cli("token", "join", "--url", "acme://office").stdout
    config = f'plugins.transport-acme.places.office = "{server.url}"'
    deployment.start_agent("b", config=config, program=[program])
    assert client.call("b", "ping").status == "applied"

    # That agent could not start without the plugin, so it holds the way back shut while it runs.
    with pytest.raises(AssertionError, match="transport-acme"):
        sh(program, "upgrade", "--rollback")
    deployment.agents["b"].stop()
    sh(program, "upgrade", "--rollback")
    agent.stop()
    agent.start()
    assert plugins() == upgraded - {"acme", "transport-acme"}
