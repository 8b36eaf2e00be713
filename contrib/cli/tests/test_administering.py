"""Facts, narrow tokens, renames and rotation, with a real agent."""

import json
import subprocess

import pytest
from support.deployment import Deployment, Service, free_port

from cheetah_core import Credential, Refused


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("administering")) as deployment:
        deployment.start_server()
        deployment.start_agent("web-1", "--allow", "exec", labels={"role": "web"})
        yield deployment


def test_an_agent_is_selected_by_its_facts(site):
    (agent,) = json.loads(site.cli("agents", "--json", "--on", "@cpus=*,zone!=a").stdout)["agents"]
    facts = agent["facts"]
    assert facts.keys() == {"hostname", "os", "os_version", "arch", "cpus", "memory_mib", "version"}
    assert facts["arch"] == subprocess.check_output(["uname", "-m"], text=True).strip()
    assert facts["memory_mib"] > 100 and facts["version"] == agent["version"]


def test_a_bot_runs_its_one_command_even_with_an_open_stdin(site):
    token = site.cli(
        "token", "create", "bot", "--role", "operator", "--param", 'exec.argv=["echo","*"]'
    ).stdout
    env = {"CHEETAH_URL": site.login.url, "CHEETAH_TOKEN": token}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idle:
        assert (
            site.cli("exec", "--on", "web-1", "--", "echo", "hi", env=env, stdin=idle.stdout).stdout == "hi\n"
        )
    denied = site.client(token).call("web-1", "exec", {"argv": ["id"]})
    found = json.loads(site.cli("history", "--failed", "--search", "TOKEN only", "--json").stdout)
    assert [command["id"] for command in found["commands"]] == [denied.id]


def test_a_rotation_survives_a_crash_on_either_side_of_the_servers_commit(site):
    agent, client = site.agents["web-1"], site.client()
    file = agent.home / "agents/web-1/credential.json"
    spare, first = file.with_suffix(".next"), Credential.load(file)
    site.cli("agents", "rotate", "web-1")
    agent.expect("has a new credential")
    second = Credential.load(file)
    with pytest.raises(Refused, match="does not know the agent's credential"):
        site.client(first.token).request("POST", "/v1/agent/commands/x/blobs")
    assert client.call("web-1", "exec", {"argv": ["seq", "100000"]}).streams["stdout"].size == 588_895

    # As if it had died before it heard that the server had taken the new one.
    agent.kill()
    first.save(file)
    second.save(spare)
    agent.start()
    assert (Credential.load(file), spare.exists()) == (second, False)

    # And before the server had heard of it.
    agent.kill()
    (third := Credential(second.url, "cha_unheard")).save(spare)
    since = len(agent.start().log)
    assert Credential.load(file) == second
    site.client().request("POST", "/v1/agents/web-1/rotate")
    agent.expect("has a new credential", since=since)
    assert Credential.load(file) == third


def test_an_agent_enrols_at_the_address_that_it_is_given(site, tmp_path):
    nowhere = f"http://127.0.0.1:{free_port()}"
    join = Credential(nowhere, Credential.from_join_string(site.join_string()).token).to_join_string()
    arguments = ["agent", "--join", join, "--name", "afar", "--server", nowhere, "--server", site.login.url]
    site.agents["afar"] = Service(tmp_path, arguments, "connected as").start()
    assert Credential.load(tmp_path / "agents/afar/credential.json").url == site.login.url
    site.cli("agents", "rename", "afar", "near")
    assert site.client().call("near", "ping").status == "applied"
