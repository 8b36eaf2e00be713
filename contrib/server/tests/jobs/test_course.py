"""What follows each step: restarts, retries, `on_failure` and late outcomes, and how the grid shows them."""

import pytest
from support.deployment import until

SERVER_TOML = 'agent_lost_after = "1s"\n[[approvals]]\ncallers = ["intern*"]'

FAILURE = {"error": {"code": "broken", "message": "it broke"}}


def step(text, **more):
    return {"action": "change", "params": {"text": text}, "name": text, **more}


def offering(agent, *names):
    """As a released agent describes its actions."""
    agent.connect(
        actions=[{"name": name, "summary": "", "metadata": {}} for name in ("change", "look", *names)]
    )


def grid(api, job, **query):
    return api("GET", f"/v1/jobs/{job['id']}/grid", **query)


def ended(api, job):
    api("GET", f"/v1/jobs/{job['id']}", since=10**9, wait_ms=30_000)
    return grid(api, job)


def cells(row):
    return [cell and cell["state"] for cell in row["cells"]]


def test_a_job_waits_for_a_new_process_after_a_step_that_restarts(api, fleet):
    (agent,), start = fleet(1, steps=[{"action": "restart_agent"}, step("after")])
    offering(agent, "restart_agent")
    job = start()
    agent.serve()
    until(lambda: cells(grid(api, job)["rows"][0]) == ["restarting", None])
    agent.disconnect()
    agent.connect().assert_idle()  # The same process is not back.
    agent.reboot()
    assert agent.connect().serve()["params"] == {"text": "after"}
    assert ended(api, job)["job"]["status"] == "succeeded"


def test_an_agent_that_is_not_back_in_time_has_failed_and_stops_the_rollout(api, fleet):
    restart = {"action": "restart_agent", "return_within_ms": 100}
    (first, second), start = fleet(2, steps=[restart], batch=1, max_failures=1)
    job = start()
    first.serve()
    lost, spared = ended(api, job)["rows"]
    assert (lost["state"], cells(lost), spared["state"]) == ("failed", ["failed"], "skipped")
    assert lost["reason"]["message"].endswith("the agent was not back within 0.1 s")
    second.assert_idle()


def test_a_step_is_retried_after_a_pause_and_then_on_failure_runs(api, fleet):
    steps = [step("health", retries=2, retry_delay_ms=50), step("announce")]
    (slow, broken), start = fleet(2, steps=steps, on_failure=[step("undo"), step("report")])
    job = start()
    slow.serve("failed", **FAILURE)
    assert [slow.serve()["params"]["text"] for _ in steps] == ["health", "announce"]
    assert {broken.serve("failed", **FAILURE)["params"]["text"] for _ in range(3)} == {"health"}
    undoing = broken.expect("command")
    assert grid(api, job, state="recovering")["rows"][0]["name"] == broken.name
    broken.finish(undoing)
    assert broken.serve()["params"] == {"text": "report"}

    shown = ended(api, job)
    good, bad = shown["rows"]
    assert [column["on_failure"] for column in shown["columns"]] == [False, False, True, True]
    assert (good["state"], cells(good)) == ("succeeded", ["succeeded", "succeeded", None, None])
    assert (bad["state"], cells(bad)) == ("failed", ["failed", None, "succeeded", "succeeded"])
    assert bad["reason"] == {"step": 0, "code": "step_failed", "message": "step 1 (health) failed 3 times"}
    first, second, _ = bad["cells"][0]["attempts"]
    assert (first["error"], second["created_at"] - first["finished_at"] >= 50) == (FAILURE["error"], True)

    retry = api("POST", f"/v1/jobs/{job['id']}/retry")
    assert (retry["steps"], retry["on_failure"]) == (job["steps"], job["on_failure"])
    api("POST", f"/v1/jobs/{retry['id']}/cancel")


@pytest.mark.parametrize(
    ("status", "fields"), [("unknown", FAILURE), ("denied", FAILURE), ("applied", {"payload_lost": True})]
)
def test_only_a_known_failure_is_retried(api, fleet, status, fields):
    steps = [{"action": "exec", "retries": 3, "retry_delay_ms": 0}]
    (agent,), start = fleet(1, steps=steps, on_failure=[step("undo"), step("report")])
    offering(agent, "exec")
    job = start()
    agent.serve(status, **fields)
    assert agent.serve("failed", **FAILURE)["params"] == {"text": "undo"}
    assert ended(api, job)["rows"][0]["reason"]["message"].endswith("then on_failure step 1 (undo) failed")
    agent.assert_idle()


def test_nothing_is_rolled_back_on_an_agent_that_no_step_reached(api, fleet):
    steps = [step("deploy", retries=1, retry_delay_ms=0)]
    (away, leaving), start = fleet(2, steps=steps, on_failure=[step("undo")])
    away.disconnect()
    assert cells(ended(api, start(on=away.name))["rows"][0]) == ["failed", None]

    job = start(on=leaving.name, steps=[step("deploy", retries=1, retry_delay_ms=500)])
    leaving.serve("failed", **FAILURE)
    leaving.disconnect()
    assert cells(ended(api, job)["rows"][0]) == ["failed", "failed"]


def test_a_wrong_later_step_is_refused_before_the_first_runs(api, fleet):
    (agent,), start = fleet(1)
    api.agent(connected=False, **api("GET", f"/v1/agents/{agent.name}")["labels"])
    for wrong, words in (
        ({"steps": [step("one"), {"action": "chnage"}]}, "steps.1.action: none of the agents has"),
        (
            {"on_failure": [{"action": "change", "params": {"text": 1}}]},
            "on_failure.0.params.text: it should",
        ),
    ):
        assert start(status=400, **wrong)["error"]["message"].startswith(words)
    agent.assert_idle()


def test_a_retry_neither_waits_for_live_input_nor_runs_without_it(api, fleet):
    (agent,), start = fleet(1)
    streams = {"stdin": {"size": 1, "sha256": "0" * 64}}
    for is_optional, ending, status in ((False, {}, 409), (True, {"streams": streams}, 409), (True, {}, 202)):
        job = start(steps=[step("read", input=True, input_optional=is_optional)])
        agent.serve("failed", **FAILURE, **ending)
        ended(api, job)
        api("POST", f"/v1/jobs/{job['id']}/retry", status=status)
    assert "input" not in agent.serve()


def test_a_cancel_ends_a_pause_and_runs_no_on_failure(api, fleet):
    steps = [step("health", retries=1, retry_delay_ms=3_600_000)]
    (pausing, busy), start = fleet(2, steps=steps, on_failure=[step("undo")])
    job, running = start(), busy.expect("command")
    pausing.serve("failed", **FAILURE)
    until(lambda: cells(grid(api, job)["rows"][0]) == ["retrying", None])
    api("POST", f"/v1/jobs/{job['id']}/cancel")
    busy.finish(running, "cancelled", **FAILURE)
    shown = ended(api, job)
    assert (shown["job"]["status"], shown["job"]["cancelled_agents"]) == ("cancelled", 2)
    assert [row["state"] for row in shown["rows"]] == ["cancelled"] * 2
    pausing.assert_idle()


def test_a_late_outcome_corrects_a_job_that_has_ended(api, fleet):
    (agent,), start = fleet(1, steps=[step("only", retries=1)], on_failure=[step("undo")], queue_ms=60_000)
    (halfway,), start_longer = fleet(1, steps=[step("one"), step("two")])
    job, longer, follower = start(), start_longer(), api.follower(type="job.ended")
    running = {each: each.expect("command") for each in (agent, halfway)}
    for each in running:
        each.disconnect()
    shown = ended(api, job)
    assert (shown["job"]["status"], cells(shown["rows"][0])) == ("failed", ["unknown", None])
    ended(api, longer)
    for each, command in running.items():
        each.connect([command]).finish(command)
    until(lambda: grid(api, job)["job"]["status"] == "succeeded")
    assert grid(api, job)["rows"][0]["reason"] is None
    told = [event["data"] for event in follower.take(3)]
    assert [each["status"] for each in told if each["id"] == job["id"]] == ["failed", "succeeded"]
    until(lambda: grid(api, longer)["rows"][0]["reason"]["code"] == "step_late")
    assert (grid(api, longer)["job"]["status"], cells(grid(api, longer)["rows"][0])) == (
        "failed",
        ["succeeded", None],
    )
    agent.assert_idle()


@pytest.mark.parametrize(("verb", "status"), [("reject", "denied"), ("cancel", "cancelled")])
def test_a_held_job_that_is_turned_down_says_so_at_once(api, fleet, verb, status):
    _, start = fleet(1)
    job = start(api.user(name=f"intern-{verb}"))
    assert api("POST", f"/v1/jobs/{job['id']}/{verb}")["status"] == status
    assert ended(api, job)["job"]["status"] == status


def test_the_grid_is_paged_and_identical_results_are_grouped(api, fleet):
    agents, start = fleet(5, steps=[{"action": "exec"}])
    for agent in agents[3:]:
        agent.disconnect()
    job = start()
    for pid, (agent, text) in enumerate(zip(agents, ("same\n", "other\n", "same\n"), strict=False)):
        agent.serve(payload={"exit_code": 0, "stdout": text, "pid": pid})
    ended(api, job)
    names = [agent.name for agent in agents]
    first = grid(api, job, limit=3)
    rest = grid(api, job, limit=3, cursor=first["next_cursor"])
    assert ([row["name"] for row in first["rows"] + rest["rows"]], rest["next_cursor"]) == (names, None)
    groups = api("GET", f"/v1/jobs/{job['id']}/groups", step=0)["groups"]
    assert [(group["agents"], group["output"]) for group in groups] == [
        (names[3:], ""),
        ([names[0], names[2]], "same"),
        ([names[1]], "other"),
    ]
    api("GET", f"/v1/jobs/{job['id']}/groups", step=1, status=404)


def test_groups_tell_others_nothing_of_a_sensitive_job(api, fleet):
    agents, start = fleet(2, sensitive=True, on_failure=[step("hush")])
    job = start(api.user())
    for agent in agents:
        agent.serve(payload={"secret": agent.name})
    assert ended(api, job)["job"]["on_failure"][0]["params"] == {}
    (group,) = api("GET", f"/v1/jobs/{job['id']}/groups")["groups"]
    assert (len(group["agents"]), group["output"]) == (2, "")


def test_another_node_takes_over_a_pause_and_runs_on_failure_once(deployment, start, postgres, tmp_path):
    stores = ["--database", postgres.new_database(), "--blobs", tmp_path / "blobs"]
    first, second = start(*stores), start(*stores)
    agent = second.agent(zone="a")
    steps = [step("check {{ agent.labels.zone }}", retries=2, retry_delay_ms=400)]
    request = {"on": agent.name, "steps": steps, "on_failure": [step("undo {{ v }}")], "vars": {"v": "1"}}
    job = first("POST", "/v1/jobs", request)
    for _ in range(2):
        assert agent.serve("failed", **FAILURE)["params"] == {"text": "check a"}
    deployment.servers[0].kill()
    assert agent.serve("failed", **FAILURE)["params"] == {"text": "check a"}
    assert agent.serve()["params"] == {"text": "undo 1"}
    (row,) = ended(second, job)["rows"]
    assert (row["state"], [len(cell["attempts"]) for cell in row["cells"]]) == ("failed", [3, 1])
    agent.assert_idle()


def test_a_pause_outlives_the_server(api, fleet, shared):
    (agent,), start = fleet(1, steps=[step("check", retries=1)], on_failure=[step("undo")], queue_ms=60_000)
    job = start()
    agent.serve("failed", **FAILURE)
    shared.servers[0].kill()
    shared.servers[0].start()
    assert agent.connect().serve("failed", **FAILURE)["params"] == {"text": "check"}
    assert agent.serve()["params"] == {"text": "undo"}
    assert cells(ended(api, job)["rows"][0]) == ["failed", "succeeded"]
