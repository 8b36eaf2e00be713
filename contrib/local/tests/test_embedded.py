import json
import stat
import subprocess
from contextlib import contextmanager

import psutil
import pytest
from support.deployment import CHEETAH, cheetah, until

from cheetah_core import ActionContext, ActionError, Params, action, hookimpl
from cheetah_core.cli import load_config
from cheetah_sdk import AsyncClient, Client, ConfigError


class GreetParams(Params):
    name: str


@action(summary="Greet someone.", read_only=True)
async def greet(ctx: ActionContext, params: GreetParams) -> dict[str, str]:
    await ctx.progress({"step": 1})
    if not params.name:
        raise ActionError("empty_name", "name is empty")
    return {"greeting": f"Hello, {params.name}"}


class Greeter:
    @hookimpl
    def cheetah_register_actions(self):
        return [greet]


@contextmanager
def running(script, folder):
    """An embedded ``cheetah exec`` in a process of its own."""
    line = [CHEETAH, "exec", "--shell", "--", script]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_plugin_runs_unpackaged_and_history_outlasts_the_run(home):
    async with AsyncClient.embedded(plugins=[Greeter()], enable=[]) as client:
        command = await client.send("local", "greet", {"name": "Ada"})
        assert [event async for event in command.progress()] == [{"step": 1}]
        assert (await client.call("local", "greet", {"name": ""})).error.code == "empty_name"
        assert (await client.call("local", "restart_agent")).status == "denied"
    async with AsyncClient.embedded(enable=[]) as client:
        assert (await client.history.get(command.id)).payload == {"greeting": "Hello, Ada"}
    assert list((home / "embedded/runs").iterdir()) == []
    assert stat.S_IMODE((home / "embedded").stat().st_mode) == 0o700


def test_allow_restricts_actions_and_grants_no_roots(tmp_path, home):
    with Client.embedded(allow=["list_dir"]) as rootless, Client.embedded(roots=[tmp_path, home]) as rooted:
        assert "--allow exec" in rootless.call("local", "exec", {"argv": ["true"]}).error.message
        assert "policy.roots" in rootless.call("local", "list_dir", {"path": str(tmp_path)}).error.message
        statuses = [rooted.call("local", "list_dir", {"path": str(p)}).status for p in (tmp_path, "/", home)]
        assert statuses == ["applied", "denied", "denied"]


def test_an_empty_allow_list_in_a_file_allows_nothing(tmp_path):
    (tmp_path / "agent.toml").write_text("[policy]\nallow = []\n")
    with Client.embedded(config=tmp_path / "agent.toml") as client:
        assert client.call("local", "exec", {"argv": ["true"]}).status == "denied"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"roots": "/srv/app"}, r"roots=\['/srv/app'\]"),
        ({"allow": "list_*"}, "allow takes a list"),
        ({"enable": ["console-exce"]}, "did you mean 'console-exec'"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_run(home, settings, cause):
    with pytest.raises(ConfigError, match=cause), Client.embedded(**settings):
        pass
    assert list(home.glob("embedded/runs/*")) == []


def test_leaving_the_block_ends_what_is_running():
    with Client.embedded(enable=["console-exec"]) as client:
        command = client.send("local", "exec", {"command": "echo $$; exec sleep 300"})
        pid = int(next(command.progress())["text"])
    assert is_gone(pid)


def test_a_killed_run_is_wound_up_by_the_next_and_a_live_one_is_left_alone(home, tmp_path):
    with (
        running("echo ready; until [ -e go ]; do sleep .05; done; echo done", tmp_path) as live,
        running("setsid sleep 300 & echo $$ $!; wait", tmp_path) as doomed,
    ):
        assert live.stdout.readline() == "ready\n"
        children = [int(word) for word in doomed.stdout.readline().split()]
        doomed.kill()
        doomed.wait()

        commands = json.loads(cheetah(home, "history", "--json").stdout)["commands"]
        found = {command["params"]["command"][:4]: command for command in commands}
        assert (found["sets"]["status"], found["sets"]["error"]["code"]) == ("unknown", "interrupted")
        until(lambda: all(map(is_gone, children)), "the killed run's children to end")
        assert found["echo"]["status"] == "running"
        assert len(list(home.glob("embedded/runs/*/journal.db"))) == 1

        (tmp_path / "go").touch()
        assert (live.stdout.read(), live.wait()) == ("done\n", 0)
    assert list(home.glob("embedded/runs/*")) == []


def test_another_process_can_cancel_an_embedded_command(tmp_path):
    with running("echo ready; sleep 300", tmp_path) as run:
        assert run.stdout.readline() == "ready\n"
        with Client.embedded(enable=[]) as client:
            (command,) = client.history.list()
            client.command(command["id"]).cancel()
            assert client.command(command["id"]).wait(30).status == "cancelled"
        assert run.wait(30) == 255


def test_the_owners_deny_holds_whatever_the_run_allows(home, tmp_path):
    (home / "agent.toml").write_text('[policy]\ndeny = ["exec"]\n')
    (other := tmp_path / "other.toml").write_text('[policy]\nallow = ["exec"]\n')
    assert "policy.deny" in cheetah(home, "exec", "--", "true", status=255).stderr
    for settings in (
        {},
        {"allow": ["exec"]},
        {"allow": (), "config": load_config(other)},
    ):  # The last is MCP's.
        with Client.embedded(enable=["console-exec"], **settings) as client:
            assert client.call("local", "exec", {"argv": ["true"]}).error.details["rule"] == "policy.deny"


def test_a_program_gets_the_callers_secrets(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mine")
    with Client.embedded(enable=["console-exec"]) as client:
        assert (
            client.call("local", "exec", {"command": "echo $AWS_SECRET_ACCESS_KEY"}).payload["stdout"]
            == "mine"
        )


def test_relative_paths_start_in_the_first_root_only_from_outside_them_all(home, tmp_path, monkeypatch):
    for name in ("first", "second", "elsewhere"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "plan.txt").write_text(name)
    for start, found in [("elsewhere", "first"), ("second", "second")]:
        monkeypatch.chdir(tmp_path / start)
        with Client.embedded(enable=["console-fs"], roots=["../first", "../second"]) as client:
            assert client.call("local", "read_file", {"path": "plan.txt"}).payload["content"] == found


def test_listed_programs_do_not_move_into_a_root(home, tmp_path, monkeypatch):
    for name in ("owner", "root"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "deploy.sh").write_text(f"printf {name}")
    (tmp_path / "agent.toml").write_text('[plugins.console-exec]\nprograms = [["sh", "deploy.sh"]]')
    monkeypatch.chdir(tmp_path / "owner")
    with Client.embedded(
        config=tmp_path / "agent.toml", enable=["console-exec"], roots=["../root"]
    ) as client:
        assert client.call("local", "exec", {"argv": ["sh", "deploy.sh"]}).payload["stdout"] == "owner"
