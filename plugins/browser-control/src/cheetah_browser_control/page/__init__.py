"""The JavaScript that runs in pages, and its bundling."""

import re
from functools import cache
from pathlib import Path

_MODULES = ("find", "visible", "hit", "secret", "read", "edit", "scroll", "point", "snapshot", "main")


def _bundle(names: tuple[str, ...], ending: str) -> str:
    folder = Path(__file__).parent
    modules = "".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in names)
    body = re.sub(r"^(import .*|export )", "", modules, flags=re.MULTILINE)
    return f'(() => {{"use strict";\n{body}\n{ending}}})()'


@cache
def page_script() -> str:
    """The page script as one JavaScript expression, whose value has ``handle`` and ``chosenFrame``."""
    return _bundle(_MODULES, "return {handle, chosenFrame};")


@cache
def site_script() -> str:
    """The script that a cooperative page includes: the page script, and its connection to an agent."""
    return _bundle((*_MODULES, "cooperate"), "cooperate();") + ";\n"


@cache
def worker_guard_script() -> str:
    """What the extension's tabs run before any script of their own."""
    return _bundle(("workers",), "refuseLocalSharedWorkers();")
