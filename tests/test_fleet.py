"""A rollout and a dry run over real agents."""

from support.fleet import agents_in_this_process

from cheetah_sdk import Step


def test_a_rollout_over_twenty_agents_stops_at_the_threshold_with_the_rest_never_started(deployment):
    deployment.start_server()
    client = deployment.client()
    with agents_in_this_process(deployment, 20, enable=["console-exec"], allow=["exec"], role="web") as names:
        for broken in (names[2], names[7]):
            (deployment.root / broken / "broken").touch()
        params = {"command": "touch ran; test ! -e broken"}
        records = {r.agent: r for r in client.fan_out("role=web", "exec", params, batch=5, max_failures=2)}
    assert sorted(path.parent.name for path in deployment.root.glob("*/ran")) == names[:10]
    assert [records[name].exit_code for name in names[:10]] == [0, 0, 1, 0, 0, 0, 0, 1, 0, 0]
    assert {(records[name].status, records[name].started) for name in names[10:]} == {("cancelled", False)}
    assert max(records[name].finished_at for name in names[:5]) <= min(
        records[name].created_at for name in names[5:]
    )


def test_a_dry_run_gives_both_policies_answers_and_a_central_allow_never_beats_a_local_deny(deployment):
    deployment.start_server(config='[[approvals]]\nactions = ["write_file"]')
    deployment.start_agent("open", "--allow", "exec,write_file", "--root", ".")
    deployment.start_agent("shut")
    deployment.start_agent("gone").stop()
    client = deployment.client(deployment.token("bot", actions=["exec", "write_file"]))
    steps = [
        Step("exec", {"argv": ["touch", "ran"]}),
        Step("write_file", {"path": "/etc/x", "content": ""}),
        Step("list_dir"),
    ]
    found = {agent["name"]: agent["steps"] for agent in client.dry_run("*", steps)}
    assert [step["central"]["decision"] for step in found["open"]] == ["allow", "hold", "deny"]
    assert {name: [step["local"]["decision"] for step in steps] for name, steps in found.items()} == {
        "open": ["allow", "deny", "fail"],
        "shut": ["deny", "deny", "fail"],
        "gone": ["unknown"] * 3,
    }
    assert "policy.roots" in found["open"][1]["local"]["reason"]
    assert (list(deployment.root.iterdir()), list(client.history.list())) == ([], [])
    assert deployment.client().call("shut", "exec", {"argv": ["true"]}).error.details["by"] == "local_policy"
