"""What a bridge describes, as the actions and providers that an agent takes."""

import base64
from dataclasses import dataclass, replace
from typing import Any

import referencing
import trio
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from cheetah_core import Action, ActionContext, ActionError, Artifact, ConfigError, Payload, Refused, TargetId
from cheetah_core.protocol import CAPTURE, LEASE_ACTIONS, QUERIES, shorten, validate

from ._bridge import Bridge
from ._conversation import Call, Conversation, result_of
from ._protocol import METHOD_NOT_FOUND, ActionOffer, Evidence, M, Settled
from ._streams import Streams

_CAPTURE_S = 30
_EVERY_AGENTS = frozenset({*QUERIES, *LEASE_ACTIONS, CAPTURE, "restart_agent"})
_PNG = b"\x89PNG\r\n\x1a\n"


@dataclass(frozen=True)
class Target:
    """A leased target. It belongs to one run of the program, since the next may reuse its id."""

    conversation: Conversation
    address: dict[str, TargetId]


class Kind:
    """The target provider for one of a bridge's kinds, and its capture provider."""

    def __init__(self, bridge: Bridge, kind: str) -> None:
        self.kind = bridge.prefix + kind
        self._own_kind = kind
        self._bridge = bridge

    def state(self) -> list[dict[str, Any]]:
        return [target.model_dump() for target in self._bridge.targets.get(self._own_kind, ())]

    async def default(self) -> TargetId:
        await self._bridge.conversation()
        for target in self._bridge.targets.get(self._own_kind, ()):
            return target.id
        raise ActionError("target_not_found", f"bridge {self._bridge.name} has no open {self.kind}")

    async def resolve(self, target_id: TargetId) -> Target:
        conversation = await self._bridge.conversation()
        if not any(target.id == target_id for target in self._bridge.targets.get(self._own_kind, ())):
            raise ActionError(
                "target_not_found",
                f"bridge {self._bridge.name} has no {self.kind} {target_id!r}; see get_state",
            )
        return Target(conversation, {self._own_kind: target_id})

    async def settle(self, target: Target, *, timeout_s: float) -> bool:
        return (await self._ask(target, "settle", Settled, timeout_ms=round(timeout_s * 1000))).settled

    async def screenshot(self, target: Target) -> Artifact[bytes]:
        evidence = await self._ask(target, "screenshot", Evidence)
        try:
            image = base64.b64decode(evidence.data, validate=True)
        except ValueError:
            image = b""
        if not image.startswith(_PNG):
            raise ActionError(
                "capture_error", f"the screenshot of bridge {self._bridge.name} is no base64 PNG"
            )
        return Artifact(image, evidence.url)

    async def dom(self, target: Target) -> Artifact[str]:
        evidence = await self._ask(target, "dom", Evidence)
        return Artifact(evidence.data, evidence.url)

    async def _ask(self, target: Target, method: str, model: type[M], **params: int) -> M:
        who = f"bridge {self._bridge.name}"
        with trio.move_on_after(_CAPTURE_S + params.get("timeout_ms", 0) / 1000):
            response = await target.conversation.ask(Call(method, {"target": target.address, **params}))
            if response.error and response.error.code == METHOD_NOT_FOUND:
                raise ActionError("unsupported", f"{who} has no {method}")
            try:
                return validate(model, result_of(response))
            except Refused as error:
                raise ActionError("capture_error", f"{who} sent an invalid {method}: {error}") from None
        raise ActionError("timeout", f"{who} did not answer {method} in time")


class Offers:
    """One bridge's contributions. Raises `ConfigError` if an agent could not serve them."""

    def __init__(self, bridge: Bridge) -> None:
        kinds = bridge.description.target_kinds
        self.name = bridge.name
        self.actions = [_action(bridge, offer) for offer in bridge.description.actions]
        self.targets = [Kind(bridge, offer.kind) for offer in kinds]
        self.capture_providers = [
            kind for kind, offer in zip(self.targets, kinds, strict=True) if offer.capture
        ]


def run_call(
    action: str,
    params: Payload,
    target: Target | None,
    command_id: str,
    caller: str,
    streams: Streams | None = None,
) -> Call:
    request: Payload = {"action": action, "params": params, "target": target and target.address}
    request |= {"command_id": command_id, "caller": caller, **(streams.describe() if streams else {})}
    return Call("run", request, command_id, streams)


def _action(bridge: Bridge, offer: ActionOffer) -> Action:
    async def handler(ctx: ActionContext, params: Payload) -> Any:
        # An action with no kind of its own may hold any plugin's target, which means nothing to the bridge.
        target: Target | None = ctx.target if offer.target else None
        conversation = target.conversation if target else await bridge.conversation()
        streams = Streams(ctx) if offer.streams else None
        call = run_call(offer.name, params, target, ctx.command.id, ctx.command.caller, streams)
        try:
            return result_of(await conversation.ask(call, ctx.progress))
        except trio.Cancelled:
            if call.response and call.response.error and (so_far := call.response.error.ours().payload):
                ctx.keep(so_far)
            raise

    action = Action(
        name=bridge.prefix + offer.name,
        handler=handler,
        summary=offer.summary,
        params=offer.params_schema,
        result=offer.result_schema,
        read_only=offer.read_only,
        target=offer.target and bridge.prefix + offer.target,
        default_target=offer.default_target,
        timeout_s=offer.timeout_ms and offer.timeout_ms / 1000,
        metadata={**offer.metadata, "bridge": bridge.name},
    )
    if action.name in _EVERY_AGENTS:
        raise ConfigError(
            f"bridge {bridge.name} offers {action.name!r}, which every agent has already; "
            "rename the action, or give the bridge a prefix"
        )
    _check_schema(bridge, replace(action, result=None), "schema", offer.params_schema)
    _check_schema(bridge, action, "result_schema", offer.result_schema)
    return action


def _check_schema(bridge: Bridge, action: Action, key: str, schema: Payload | None) -> None:
    try:
        action.describe()
        if schema is not None:
            root = referencing.Resource.from_contents(schema, default_specification=DRAFT202012)
            _follow_references(root, referencing.Registry().resolver_with_root(root))
    except Unresolvable as error:
        why = f"refers to {error.ref!r}, which is not inside it"
    except Exception as error:  # jsonschema's own errors, and whatever an odd schema makes it raise.
        why = f"is not valid: {getattr(error, 'message', error)}"
    else:
        return
    raise ConfigError(f"bridge {bridge.name}: the {key} of {action.name} {shorten(why, 300)}")


def _follow_references(schema: referencing.Resource[Any], resolver: Any) -> None:
    """A reference that leads nowhere would otherwise show only when a command reaches it."""
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(schema.contents, dict) and keyword in schema.contents:
            resolver.lookup(schema.contents[keyword])
    for part in schema.subresources():
        _follow_references(part, resolver.in_subresource(part))
