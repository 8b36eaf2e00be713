"""Names in steps, as scopes, approvers and agents see them."""

from support.deployment import until

from cheetah_core.protocol import MASK

SERVER_TOML = '[[approvals]]\ncallers = ["intern"]'

FAILURE = {"error": {"code": "broken", "message": "it broke"}}
# As a released agent describes it: with no traits, and no word of which param is a line of shell.
EXEC = {
    "name": "exec",
    "summary": "",
    "metadata": {},
    "schema": {"properties": {"command": {"type": "string"}}},
}


def job_for(agent, params, action="change", **more):
    return {"on": agent.name, "steps": [{"action": action, "params": params}], "vars": {}, **more}


def test_braces_are_plain_text_without_variables(api):
    agent = api.agent()
    api("POST", "/v1/jobs", job_for(agent, {"text": "{{ agent.name }} {{.Id}}"}, vars=None))
    assert agent.serve()["params"] == {"text": "{{ agent.name }} {{.Id}}"}


def test_an_approver_sees_what_will_run_and_a_later_label_changes_nothing(api):
    agent = api.agent(zone="a")
    params = {"text": "{{ version }} in {{ agent.labels.zone }}", "password": "{{ key }}-{{ agent.name }}"}
    request = job_for(agent, params, vars={"version": "{{ 1 }}", "key": "hunter2"})
    path = f"/v1/jobs/{api.user(name='intern')('POST', '/v1/jobs', request)['id']}"
    held = api("GET", path)
    (filled,) = held["agents"][0]["filled"]
    assert (filled["params"]["text"], filled["params"]["password"].startswith(MASK)) == ("{{ 1 }} in a", True)
    assert "hunter2" not in str(held)
    real = {"text": "{{ 1 }} in a", "password": f"hunter2-{agent.name}"}
    assert api("POST", f"{path}/reveal")["agents"][0]["filled"] == [{"step": 0, "params": real}]
    api("PATCH", f"/v1/agents/{agent.name}", {"labels": {"zone": "b"}})
    api("POST", f"{path}/approve")
    command = agent.serve()
    assert (command["params"], api.record(command)["params"]) == (real, {**real, "password": MASK})


def test_an_approver_sees_the_rest_of_a_partly_masked_param_filled_in(api):
    agent = api.agent(zone="a")
    request = job_for(agent, {"url": "https://ci:hunter2@{{ agent.labels.zone }}.test/"})
    (shown,) = api.user(name="intern")("POST", "/v1/jobs", request)["agents"]
    assert shown["filled"] == [{"step": 0, "params": {"url": f"https://{MASK}@a.test/"}}]


def test_a_scope_judges_the_params_as_they_are_filled_in(api, fleet):
    (inside, outside), start = fleet(
        2, steps=[{"action": "change", "params": {"text": "{{ v }} {{ agent.name }}"}}]
    )
    user = api.user(actions=["change"], params={"change": {"text": [f"reload {inside.name}"]}})
    assert outside.name in start(user, 403, vars={"v": "reload"})["error"]["message"]
    start(user, vars={"v": "reload"}, on=inside.name)
    assert inside.serve()["params"] == {"text": f"reload {inside.name}"}


def test_a_retry_fills_in_the_labels_of_its_own_time_and_minds_no_stars(api):
    agent = api.agent(zone="a")
    job = api(
        "POST", "/v1/jobs", job_for(agent, {"text": "{{ v }} {{ agent.labels.zone }}"}, vars={"v": MASK})
    )
    agent.serve("failed", **FAILURE)
    until(lambda: api("GET", f"/v1/jobs/{job['id']}")["finished_at"])
    api("PATCH", f"/v1/agents/{agent.name}", {"labels": {"zone": "b"}})
    api("POST", f"/v1/jobs/{job['id']}/retry")
    assert agent.serve()["params"] == {"text": f"{MASK} b"}


def test_what_cannot_be_filled_in_is_refused_before_anything_runs(api):
    agent, unseen = api.agent(zone="a"), api.agent(connected=False)
    for request, words in (
        (job_for(agent, {"text": "{{ verison }}"}, vars={"version": "1"}), "did you mean 'version'"),
        (job_for(agent, {"text": "{{ agent.zone }}"}), "did you mean 'agent.labels.zone'"),
        (job_for(agent, {"text": "{{ agent.labels.zoen }}"}), "has no label 'zoen'; did you mean 'zone'"),
        (job_for(unseen, {"text": "{{ agent.name }}"}), "none of the job's agents has described it"),
    ):
        for path in ("/v1/jobs", "/v1/dry-run"):
            message = api("POST", path, request, status=400)["error"]["message"]
            assert message.startswith("steps.0.") and words in message
    agent.assert_idle()


def test_a_released_agents_shell_line_is_quoted_and_stays_so_through_a_restart(api, shared):
    agent = api.agent(connected=False).connect(actions=[EXEC])
    request = job_for(agent, {"command": "echo {{ v }} {{ agent.name }}"}, "exec", vars={"v": "a; b"})
    request["steps"][0] |= {"retries": 2, "retry_delay_ms": 0}
    job, running = api("POST", "/v1/jobs", request), agent.expect("command")
    shared.servers[0].kill()
    shared.servers[0].start()
    agent.connect([running], actions=[EXEC]).finish(running, payload={"exit_code": 1})
    again = agent.expect("command")
    assert again["params"] == running["params"] == {"command": f"echo 'a; b' '{agent.name}'"}

    agent.connect([again], actions=[{**EXEC, "traits": {}}]).finish(again, "failed", **FAILURE)
    ended = api("GET", f"/v1/jobs/{job['id']}", since=10**9, wait_ms=30_000)
    denied = api("GET", "/v1/history", job=ended["id"])["commands"][0]
    assert "no longer reads" in denied["error"]["message"]
