"""``cheetah exec``."""

import base64
import os
import select
import sys
from collections import Counter
from typing import Any

import click
from anyio.to_thread import run_sync

from cheetah_core.cli import echo_json
from cheetah_core.protocol import CheetahError, ConfigError, path_to_text, ungrouped
from cheetah_sdk import AsyncCommand, SendOptions, Step, output_bytes

from . import _show
from ._connect import asynchronous, usage_errors
from ._follow import verdict
from ._params import parse_target, read_bytes
from ._sending import Sending, sending_options, target_option, timeout_option

_NOT_APPLIED = 255
_BROKEN_PIPE = 141


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT]...")
@click.option("--shell", is_flag=True, help="Run the words as one line of /bin/sh.")
@click.option("--cwd", metavar="DIR", help="Where to run it.  [default: the agent's workdir]")
@click.option(
    "--env", multiple=True, metavar="NAME[=VALUE]", help="Set a variable, or pass yours on. Kept secret."
)
@click.option("--stdin", is_flag=True, help="Send this command's input to the program. Kept secret.")
@target_option
@timeout_option
@sending_options
@asynchronous
async def exec_(
    argv: tuple[str, ...],
    shell: bool,
    cwd: str | None,
    env: tuple[str, ...],
    stdin: bool,
    target: str | None,
    timeout_ms: int | None,
    **options: Any,
) -> int:
    """Run a program, with its output live. Ctrl-C cancels it and all that it started.

    On one agent the exit status is the program's, or 255 if it was not applied or that is not known.
    On several it is 0 if all succeeded, and otherwise 1.

    \b
    Examples:
      cheetah exec -- uname -a
      cheetah exec --on web-1 --shell -- 'journalctl -n 100 | grep error'
      cheetah exec --on role=web --batch 2 --max-failures 1 -- systemctl reload nginx
    """
    sending = Sending(**options)
    words = [path_to_text(word) for word in argv]
    params: dict[str, Any] = {"command": " ".join(words)} if shell else {"argv": words}
    params |= {"timeout_ms": None} if timeout_ms is None else {}
    params |= {"cwd": path_to_text(cwd)} if cwd else {}
    params |= {"env": dict(map(_variable, env))} if env else {}
    if stdin:
        params |= {"stdin": base64.b64encode(read_bytes("-")).decode(), "stdin_encoding": "base64"}
    step = Step("exec", params, SendOptions(target=parse_target(target), timeout_ms=timeout_ms))

    async def follow(command: AsyncCommand) -> int:
        written: Counter[str] = Counter()
        try:
            if not sending.as_json:
                await _relay(command, written)
        except OSError as error:
            await command.cancel()
            await command.wait()
            if isinstance(error, BrokenPipeError):
                return _BROKEN_PIPE
            _show.say(f"cancelled, since its output cannot be written: {error.strerror}")
            return _NOT_APPLIED
        record = await command.result()
        payload = record.payload or {}
        if sending.as_json:
            echo_json(record.model_dump())
        elif any(written[stream] < payload.get(f"{stream}_bytes", 0) for stream in ("stdout", "stderr")):
            _show.say(f"the agent restarted before all output was relayed; see `cheetah history {record.id}`")
            return _NOT_APPLIED
        if payload.get("output_open") and not sending.as_json:
            _show.say("the program left children that hold its output open; what they print is not shown")
        if record.status == "applied" and record.exit_code is not None:
            return record.exit_code
        _show.say(verdict(record))
        if record.error and record.error.code == "exec_error" and len(argv) == 1 and " " in argv[0]:
            _show.say("for a line of shell, add --shell")
        return _NOT_APPLIED

    client, on = sending.connect()
    try:
        with usage_errors(), ungrouped():
            async with client:
                return await sending.send(client, on, [step], follow)
    except CheetahError as error:
        if isinstance(error, ConfigError) or not sending.to_one_agent:
            raise
        _show.say(error.message)
        return _NOT_APPLIED
    except click.Abort:
        if not sending.to_one_agent:
            raise
        return _NOT_APPLIED


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise ConfigError(f"--env {name}: that variable is not set here")
    return name, value if equals else os.environ[name]


async def _relay(command: AsyncCommand, written: Counter[str]) -> None:
    async for event in command.progress():
        try:
            stream, data = "stderr" if event["stream"] == "stderr" else "stdout", output_bytes(event)
        except (KeyError, TypeError, ValueError):
            continue
        # In a thread, so that a pager that has stopped reading does not also stop Ctrl-C.
        await run_sync(_write_all, getattr(sys, stream).fileno(), data, abandon_on_cancel=True)
        written[stream] += len(data)


def _write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        select.select([], [descriptor], [])  # Another program may have made it non-blocking.
        view = view[os.write(descriptor, view) :]
