"""Output for people. Whatever came from an agent, a page or another caller is shown as plain text."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import click

from cheetah_core.protocol import Loss
from cheetah_core.support import printable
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
_GAP = "  "
_NARROWEST = 20


def console() -> "Console":
    """For progress, on stderr."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """Nothing is cut. On a terminal the last column wraps, and goes under its row if there is no room."""
    from rich.cells import cell_len
    from rich.text import Text

    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    if not cells:
        click.echo(empty)
        return
    *widths, last = (max(map(cell_len, column)) for column in zip(headers, *cells, strict=True))
    indent = sum(widths) + len(_GAP) * len(widths)
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else indent + last
    is_below = columns - indent < min(last, _NARROWEST)
    indent = len(_GAP) if is_below else indent
    screen = console()
    for number, (*fixed, rest) in enumerate([list(headers), *cells]):
        line = "".join(
            _styled(cell, header, is_header=not number) + " " * (width - cell_len(cell)) + _GAP
            for header, cell, width in zip(headers, fixed, widths, strict=False)
        )
        room = max(columns - indent, 1)
        parts = [rest] if cell_len(rest) <= room else [p.plain for p in Text(rest).wrap(screen, room)]
        parts = [_styled(part.rstrip(), "", is_header=not number) for part in parts if part]
        if parts and not is_below:
            line += parts.pop(0)
        click.echo("\n".join([line.rstrip(), *(" " * indent + part for part in parts)]))


def _styled(cell: str, header: str, *, is_header: bool) -> str:
    if is_header:
        return click.style(cell, bold=True)
    colour = _COLOURS.get(cell.split(" ")[0]) if header in _STATUS_COLUMNS else None
    return click.style(cell, fg=colour) if colour else cell


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(text: str) -> None:
    """A remark, on stderr."""
    # Not click.echo, which would write past a progress bar's redirection and onto its line.
    print(f"cheetah: {printable(text)}", file=sys.stderr, flush=True)


def block(text: str, indent: str = "") -> str:
    """Text of several lines, with its line breaks and tabs kept."""
    return indent + printable(text.replace("\r\n", "\n"), but="\n\t").replace("\n", f"\n{indent}")


def when(time_ms: int | None) -> str:
    return datetime.fromtimestamp(time_ms / 1000).strftime("%Y-%m-%d %H:%M:%S") if time_ms else ""


def when_briefly(time_ms: int | None) -> str:
    """For a table. A terminal is short of room, so there today's date is left out, and other days' seconds."""
    full = when(time_ms)
    if not (full and sys.stdout.isatty()):
        return full
    day, _, clock = full.partition(" ")
    return clock if day == date.today().isoformat() else full[:-3]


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


def what_was_lost(loss: Loss) -> str:
    what = "its payload" if loss.what == "payload" else f"its blob {(loss.sha256 or '')[:12]}"
    return f"{what}{'' if loss.size is None else f' of {loss.size:,} bytes'} was lost ({loss.reason})"


def verdict(record: Record) -> str:
    """One line on how a command ended."""
    words = record.status + (
        f", exit code {record.exit_code}" if record.exit_code and not record.error else ""
    )
    words += f" ({record.error.code}): {record.error.message}" if record.error else ""
    flags = {
        "though a cancel was on its way": record.cancel_requested and record.status == "applied",
        "though its lease was lost": record.lease_lost and record.status == "applied",
        "but only in part": record.partial,
        "but its payload is no longer available": record.payload_lost and not record.lost,
        **{f"but {what_was_lost(loss)}": True for loss in record.lost},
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
