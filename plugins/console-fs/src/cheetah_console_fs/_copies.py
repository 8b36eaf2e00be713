"""The agent's side of a whole copy, on the command's streams."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import trio

from cheetah_core import ActionContext, ActionError, CheetahError, Payload, path_from_text
from cheetah_core.copying import Explain, Kind, Meter, Receiving, Rules, Sending, Side, Wire, read_manifest

from ._changes import path_lock
from ._errors import READ_CODES

PROGRESS_EVERY_S = 0.2


async def in_own_thread(work: Callable[[], Payload]) -> Payload:
    """A copy lasts as long as its caller likes, so it takes no turn from the threads that other actions share."""
    return await trio.to_thread.run_sync(work, limiter=trio.CapacityLimiter(1))


def send(ctx: ActionContext, path: str, rules: Rules) -> Payload:
    with _open_side(ctx, path, rules, _explaining("read_error", READ_CODES)) as side:
        sending = Sending(side)
        sending.scan(path_from_text(path), may_list="list_dir" in ctx.command.also)
        with Wire(ctx.input if ctx.input.is_given else None, ctx.output("data")) as wire:
            sending.send(wire)
    return _concluded(path, side)


def receive(ctx: ActionContext, path: str, rules: Rules, *, is_folder: bool, is_named: bool) -> Payload:
    if rules.delete and "delete_tree" not in ctx.command.also:
        raise ActionError(
            "invalid_param", "receive_file: to delete, the command must have delete_tree in `also`"
        )
    if not ctx.input.is_given:
        raise ActionError("invalid_param", "receive_file: with stream, the command needs input")
    answers = ctx.output("data")
    with (
        _open_side(ctx, path, rules, _explaining("write_error", {})) as side,
        Wire(ctx.input, None if answers.is_recorded else answers) as wire,
    ):
        entries = read_manifest(wire)
        if (entries[0].kind != Kind.FILE) != is_folder:  # Whoever approved it saw only the params.
            raise ActionError(
                "invalid_param", "receive_file: directory must say whether the input is of a folder"
            )
        Receiving(side, entries, path_from_text(path), keeps_first_mode=is_named, turn=path_lock).receive(
            wire
        )
    trio.from_thread.run_sync(ctx.input.confirm)
    return _concluded(path, side)


def _explaining(otherwise: str, codes: dict[int, str]) -> Explain:
    def explain(path: str, error: OSError | CheetahError) -> CheetahError:
        if isinstance(error, CheetahError):
            return error
        return ActionError(codes.get(error.errno or 0, otherwise), f"{path}: {error.strerror or error}")

    return explain


@contextmanager
def _open_side(ctx: ActionContext, path: str, rules: Rules, explain: Explain) -> Iterator[Side]:
    """However the copy ends, its record lists what it had changed."""
    ctx.skip_digests()
    due = time.monotonic() + PROGRESS_EVERY_S

    def tick(meter: Meter) -> None:
        nonlocal due
        trio.from_thread.check_cancelled()
        if meter.total_files and time.monotonic() >= due:
            due = time.monotonic() + PROGRESS_EVERY_S
            ctx.progress_from_thread({"bytes": meter.bytes, "total": meter.total_bytes})

    with closing(Side(ctx.files, rules, explain, Meter(tick))) as side:
        try:
            yield side
        except BaseException:
            if side.report.changes:
                ctx.keep({"path": path, **side.report.to_json()})
            raise


def _concluded(path: str, side: Side) -> Payload:
    report = side.report
    payload = {"path": path, **report.to_json()}
    if "" in report.whole:
        payload["sha256"] = report.whole[""][1]
    else:
        lines = sorted((os.fsencode(name), sha256.encode()) for name, (_, sha256) in report.whole.items())
        payload["listing_sha256"] = hashlib.sha256(
            b"".join(b"%s  %s\0" % each[::-1] for each in lines)
        ).hexdigest()
    if report.in_place:
        payload["in_place"] = True
    if report.failures:
        more = f" (and {len(report.failures) - 1} more)" if len(report.failures) > 1 else ""
        raise ActionError("transfer_incomplete", report.failures[0].message + more, payload=payload)
    return payload
