"""Checks a program against the protocol, through the code that an agent uses. Each check starts it afresh."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import trio

from cheetah_core import Action, ActionError, CheetahError, OutcomeUnknown, Payload
from cheetah_core.protocol import MAX_MESSAGE_BYTES, new_command_id, ungrouped
from cheetah_core.protocol.events import checked

from ._bridge import Bridge
from ._conversation import Call, Conversation, result_of
from ._offers import Kind, Offers, run_call
from ._protocol import CANCELLED, METHOD_NOT_FOUND, ActionOffer, Example
from ._settings import BridgeSettings
from ._streams import Streams

_UNDER_WAY_S = 0.3  # How long a slow example that reports no progress is left to run.


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Literal["pass", "fail", "skip"]
    detail: str = ""


class _Failed(Exception):
    pass


class _Skipped(Exception):
    pass


@dataclass(frozen=True)
class _Subject:
    bridge: Bridge
    conversation: Conversation
    offers: Offers
    settings: BridgeSettings
    emitted: set[str]  # The types of its events so far.

    def examples(self, *, slow: bool) -> list[tuple[ActionOffer, Example]]:
        actions = self.bridge.description.actions
        return [
            (action, example) for action in actions for example in action.examples if example.slow == slow
        ]

    def action(self, offer: ActionOffer) -> Action:
        return next(each for each in self.offers.actions if each.name == self.bridge.prefix + offer.name)

    async def call_for(self, offer: ActionOffer, example: Example) -> Call:
        self.action(offer).check_params(example.params)
        target = None
        if offer.target:
            kind = Kind(self.bridge, offer.target)
            target = await kind.resolve(await kind.default())
        streams = Streams() if offer.streams else None
        return run_call(offer.name, example.params, target, new_command_id(), "check", streams)

    @asynccontextmanager
    async def busy(self) -> AsyncIterator[Call]:
        """Keep the first slow example running, and cancel it on leaving."""
        if not (examples := self.examples(slow=True)):
            raise _Skipped("no action has a slow example")
        call, reported = await self.call_for(*examples[0]), trio.Event()

        async def progress(event: Payload | None) -> None:
            reported.set()

        async def ask() -> None:
            with suppress(OutcomeUnknown):  # Each check has its own view of a program that has died.
                await self.conversation.ask(call, progress)
            reported.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask)
            with trio.move_on_after(_UNDER_WAY_S):
                await reported.wait()
            if call.ended.is_set():
                raise _Failed(
                    self.conversation.fault or f"the slow example of {examples[0][0].name} ended at once"
                )
            yield call
            nursery.cancel_scope.cancel()

    async def still_answers(self) -> None:
        response = await self.conversation.ask(Call("no_such_method", {}))
        if response.error is None or response.error.code != METHOD_NOT_FOUND:
            raise _Failed(f"an unknown method must get the error {METHOD_NOT_FOUND}")


async def _describe(subject: _Subject) -> None:
    if not (subject.offers.actions or subject.offers.targets):
        raise _Failed("it offers nothing")


async def _unknown_messages(subject: _Subject) -> None:
    subject.conversation.notify("no_such_notification", {})
    subject.conversation.notify("cancel", {"id": 999_999})
    await subject.still_answers()


async def _large_request(subject: _Subject) -> None:
    awkward = '"id":0}\\\n\u2028é😀'
    params = {"id": 0, "method": [{"action": None}], "text": awkward * (MAX_MESSAGE_BYTES // 21)}
    response = await subject.conversation.ask(
        run_call("no_such_action", params, None, new_command_id(), "check")
    )
    if response.error is None:
        raise _Failed("an unknown action must get an error")
    await subject.still_answers()


async def _examples(subject: _Subject) -> None:
    if not (examples := subject.examples(slow=False)):
        raise _Skipped("no action has a quick example")
    for offer, example in examples:
        subject.emitted.clear()
        try:
            result = result_of(await subject.conversation.ask(await subject.call_for(offer, example)))
        except ActionError as error:
            raise _Failed(f"{offer.name}: {error.code}: {error}") from None
        if not isinstance(result, dict | None) or "_capture" in (result or ()):
            raise _Failed(f"{offer.name}: a result is null, or an object without the key _capture")
        subject.action(offer).check_result(result, result)
        for kind in example.emits:
            if subject.bridge.prefix + kind not in subject.emitted:
                raise _Failed(f"{offer.name} answered without having emitted {kind!r}")
    await subject.still_answers()


async def _capture(subject: _Subject) -> None:
    if not subject.offers.capture_providers:
        raise _Skipped("no target kind offers capture")
    for provider in subject.offers.capture_providers:
        target, lacking = await provider.resolve(await provider.default()), set()
        steps: dict[str, Callable[..., Awaitable[object]]] = {
            "settle": partial(provider.settle, timeout_s=1),
            "png": provider.screenshot,
            "dom": provider.dom,
        }
        for name, step in steps.items():
            try:
                await step(target)
            except ActionError as error:
                if error.code != "unsupported":
                    raise
                lacking.add(name)
        if lacking >= {"png", "dom"}:
            raise _Failed(f"{provider.kind} offers capture, but has neither screenshot nor dom")


async def _concurrency(subject: _Subject) -> None:
    async with subject.busy() as call:
        await subject.still_answers()
        if call.ended.is_set():
            raise _Failed("it answered nothing else until the slow example had ended")


async def _cancel(subject: _Subject) -> None:
    async with subject.busy() as call:
        pass
    if call.response is None:
        raise _Failed(subject.conversation.fault)
    if call.response.error is None or call.response.error.code != CANCELLED:
        raise _Failed(f"a cancelled request must get the error {CANCELLED}")
    await subject.still_answers()


async def _crash(subject: _Subject) -> None:
    if subject.examples(slow=True):
        async with subject.busy():
            subject.conversation.kill("was killed")
    else:
        subject.conversation.kill("was killed")
    conversation = await subject.bridge.conversation()
    await replace(subject, conversation=conversation).still_answers()


async def _shutdown(subject: _Subject) -> None:
    async def close_and_wait() -> None:
        await subject.conversation.program.stdin.aclose()
        with trio.move_on_after(subject.settings.grace_s):
            await subject.conversation.program.process.wait()
            return
        subject.conversation.kill(why := f"still ran {subject.settings.grace_s:g} s after its input closed")
        raise _Failed(why)

    if subject.examples(slow=True):
        async with subject.busy():
            await close_and_wait()
    else:
        await close_and_wait()


_CHECKS: dict[str, Callable[[_Subject], Awaitable[None]]] = {
    "describe": _describe,
    "unknown messages": _unknown_messages,
    "large request": _large_request,
    "examples": _examples,
    "capture": _capture,
    "concurrency": _concurrency,
    "cancel": _cancel,
    "crash": _crash,
    "shutdown": _shutdown,
}


async def check_bridge(settings: BridgeSettings, report: Callable[[Finding], None]) -> None:
    """Report on each check in turn. If the program cannot describe itself, the rest are not tried."""
    for name, check in _CHECKS.items():
        try:
            await _attempt(check, settings)
        except _Skipped as why:
            report(Finding(name, "skip", str(why)))
        except (_Failed, CheetahError) as why:
            report(Finding(name, "fail", str(why)))
            if check is _describe:
                return
        else:
            report(Finding(name, "pass"))


async def _attempt(check: Callable[[_Subject], Awaitable[None]], settings: BridgeSettings) -> None:
    emitted: set[str] = set()

    def on_event(kind: str, data: Payload) -> None:
        checked(kind, data)
        emitted.add(kind)

    name = Path(settings.command[0]).name
    bridge = Bridge(name, settings, Path.cwd(), ["*"], lambda closed, command_id: None, on_event)
    with ungrouped():
        async with trio.open_nursery() as nursery:
            await nursery.start(bridge.serve)
            subject = _Subject(bridge, await bridge.conversation(), Offers(bridge), settings, emitted)
            with trio.move_on_after(settings.startup_timeout_s + settings.grace_s) as limit:
                try:
                    with ungrouped():
                        await check(subject)
                except (_Failed, CheetahError) as why:
                    raise _Failed(f"{why}{subject.conversation.clues()}") from None
            if limit.cancel_called:
                raise _Failed("a request was not answered in time")
            nursery.cancel_scope.cancel()
