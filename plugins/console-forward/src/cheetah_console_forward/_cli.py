"""``cheetah forward``."""

import re
import signal
from collections.abc import AsyncIterator
from contextlib import suppress

import click
import trio

from cheetah_core.protocol import ungrouped
from cheetah_sdk import AsyncClient, ConfigError, Record, Refused, SendOptions

from ._address import parse_address
from ._listener import Listener

_LOOPBACK = "127.0.0.1"
_STOP_S = 10


@click.command()
@click.option("--on", "agent", required=True, metavar="AGENT", help="The agent that makes the connections.")
@click.option("--tag", "tags", multiple=True, help="To find it by in history.")
@click.argument("ports", metavar="LOCAL_PORT:HOST:PORT")
def forward(agent: str, tags: tuple[str, ...], ports: str) -> None:
    """Forward a port of 127.0.0.1 to an address that an agent can reach, until Ctrl-C.

    It prints the local address once it is ready. With 0 as LOCAL_PORT, it picks a free one. The agent must allow the
    action `forward`, and list HOST:PORT in `to` under [plugins.console-forward].

    \b
    Example:
      cheetah forward --on db 5432:127.0.0.1:5432
    """
    local, _, to = ports.partition(":")
    try:
        if not re.fullmatch(r"[0-9]{1,5}", local) or int(local) > 65535:
            raise ValueError("begin with a local port from 0 to 65535, as in 5432:127.0.0.1:5432")
        parse_address(to)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="LOCAL_PORT:HOST:PORT") from None
    with ungrouped():
        record = trio.run(_forward, agent, tags, int(local), to)
    if counts := record.payload:
        _say(
            f"connections: {counts['connections']:,} made, {counts['failed']:,} failed; "
            f"bytes: {counts['bytes_sent']:,} sent, {counts['bytes_received']:,} received"
        )
    record.raise_for_status()


async def _forward(agent: str, tags: tuple[str, ...], port: int, to: str) -> Record:
    try:
        [socket] = await trio.open_tcp_listeners(port, host=_LOOPBACK)
    except OSError as error:
        raise ConfigError(
            f"cannot listen on {_LOOPBACK}:{port}: {error.strerror}; give another port"
        ) from None
    address = f"{_LOOPBACK}:{socket.socket.getsockname()[1]}"
    async with socket, AsyncClient() as client:
        options = SendOptions(input=True, pass_output=True, tags=tags)
        try:
            command = await client.send(agent, "forward", {"to": to}, options)
        except Refused as error:
            raise ConfigError(error.message) if error.code == "agent_not_found" else error from None
        listener = Listener(
            socket,
            command,
            on_ready=lambda: click.echo(f"Forwarding {address} to {to} on {agent}"),
            on_failure=lambda why: _say(f"{agent} could not connect to {to}: {why}"),
        )
        # Under nohup, SIGHUP stays ignored.
        hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL else []
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            if command.accepted and command.accepted.status == "pending_approval":
                _say(f"waiting for approval; someone else can run `cheetah approve {command.id}`")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_stop_when_told, listener, signals, command.id)
                await listener.serve()
                record = await command.result()
                nursery.cancel_scope.cancel()
    return record


async def _stop_when_told(listener: Listener, signals: AsyncIterator[int], command_id: str) -> None:
    await anext(signals)
    with trio.move_on_after(_STOP_S):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(listener.stop)
            while await anext(signals) == signal.SIGHUP:  # A closing terminal sends it twice.
                pass
            nursery.cancel_scope.cancel()
    raise Refused("interrupted", f"the agent has not confirmed the end; see `cheetah history {command_id}`")


def _say(text: str) -> None:
    """Some of it comes from the agent, which must not steer the terminal. That may have gone, too."""
    with suppress(OSError):
        click.echo("cheetah: " + "".join(each if each.isprintable() else "?" for each in text), err=True)
