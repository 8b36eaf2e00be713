"""The agent's end: the action, and the guard that keeps it to the addresses which the owner has listed."""

from collections.abc import Callable
from typing import Annotated

import trio
from pydantic import AfterValidator, Field

from cheetah_core import (
    Action,
    ActionContext,
    ActionError,
    Command,
    Guard,
    Model,
    Params,
    PolicyDenied,
    action,
    hookimpl,
)

from ._address import Address, parse_address, parse_pattern
from ._frames import Frame, Kind
from ._tunnel import Connection, Tunnel

_CONNECT_S = 30


def _readable_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


class Settings(Model):
    to: list[Annotated[str, _readable_by(parse_pattern)]] = Field(
        default=[], description="Where callers may connect, as `host:port`. The port may be `*`."
    )
    max_connections: int = Field(default=256, ge=1, description="Open at once, for each command.")


class ForwardParams(Params):
    to: Annotated[str, _readable_by(parse_address)] = Field(description="HOST:PORT, as the agent sees it.")


class ForwardResult(Model):
    to: str = Field(description="As requested.")
    connections: int = Field(description="How many the agent made.")
    failed: int = Field(description="How many it could not or would not make.")
    bytes_sent: int = Field(description="To the address, over all connections.")
    bytes_received: int = Field(description="From the address, over all connections.")


@action(
    summary="Carry TCP connections to an address, for `cheetah forward`.",
    timeout_s=None,
    log_params=["to"],
    traits={"gist": ["to"]},
)
async def forward(ctx: ActionContext, params: ForwardParams) -> ForwardResult:
    output, tunnel, counts = ctx.output("data"), Tunnel(), {"connections": 0, "failed": 0}
    if output.is_recorded or not ctx.input.is_given:
        raise ActionError("streams_needed", "forward needs input and pass_output; use `cheetah forward`")

    async def refuse(number: int, why: str) -> None:
        counts["failed"] += 1
        await tunnel.post(Frame(Kind.RESET, number, why.encode()))

    async def connect(connection: Connection) -> None:
        with connection:
            try:
                with trio.fail_after(_CONNECT_S):
                    stream = await trio.open_tcp_stream(*parse_address(params.to))
            except (OSError, UnicodeError, trio.TooSlowError) as error:
                await refuse(connection.number, _reason(error))
            else:
                counts["connections"] += 1
                await connection.carry(stream)

    async def notice(frame: Frame) -> None:
        if frame.kind == Kind.OPEN and len(tunnel.connections) >= (most := ctx.settings.max_connections):
            await refuse(frame.number, f"{most} connections are open already (max_connections)")
        elif frame.kind == Kind.OPEN:
            nursery.start_soon(connect, Connection(tunnel, frame.number))

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(tunnel.write, output.send_all)
            await tunnel.post(Frame(Kind.READY))
            await tunnel.read(ctx.input, notice)
            nursery.cancel_scope.cancel()
    finally:
        result = ForwardResult(to=params.to, **counts, bytes_sent=tunnel.sent, bytes_received=tunnel.received)
        ctx.keep(result)
    return result


def _reason(error: BaseException) -> str:
    if isinstance(error.__cause__, BaseExceptionGroup):  # One for each of the host's addresses.
        error = error.__cause__.exceptions[0]
    if isinstance(error, trio.TooSlowError):
        return f"no answer within {_CONNECT_S} s"
    return str(getattr(error, "strerror", None) or error).rpartition(": ")[2]


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [forward]


@hookimpl
def cheetah_register_guards(settings: Settings) -> list[Guard]:
    listed = [parse_pattern(each) for each in settings.to]

    def address_is_listed(command: Command, params: object) -> None:
        if isinstance(params, ForwardParams):
            wanted = Address(*parse_address(params.to))
            if not any(each.covers(wanted) for each in listed):
                raise PolicyDenied(
                    f"{params.to} is not allowed; add it to `to` under [plugins.console-forward] in agent.toml",
                    rule="plugins.console-forward.to",
                )

    return [address_is_listed]
