"""Jobs, against agents that answer when the test says."""

import pytest
from support.deployment import until

from cheetah_core.protocol import MASK, frames

SERVER_TOML = "max_queued = 3"

FAILURE = {"error": {"code": "broken", "message": "it broke"}}


def _ended(api, job):
    job = api("GET", f"/v1/jobs/{job['id']}", since=10**9, wait_ms=30_000)
    return job["status"], [agent["state"] for agent in api("GET", f"/v1/jobs/{job['id']}")["agents"]]


def test_steps_run_in_order_and_stop_on_each_agent_at_its_first_failure(api, fleet):
    steps = [{"action": "change", "params": {"text": text}} for text in ("write", "check", "reload")]
    (good, bad), start = fleet(2, steps=steps)
    job = start()
    assert [good.serve()["params"]["text"] for _ in steps] == ["write", "check", "reload"]
    bad.serve()
    bad.serve("failed", **FAILURE)
    assert _ended(api, job) == ("failed", ["succeeded", "failed"])
    bad.assert_idle()


def test_a_batch_waits_for_the_one_before(api, fleet):
    agents, start = fleet(3, batch=2)
    job = start()
    agents[0].serve()
    slow = agents[1].expect("command")
    agents[2].assert_idle()
    agents[1].finish(slow)
    agents[2].serve()
    assert _ended(api, job) == ("succeeded", ["succeeded"] * 3)


def test_a_nonzero_exit_and_an_offline_agent_count_towards_the_threshold(api, fleet):
    agents, start = fleet(4, batch=1, max_failures=2, steps=[{"action": "exec"}])
    agents[2].disconnect()
    job = start()
    agents[0].serve(payload={"exit_code": 3})
    agents[1].serve(payload={"exit_code": 0})
    assert _ended(api, job) == ("failed", ["failed", "succeeded", "failed", "skipped"])
    (skipped,) = api("GET", "/v1/history", job=job["id"], agent=agents[3].name)["commands"]
    assert (skipped["status"], skipped["started"], skipped["error"]["code"]) == (
        "cancelled",
        False,
        "job_stopped",
    )
    agents[3].assert_idle()


def test_a_stopped_job_counts_those_that_failed_after_the_threshold(api, fleet):
    agents, start = fleet(3, max_failures=1)
    job = start()
    agents[0].serve("failed", **FAILURE)
    while not job["halted"]:
        job = api("GET", f"/v1/jobs/{job['id']}", since=job["version"], wait_ms=30_000)
    for agent in agents[1:]:
        agent.serve("failed", **FAILURE)
    assert _ended(api, job) == ("failed", ["failed"] * 3)
    assert api("GET", f"/v1/jobs/{job['id']}")["halted"]["message"] == "the job stopped after 3 failed"


def test_cancelling_a_job_stops_what_runs_and_starts_nothing_more(api, fleet):
    agents, start = fleet(2, batch=1, steps=[{"action": "change"}] * 2)
    job = start()
    running = agents[0].expect("command")
    api("POST", f"/v1/jobs/{job['id']}/cancel")
    agents[0].expect("cancel")
    agents[0].finish(running)  # Too late to stop the first step, but not the second.
    assert _ended(api, job) == ("cancelled", ["failed", "skipped"])
    for agent in agents:
        agent.assert_idle()


def test_a_retry_covers_only_the_agents_that_failed(api, fleet):
    (good, bad), start = fleet(2)
    job = start()
    good.serve()
    bad.serve("failed", **FAILURE)
    _ended(api, job)
    retry = api("POST", f"/v1/jobs/{job['id']}/retry", status=202)
    bad.serve()
    assert _ended(api, retry) == ("succeeded", ["succeeded"])
    api("POST", f"/v1/jobs/{retry['id']}/retry", status=409)
    good.assert_idle()


def test_a_jobs_secrets_are_masked_and_a_retry_never_sends_the_mask(api, fleet):
    steps = [{"action": "change", "params": {"password": "hunter2"}}]
    (agent,), start = fleet(1, steps=steps)
    job = start()
    assert job["steps"][0]["params"] == {"password": MASK}
    assert agent.serve("failed", **FAILURE)["params"] == {"password": "hunter2"}
    _ended(api, job)
    assert "again" in api("POST", f"/v1/jobs/{job['id']}/retry", status=409)["error"]["message"]
    api("POST", f"/v1/jobs/{job['id']}/retry", {"steps": steps})
    assert agent.serve()["params"] == {"password": "hunter2"}


def test_a_job_ends_when_its_token_is_revoked(api, fleet):
    (first, second), start = fleet(2, batch=1)
    user = api.user()
    job = start(user)
    running = first.expect("command")
    api("DELETE", f"/v1/tokens/{user.name}")
    first.finish(running)
    assert _ended(api, job) == ("cancelled", ["succeeded", "skipped"])
    second.assert_idle()


@pytest.mark.parametrize(
    "scope",
    [
        {"actions": ["look"]},
        {"read_only": True},
        {"actions": ["look", "change"], "params": {"change": {"text": ["yes"]}}},
    ],
)
def test_a_job_with_a_step_beyond_its_tokens_scope_is_refused_before_any_runs(api, fleet, scope):
    look, change = {"action": "look"}, {"action": "change", "params": {"text": "no"}}
    (agent,), start = fleet(1, steps=[look])
    user = api.user(**scope)
    for key, steps in (("steps.1", {"steps": [look, change]}), ("on_failure.0", {"on_failure": [change]})):
        message = start(user, 403, **steps)["error"]["message"]
        assert message.startswith(f"{key} would be denied on {agent.name}")
    agent.assert_idle()
    assert user("GET", "/v1/jobs")["jobs"] == []
    noted = api("GET", "/v1/audit", actor=user.name)["events"]
    assert [(each["event"], each["details"]["action"]) for each in noted] == [("job.deny", "change")] * 2


def test_a_scope_that_turns_on_what_an_agent_has_yet_to_say_is_applied_at_the_step(api):
    plan = {"on": api.agent(connected=False).name, "steps": [{"action": "change"}]}
    api.user(actions=["look"])("POST", "/v1/jobs", plan, status=403)
    job = api.user(read_only=True)("POST", "/v1/jobs", plan, status=202)
    assert _ended(api, job) == ("failed", ["failed"])
    assert api("GET", "/v1/history", job=job["id"])["commands"][0]["status"] == "denied"
    api.user(actions=["look"])("GET", f"/v1/jobs/{job['id']}", status=404)


def test_a_selector_that_matches_nothing_or_misses_a_name_is_refused(api):
    agent = api.agent(role="web")
    for selector, hint in (("role=wbe", "role=web"), (f"{agent.name},{agent.name}x", agent.name)):
        refusal = api("POST", "/v1/jobs", {"on": selector, "steps": [{"action": "look"}]}, status=404)
        assert f"did you mean {hint!r}" in refusal["error"]["message"]


def test_a_job_carries_on_after_the_server_is_killed(api, fleet, shared):
    agents, start = fleet(2, batch=1)
    job = start()
    running = agents[0].expect("command")
    shared.servers[0].kill()
    shared.servers[0].start()
    agents[1].connect()
    agents[0].connect([running]).finish(running)
    agents[1].serve()
    assert _ended(api, job) == ("succeeded", ["succeeded"] * 2)


def test_a_job_keeps_its_blobs_for_later_batches_when_the_first_is_erased(api, fleet):
    digest = api.http.post("/v1/blobs", content=b"for every batch").json()["sha256"]
    steps = [{"action": "look"}, {"action": "change", "blobs": [digest]}]
    (first, second), start = fleet(2, batch=1, sensitive=True, steps=steps)
    start()
    first.serve()
    api("POST", f"/v1/commands/{first.serve()['id']}/received", with_blobs=True)
    second.serve()
    command = second.expect("command")
    assert (
        second.api.http.get(f"/v1/agent/commands/{command['id']}/blobs/{digest}").content
        == b"for every batch"
    )


@pytest.mark.parametrize(
    ("result", "state"),
    [
        ({"exit_code": 3, "payload_lost": True}, "failed"),
        ({"exit_code": 0, "payload_lost": True}, "succeeded"),
        # Agents of protocol 1 have the exit code only in the payload.
        ({"payload_lost": True}, "failed"),
        ({"payload_blob": {"sha256": "0" * 64, "size": 1}}, "failed"),
    ],
)
def test_a_step_that_is_not_known_to_have_succeeded_has_not(api, fleet, result, state):
    (agent,), start = fleet(1, steps=[{"action": "exec"}])
    job = start()
    agent.serve(**result)
    assert _ended(api, job) == (state, [state])
    api("POST", f"/v1/jobs/{job['id']}/retry", status=202 if state == "failed" else 409)


def test_an_exit_code_in_a_large_payload_counts(api, fleet):
    (agent,), start = fleet(1, steps=[{"action": "exec"}])
    job, command = start(), agent.expect("command")
    agent.finish(command, payload_blob=agent.upload(command, b'{"stdout": "x", "exit_code": 3}'))
    assert (_ended(api, job)[0], api.outcome(command)["exit_code"]) == ("failed", 3)


def test_a_job_obeys_max_queued(api, fleet):
    (full, free), start = fleet(2)
    for _ in range(3):
        api.send(full)
    job = start()
    free.serve()
    assert _ended(api, job) == ("failed", ["failed", "succeeded"])
    (refused,) = api("GET", "/v1/history", job=job["id"], agent=full.name)["commands"]
    assert (refused["status"], refused["started"], refused["error"]["code"]) == (
        "expired",
        False,
        "queue_full",
    )


def test_a_batch_that_is_admitted_in_parts_is_still_one_batch(api, fleet):
    agents, start = fleet(12, batch=11, steps=[{"action": "change", "params": {"text": "x" * 1_000_000}}])
    job, running = start(), []
    for agent in agents[:11]:
        running.append(agent.expect("command"))
        agent.say("started", id=running[-1]["id"])
    for agent, command in zip(agents[:10], running, strict=False):
        agent.finish(command)
    agents[11].assert_idle()
    agents[10].finish(running[10])
    agents[11].serve()
    assert _ended(api, job)[0] == "succeeded"


def test_each_command_of_a_job_has_its_params_until_it_is_erased(api, fleet):
    params = {"text": "shared", "password": "hunter2"}
    (first, second), start = fleet(2, sensitive=True, steps=[{"action": "change", "params": params}])
    job, commands = start(), [first.serve(), second.serve()]
    _ended(api, job)
    shown = {**params, "password": MASK}
    assert [each["params"] for each in api("GET", "/v1/history", job=job["id"])["commands"]] == [shown] * 2
    for command in commands:
        assert api("GET", f"/v1/history/{command['id']}", keep=True)["params"] == shown
        api("POST", f"/v1/commands/{command['id']}/received")
        assert api.record(command)["params"] == {}


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"payload": {"partial": False}}, "succeeded"),
        ({"payload": {"partial": True}}, "failed"),
        ({"payload_lost": True}, "failed"),
    ],
)
def test_a_step_that_did_only_part_of_its_work_has_failed(api, result, status):
    agent = api.agent()
    job = api("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "download_files"}]})
    command = agent.serve(**result)
    while not job["finished_at"]:
        job = api("GET", f"/v1/jobs/{job['id']}", since=job["version"], wait_ms=30_000)
    assert (job["status"], api.outcome(command)["partial"]) == (status, status == "failed")


def test_a_steps_further_actions_reach_its_dry_run_and_its_retry(api):
    agent = api.agent()
    old = api.agent(connected=False).connect(features=sorted(frames.FEATURES - {"command.also"}))
    plan = {"on": old.name, "steps": [{"action": "look", "also": ["change"]}]}
    [step] = api.user(actions=["look"])("POST", "/v1/dry-run", plan)["agents"][0]["steps"]
    assert (step["central"]["decision"], step["local"]["decision"]) == ("deny", "fail")
    assert "upgrade" in step["local"]["reason"]

    job = api("POST", "/v1/jobs", {**plan, "on": agent.name})
    agent.serve("failed", **FAILURE)
    until(lambda: api("GET", f"/v1/jobs/{job['id']}")["finished_at"])
    api("POST", f"/v1/jobs/{job['id']}/retry", {})
    assert agent.serve()["also"] == ["change"]
