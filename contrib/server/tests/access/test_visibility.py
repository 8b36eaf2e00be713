"""Nobody sees what is not theirs."""

import hashlib
import json

import pytest
from support.dashboard import Session
from websockets.exceptions import InvalidStatus

from cheetah_core.protocol import MASK

SERVER_TOML = """
[[approvals]]
on = "tier=prod"
"""
SIGNED = "https://files.test/a?X-Amz-Signature=5ec2e7"


def everything_shown(user, command):
    """All that the API and the dashboard say of a command, to one token."""
    paths = (
        "/v1/history",
        f"/v1/history/{command['id']}",
        f"/v1/commands/{command['id']}/progress",
        "/v1/agents",
    )
    pages = ("/ui/history", f"/ui/commands/{command['id']}", f"/ui/commands/{command['id']}/record")
    browser = Session(user)
    answers = [*map(user.http.get, paths), *map(browser.http.get, pages)]
    assert {answer.status_code for answer in answers} == {200}
    return "".join(answer.text for answer in answers)


def test_a_leases_token_is_for_its_caller_alone(api):
    agent, holder = api.agent(), api.user()
    command = holder.send(agent, "acquire_lease")
    agent.serve(payload={"token": "1-abcdef", "fence": 1})
    assert holder.record(command)["payload"]["token"] == "1-abcdef"
    for other in (api, api.user(), viewer := api.user("viewer")):
        assert other.record(command)["payload"] == {"token": MASK, "fence": 1}
    socket = viewer.socket()
    socket.send(json.dumps({"ref": 1, "op": "wait", "id": command["id"]}))
    assert "1-abcdef" not in socket.recv(30) + everything_shown(viewer, command)


def test_a_copied_file_is_for_its_caller_and_admins(api):
    agent, owner = api.agent(), api.user()
    uploaded = owner.http.post("/v1/blobs", content=b"sent").json()
    command = owner.send(agent, blobs=[uploaded["sha256"]])
    fetched = agent.upload(agent.expect("command"), b"fetched")
    agent.finish(command, has_blobs=True)
    for user, status in ((owner, 200), (api, 200), (api.user(), 403), (api.user("viewer"), 403)):
        for blob in (uploaded, fetched):
            path = f"/commands/{command['id']}/blobs/{blob['sha256']}"
            assert user.http.get(f"/v1{path}").status_code == Session(user).status(f"/ui{path}") == status


@pytest.mark.parametrize("large", [False, True])
def test_so_is_a_file_that_is_read_inline(api, large):
    agent, owner = api.agent(), api.user()
    command, payload = owner.send(agent, "read_file"), {"content": "private bytes", "sha256": "a" * 64}
    blob = agent.upload(agent.expect("command"), json.dumps(payload).encode())
    agent.finish(command, **({"payload_blob": blob} if large else {"payload": payload}))
    assert owner.record(command)["payload"] == api.record(command)["payload"] == payload
    assert (viewer := api.user("viewer")).record(command)["payload"] == {"content": MASK, "sha256": MASK}
    assert "private bytes" not in everything_shown(viewer, command)


@pytest.mark.parametrize("padding", [0, 1024 * 1024 - 30], ids=["inline", "cut-between-chunks"])
def test_the_secrets_of_urls_in_a_result_are_for_its_caller_alone(api, padding):
    agent, owner = api.agent(), api.user()
    command = owner.send(agent, params={"url": SIGNED, "text": f"curl '{SIGNED}'"})
    assert agent.expect("command")["params"]["url"] == SIGNED
    payload = {"pad": "x" * padding, "link": SIGNED}
    agent.say("state", targets={"tab_id": [{"id": 1, "url": SIGNED}]})
    agent.say("progress", id=command["id"], seq=0, event={"stream": "stdout", "text": SIGNED})
    where = {"payload_blob": agent.upload(command, json.dumps(payload).encode())} if padding else {}
    agent.finish(
        command, "failed", error={"code": "no", "message": SIGNED}, **(where or {"payload": payload})
    )
    record, masked = owner.record(command), SIGNED.replace("5ec2e7", MASK)
    assert (record["payload"], record["params"]) == (payload, {"url": masked, "text": f"curl '{masked}'"})
    assert (viewer := api.user("viewer")).record(command)["payload"] == {**payload, "link": masked}
    assert "5ec2e7" not in everything_shown(viewer, command)


@pytest.mark.parametrize("in_a_job", [False, True])
@pytest.mark.parametrize(("cleared", "shown"), [(True, "plain"), (False, MASK)])
def test_typed_text_shows_only_once_the_agent_has_cleared_it(api, in_a_job, cleared, shown):
    agent, params = api.agent(), {"typed": "plain", "password": "hunter2"}
    if in_a_job:
        api("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "change", "params": params}]})
    else:
        api.send(agent, params=params)
    command = agent.expect("command")
    assert api.record(command)["params"]["typed"] == MASK
    agent.finish(command, cleared=cleared)
    assert api.record(command)["params"] == {"typed": shown, "password": MASK}


@pytest.mark.parametrize("what", ["command", "job"])
def test_an_approver_sees_names_and_sizes_and_values_on_an_audited_request(api, what):
    agent, sender, approver = api.agent(tier="prod"), api.user(), api.user()
    params = {"env": {"LD_PRELOAD": "/tmp/x.so"}, "password": "12345"}
    if what == "job":
        held = sender(
            "POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "change", "params": params}]}
        )
    else:
        held = sender.send(agent, params=params)
    path, browser = f"/{what}s/{held['id']}", Session(approver)

    def first_params(answer):
        return answer.get("steps", [answer])[0]["params"]

    shown = approver("GET", f"/v1{path}") if what == "job" else approver.record(held)
    assert first_params(shown) == {"env": {"LD_PRELOAD": MASK}, "password": f"{MASK} (5 bytes)"}
    for page in ("/ui/approvals", f"/ui{path}"):
        assert ("LD_PRELOAD" in browser.text(page), "x.so" in browser.text(page)) == (True, False)

    for outsider in (sender, api.user("viewer"), api.user(actions=["change"])):
        assert outsider.http.post(f"/v1{path}/reveal").status_code in (403, 404)
    assert first_params(approver("POST", f"/v1{path}/reveal")) == params
    assert "/tmp/x.so" in browser.http.post(f"/ui{path}/reveal", data={"csrf": browser.csrf}).text
    events = [
        (e["actor"], e["event"]) for e in api("GET", "/v1/audit")["events"] if e["subject"] == held["id"]
    ]
    assert events.count((approver.name, f"{what}.reveal")) == 2

    approver("POST", f"/v1{path}/approve")
    approver("POST", f"/v1{path}/reveal", status=409)
    assert agent.serve()["params"] == params


def test_the_metrics_role_reads_metrics_and_nothing_else(api):
    agent, scraper = api.agent(), api.user("metrics")
    assert "cheetah_agents_connected" in scraper.http.get("/metrics").text
    for path in ("/v1/history", "/v1/agents", "/v1/jobs", "/v1/parsers", "/openapi.json"):
        scraper("GET", path, status=403)
    scraper("POST", "/v1/commands", {"agent": agent.name, "action": "look"}, status=403)
    assert scraper.http.post("/ui/login", data={"token": scraper.token}).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        scraper.socket()


def test_the_hashes_of_what_was_erased_are_for_its_caller_alone(api):
    agent, owner = api.agent(), api.user()
    command = owner.send(agent, sensitive=True)
    agent.serve(payload={"pin": 1234})
    owner("POST", f"/v1/commands/{command['id']}/received")
    digest = hashlib.sha256(b'{"pin":1234}').hexdigest()
    assert owner.record(command)["erased"]["payload_sha256"] == digest
    assert digest not in api.http.get(f"/v1/history/{command['id']}").text
    assert digest not in Session(api).text(f"/ui/commands/{command['id']}")
