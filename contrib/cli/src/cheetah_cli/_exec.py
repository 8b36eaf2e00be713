"""``cheetah exec``, ``shell`` and ``attach``."""

import base64
import os
import sys
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any
from urllib.parse import quote

import click

from cheetah_core.protocol import FINAL, CheetahError, ConfigError, path_to_text, ungrouped
from cheetah_sdk import AsyncClient, AsyncCommand, Record, SendOptions, Step

from . import _show, _terminal
from ._connect import asynchronous, reader, usage_errors
from ._params import parse_target
from ._sending import Sending, sending_options, target_option, timeout_option
from ._session import NOT_APPLIED, Session
from ._stdin import Stdin

_PARAM_BYTES = 760 * 1024  # In base64 it still fits a command.


@dataclass(frozen=True)
class _Streams:
    """What the options say about input and output."""

    terminal: bool = False
    no_input: bool = False
    all_first: bool = False
    no_keep: bool = False

    def check(self, sending: Sending) -> None:
        if self.no_input and self.all_first:
            raise ConfigError("give --stdin or -n, not both")
        if self.no_keep and (sending.detach or sending.as_json or not sending.to_one_agent):
            raise ConfigError(
                "--no-keep shows one agent's output, so it takes no selector, --detach or --json"
            )


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT]...")
@click.option("--shell", is_flag=True, help="Run the words as one line of /bin/sh.")
@click.option("--cwd", metavar="DIR", help="Where to run it.  [default: the agent's workdir]")
@click.option(
    "--env", multiple=True, metavar="NAME[=VALUE]", help="Set a variable, or pass yours on. Kept secret."
)
@click.option("-t", "--terminal", is_flag=True, help="Run it on a terminal. Enter, ~ and . leave it.")
@click.option("-n", "--no-input", is_flag=True, help="Forward no input.")
@click.option("--stdin", is_flag=True, help="Read all input first, and send it with the command.")
@click.option("--no-keep", is_flag=True, help="Pass the output through, and record none of it.")
@target_option
@timeout_option
@sending_options
@asynchronous
async def exec_(
    argv: tuple[str, ...],
    shell: bool,
    cwd: str | None,
    env: tuple[str, ...],
    terminal: bool,
    no_input: bool,
    stdin: bool,
    no_keep: bool,
    target: str | None,
    timeout_ms: int | None,
    **options: Any,
) -> int:
    """Run a program, with its input and output live. Ctrl-C cancels it and all that it started.

    On one agent the exit status is the program's, or 255 if it was not applied or that is not known.
    On several it is 0 if all succeeded, and otherwise 1.

    \b
    Examples:
      cheetah exec -- uname -a
      cheetah exec --on web-1 --shell -- 'journalctl -n 100 | grep error'
      pg_dump shop | cheetah exec --on db -- psql shop
      cheetah exec --on role=web --batch 2 --max-failures 1 -- systemctl reload nginx
    """
    sending = Sending(**options)
    words = [path_to_text(word) for word in argv]
    params: dict[str, Any] = {"command": " ".join(words)} if shell else {"argv": words}
    params |= {"timeout_ms": None} if timeout_ms is None else {}
    params |= {"cwd": path_to_text(cwd)} if cwd else {}
    params |= {"env": dict(map(_variable, env))} if env else {}
    step = Step("exec", params, SendOptions(target=parse_target(target), timeout_ms=timeout_ms))
    return await _run(sending, step, _Streams(terminal, no_input, stdin, no_keep))


@click.command()
@click.argument("agent")
@click.option("--no-keep", is_flag=True, help="Record nothing of what the terminal shows.")
@asynchronous
async def shell(agent: str, no_keep: bool) -> int:
    """Open the login shell of an agent's user, on a terminal. Enter, ~ and . leave it.

    \b
    Example:
      cheetah shell web-1
    """
    sending = Sending(on=agent)
    if not sending.to_one_agent:
        raise ConfigError(f"a shell is on one agent, and {agent!r} is no agent's name")
    step = Step("exec", {"command": 'exec "$SHELL" -l', "timeout_ms": None})
    return await _run(sending, step, _Streams(terminal=True, no_keep=no_keep))


@click.command()
@click.argument("command_id", metavar="ID")
@click.option("-n", "--no-input", is_flag=True, help="Only watch.")
@asynchronous
async def attach(command_id: str, no_input: bool) -> int:
    """Follow a command's output from its start. If it is yours and takes input, you can type.

    The exit status is the program's. Leaving does not cancel it.

    \b
    Example:
      cheetah attach "$(cheetah exec --on web-1 --detach -n -- make)"
    """
    async with reader() as client:
        found = await client.request("GET", f"/v1/history/{quote(command_id, safe='')}", query={"keep": True})
        is_own = found["caller"] == (await client.request("GET", "/v1/whoami"))["name"]
        drives = is_own and found["input"] and found["status"] not in FINAL and not no_input
        on_terminal = drives and bool(found["params"].get("terminal"))
        command, stdin = client.command(command_id), Stdin()

        async def feed(command: AsyncCommand) -> None:
            # Only once there is some, so that a look at a running pipe neither cuts nor ends it.
            if await stdin.until_waiting():
                await command.take_over()
                await stdin.forward(command)

        if types := on_terminal and stdin.is_terminal:
            await command.take_over()
        as_text = not is_own and sys.stdout.isatty()
        session = Session(
            client,
            feed=feed if drives else None,
            resizes=types,
            types=types,
            as_text=as_text,
            cancels=False,
            resumes=types and found["pass_output"],
        )
        return await session.run(command)


async def _run(sending: Sending, step: Step, streams: _Streams) -> int:
    streams.check(sending)
    client, on = sending.connect()
    try:
        with usage_errors(), ungrouped(), closing(Stdin(shared=not sending.to_one_agent)) as stdin:
            async with client:
                step = await _with_streams(client, sending, step, streams, stdin)
                is_live = step.options.input is True
                feed = stdin.forward if is_live and not streams.no_input else None
                on_terminal = streams.terminal and is_live
                types = bool(on_terminal and feed and stdin.is_terminal and not sending.as_json)
                session = Session(
                    client, feed=feed, resizes=on_terminal, types=types, as_json=sending.as_json
                )
                status = await sending.send(
                    client, on, [step], session.run, feed=feed, on_record=stdin.settle
                )
                if record := session.record:
                    stdin.settle(record)
                    _advise(record, step)
                return status
    except CheetahError as error:
        if isinstance(error, ConfigError) or not sending.to_one_agent:
            raise
        _show.say(error.message)
        return NOT_APPLIED
    except click.Abort:
        if not sending.to_one_agent:
            raise
        return NOT_APPLIED


async def _with_streams(
    client: AsyncClient, sending: Sending, step: Step, streams: _Streams, stdin: Stdin
) -> Step:
    params = {**step.params, **({"terminal": _terminal.as_params()} if streams.terminal else {})}
    given: bool | str = False
    is_attended = sending.to_one_agent and not sending.detach
    if sending.dry_run:
        pass
    elif streams.all_first:
        chunks = stdin.all_of_it()
        head = b""
        while len(head) <= _PARAM_BYTES and (chunk := next(chunks, b"")):
            head += chunk
        if len(head) <= _PARAM_BYTES:
            params |= {"stdin": base64.b64encode(head).decode(), "stdin_encoding": "base64"}
        else:
            given = await client.store_input(chain([head], chunks))
    elif streams.no_input or stdin.is_empty:
        given = streams.terminal and is_attended  # It is how a terminal's size travels.
    elif sending.detach:
        if stdin.is_waiting:
            raise ConfigError(
                "--detach would leave the input behind; add --stdin to send it, or -n to send none"
            )
    elif not is_attended and stdin.is_waiting and (whole := stdin.whole()):
        given = await client.store_input(whole)
    else:
        given = is_attended or not stdin.is_terminal
    is_idle = given is True and not (stdin.is_waiting or streams.terminal)
    options = replace(step.options, input=given, input_optional=is_idle, pass_output=streams.no_keep)
    return Step(step.action, params, options)


def _advise(record: Record, step: Step) -> None:
    code, argv = record.error and record.error.code, step.params.get("argv", ())
    if code == "exec_error" and len(argv) == 1 and " " in argv[0]:
        _show.say("for a line of shell, add --shell")
    elif code == "agent_too_old" and step.options.input and "terminal" not in step.params:
        _show.say("until then, add --stdin to send a little input with the command, or -n to send none")


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals and name not in os.environ:
        raise ConfigError(f"--env {name}: that variable is not set here")
    return name, value if equals else os.environ[name]
