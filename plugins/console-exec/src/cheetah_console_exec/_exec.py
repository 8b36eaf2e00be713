"""The ``exec`` handler."""

import errno
import math
import os
import shlex
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from functools import partial
from typing import NamedTuple

import trio

from cheetah_core import (
    Action,
    ActionContext,
    ActionError,
    Host,
    OutcomeUnknown,
    Payload,
    action,
    hookimpl,
    path_from_text,
)
from cheetah_core.protocol import mask_urls
from cheetah_core.support.processes import (
    Child,
    Mark,
    end_leftovers,
    inherited_environment,
    log_withheld,
    start,
)

from ._allowlist import Settings
from ._input import Feed
from ._output import Printed, summarize
from ._params import ExecParams
from ._posix import MAX_ARGUMENT_BYTES, Pipe, login_shell, shell_argv, signal_name
from ._result import ExecResult
from ._terminal import Terminal

_ID_VARIABLE = "CHEETAH_COMMAND_ID"
_RECOVERY_KILL_AFTER_S = 2
_LAST_OUTPUT_S = 2  # After the program has exited, for its children to close its outputs.


class _Start(NamedTuple):
    """What programs start with."""

    folder: str
    env: dict[str, str]


@asynccontextmanager
async def open_plugin(settings: Settings, host: Host) -> AsyncIterator[_Start]:
    log_withheld(settings.inherit_env, "plugins.console-exec.inherit_env")
    # A listed ./script is the owner's, and must not come to mean one that a caller has put in a root.
    folder = host.files.workdir if settings.programs is None else host.start_dir
    yield _Start(os.fspath(folder), inherited_environment(settings.inherit_env))


async def _end_leftovers(command_id: str) -> None:
    await end_leftovers(Mark(_ID_VARIABLE, command_id), _RECOVERY_KILL_AFTER_S)


@action(
    name="exec",
    summary="Run a program or a shell line, and return its output and exit code.",
    target="flow_id",
    timeout_s=None,
    result=ExecResult,
    log_params=["command", "argv", "cwd"],
    traits={"exit_code": "exit_code", "output_as_progress": True, "gist": ["argv", "command"]},
    recover=_end_leftovers,
)
async def exec_(ctx: ActionContext, params: ExecParams) -> Payload:
    replaced = ctx.command.timeout_ms is not None and "timeout_ms" not in params.model_fields_set
    limit_s = math.inf if replaced or params.timeout_ms is None else params.timeout_ms / 1000
    feed = None
    async with AsyncExitStack() as stack:
        try:
            kinds: list[Callable[[], Pipe]] = (
                [partial(Terminal, params.terminal)] if params.terminal else [Pipe, Pipe]
            )
            pipes: list[Pipe] = [stack.enter_context(closing(kind())) for kind in kinds]
            if not params.terminal and (params.stdin or ctx.input.is_given):
                feed = await stack.enter_async_context(aclosing(Feed(params.input_bytes(), ctx.input)))
            process = await _spawn(ctx, params, feed, pipes)
        except OSError as error:
            raise ActionError("exec_error", f"cannot start the program: {_why(error)}") from None
        stack.callback(process.close)
        outputs = [Printed(name, ctx.output(name)) for name in ("stdout", "stderr")]
        exited = False
        try:
            with trio.move_on_after(limit_s):
                await _observe(ctx, params, process, feed, pipes, outputs)
                exited = True
        finally:
            with trio.CancelScope(shield=True):
                payload = await _conclude(ctx, params, process, pipes, outputs, exited=exited)
    if not exited:
        raise ActionError("timeout", f"the program was ended after {limit_s:g} s")
    return payload


async def _spawn(ctx: ActionContext, params: ExecParams, feed: Feed | None, pipes: list[Pipe]) -> Child:
    cwd = os.path.join(ctx.state.folder, path_from_text(params.cwd)) if params.cwd else ctx.state.folder
    words = list(map(path_from_text, params.argv or ()))
    mark = Mark(_ID_VARIABLE, ctx.command.id)
    stdin = await feed.open(mark) if feed else subprocess.DEVNULL
    child = await start(
        mark,
        words or shell_argv(path_from_text(params.command or "")),
        cwd=cwd,
        env={
            **ctx.state.env,
            "PWD": os.path.abspath(cwd),
            **({"TERM": params.terminal.term, "SHELL": login_shell()} if params.terminal else {}),
            **(params.env or {}),
        },
        stdin=pipes[0].child_end if params.terminal else stdin,
        stdout=pipes[0].child_end,
        stderr=pipes[-1].child_end,
        on_terminal=bool(params.terminal),
    )
    for pipe in pipes:
        pipe.close_child_end()
    if feed:
        feed.note_started(child)
    return child


def _why(error: OSError) -> str:
    if error.errno == errno.E2BIG:
        return (
            f"its arguments or variables are too long; Linux takes {MAX_ARGUMENT_BYTES:,} bytes in one, "
            f"and {os.sysconf('SC_ARG_MAX'):,} in all"
        )
    where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    return f"{where}{error.strerror}"


async def _observe(
    ctx: ActionContext,
    params: ExecParams,
    process: Child,
    feed: Feed | None,
    pipes: list[Pipe],
    outputs: list[Printed],
) -> None:
    """Feed and read the program until it exits, and a little longer if its children hold its pipes."""

    async def pump(pipe: Pipe, output: Printed) -> None:
        while chunk := await pipe.read():
            output.add(chunk)
            await output.stream.wait_send_all_might_not_block()
            if _too_much(ctx, outputs):
                raise ActionError(
                    "output_too_large",
                    f"the program was ended for printing over {ctx.settings.max_output_bytes:,} bytes "
                    "(plugins.console-exec.max_output_bytes)",
                )

    async with trio.open_nursery() as nursery:
        for pipe, output in zip(pipes, outputs, strict=False):
            nursery.start_soon(pump, pipe, output)
        if feed:
            await _while_it_runs(process, feed.give)
        elif isinstance(pipes[0], Terminal):
            await _while_it_runs(process, partial(pipes[0].type_in, params.input_bytes(), ctx.input))
        else:
            await process.wait()
        # The program ended in time, so a time limit only shortens this wait, and fails nothing.
        limit, patience = trio.current_effective_deadline(), trio.current_time() + _LAST_OUTPUT_S
        nursery.cancel_scope.shield = limit <= patience
        nursery.cancel_scope.deadline = min(limit, patience)


async def _while_it_runs(process: Child, give: Callable[[], Awaitable[None]]) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(give)
        await process.wait()
        nursery.cancel_scope.cancel()


async def _stop(ctx: ActionContext, process: Child, pipes: list[Pipe], outputs: list[Printed]) -> list[int]:
    """End every process, reading on meanwhile so that a full pipe cannot block a clean exit."""

    async def pump(pipe: Pipe, output: Printed) -> None:
        while not _too_much(ctx, outputs) and (chunk := await pipe.read()):
            output.add(chunk)

    async with trio.open_nursery() as nursery:
        for pipe, output in zip(pipes, outputs, strict=False):
            nursery.start_soon(pump, pipe, output)
        survivors = await process.end(ctx.settings.kill_after_s)
        nursery.cancel_scope.cancel()
    return survivors


def _too_much(ctx: ActionContext, outputs: list[Printed]) -> bool:
    limit: int = ctx.settings.max_output_bytes
    return sum(output.size for output in outputs if output.stream.is_recorded) > limit


async def _conclude(
    ctx: ActionContext,
    params: ExecParams,
    process: Child,
    pipes: list[Pipe],
    outputs: list[Printed],
    *,
    exited: bool,
) -> Payload:
    survivors = [] if exited else await _stop(ctx, process, pipes, outputs)
    for pipe, output in zip(pipes, outputs, strict=False):
        for chunk in pipe.read_rest():
            output.add(chunk)
        if exited:
            await pipe.leave_to_background()

    status = process.status
    killed = status is not None and status < 0
    payload = {
        "command": mask_urls(params.command or shlex.join(params.argv or ())),
        **summarize(*outputs),
        "exit_code": 128 - status if status and killed else status,
        "signal": signal_name(-status) if status and killed else None,
    }
    if exited and not all(pipe.ended for pipe in pipes):
        payload["output_open"] = True
    ctx.keep(payload)
    if survivors:
        raise OutcomeUnknown("not_stopped", f"the agent could not end these processes: {survivors[:20]}")
    return payload


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [exec_]
