"""The JavaScript that runs in pages, and its bundling."""

import re
from functools import cache
from pathlib import Path

# Each after those whose names it uses as it loads.
_MODULES = (
    *(
        "base",
        "visible",
        "secret",
        "roles",
        "names",
        "text",
        "controls",
        "selector",
        "find",
        "explain",
        "hit",
    ),
    *("watch", "read", "edit", "upload", "scroll", "point", "snapshot", "main"),
)
# The script goes to every new document, so it travels without its comments and indentation.
_UNSENT = re.compile(r"^(import .*|export | *(//.*|/\*\*(?:(?!\*/)[\s\S])*\*/$)?)", re.MULTILINE)


def _bundle(names: tuple[str, ...], ending: str) -> str:
    folder = Path(__file__).parent
    modules = "".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in names)
    body = _UNSENT.sub("", modules)
    return f'(() => {{"use strict";\n{body}\n{ending}}})()'


@cache
def page_script() -> str:
    """The page script as one JavaScript expression, whose value has ``handle`` and what drivers call."""
    exported = (
        "handle, handleNext, chosenFrame, allRoots, numberNodes, setListening, setChooser, roleOf, nameOf"
    )
    return _bundle(_MODULES, f"return {{{exported}}};")


@cache
def site_script() -> str:
    """The script that a cooperative page includes: the page script, and its connection to an agent."""
    return _bundle((*_MODULES, "imitate", "overhear", "cooperate"), "cooperate();") + ";\n"


@cache
def worker_guard_script() -> str:
    """What the extension's tabs run before any script of their own."""
    return _bundle(("workers",), "refuseLocalSharedWorkers();")
