"""Output for people. Whatever came from an agent, a page or another caller is shown as plain text."""

import json
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from cheetah_core import printable, shorten
from cheetah_sdk import Record

if TYPE_CHECKING:
    from rich.console import Console

_COLOURS = {
    **dict.fromkeys(("applied", "succeeded", "online", "allow"), "green"),
    **dict.fromkeys(("failed", "denied", "deny", "fail"), "red"),
    **dict.fromkeys(
        ("cancelled", "expired", "unknown", "offline", "skipped", "pending_approval", "hold"), "yellow"
    ),
}
_STATUS_COLUMNS = ("STATUS", "STATE", "CENTRAL", "LOCAL")


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 10_000
    )


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """The last column gives way on a narrow terminal."""
    from rich.table import Table
    from rich.text import Text

    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    if not cells:
        click.echo(empty)
        return
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(header, no_wrap=header != headers[-1], overflow="fold")
    for row in cells:
        styles = [
            _COLOURS.get(cell.split(" ")[0], "") if h in _STATUS_COLUMNS else ""
            for h, cell in zip(headers, row, strict=True)
        ]
        grid.add_row(*map(Text, row, styles))
    screen = console()
    with screen.capture() as captured:
        screen.print(grid)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def say(text: str) -> None:
    """A remark, on stderr."""
    click.echo(f"cheetah: {printable(text)}", err=True)


def block(text: str, indent: str = "") -> str:
    """Text of several lines, with its line breaks and tabs kept."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join(indent + "\t".join(map(printable, line.split("\t"))) for line in lines)


def when(time_ms: int | None) -> str:
    return datetime.fromtimestamp(time_ms / 1000).strftime("%Y-%m-%d %H:%M:%S") if time_ms else ""


def took(command: Mapping[str, Any]) -> str:
    if not command["finished_at"]:
        return ""
    elapsed_ms = command["finished_at"] - command["created_at"]
    return f"{elapsed_ms} ms" if elapsed_ms < 1000 else f"{elapsed_ms / 1000:.1f} s"


def pairs(values: Mapping[str, Any] | None) -> str:
    return " ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in (values or {}).items()
    )


def gist(action: str, params: Mapping[str, Any] | None) -> str:
    """What a command asked for, in a few words."""
    params = params or {}
    if action == "exec" and isinstance(params.get("argv"), list):
        return shorten(shlex.join(map(str, params["argv"])), 100)
    return shorten(str(params["command"]) if action == "exec" and "command" in params else pairs(params), 100)


def verdict(record: Record) -> str:
    """One line on how a command ended."""
    words = record.status + (
        f", exit code {record.exit_code}" if record.exit_code and not record.error else ""
    )
    words += f" ({record.error.code}): {record.error.message}" if record.error else ""
    flags = {
        "though a cancel was on its way": record.cancel_requested and record.status == "applied",
        "though its lease was lost": record.lease_lost and record.status == "applied",
        "but its payload is no longer available": record.payload_lost,
    }
    return ", ".join([words, *(flag for flag, holds in flags.items() if holds)])


def payload_text(record: Record) -> str:
    """The payload as indented JSON, with bulky evidence named in place of shown."""
    payload = dict(record.payload or {})
    if record.evidence:
        bulky = {
            key: f"<{len(value):,} characters>"
            for key in ("screenshot", "dom_content")
            if isinstance(value := record.evidence.get(key), str)
        }
        payload["_capture"] = record.evidence | bulky
    return block(json.dumps(payload, indent=2, ensure_ascii=False)) if payload else ""
