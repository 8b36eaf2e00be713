"""Looks into an agent's Chromium through a debugging port of its own, as a second opinion on its pages."""

import itertools
import json
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from websockets.sync.client import connect

from cheetah_browser_control import page_script

# Chromium's own words for roles. Those that ARIA has no role for are empty.
_ARIA = {
    "image": "img",
    "Iframe": "iframe",
    "DisclosureTriangle": "button",
    "MenuListOption": "option",
    **dict.fromkeys(
        ("generic", "none", "LabelText", "Legend", "Figcaption", "LineBreak", "DescriptionList"), ""
    ),
    **dict.fromkeys(("Abbr", "Canvas", "MenuListPopup"), ""),
}
_OURS = """(({allRoots, roleOf, nameOf}) => allRoots().flatMap((root) => [...root.querySelectorAll("*")])
    .map((each) => [each, roleOf(each), nameOf(each)]))"""
# Text that the browser's own hit test finds on top, which owes nothing to our idea of what is visible.
_WORDS = """(({allRoots}) => allRoots().flatMap((root) => [...root.querySelectorAll(":not(option, textarea)")]
    .filter((each) => each.checkVisibility({opacityProperty: true})).flatMap((each) => [...each.childNodes]
    .filter((node) => {
      const range = new Range();
      range.selectNode(node);
      const {x, y, width, height} = range.getBoundingClientRect();
      return node.nodeType == 3 && root.elementFromPoint(x + width / 2, y + height / 2) == each;
    }).flatMap((node) => node.data.match(/[\\p{L}\\p{N}]+/gu) ?? []))))"""


class Inspector:
    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count(1)

    def _ask(self, method, session=None, **params):
        number = next(self._numbers)
        address = {"sessionId": session} if session else {}
        self._socket.send(json.dumps({"id": number, "method": method, "params": params, **address}))
        while (reply := json.loads(self._socket.recv(60))).get("id") != number:
            pass
        return reply["result"]

    @contextmanager
    def _page(self):
        """The one that a task began in. Yields a way to ask it, and one to run a function of the page script."""
        (target,) = [each for each in self._ask("Target.getTargets")["targetInfos"] if each["type"] == "page"]
        session = self._ask("Target.attachToTarget", targetId=target["targetId"], flatten=True)["sessionId"]
        world = self._ask(
            "Page.createIsolatedWorld", session, frameId=target["targetId"], worldName="inspector"
        )

        def run(function, **options):
            call = {"expression": f"{function}({page_script()})", "contextId": world["executionContextId"]}
            return self._ask("Runtime.evaluate", session, **call, **options)["result"]

        yield lambda method: self._ask(method, session), run
        self._ask("Target.detachFromTarget", sessionId=session)

    @property
    def pages(self):
        return sum(each["type"] == "page" for each in self._ask("Target.getTargets")["targetInfos"])

    def roles_and_names(self):
        """For each element in Chromium's tree that has a role there or by us: its tag, and both sides' words."""
        with self._page() as (ask, run):
            tree = ask("Accessibility.getFullAXTree")["nodes"]
            ours = run(_OURS, serializationOptions={"serialization": "deep"})["deepSerializedValue"]["value"]
        theirs = {node.get("backendDOMNodeId"): node for node in tree if not node["ignored"]}
        for row in ours:
            element, role, name = (part["value"] for part in row["value"])
            if node := theirs.get(element["backendNodeId"]):
                their_role = _ARIA.get(node["role"]["value"], node["role"]["value"])
                their_name = " ".join(node.get("name", {}).get("value", "").split())
                if role or their_role:
                    yield element["localName"], (role, name), (their_role, their_name)

    def words(self):
        with self._page() as (_, run):
            return run(_WORDS, returnByValue=True)["value"]


@contextmanager
def open_inspector(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/json/version") as response:
        address = json.load(response)["webSocketDebuggerUrl"]
    with connect(address, max_size=None, proxy=None, ping_interval=None) as socket:
        yield Inspector(socket)
