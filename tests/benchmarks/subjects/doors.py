"""The same work through each interface to one server and agent, each beside the async SDK, taking turns.

All but the command line are warm. REST is the standard library's client on one connection: it sends the command, waits
for it and fetches its record. MCP is `cheetah mcp` on stdio, spoken to in plain JSON lines. It has no history, and cuts
the file short. The dashboard sends no commands, and its clock stops at the page's last byte.
"""

import asyncio
import http.client
import json
import os
import subprocess
from contextlib import ExitStack, closing
from functools import partial
from urllib.parse import urlsplit

from support.dashboard import Session
from support.deployment import CHEETAH, environment
from support.scripted import Api

from ..measure import interleave, timed
from ..programs import cheetah_at
from ..report import Row
from ..rig import AGENT, open_rig

PAGE = 50
ACTIONS = "ping,exec,read_file"


class _AsyncSdk:
    name = "the async SDK"

    def __init__(self, client):
        self._client = client

    async def call(self, action, params):
        return (await self._client.call(AGENT, action, params)).payload

    async def history(self):
        return len([each async for each in self._client.history.list(limit=PAGE)])


class _BlockingSdk(_AsyncSdk):
    name = "the blocking SDK"

    async def call(self, action, params):
        return self._client.call(AGENT, action, params).payload

    async def history(self):
        return len([*self._client.history.list(limit=PAGE)])


class _Rest:
    name = "REST"

    def __init__(self, stack, login):
        self._connection = stack.enter_context(
            closing(http.client.HTTPConnection(urlsplit(login.url).netloc))
        )
        self._headers = {"Authorization": f"Bearer {login.token}"}

    def _ask(self, method, path, body=None):
        self._connection.request(method, path, body and json.dumps(body).encode(), self._headers)
        return json.load(self._connection.getresponse())

    async def call(self, action, params):
        sent = self._ask("POST", "/v1/commands", {"agent": AGENT, "action": action, "params": params})
        self._ask("GET", f"/v1/commands/{sent['id']}?wait_ms=60000")
        return self._ask("GET", f"/v1/history/{sent['id']}")["payload"]

    async def history(self):
        return len(self._ask("GET", f"/v1/history?limit={PAGE}")["commands"])


class _Mcp:
    name, history = "MCP", None

    def __init__(self, stack, deployment):
        login, pipes = deployment.login, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env = environment(deployment.folder / "mcp", CHEETAH_URL=login.url, CHEETAH_TOKEN=login.token)
        self._process = stack.enter_context(
            subprocess.Popen(
                [CHEETAH, "mcp", "--allow", ACTIONS], env=env, stderr=subprocess.DEVNULL, **pipes
            )
        )
        stack.callback(self._process.terminate)
        client = {"name": "bench", "version": "1"}
        self._ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._say(method="notifications/initialized")

    def _say(self, **message):
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()

    def _ask(self, method, **params):
        self._say(id=1, method=method, params=params)
        return next(each for each in map(json.loads, self._process.stdout) if "id" in each)["result"]

    async def call(self, action, params):
        answer = self._ask("tools/call", name=action, arguments={"agent": AGENT, **params})
        return answer["structuredContent"]["untrusted"]["payload"]


class _CommandLine:
    name = "the command line"

    def __init__(self, deployment):
        self._cheetah = cheetah_at(deployment)

    def _run(self, *arguments):
        line = [*self._cheetah, *arguments, "--json"]
        return json.loads(
            subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
        )

    async def call(self, action, params):
        return self._run("run", action, "--on", AGENT, *map("=".join, params.items()))["payload"]

    async def history(self):
        return len(self._run("history", "-n", str(PAGE))["commands"])


class _Dashboard:
    name, call = "the dashboard", None

    def __init__(self, stack, login):
        self._session = Session(Api(login.url, login.token, stack))

    async def history(self):
        return self._session.http.get("/ui/history").text.partition("<tbody")[2].count("<tr")


async def _trial(work, is_right):
    seconds, result = await timed(work())
    assert is_right(result), str(result)[:300]
    return seconds


async def run(options, folder):
    async with open_rig(folder, "--allow", ACTIONS) as rig:
        deployment, text = rig.deployment, os.urandom(500_000).hex()
        (deployment.root / "file").write_text(text)
        await asyncio.gather(*(rig.exec_true() for _ in range(PAGE)))
        works = {
            "ping": (("ping", {}), lambda payload: payload["timestamp"] > 0),
            "exec": (("exec", {"command": "echo hello"}), lambda payload: payload["stdout"] == "hello"),
            "Reading 1 MB": (
                ("read_file", {"path": "file"}),
                lambda payload: payload["size"] == len(text) and payload["content"][:1000] == text[:1000],
            ),
            f"A page of {PAGE} from history": (None, lambda count: count == PAGE),
        }
        with ExitStack() as stack:
            doors = (
                _AsyncSdk(rig.client),
                _BlockingSdk(deployment.client()),
                _Rest(stack, deployment.login),
                _Mcp(stack, deployment),
                _CommandLine(deployment),
                _Dashboard(stack, deployment.login),
            )
            for work, (command, is_right) in works.items():
                trials = {
                    door.name: partial(_trial, partial(way, *(command or ())), is_right)
                    for door in doors
                    if (way := door.call if command else door.history)
                }
                first, *others = await interleave(*trials.values(), rounds=1 if options.quick else 3, each=3)
                for name, samples in zip([*trials][1:], others, strict=True):
                    yield Row(f"{work} through {name}", "ms", samples, _AsyncSdk.name, first)
