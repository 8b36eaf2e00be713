"""OpenAPI tells the truth: about every route, and about each agent's actions."""

import base64
import json
import re
import sqlite3
from contextlib import closing

import jsonschema
import pytest
from support.scripted import Api

from cheetah_core import Credential
from cheetah_core.protocol.streams import Piece, pack

SERVER_TOML = '[[approvals]]\non = "tier=prod"'


@pytest.fixture(scope="module")
def new_database():
    return list


def _within(value):
    yield value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _within(part)


def _operations(document):
    return {(method, path): each for path, item in document["paths"].items() for method, each in item.items()}


def _faults(document, schema, value):
    validator = jsonschema.Draft202012Validator({**schema, "components": document["components"]})
    return [f"{fault.json_path}: {fault.message}" for fault in validator.iter_errors(value)]


class Witness:
    """Holds each exchange to the document, in which it allows no field that is not described."""

    def __init__(self, document):
        self.document, self.seen = document, set()
        for schema in document["components"]["schemas"].values():
            schema.setdefault("additionalProperties", False)

    def __call__(self, response):
        request, status = response.request, str(response.status_code)
        (operation,) = [
            each
            for (method, path), each in _operations(self.document).items()
            if method == request.method.lower()
            and re.fullmatch(re.sub("{.*?}", "[^/]+", path), request.url.path)
        ]
        promised = operation["responses"].get(status) or operation["responses"][f"{status[0]}XX"]
        if "$ref" in promised:
            promised = self.document["components"]["responses"][promised["$ref"].rpartition("/")[2]]
        self.seen.add((operation["operationId"], status))
        if not response.read():
            assert "content" not in promised
            return
        kind = response.headers["content-type"].partition(";")[0]
        schema = promised["content"][kind]["schema"]
        if kind == "application/json":
            assert _faults(self.document, schema, response.json()) == [], request.url
        if request.content and response.is_success:
            ((kind, taken),) = operation["requestBody"]["content"].items()
            if kind == "application/json":
                assert _faults(self.document, taken["schema"], json.loads(request.content)) == []


def _administer(api):
    for path in ("/healthz", "/v1/whoami", "/v1/agents", "/v1/audit?limit=1", "/metrics"):
        assert api.http.get(path).is_success
    join = api("POST", "/v1/join-strings", {"labels": {"a": "b"}, "uses": 2})
    api.as_(Credential.from_join_string(join["join"]).token)("POST", "/v1/enroll", {"name": "new"})
    api("GET", "/v1/agents/new")
    api("GET", "/v1/agents/new/openapi.json")
    api("PATCH", "/v1/agents/new", {"labels": {"a": None, "c": "d"}})
    api("POST", "/v1/agents/resume", {"on": "*"})
    api("POST", "/v1/agents/new/rotate")
    api("POST", "/v1/agents/new/rename", {"name": "newer"})
    api("DELETE", "/v1/agents/newer")
    api("POST", "/v1/join-strings", {"replace": "newer"})
    api.user(params={"look": {"text": ["a", ["b"], {"c": "d"}]}})("GET", "/v1/whoami")
    api.user(name="scoped", actions=["look"], on="*", ttl_ms=600_000)("GET", "/v1/whoami")
    api("GET", "/v1/tokens")
    api("DELETE", f"/v1/tokens/{join['id']}")
    api("DELETE", "/v1/tokens/scoped")
    api("POST", "/v1/parsers", {"engine": "e", "parser_id": "p", "version": "1", "definition": {"a": 1}})
    api("GET", "/v1/parsers")
    api("GET", "/v1/parsers/e/p/1")


def _run_commands(api):
    agent, other = api.agent(), api.user("viewer")
    agent.say("state", targets={"tab_id": [{"id": 1}]})
    blob = api.http.post("/v1/blobs", content=b"in").json()
    stored = api.http.post("/v1/inputs", content=b"in").json()
    command = api.send(
        agent, blobs=[blob["sha256"]], input=stored["id"], capture={"screenshot": True}, tags=["t"]
    )
    path = f"/v1/commands/{agent.expect('command')['id']}"
    assert agent.api.http.get(f"/v1/agent/commands/{command['id']}/blobs/{blob['sha256']}").is_success
    for seq, event in enumerate([{"a": 1}, None]):
        agent.say("progress", id=command["id"], seq=seq, event=event)
    api("POST", f"{path}/cancel")
    agent.finish(
        command,
        "failed",
        error={"code": "jam", "message": "m", "details": {"a": 1}},
        lost=[{"what": "blob", "reason": "r"}],
        payload_blob=agent.upload(command, b'{"a": 1}'),
        streams={"stdout": {"size": 2, "sha256": "0" * 64}},
        output_tail=base64.b64encode(pack([Piece("stdout", 0, b"hi")])).decode(),
    )
    for rest in ("", "/progress", f"/blobs/{blob['sha256']}", "/streams/stdout"):
        assert api.http.get(path + rest).is_success
    for wanted, status in (("bytes=1-", 206), ("bytes=9-", 416)):
        assert api.http.get(f"{path}/streams/stdout", headers={"Range": wanted}).status_code == status
    sensitive = api.send(agent, sensitive=True)
    agent.serve(payload={"a": 1})
    api("POST", f"/v1/commands/{sensitive['id']}/received")
    for reader in (api, other):
        reader.record(command)
        reader.record(sensitive)
        reader("GET", "/v1/history", limit=1)
        reader("GET", "/v1/history")
    api("GET", f"/v1/agents/{agent.name}")
    emitted = [("disk.low", {"free_mib": 1}), ("events.dropped", {"source": "a", "count": 1})]
    listed = [{"seq": seq, "type": kind, "at": 0, "data": data} for seq, (kind, data) in enumerate(emitted)]
    agent.say("events", origin="a", now=0, events=listed)
    agent.expect("events_ack")
    agent.disconnect()


def _approve_and_run_jobs(api):
    away, user = api.agent(connected=False, tier="prod"), api.user()
    job = {"on": away.name, "steps": [{"action": "change", "params": {}, "timeout_ms": 5}], "batch": 1}
    api("POST", "/v1/dry-run", job)
    for verb in ("reveal", "reject", "approve"):
        api("POST", f"/v1/commands/{user.send(away)['id']}/{verb}")
    for verb in ("reveal", "reject", "cancel", "approve"):
        path = f"/v1/jobs/{user('POST', '/v1/jobs', job)['id']}"
        api("POST", f"{path}/{verb}")
    assert api("GET", path, since=10**9, wait_ms=30_000)["status"] == "failed"
    user("POST", f"{path}/retry", {"skipped": True})
    api("GET", f"{path}/grid")
    api("GET", f"{path}/groups")
    api("GET", "/v1/jobs")
    api("GET", "/v1/jobs", limit=1)


def test_every_route_takes_and_gives_what_is_described(deployment, start):
    plain = start(config=SERVER_TOML)
    witness = Witness(plain("GET", "/openapi.json"))

    class Watched(Api):
        def __init__(self, token):
            super().__init__(plain.url, token, plain.stack)
            self.http.event_hooks["response"].append(witness)

        def as_(self, token):
            return Watched(token)

    api = Watched(plain.token)
    for exercise in (_administer, _run_commands, _approve_and_run_jobs):
        exercise(api)
    assert len({event["type"] for event in api("GET", "/v1/events")["events"]}) == 7
    api("GET", "/v1/events", after="00000000-0-0", status=410)
    api("POST", "/v1/commands", {}, status=400)
    api.as_("wrong")("GET", "/v1/agents", status=401)
    api.user(name="restored")
    with closing(sqlite3.connect(deployment.home / "server" / "cheetah.db", timeout=30)) as database:
        database.executescript(
            "UPDATE tokens SET suspended_at = 1 WHERE name = 'restored';"
            "CREATE TRIGGER fault BEFORE INSERT ON parsers BEGIN SELECT abs(-1 << 63); END"
        )
    api("POST", "/v1/tokens/restored/resume")
    api(
        "POST", "/v1/parsers", {"engine": "e", "parser_id": "p", "version": "2", "definition": {}}, status=503
    )

    promised = {
        (each["operationId"], status)
        for each in _operations(witness.document).values()
        for status in each["responses"]
        if status not in ("4XX", "503")
    }
    assert promised - witness.seen == set()


def test_every_route_parameter_and_field_is_described(api):
    document = api("GET", "/openapi.json")
    described = {}
    for each in _operations(document).values():
        described[each["operationId"]] = each
        described |= {f"{each['operationId']}?{one['name']}": one for one in each.get("parameters", ())}
    for name, schema in document["components"]["schemas"].items():
        described |= {f"{name}.{key}": field for key, field in schema["properties"].items()}
    assert [name for name, each in described.items() if not each.get("description")] == []


def _offer(name, schema, **more):
    return {"name": name, "summary": "", "metadata": {}, "schema": schema, **more}


def test_an_agents_document_types_its_actions_from_their_descriptors(api):
    tree = {"properties": {"n": {"$ref": "#/$defs/n"}, "more": {"items": {"$ref": "#"}}}, "required": ["n"]}
    tree["$defs"] = {"n": {"type": "integer"}}
    by_tab = {
        "tab_id": _offer(
            "a:b", {"properties": {"n": {"const": "tab"}}, "required": ["n"]}, result_schema=tree
        )
    }
    agent = api.agent(connected=False).connect(
        actions=[_offer("a:b", tree, result_schema=tree, by_target=by_tab), _offer("a_b", None)]
    )
    document = api("GET", f"/v1/agents/{agent.name}/openapi.json")
    request = document["paths"]["/v1/commands"]["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    answer = document["paths"]["/v1/history/{id}"]["get"]["responses"]["200"]["content"]["application/json"]

    def takes(action, **fields):
        return not _faults(document, request, {"agent": agent.name, "action": action, **fields})

    def gives(status, payload):
        api.send(agent, "a:b")
        return not _faults(document, answer["schema"], api.record(agent.serve(status, payload=payload)))

    assert (
        takes("a:b", params={"n": 1, "more": [{"n": 2}]})
        and takes("a:b", params={"n": "tab"})
        and takes("a_b")
    )
    assert not (takes("a:b", params={"n": 1, "more": [{"n": "2"}]}) or takes("a:b") or takes("other"))
    assert [gives("applied", {"n": 1}), gives("applied", {"n": "1"}), gives("failed", {})] == [
        True,
        False,
        True,
    ]
    assert "a_b" not in json.dumps(api("GET", "/openapi.json"))
    api.user(on="zone=nowhere")("GET", f"/v1/agents/{agent.name}/openapi.json", status=404)


def test_no_schema_of_an_agents_leads_out_of_its_document(api):
    outside = {"$ref": "elsewhere.json"}
    schemas = [
        {"properties": {"a": outside, "b": {"$ref": "#/absent"}, "c": {"$ref": "#anchor"}, "d": {"$ref": 5}}},
        {
            "$id": "elsewhere.json",
            "enum": [outside],
            "const": outside,
            "examples": [outside],
            "x-own": outside,
        },
        {"properties": [], "anyOf": {}, "items": [outside], "patternProperties": 1, "required": {}},
        {"$ref": "#/allOf/0", "allOf": [{"$ref": "#/allOf/1"}, {"$ref": "#"}]},
        [outside],
        False,
    ]
    offers = [_offer(f"a{at}", each, result_schema=each) for at, each in enumerate(schemas)]
    agent = api.agent(connected=False).connect(actions=offers)
    document = api("GET", f"/v1/agents/{agent.name}/openapi.json")
    assert "elsewhere" not in json.dumps(document)
    for target in (each["$ref"] for each in _within(document) if isinstance(each, dict) and "$ref" in each):
        _, _, kind, name = target.split("/")
        assert name in document["components"][kind]
