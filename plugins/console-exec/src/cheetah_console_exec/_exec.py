"""The ``exec`` handler."""

import math
import os
import shlex
from contextlib import ExitStack, closing

import trio

from cheetah_core import (
    Action,
    ActionContext,
    ActionError,
    OutcomeUnknown,
    Payload,
    action,
    hookimpl,
    path_from_text,
)

from ._child import Child, start
from ._output import Output, share, summarize
from ._params import ExecParams
from ._posix import ID_VARIABLE, Pipe, end_all, signal_name

_RECOVERY_KILL_AFTER_S = 2


async def _end_leftovers(command_id: str) -> None:
    await trio.to_thread.run_sync(end_all, command_id, None, _RECOVERY_KILL_AFTER_S)


@action(
    name="exec",
    summary="Run a program or a shell line, and return its output and exit code.",
    target="flow_id",
    timeout_s=None,
    log_params=["command", "argv", "cwd"],
    recover=_end_leftovers,
)
async def exec_(ctx: ActionContext, params: ExecParams) -> Payload:
    replaced = ctx.command.timeout_ms is not None and "timeout_ms" not in params.model_fields_set
    limit_s = math.inf if replaced or params.timeout_ms is None else params.timeout_ms / 1000
    with ExitStack() as stack:
        try:
            pipes = [stack.enter_context(closing(Pipe())) for _ in range(2)]
            process = await _spawn(ctx, params, *pipes)
        except OSError as error:
            where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            raise ActionError("exec_error", f"cannot start the program: {where}{error.strerror}") from None
        outputs = [stack.enter_context(closing(Output(name, ctx.blobs))) for name in ("stdout", "stderr")]
        exited = False
        try:
            with trio.move_on_after(limit_s):
                await _observe(ctx, process, params.input_bytes(), pipes, outputs)
                exited = True
        finally:
            with trio.CancelScope(shield=True):
                payload = await _conclude(ctx, params, process, pipes, outputs, exited=exited)
    if not exited:
        raise ActionError("timeout", f"the program was ended after {limit_s:g} s")
    return payload


async def _spawn(ctx: ActionContext, params: ExecParams, stdout: Pipe, stderr: Pipe) -> Child:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CHEETAH_")}
    cwd = ctx.files.workdir / path_from_text(params.cwd or "")
    env = {**inherited, "PWD": os.path.abspath(cwd), **(params.env or {}), ID_VARIABLE: ctx.command.id}
    argv = [path_from_text(word) for word in params.argv or ["/bin/sh", "-c", "--", params.command or ""]]
    return await start(ctx.command.id, argv, cwd, env, stdout, stderr, with_input=bool(params.input_bytes()))


async def _observe(
    ctx: ActionContext, process: Child, stdin: bytes, pipes: list[Pipe], outputs: list[Output]
) -> None:
    """Feed and read the program until it exits. Its pipes may stay open longer, in its children's hands."""

    async def pump(pipe: Pipe, output: Output) -> None:
        while chunk := await pipe.read():
            if event := output.add(chunk):
                await ctx.progress(event)
            if _too_much(ctx, outputs):
                raise ActionError(
                    "output_too_large",
                    f"the program was ended for printing over {ctx.settings.max_output_bytes:,} bytes "
                    "(plugins.console-exec.max_output_bytes)",
                )

    async with trio.open_nursery() as nursery:
        if stdin:
            nursery.start_soon(process.feed, stdin)
        for pipe, output in zip(pipes, outputs, strict=True):
            nursery.start_soon(pump, pipe, output)
        await process.wait()
        nursery.cancel_scope.cancel()


async def _stop(ctx: ActionContext, process: Child, pipes: list[Pipe], outputs: list[Output]) -> list[int]:
    """End every process, reading on meanwhile so that a full pipe cannot block a clean exit."""

    async def pump(pipe: Pipe, output: Output) -> None:
        while not _too_much(ctx, outputs) and (chunk := await pipe.read()):
            await _queue(ctx, output.add(chunk))

    async with trio.open_nursery() as nursery:
        for pipe, output in zip(pipes, outputs, strict=True):
            nursery.start_soon(pump, pipe, output)
        # Shielded, and with its own limiter: nothing may keep this from running.
        with trio.CancelScope(shield=True):
            survivors = await trio.to_thread.run_sync(
                end_all,
                ctx.command.id,
                process.pid,
                ctx.settings.kill_after_s,
                limiter=trio.CapacityLimiter(1),
            )
        nursery.cancel_scope.cancel()
    return survivors


def _too_much(ctx: ActionContext, outputs: list[Output]) -> bool:
    limit: int = ctx.settings.max_output_bytes
    return sum(output.size for output in outputs) > limit


async def _queue(ctx: ActionContext, event: dict[str, str] | None) -> None:
    """Report without waiting for a slow link."""
    if event:
        with trio.move_on_after(0):
            await ctx.progress(event)


async def _conclude(
    ctx: ActionContext,
    params: ExecParams,
    process: Child,
    pipes: list[Pipe],
    outputs: list[Output],
    *,
    exited: bool,
) -> Payload:
    survivors = [] if exited else await _stop(ctx, process, pipes, outputs)
    for pipe, output in zip(pipes, outputs, strict=True):
        for event in [*map(output.add, pipe.read_rest()), output.add(b"", last=True)]:
            await _queue(ctx, event)
        if exited:
            await pipe.leave_to_background()

    if any(map(Output.needs_disk, outputs, share(*outputs))):
        summary = await trio.to_thread.run_sync(lambda: summarize(*outputs))
    else:
        summary = summarize(*outputs)
    status = process.poll()
    killed = status is not None and status < 0
    payload = {
        "command": params.command or shlex.join(params.argv or ()),
        **summary,
        "exit_code": 128 - status if status and killed else status,
        "signal": signal_name(-status) if status and killed else None,
    }
    ctx.keep(payload)
    if survivors:
        raise OutcomeUnknown("not_stopped", f"the agent could not end these processes: {survivors[:20]}")
    return payload


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [exec_]
