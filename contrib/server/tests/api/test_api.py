"""The REST routes and the callers' WebSocket, on each database."""

import hashlib
import json
import re
import socket as sockets

import pytest
from support.deployment import until
from support.routes import route_table
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from cheetah_core import Credential
from cheetah_core.protocol import MASK

SERVER_TOML = 'allowed_hosts = ["cheetah.test"]'


def _routes():
    yield "GET", "/no-such-route"
    for route in route_table():
        for method in getattr(route, "methods", ["WEBSOCKET"]):
            if route.path != "/healthz":
                yield method, re.sub(r"{.*?}", "0" * 24, route.path)


def _status(api, method, path, headers):
    if method != "WEBSOCKET":
        request = api.http.build_request(method, path)
        del request.headers["authorization"]
        request.headers.update(headers)
        return api.http.send(request).status_code
    host = headers.pop("Host", "127.0.0.1")
    address = "127.0.0.1", int(api.url.rpartition(":")[2])
    with sockets.create_connection(address) as sock, pytest.raises(InvalidStatus) as refusal:
        connect(f"ws://{host}{path}", sock=sock, additional_headers=headers).__enter__()
    return refusal.value.response.status_code


def test_every_route_but_healthz_refuses_strangers(api):
    revoked, agent = api.user("admin"), api.agent(connected=False)
    api("DELETE", f"/v1/tokens/{revoked.name}")
    routes = list(_routes())
    assert len(routes) > 35
    for method, path in routes:
        good = agent.api.headers if path.startswith("/v1/agent/") else api.headers
        other_kind = api.headers if path.startswith(("/v1/agent/", "/v1/enroll")) else agent.api.headers
        for headers, expected in (
            ({}, 401),
            (revoked.headers, 401),
            (other_kind, 401),
            ({**good, "Host": "evil.example"}, 403),
            ({**good, "Origin": "https://evil.example"}, 403),
        ):
            expected = 401 if path.startswith("/v1/node/") else expected  # No token is a node's secret.
            assert _status(api, method, path, dict(headers)) == expected, (method, path, list(headers))
    assert _status(api, "GET", "/healthz", {}) == 200
    assert _status(api, "GET", "/v1/agents", {**api.headers, "Host": "cheetah.test:1"}) == 200


@pytest.mark.parametrize("kind", ["agents", "tokens", "parsers"])
def test_a_short_list_is_whole_unless_limited_and_its_cursor_outlasts_a_removal(api, kind):
    for version in "123":
        name = api.agent(connected=False).name
        api.user(name=name)
        api("POST", "/v1/parsers", {"engine": "e", "parser_id": name, "version": version, "definition": {}})
    whole = api("GET", f"/v1/{kind}")
    found = (page := api("GET", f"/v1/{kind}", limit=2))[kind]
    if kind != "parsers":
        api("DELETE", f"/v1/{kind}/{found[-1].get('id') or found[-1]['name']}")
    while page["next_cursor"]:
        found = found + (page := api("GET", f"/v1/{kind}", limit=2, cursor=page["next_cursor"]))[kind]
    assert (found, whole["next_cursor"]) == (whole[kind], None)
    for wrong in ("", "é", "e30=", "W251bGxd"):
        assert api("GET", f"/v1/{kind}", cursor=wrong, status=400)["error"]["code"] == "invalid_request"


def test_a_join_string_works_as_often_and_as_long_as_it_says(api):
    def joiner(**terms):
        return api.as_(Credential.from_join_string(api("POST", "/v1/join-strings", terms)["join"]).token)

    twice, taken = joiner(uses=2, labels={"role": "db"}), api.agent(connected=False).name
    assert twice("POST", "/v1/enroll", {"name": taken}, status=409)["error"]["code"] == "name_taken"
    twice("POST", "/v1/enroll", {"name": "x", "labels": {"role": "boss"}}, status=400)
    for name in ("db-1", "db-2"):
        twice("POST", "/v1/enroll", {"name": name})
    assert "used up" in twice("POST", "/v1/enroll", {"name": "db-3"}, status=401)["error"]["message"]
    assert [agent["name"] for agent in api("GET", "/v1/agents", on="role=db")["agents"]] == ["db-1", "db-2"]
    assert (
        "expired" in joiner(ttl_ms=1)("POST", "/v1/enroll", {"name": "late"}, status=401)["error"]["message"]
    )


BAD_BODIES = [
    (b"{", 400, "invalid_json"),
    (b'{"agent": "a", "action": "x", "params": {"n": NaN}}', 400, "invalid_json"),
    (b'{"agent": "a", "action": "x", "params": {"s": "\\ud800"}}', 400, "invalid_json"),
    (b"[" * 100_000, 400, "too_deep"),
    (
        b'{"agent": "AGENT", "action": "x", "params": {"a": ' + b"[" * 150 + b"]" * 150 + b"}}",
        400,
        "too_deep",
    ),
    (b'{"agent": "AGENT", "action": "x", "params": {"n": 1e999}}', 400, "invalid_json"),
    (b'{"params": "' + b"x" * 2_000_000 + b'"}', 413, "too_large"),
    (b"", 400, "invalid_request"),
    (b"[]", 400, "invalid_request"),
    (b'{"agent": "a"}', 400, "invalid_request"),
    (b'{"agent": "a\\u0000", "action": "x"}', 400, "invalid_request"),
    (b'{"agent": "a", "action": "x", "timeout_ms": "5"}', 400, "invalid_request"),
    (b'{"agent": "a", "action": "x", "timeout": 5}', 400, "invalid_request"),
    (b'{"agent": "a", "action": "x", "capture": {"parsers": [{}]}}', 400, "invalid_request"),
    (b'{"agent": "nobody", "action": "x"}', 404, "agent_not_found"),
]


def test_bad_requests_are_refused_with_their_cause(api):
    name = api.agent().name.encode()
    for body, status, code in BAD_BODIES:
        response = api.http.post("/v1/commands", content=body.replace(b"AGENT", name))
        assert (response.status_code, response.json()["error"]["code"]) == (status, code), body[:80]
    for path in (
        "/v1/history/%00",
        "/v1/history?cursor=x",
        "/v1/history?agent=%00",
        "/v1/agents?on=a%3D",
        "/v1/history?stat=1",
    ):
        assert api("GET", path, status=400)["error"]["code"] == "invalid_request"
    api("GET", "/v1/history/nothing", status=404)


def test_a_bad_message_on_the_websocket_disturbs_no_other(api):
    agent, socket = api.agent(), api.socket()
    socket.send(json.dumps({"ref": 1, "op": "call", "request": {"agent": agent.name, "action": "change"}}))
    for body, _, code in BAD_BODIES:
        socket.send(
            b'{"ref": 2, "op": "send", "request": %s}' % (body.replace(b"AGENT", agent.name.encode()) or b"0")
        )
        assert json.loads(socket.recv(30))["error"]["code"] == code
    agent.serve(payload={"fine": True})
    assert json.loads(socket.recv(30))["record"]["payload"] == {"fine": True}


def test_secret_and_undeclared_params_reach_the_agent_and_nothing_else(api, shared):
    agent = api.agent()
    params = {
        "url": "https://me:url-hidden@example.com/",
        "password": "declared-hidden",
        "typo": "stray-hidden",
    }
    command = api.send(agent, params=params)
    assert api.record(command)["params"] == {
        "url": f"https://{MASK}@example.com/",
        "password": MASK,
        "typo": MASK,
    }
    assert agent.serve()["params"] == params
    assert api.record(api.send(agent, "undeclared", params={"text": "x"}))["params"] == {"text": MASK}
    stored = b"".join(
        path.read_bytes() for path in shared.home.rglob("*") if path.is_file() and path.name != "login.json"
    )
    for secret in (b"-hidden", api.token.encode(), agent.api.token.encode()):
        assert secret not in stored + "".join(shared.servers[0].log).encode()


def test_history_is_filtered_and_paged_without_gaps(api):
    agent, user = api.agent(connected=False), api.user()
    sent = [
        user.send(agent, "look" if n % 2 else "change", tags=[user.name] if n < 3 else []) for n in range(7)
    ]
    ids = [command["id"] for command in reversed(sent)]

    def listed(**query):
        found = []
        while True:
            page = api.http.get("/v1/history", params={"limit": 2, **query}).json()
            found += [command["id"] for command in page["commands"]]
            if not (cursor := page["next_cursor"]):
                return found
            query["cursor"] = cursor

    assert listed(agent=agent.name) == listed(caller=user.name, status="expired") == ids
    assert listed(agent=agent.name, action="look") == ids[1::2]
    assert listed(tag=user.name) == ids[-3:]
    first = api.record(sent[0])["created_at"]
    assert (listed(agent=agent.name, since=first), listed(agent=agent.name, until=first)) == (ids, [])


def test_a_blob_is_readable_only_through_a_command_that_holds_it(api):
    agent, owner, stranger = api.agent(), api.user(actions=["*"]), api.user(actions=["*"])
    digest = owner.http.post("/v1/blobs", content=b"cargo").json()["sha256"]
    stranger("POST", "/v1/commands", {"agent": agent.name, "action": "change", "blobs": [digest]}, status=404)
    command = owner.send(agent, blobs=[digest])
    assert agent.api.http.get(f"/v1/agent/commands/{command['id']}/blobs/{digest}").content == b"cargo"
    assert owner.http.get(f"/v1/commands/{command['id']}/blobs/{digest}").content == b"cargo"
    stranger("GET", f"/v1/commands/{command['id']}/blobs/{digest}", status=404)
    stranger("GET", f"/v1/commands/{stranger.send(agent)['id']}/blobs/{digest}", status=404)


def test_a_sensitive_command_is_erased_once_its_caller_has_it(api, shared):
    agent, user = api.agent(), api.user()
    command = user.send(agent, params={"text": "confidential-in"}, sensitive=True)
    agent.expect("command")
    blob = agent.upload(command, b"confidential-blob")
    agent.say("progress", id=command["id"], seq=0, event={"text": "confidential-progress"})
    agent.finish(command, payload={"text": "confidential-out"}, has_blobs=True)
    assert "confidential" not in json.dumps(
        [api.record(command), api("GET", "/v1/history", agent=agent.name)]
    )
    api("GET", f"/v1/commands/{command['id']}/progress", status=403)
    api("GET", f"/v1/commands/{command['id']}/blobs/{blob['sha256']}", status=403)
    assert user.record(command)["payload"] == {"text": "confidential-out"}
    assert (
        user.http.get(f"/v1/commands/{command['id']}/blobs/{blob['sha256']}").content == b"confidential-blob"
    )
    user("POST", f"/v1/commands/{command['id']}/received", with_blobs=True)
    record = user.record(command)
    assert (record["status"], record["params"], record["payload"], record["blobs"]) == (
        "applied",
        {},
        None,
        [],
    )
    assert record["erased"]["payload_sha256"] == hashlib.sha256(b'{"text":"confidential-out"}').hexdigest()
    assert record["erased"]["blobs"] == [blob["sha256"]]
    assert not any(b"confidential" in path.read_bytes() for path in shared.home.rglob("*") if path.is_file())

    plain = user.send(agent, sensitive=True)
    agent.serve(payload={"once": True})
    assert user.record(plain)["payload"] == {"once": True}
    until(lambda: user.record(plain)["erased"])


def test_a_long_sensitive_record_outlasts_a_download_that_breaks_off(api):
    agent = api.agent()
    command = api.send(agent, sensitive=True)
    agent.serve(payload_blob=agent.upload(command, json.dumps({"pad": "x" * 20_000_000}).encode()))
    with api.http.stream("GET", f"/v1/history/{command['id']}") as response:
        next(response.iter_bytes())
    api.send(agent)  # A later write, so that an erasure would have been committed.
    assert len(api.record(command)["payload"]["pad"]) == 20_000_000


def test_a_parsers_version_never_changes_and_reaches_the_agent_by_digest(api):
    agent = api.agent()
    name = {"engine": "imprint", "parser_id": agent.name, "version": "1"}
    added = api("POST", "/v1/parsers", {**name, "definition": {"b": 1, "a": 2}})
    assert api("POST", "/v1/parsers", {**name, "definition": {"b": 1, "a": 2}}) == added
    api("POST", "/v1/parsers", {**name, "definition": {"b": 2}}, status=409)
    assert list(api("GET", f"/v1/parsers/imprint/{agent.name}/1")) == ["b", "a"]
    wanted = [{**name, "output_key": "known"}, {**name, "version": "2", "output_key": "missing"}]
    command = api.send(agent, capture={"parsers": wanted})
    assert agent.expect("command")["definitions"] == {"known": added["sha256"]}
    assert agent.api("GET", f"/v1/agent/commands/{command['id']}/blobs/{added['sha256']}") == {"b": 1, "a": 2}


def test_revoking_cuts_open_connections(api):
    agent, user, brief = api.agent(), api.user(), api.user(ttl_ms=3000)
    held = user.socket(), brief.socket()
    running = api.send(agent)
    agent.expect("command")
    api("DELETE", f"/v1/tokens/{user.name}")
    api("DELETE", f"/v1/agents/{agent.name}")
    for socket, reason in (*zip(held, ("revoked", "expired"), strict=True), (agent.socket, "")):
        with pytest.raises(ConnectionClosed, match=reason or None):
            socket.recv(30)
    assert api.final(running) == ("unknown", "agent_revoked")
    with pytest.raises(InvalidStatus):
        agent.hello()


def test_metrics_count_what_happens(api):
    def applied():
        found = re.search(
            r'cheetah_commands_finished_total{status="applied"} (\S+)', api.http.get("/metrics").text
        )
        return float(found[1]) if found else 0

    agent, before = api.agent(), applied()
    api.send(agent)
    agent.serve()
    assert applied() == before + 1
    text = api.http.get("/metrics").text
    assert re.search(r"cheetah_agents_connected [1-9]", text)
    ended = sum(map(float, re.findall(r"cheetah_commands_finished_total{.*} (\S+)", text)))
    within = re.findall(r'cheetah_command_seconds_bucket{le="(.*)"} (\S+)', text)
    assert (within[0][0], within[-1]) == ("0.005", ("+Inf", str(ended)))
    assert f"cheetah_command_seconds_count {ended}" in text
    assert "process_resident_memory_bytes" in text
