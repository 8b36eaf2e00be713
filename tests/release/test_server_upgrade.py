"""A deployment that the release made and used, opened by today's server: in place, and from a backup."""

import hashlib
import json
import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
from support.deployment import PATIENCE_S, until

from cheetah_sdk import Refused, output_bytes
from release.mixed import COUNT, QUEUE_MS, RELEASED, TODAYS, Mixed, assert_counted, run

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
APPROVALS = '[[approvals]]\nactions = ["exec"]\ncallers = ["intern"]\n'
PRODUCT = {"engine": "imprint", "parser_id": "shop.product", "version": "1", "output_key": "product"}
VISIT = {"screenshot": True, "dom_content": True, "parsers": [PRODUCT]}
MASK = "********"
ONCE = {"command": "echo ran >> once"}


def send(client, agent, action, params, **options):
    body = {"agent": agent, "action": action, "params": params, **options}
    return client.request("POST", "/v1/commands", body)["id"]


def call(client, *arguments, status="applied", **options):
    """Waits without reading the record, which would erase a sensitive one."""
    command = send(client, *arguments, **options)
    outcome = client.request("GET", f"/v1/commands/{command}?wait_ms=60000")
    assert outcome["status"] == status, outcome
    return command


def start_job(client, on, *steps):
    body = {"on": on, "steps": [{"action": "exec", "params": params} for params in steps]}
    return client.request("POST", "/v1/jobs", body)["id"]


def survey(client):
    """All that the server tells this admin, by route. A blob stands as the digest of its bytes."""
    answers = {}

    def get(route):
        try:
            answers[route] = client.request("GET", route)
        except Refused as refusal:
            answers[route] = refusal.code
        return answers[route]

    get("/v1/tokens")
    get("/v1/audit?limit=200")
    get("/v1/parsers")
    get("/v1/parsers/imprint/shop.product/1")
    for agent in get("/v1/agents")["agents"]:
        del agent["seen_at"], get(f"/v1/agents/{agent['name']}")["seen_at"]
    for job in get("/v1/jobs")["jobs"]:
        get(f"/v1/jobs/{job['id']}")
    for command in (each["id"] for each in get("/v1/history?limit=200")["commands"]):
        get(f"/v1/commands/{command}/progress")
        for sha256 in (blob["sha256"] for blob in get(f"/v1/history/{command}?keep=true")["blobs"]):
            content = client.history.read_blob(command, sha256)
            answers[f"/v1/commands/{command}/blobs/{sha256}"] = hashlib.sha256(content).hexdigest()
    return answers


def make_history(site, clients, shop):
    """Finished work of each kind. Returns the commands' ids."""
    admin, ada = clients["admin"], clients["ada"]
    (site.folder / "sent").write_bytes(bytes(range(256)) * 4000)
    run(RELEASED, site.home, "cp", site.folder / "sent", "web-1:")
    run(RELEASED, site.home, "parsers", "add", EXAMPLES / "product.yaml")
    admin.job(start_job(admin, "web-1", {"command": "echo fine"}, {"command": "exit 3"})).wait()
    erased = call(admin, "web-1", "exec", {"command": "echo read"}, sensitive=True)
    admin.request("GET", f"/v1/history/{erased}")
    until(lambda: admin.request("GET", f"/v1/history/{erased}")["erased"], "the erasure")
    (site.root / "note").write_text("for ada")
    talk = {"command": r"echo é; printf '\377' >&2; exit 3", "env": {"KEY": "hidden"}}
    (site.root / "link").write_text("https://example.com/?token=in-a-result")
    return {
        "erased": erased,
        "link": call(ada, "web-1", "exec", {"command": "cat link # https://example.com/?token=in-a-param"}),
        "lease": call(ada, "web-2", "acquire_lease", {"ttl_ms": QUEUE_MS}, target={"flow_id": 1}),
        "talk": call(ada, "web-1", "exec", talk, tags=["release-42"]),
        "large": call(ada, "web-1", "exec", {"command": COUNT}),
        "note": call(ada, "web-1", "read_file", {"path": "note"}),
        "denied": call(ada, "web-1", "read_file", {"path": "/etc/passwd"}, status="denied"),
        "once": call(ada, "web-1", "exec", ONCE, idempotency_key="once"),
        "visit": call(ada, "shop", "navigate", {"url": shop}, capture=VISIT),
        "sensitive": call(admin, "web-1", "exec", {"command": "echo unread"}, sensitive=True),
    }


def leave_work_open(site, clients):
    """Each has a secret, which the server must still be able to decrypt. Returns their ids."""

    def leave(caller, agent, name):
        params = {"command": f"cat >> {name}", "stdin": f"secret of {name}"}
        return send(clients[caller], agent, "exec", params, queue_ms=QUEUE_MS)

    job = start_job(
        clients["ada"],
        "web-1",
        {"command": "echo first >> steps"},
        {"command": f"{site.gate('second')}; echo second >> steps", "timeout_ms": None},
        {"command": "echo $WORD >> steps", "env": {"WORD": "third"}},
    )
    site.arrivals("second")
    [step] = until(lambda: list(clients["ada"].history.list(job=job, status="running")), "the second step")
    ids = {
        "job": job,
        "step": step["id"],
        "revoked": leave("leaver", "web-2", "revoked"),
        "queued": leave("ada", "web-2", "queued"),
        "held": leave("intern", "web-1", "held"),
    }
    clients["admin"].request("DELETE", "/v1/tokens/leaver")
    return ids


@pytest.fixture(scope="module")
def upgraded(new_database, shop, tmp_path_factory):
    """``web-1`` runs on through the upgrade, and the other agents are away."""
    with Mixed(tmp_path_factory.mktemp("site"), new_database(), APPROVALS) as site:
        site.serve(RELEASED)
        tokens = {name: site.token(name) for name in ("ada", "intern", "leaver")}
        tokens["admin"] = site.login.token
        tokens["watcher"] = site.token("watcher", "viewer")
        tokens["bot"] = site.token("bot", actions=["ping"], on="role=web", ttl_ms=86_400_000)
        tokens["nobody"] = site.token("nobody", on="!web-2")  # To the release, a name that no agent has.
        clients = {name: site.client(token) for name, token in tokens.items()}
        join = site.join_string(role="spare")

        site.enrol(RELEASED, "web-1", labels={"role": "web"})
        site.enrol(RELEASED, "web-2", labels={"role": "web"})
        site.enrol(RELEASED, "shop", ("--allow", "plugin:browser-control,capture", "--origin", shop))
        site.request("PATCH", "/v1/agents/web-1", {"labels": {"zone": "a"}})
        ids = make_history(site, clients, shop)
        for name in ("web-2", "shop"):
            site.agents[name].stop()
            site.until_online(name, False)
        ids |= leave_work_open(site, clients)

        before = survey(clients["admin"])
        identities = {name: clients[name].request("GET", "/v1/whoami") for name in tokens.keys() - {"leaver"}}
        run(RELEASED, site.home, "server", "backup", site.folder / "backup", *site.database)
        since = len(site.agents["web-1"].log)
        site.serve(TODAYS)
        site.agents["web-1"].expect("connected as", since=since)
        clients = {name: site.client(token) for name, token in tokens.items()}
        clients["admin"].command(ids["revoked"]).wait(PATIENCE_S)
        yield SimpleNamespace(
            site=site,
            tokens=tokens,
            clients=clients,
            identities=identities,
            join=join,
            ids=ids,
            before=before,
            after=survey(clients["admin"]),
        )


def in_todays_form(upgraded, endings, *, suspended=False):
    """The release's answers, with the new fields, ada's secrets masked, and ``endings`` for those commands."""
    lease = upgraded.before[f"/v1/history/{upgraded.ids['lease']}?keep=true"]["payload"]["token"]
    answers = json.loads(re.sub(f"{lease}|in-a-param|in-a-result", MASK, json.dumps(upgraded.before)))
    for token in answers["/v1/tokens"]["tokens"]:
        token["suspended_at"] = ANY if suspended else None
        token["params" if token["kind"] == "caller" else "replace"] = None
        token |= {"on": "-web-2"} if token["name"] == "nobody" else {}
    for route in ("/v1/tokens", "/v1/agents", "/v1/parsers"):
        answers[route]["next_cursor"] = None
    for listed in answers["/v1/agents"]["agents"]:
        for agent in (listed, answers[f"/v1/agents/{listed['name']}"]):
            agent |= {"suspended": suspended, "facts": ANY, "rotated_at": None, "rotation_due": False}
            agent |= {"description": ANY} if agent["online"] else {}  # It has described itself anew.
    for listed in answers["/v1/jobs"]["jobs"]:
        gists = [step["params"]["command"] for step in listed["steps"]]
        whole = answers[f"/v1/jobs/{listed['id']}"]
        for job in (listed, whole):
            job |= {
                "gists": gists,
                "on_failure": [],
                "on_failure_gists": [],
                "vars": None,
                "cancelled_agents": 0,
            }
        for agent in whole["agents"]:
            agent |= {"steps": list(range(len(agent["commands"]))), "reason": None, "values": None}
    for listed in answers["/v1/history?limit=200"]["commands"]:
        command = listed["id"]
        listed["gist"] = listed["params"].get("command", ANY)
        answers[f"/v1/history/{command}?keep=true"] |= {"streams": {}, "secrets": None, "description": ANY}
        for record in (listed, answers[f"/v1/history/{command}?keep=true"]):
            record |= {"lost": [], "partial": False, "runs_program": record["action"] == "exec"}
            record |= {"also": [], "input": False, "pass_output": False}
            record |= endings.get(command, {})
        if command in endings:
            answers[f"/v1/commands/{command}/progress"]["done"] = True
    return answers


def ending(status, code, **error):
    return {"status": status, "error": {"code": code, "message": ANY, **error}, "finished_at": ANY}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    differing = [route for route in expected if found[route] != expected[route]]
    assert [found[route] for route in differing] == [expected[route] for route in differing], differing


def test_the_server_answers_as_the_release_did(upgraded):
    denied = ending("denied", "token_revoked", details={"by": "central_policy", "rule": "token"})
    assert_same(upgraded.after, in_todays_form(upgraded, {upgraded.ids["revoked"]: denied}))


def test_history_has_its_progress_blobs_and_evidence(upgraded):
    ada, ids = upgraded.clients["ada"], upgraded.ids
    printed = {event["stream"]: output_bytes(event) for event in ada.command(ids["talk"]).progress()}
    assert printed == {"stdout": "é\n".encode(), "stderr": b"\xff"}
    assert_counted(ada, ada.history.get(ids["large"]))
    visit = ada.history.get(ids["visit"])
    assert visit.screenshot.startswith(b"\x89PNG")
    assert visit.evidence["parsers"]["product"]["data"]["name"] in visit.evidence["dom_content"]


def test_tokens_keep_their_roles_and_scopes(upgraded):
    for name, identity in upgraded.identities.items():
        assert upgraded.clients[name].request("GET", "/v1/whoami") == identity | {"params": None} | (
            {"on": "-web-2"} if name == "nobody" else {}
        )
    assert upgraded.clients["nobody"].agents() == []
    assert upgraded.clients["nobody"].call("web-1", "ping").status == "denied"
    bot = upgraded.clients["bot"]
    assert bot.call("web-1", "ping").status == "applied"
    assert bot.call("web-1", "exec", {"argv": ["true"]}).status == "denied"
    with pytest.raises(Refused, match="token"):
        upgraded.clients["leaver"].agents()


def test_an_unused_join_string_enrols_todays_agent(upgraded, home):
    run(TODAYS, home, "enroll", "--name", "spare", input=upgraded.join)
    assert upgraded.clients["admin"].agent("spare").labels == {"role": "spare"}


def test_old_records_are_hidden_from_others_as_new_ones_are(upgraded):
    ids = upgraded.ids

    def record(reader, name):
        return upgraded.clients[reader].request("GET", f"/v1/history/{ids[name]}?keep=true")

    hashes = re.findall(r"[0-9a-f]{64}", json.dumps(record("admin", "erased")["erased"]))
    for caller, name, secret in [
        ("ada", "note", "for ada"),
        ("ada", "link", "in-a-result"),
        ("ada", "lease", record("ada", "lease")["payload"]["token"]),
        ("admin", "erased", hashes[0]),
    ]:
        assert secret in json.dumps(record(caller, name)), name
        assert secret not in json.dumps(record("watcher", name)), name
    blob = record("ada", "large")["payload"]["stdout_blob"]["sha256"]
    with pytest.raises(Refused):
        upgraded.clients["watcher"].history.read_blob(ids["large"], blob)


def test_a_sensitive_result_waits_for_its_caller_and_is_then_erased(upgraded):
    command, admin = upgraded.ids["sensitive"], upgraded.clients["admin"]
    assert upgraded.clients["ada"].history.get(command).payload is None
    assert admin.command(command).result().payload["stdout"] == "unread"
    until(lambda: admin.history.get(command).erased, "the erasure")
    assert admin.history.get(command).payload is None


def test_an_idempotency_key_still_finds_its_command(upgraded):
    assert (
        call(upgraded.clients["ada"], "web-1", "exec", ONCE, idempotency_key="once") == upgraded.ids["once"]
    )
    assert (upgraded.site.root / "once").read_text() == "ran\n"


def test_a_queued_command_runs_unless_its_token_was_revoked(upgraded):
    site, admin = upgraded.site, upgraded.clients["admin"]
    site.restart(RELEASED, "web-2")
    assert admin.command(upgraded.ids["queued"]).wait().status == "applied"
    assert (site.root / "queued").read_text() == "secret of queued"
    revoked = admin.command(upgraded.ids["revoked"]).wait()
    assert (revoked.status, revoked.started) == ("denied", False)
    assert not (site.root / "revoked").exists()


def test_a_held_command_runs_once_it_is_approved(upgraded):
    written, held = upgraded.site.root / "held", upgraded.clients["ada"].command(upgraded.ids["held"])
    assert not written.exists()
    held.approve()
    record = held.result()
    assert (record.status, record.approved_by, written.read_text()) == ("applied", "ada", "secret of held")


def test_an_open_job_goes_on_from_the_step_that_it_was_in(upgraded):
    upgraded.site.open_gate("second")
    job = upgraded.clients["ada"].job(upgraded.ids["job"]).wait()
    assert [agent["state"] for agent in job["agents"]] == ["succeeded"]
    assert (upgraded.site.root / "steps").read_text() == "first\nsecond\nthird\n"


@pytest.fixture(scope="module")
def restored(upgraded, new_database, tmp_path_factory):
    with Mixed(tmp_path_factory.mktemp("restored"), new_database()) as site:
        token = site.cli("server", "restore", upgraded.site.folder / "backup", *site.database).stdout
        site.serve(TODAYS)
        yield SimpleNamespace(site=site, answers=survey(site.client(token.strip())))


def test_a_backup_restores_whole_with_its_open_work_ended(upgraded, restored):
    ids, unknown = upgraded.ids, ending("unknown", "restored") | {"started": None}
    expected = in_todays_form(
        upgraded, {ids[name]: unknown for name in ("step", "revoked", "queued", "held")}, suspended=True
    )
    halted = {"status": "cancelled", "code": "restored", "message": ANY}
    for job in (expected["/v1/jobs"]["jobs"][0], expected[f"/v1/jobs/{ids['job']}"]):
        job |= {"status": "cancelled", "halted": halted, "finished_at": ANY, "version": ANY}
        job["counts"] |= {"running": 0, "failed": 1}
    expected[f"/v1/jobs/{ids['job']}"]["agents"][0]["state"] = "failed"
    for agent in (expected["/v1/agents"]["agents"][1], expected["/v1/agents/web-1"]):
        agent |= {"online": False, "targets": {}}
    # The restore's own admin token, and its entries in the audit trail.
    expected["/v1/tokens"]["tokens"].append(ANY)
    expected["/v1/audit?limit=200"]["events"][:0] = [ANY, ANY]
    assert_same(restored.answers, expected)


def test_after_a_restore_tokens_and_agents_work_once_they_are_resumed(upgraded, restored, shop):
    site, token = restored.site, upgraded.tokens["ada"]
    with pytest.raises(Refused, match="suspended"):
        site.client(token).agents()
    site.cli("token", "resume", "ada")
    upgraded.site.restart(RELEASED, "shop", "--server", site.url)
    ada = site.client(token)
    call(ada, "shop", "navigate", {"url": shop}, status="denied")
    site.cli("agents", "resume", "shop")
    visit = call(ada, "shop", "navigate", {"url": shop}, capture=VISIT)
    now, then = (
        ada.history.get(each).evidence["parsers"]["product"] for each in (visit, upgraded.ids["visit"])
    )
    assert now["data"] == then["data"]
