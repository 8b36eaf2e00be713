"""An assistant that knows of a page only what the tools of ``cheetah mcp`` have told it."""

import json
import re
from contextlib import contextmanager
from itertools import dropwhile

import mcp
from anyio.from_thread import start_blocking_portal
from support.deployment import environment


class Assistant:
    """It counts its calls, and the characters of their names, arguments and results."""

    def __init__(self, call_tool, has_steps):
        self._call_tool, self._has_steps = call_tool, has_steps
        self.calls = self.characters = 0
        self.lines = []

    def _call(self, tool, arguments):
        result = self._call_tool(tool, arguments)
        text = result.content[0].text
        assert not result.is_error, f"{arguments}: {text}"
        self.calls += 1
        self.characters += len(tool) + len(json.dumps(arguments, separators=(",", ":"))) + len(text)
        return json.loads(text)

    def do(self, *steps):
        """Act, and look at the page."""
        if self._has_steps:
            self._take_in(self._call("run_steps", {"steps": steps, "snapshot": True})["page"]["untrusted"])
        else:
            self._take_in(self._one_by_one(*steps, {"get_snapshot": {}}))

    def finish(self, *steps):
        """Act, and read how it went. That needs no references, so the page's text will do."""
        if self._has_steps:
            self._call("run_steps", {"steps": [*steps, {"get_text": {}}]})
        else:
            self._one_by_one(*steps, {"get_text": {}})

    def _one_by_one(self, *steps):
        return [self._call(*call) for step in steps for call in step.items()][-1]["untrusted"]["payload"]

    def _take_in(self, page):
        if "snapshot" in page:
            self.lines = [line.strip().removeprefix("- ") for line in page["snapshot"].splitlines()]
            return
        told = [(line[0], line[1:].strip()) for line in page["changes"].splitlines()]
        new = [line for sign, line in told if sign == "+"]
        self.lines = new + [line for line in self.lines if ("-", line) not in told]

    def read(self, pattern):
        """The first match in a line, and the latest news comes first."""
        found = next(filter(None, (re.match(pattern, line) for line in self.lines)), None)
        assert found, "\n".join([f"no line matches {pattern}", *self.lines])
        return found[1]

    def skip_to(self, pattern):
        """Read on from a line, as one does to tell controls of the same name apart."""
        self.lines = [*dropwhile(lambda line: not re.match(pattern, line), self.lines)]

    def reference(self, pattern):
        return self.read(rf"(?:{pattern}).* (@e\d+)$")

    def step(self, tool, pattern, **params):
        return {tool: {"selector": self.reference(pattern), **params}}

    def click(self, pattern, **params):
        return self.step("click", pattern, **params)

    def type(self, pattern, text, **params):
        return self.step("type", pattern, text=text, **params)


@contextmanager
def open_assistant(program, home, origins):
    allow = ["--allow", "plugin:browser-control", *(f"--origin={origin}" for origin in origins)]
    server = mcp.StdioServerParameters(command=str(program), args=["mcp", *allow], env=environment(home))
    with (
        open(home / "mcp.log", "w") as log,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(mcp.stdio_client(server, errlog=log))) as client,
    ):
        has_steps = any(tool.name == "run_steps" for tool in portal.call(client.list_tools).tools)
        yield lambda: Assistant(lambda *call: portal.call(client.call_tool, *call), has_steps)
