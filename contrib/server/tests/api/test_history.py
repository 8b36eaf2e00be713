"""Finding commands in history, and entries in the audit trail."""

import itertools

import pytest

EXITS = {"name": "change", "summary": "", "metadata": {}, "traits": {"exit_code": "code", "partial": "some"}}


def _ids(api, **query):
    found, cursor = [], None
    while True:
        page = api("GET", "/v1/history", **query, **({"cursor": cursor} if cursor else {}))
        found += [command["id"] for command in page["commands"]]
        if (cursor := page["next_cursor"]) is None:
            return found[::-1]


def _run(user, agent, result=None, action="change", **fields):
    command = user.send(agent, action, **fields)
    agent.serve(**(result or {}))
    return command["id"]


def test_failed_is_all_that_a_job_counts_as_failure(api):
    agent = api.agent(connected=False).connect(actions=[EXITS])
    _run(api, agent, {"payload": {"code": 0}})
    failures = [
        _run(api, agent, result)
        for result in (
            {"payload": {"code": 3}},
            {"payload": {}},
            {"payload": {"code": 0, "some": True}},
            {"status": "failed", "error": {"code": "x", "message": "y"}},
        )
    ]
    failures.append(api.user("viewer").send(agent)["id"])
    api.send(agent)
    assert _ids(api, agent=agent.name, failed=True, limit=2) == failures


def test_filters_combine_and_page_to_the_end(api):
    agents, users, tag = [api.agent(), api.agent()], [api.user(), api.user(actions=["*"])], "combined"
    sent = {}
    for agent, user, action, is_odd in itertools.product(agents, users, ("change", "look"), (False, True)):
        fields = {"tags": [tag], "capture": {"screenshot": True}} if is_odd else {}
        traits = {"agent": agent.name, "caller": user.name, "action": action}
        sent[_run(user, agent, None, action, **fields)] = traits | (
            {"tag": tag, "captured": True} if is_odd else {}
        )
    wanted = {
        "agent": agents[0].name,
        "caller": users[1].name,
        "action": "look",
        "tag": tag,
        "captured": True,
    }
    since = api.record({"id": next(iter(sent))})["created_at"]
    for keys in itertools.combinations(wanted, 2):
        query = {key: wanted[key] for key in keys}
        expected = [each for each, traits in sent.items() if query.items() <= traits.items()]
        assert _ids(api, **query, since=since, limit=3) == expected
    assert _ids(users[1], caller=users[0].name) == _ids(api, tag=tag, until=since) == []


def test_a_jobs_commands_are_found_by_their_evidence_and_their_params(api):
    agent = api.agent()
    step = {"action": "change", "params": {"text": "shared-by-all"}, "capture": {"screenshot": True}}
    api("POST", "/v1/jobs", {"on": agent.name, "steps": [step]})
    expected = [agent.serve()["id"]]
    assert _ids(api, agent=agent.name, captured=True) == _ids(api, search="shared-by-all") == expected


@pytest.mark.parametrize("padding", ["", " " * 20_000], ids=["short", "bulky"])
def test_search_finds_what_the_reader_is_shown_and_no_more(api, padding):
    traits = {"file": ["payload.content"], "private": ["payload.token"]}
    schema = {"properties": {"text": {}, "password": {"writeOnly": True}}}
    agent = api.agent(connected=False).connect(actions=[{**EXITS, "schema": schema, "traits": traits}])
    owner, viewer = api.user(), api.user("viewer")
    payload = {
        "out": 'No Space "left" 100%\nÄpfel',
        "content": "in-a-file",
        "token": "lease-1",
        "pad": padding,
    }
    payload["url"] = "https://a.test/?token=in-a-url"
    plain = _run(
        owner, agent, {"payload": payload}, params={"text": ["reload", "nginx"], "password": "hunter2"}
    )
    error = {"status": "failed", "error": {"code": "oops", "message": "said-in-error"}}
    hidden = _run(owner, agent, error, params={"text": "withheld-text" + padding}, sensitive=True)

    def found(reader, words):
        return _ids(reader, agent=agent.name, search=words)

    for words in ("reload nginx", "NGINX no space", '"left"', "100%", "äpfel"):
        assert found(viewer, words) == [plain], words
    for words in ("hunter2", "reload apache", "1_0", "password", "öpfel", "ö"):
        assert found(owner, words) == [], words
    for words, command in (
        *((each, plain) for each in ("in-a-file", "lease-1", "in-a-url")),
        *((each, hidden) for each in ("withheld-text", "said-in-error")),
    ):
        assert (found(owner, words), found(viewer, words)) == ([command], []), words


def test_the_audit_trail_is_filtered_by_who_what_whom_and_when(api):
    admin, agent = api.user("admin"), api.agent()
    admin("PATCH", f"/v1/agents/{agent.name}", {"labels": {"a": "b"}})
    admin.user(name="made")
    admin("DELETE", f"/v1/agents/{agent.name}")

    def events(**query):
        return [entry["event"] for entry in api("GET", "/v1/audit", **query)["events"]]

    assert events(actor=admin.name) == ["agent.revoke", "caller_token.create", "agent.label"]
    assert events(actor=admin.name, event="agent.*") == ["agent.revoke", "agent.label"]
    assert events(subject=agent.name, event="*.enroll") == ["agent.enroll"]
    assert events(event="agent_label") == []
    page = api("GET", "/v1/audit", actor=admin.name, event="agent.label", limit=1)
    (entry,) = page["events"]
    assert (entry["details"], page["next_cursor"]) == ({"changes": {"a": "b"}}, None)
    assert events(actor=admin.name, until=entry["at"]) == events(since=entry["at"] + 10**9) == []
    assert len(events(actor=admin.name, since=entry["at"])) == 3
