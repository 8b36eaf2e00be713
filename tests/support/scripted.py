"""A server seen from outside: raw REST, and an agent whose every message the test writes."""

import itertools
import json
import os
import ssl
from contextlib import ExitStack

import httpx
from websockets.sync.client import connect

from cheetah_core import Credential
from cheetah_core.protocol import PROTOCOL, frames

from .deployment import PATIENCE_S, until

_names = itertools.count()
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the system's CAs would take longer than a test.


def _descriptor(name, read_only):
    properties = {
        "text": {"type": "string"},
        "url": {"type": "string"},
        "typed": {"type": "string", "x-secret-if": "secret"},
        "env": {"type": "object", "writeOnly": True},
        "password": {"type": "string", "writeOnly": True},
    }
    return {
        "name": name,
        "summary": "",
        "schema": {"properties": properties},
        "metadata": {"read_only": read_only, "plugin": "scripted"},
    }


class Api:
    """One token's view of one server."""

    def __init__(self, url, token, stack=None):
        self.url, self.token = url, token
        self.stack = stack or ExitStack()
        self.headers = {"Authorization": f"Bearer {token}"}
        self.http = self.stack.enter_context(
            httpx.Client(
                base_url=url, headers=self.headers, verify=_NO_TLS, trust_env=False, timeout=PATIENCE_S
            )
        )

    def __call__(self, method, path, body=None, *, status=None, **query):
        response = self.http.request(method, path, json=body, params=query or None)
        assert response.status_code == status if status else response.is_success, response.text
        return response.json() if response.content else None

    def as_(self, token, url=None):
        return Api(url or self.url, token, self.stack)

    def user(self, role="operator", name=None, **scope):
        name = name or f"user-{next(_names)}"
        user = self.as_(self("POST", "/v1/tokens", {"name": name, "role": role, **scope})["token"])
        user.name = name
        return user

    def socket(self, path="/v1/ws"):
        url = self.url.replace("http", "ws") + path
        return self.stack.enter_context(
            connect(url, additional_headers=self.headers, proxy=None, max_size=None, close_timeout=1)
        )

    def send(self, agent, action="change", **fields):
        return self("POST", "/v1/commands", {"agent": agent.name, "action": action, **fields}, status=202)

    def outcome(self, command, wait_ms=0):
        return self("GET", f"/v1/commands/{command['id']}", wait_ms=wait_ms)

    def final(self, command):
        """The final status, and the error's code."""
        outcome = self.outcome(command, 30_000)
        return outcome["status"], outcome["error"] and outcome["error"]["code"]

    def record(self, command):
        return self("GET", f"/v1/history/{command['id']}")

    def follower(self, **query):
        return Follower(self, query)

    def agent(self, *, connected=True, **labels):
        join = Credential.from_join_string(self("POST", "/v1/join-strings", {"labels": labels})["join"])
        name = f"agent-{next(_names):03}"
        agent = ScriptedAgent(
            name, self.as_(self.as_(join.token)("POST", "/v1/enroll", {"name": name})["token"]), self
        )
        return agent.connect() if connected else agent


class Follower:
    """Reads events by cursor, from the moment that it is made."""

    def __init__(self, api, query):
        self.api, self._query = api, query
        self.cursor = api("GET", "/v1/events", after="now")["next"]

    def read(self, wait_ms=0):
        page = self.api("GET", "/v1/events", after=self.cursor, wait_ms=wait_ms, **self._query)
        self.cursor = page["next"]
        return page["events"]

    def take(self, count):
        """The next events, which must be exactly so many."""
        found = []
        while len(found) < count:
            page = self.read(30_000)
            assert page, f"only these came: {found}"
            found += page
        assert len(found) == count, found
        return found


class ScriptedAgent:
    """It has two actions: ``change``, and the read-only ``look``."""

    def __init__(self, name, api, admin):
        self.name, self.api, self._admin = name, api, admin
        self.journal_id, self.boot_id = os.urandom(8).hex(), os.urandom(8).hex()

    def hello(self, **changes):
        self.socket, self._unread = self.api.socket("/v1/agent/connect"), []
        hello = {"protocol": PROTOCOL, "journal_id": self.journal_id, "boot_id": self.boot_id, "credits": 100}
        hello["features"] = sorted(frames.FEATURES)
        description = {"actions": [_descriptor("change", False), _descriptor("look", True)], "version": "0"}
        self.say(
            "hello",
            **{
                **hello,
                **description,
                "capabilities": {"plugins": []},
                "platform": "test",
                "clock_ms": 0,
                **changes,
            },
        )
        return self.next()

    def connect(self, inventory=(), **changes):
        assert (answer := self.hello(**changes))["type"] == "welcome", answer
        self.say("inventory", commands={"change": [command["id"] for command in inventory]})
        self.expect("ready")
        return self

    def disconnect(self):
        self.socket.close()
        until(lambda: not self._admin("GET", f"/v1/agents/{self.name}")["online"], "the agent to be offline")

    def reboot(self):
        self.disconnect()
        self.boot_id = os.urandom(8).hex()

    def say(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def next(self):
        self._unread = self._unread or self.socket.recv(PATIENCE_S, decode=True).split("\n")
        if "mark" not in (message := json.loads(self._unread.pop(0))) or message["mark"] is None:
            return message
        self.say("heartbeat", clock_ms=0, mark=message["mark"])
        return self.next()

    def expect(self, kind):
        """The next message of a kind. Repeated cancels and acknowledgements of progress may come first."""
        while (message := self.next())["type"] != kind:
            assert message["type"] in ("cancel", "progress_ack"), message
        return message

    def assert_idle(self):
        """Nothing is on its way: a fresh command is the next one delivered."""
        marker = self._admin.send(self, "look")
        assert self.expect("command")["id"] == marker["id"]
        self.finish(marker)

    def finish(self, command, status="applied", **fields):
        self.say("result", **{"id": command["id"], "status": status, "started": True, **fields})
        assert self.expect("ack")["id"] == command["id"]

    def serve(self, status="applied", **fields):
        command = self.expect("command")
        self.finish(command, status, **fields)
        return command

    def upload(self, command, data):
        response = self.api.http.post(f"/v1/agent/commands/{command['id']}/blobs", content=data)
        assert response.status_code == 201, response.text
        return response.json()
