"""Windows on what a command has printed or reported. One costs the same however much lies outside it.

A command has two lanes, each counted in bytes: its recorded ``output`` and its ``progress``. A live page asks for
what follows the window that it has, and appends that. Whatever a window leaves out, it links to.
"""

import codecs
from contextlib import aclosing
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import FINAL, Refused, decode
from cheetah_core.protocol.streams import Piece

from .. import _protocol1
from .._access import visibility
from .._api.streams import get_stream
from .._store import Row, recordings, reports
from .._streams.following import output_size
from .render import download, page
from .text import brief
from .visit import Visit, named, query, visit_of

STREAMS = ("stdout", "stderr")

_FIRST_BYTES = 64 * 1024
_WINDOW_BYTES = 256 * 1024
_MOST_RUNS = 2000
_MOST_READ_BYTES = 8 * 1024 * 1024
_END = 2**53

_Offset = Annotated[int, Field(ge=0, lt=_END)]


class Seen(BaseModel):
    """How much of each lane a live page has."""

    output: _Offset | None = None
    progress: _Offset | None = None


class _Span(BaseModel):
    lane: Literal["output", "progress"] = "output"
    start: _Offset = 0
    stop: Annotated[int, Field(ge=0, le=_END)] | None = None  # With it, the span's end is what is shown.


@dataclass(frozen=True)
class Window:
    lane: str  # Empty for what is left in a result once the lanes have gone.
    floor: int  # Where it was asked to begin. What lies between that and `start` is left out.
    start: int
    stop: int
    runs: list[tuple[str, str]]  # stdout, stderr or event, and the text.
    has_later: bool = False


def _joined(pieces: list[Piece]) -> list[Piece]:
    runs = [list(run) for _, run in groupby(pieces, lambda piece: piece.stream)]
    return [run[0]._replace(data=b"".join(piece.data for piece in run)) for run in runs]


def _whole_characters(runs: list[Piece], *, at_start: bool, at_end: bool) -> list[Piece]:
    """Half a character, or half a CRLF, is left for the next window."""
    if runs and at_start and runs[0].stream in STREAMS:
        head = runs[0].data[:3]
        runs[0] = runs[0].since(runs[0].offset + len(head) - len(head.lstrip(bytes(range(0x80, 0xC0)))))
    if runs and at_end and runs[-1].stream in STREAMS:
        data = bytes(runs[-1].data).removesuffix(b"\r")
        runs[-1] = runs[-1]._replace(data=data[: codecs.utf_8_decode(data, "replace", False)[1]])
    return runs


async def _recorded(visit: Visit, row: Row, span: _Span, most: int) -> Window:
    last = await visit.node.database.read(recordings.last, row["id"])
    size = output_size(row) or (last["stop"] if last else 0)  # While it runs, there may be more in memory.
    if span.stop is None:
        offset, stop = span.start, span.start + most
    else:
        offset, stop = max(span.start, (size if span.stop == _END else span.stop) - most), span.stop
    pieces: list[Piece] = []
    async with aclosing(visit.node.following.shown(row, visit.caller, offset, wait=False)) as batches:
        async for batch in batches:
            pieces += batch.pieces
            if pieces and pieces[-1].end > min(stop, offset + _MOST_READ_BYTES):
                break
    end = pieces[-1].end if pieces else offset
    stop = min(stop, end)
    start = max(offset, stop - most)
    inside = [each for each in pieces if each.end > start and each.offset < stop]
    runs = _joined([each._replace(data=each.data[: stop - each.offset]).since(start) for each in inside])
    runs = runs[:_MOST_RUNS] if span.stop is None else runs[-_MOST_RUNS:]
    has_later = bool(runs) and runs[-1].end < max(end, size)
    runs = _whole_characters(
        runs,
        at_start=bool(runs) and runs[0].offset > span.start,
        at_end=span.stop in (None, _END) and (has_later or row["status"] not in FINAL),
    )
    texts = [(run.stream, bytes(run.data).decode(errors="replace")) for run in runs if run.stream in STREAMS]
    start, stop = (runs[0].offset, runs[-1].end) if runs else (offset, offset)
    return Window("output", span.start, start, stop, texts, has_later)


def _event_text(event: Any) -> tuple[str, str]:
    stream, data = _protocol1.printed(event)
    return (stream, data.decode(errors="replace")) if data else ("event", brief(event, 1000) + "\n")


async def _reported(visit: Visit, row: Row, span: _Span, most: int) -> Window:
    visibility.require_content(row, visit.caller, "its progress")
    if row["progress_dropped"]:
        raise Refused("progress_dropped", "the command's progress is no longer kept; see its record")
    from_end = span.stop is not None
    stop = _END if span.stop is None else span.stop
    events, has_more = await visit.node.database.read(
        reports.stretch, row["id"], span.start, stop, most, from_end=from_end
    )
    texts = [_event_text(decode(visibility.shown(event, row, visit.caller))) for _, event in events]
    runs = [(name, "".join(text for _, text in run)) for name, run in groupby(texts, lambda each: each[0])]
    start = events[0][0] if from_end and has_more else span.start
    has_later = stop != _END if from_end else has_more
    return Window("progress", span.start, start, events[-1][0] + 1 if events else start, runs, has_later)


_READERS = {"output": _recorded, "progress": _reported}


async def newest(
    visit: Visit, row: Row, payload: dict[str, Any], seen: Seen, most: int = _FIRST_BYTES
) -> tuple[list[Window], str]:
    """The end of each lane that has anything to show, and why one cannot be read."""
    windows: list[Window] = []
    problem, is_program = "", "exit_code" in _protocol1.traits_of(row)
    for lane in ("progress", "output"):
        if lane == "output" and windows and _protocol1.prints_as_progress(row):
            break
        start = getattr(seen, lane)
        span = _Span(start=start or 0, stop=_END)
        try:
            window = await _READERS[lane](visit, row, span, most if start is None else _WINDOW_BYTES)
        except Refused as refusal:  # Most often it is no longer kept, or never was.
            problem = refusal.message if refusal.code in ("output_lost", "invalid_payload") else problem
            continue
        is_awaited = lane == "output" and is_program and row["status"] in ("sent", "running")
        if window.runs or start or is_awaited:
            windows.insert(0, window)
    kept = [(name, text) for name in STREAMS if (text := payload.get(name)) and isinstance(text, str)]
    if kept and not windows:
        ends = [(name, f"{'…' * (len(text) > most)}{text[-most:]}\n") for name, text in kept]
        windows = [Window("", 0, 0, 0, ends)]
    return windows, problem


def title(row: Row, lane: str) -> str:
    return "Progress" if lane == "progress" and not _protocol1.prints_as_progress(row) else "Output"


async def whole(request: Request) -> Response:
    visit, span = visit_of(request), query(request, _Span)
    row = await visit.node.commands.get(visit.caller, named(request, "id"))
    window = await _READERS[span.lane](visit, row, span, _WINDOW_BYTES)
    return await page(
        request,
        "output.html",
        command={key: row[key] for key in ("id", "action", "agent")},
        window=window,
        heading=title(row, span.lane),
        is_growing=row["unsettled"] and span.stop is None and not window.has_later,
        end=_END,
    )


async def stream(request: Request) -> Response:
    visit, command_id, name = visit_of(request), named(request, "id"), request.path_params["name"]
    if name not in (*STREAMS, "data"):
        raise Refused("not_found", "there is no such stream")
    response = await get_stream(visit.node, visit.caller, command_id, name)
    return download(response, f"{command_id}.{name}{'.txt' if name in STREAMS else ''}")
