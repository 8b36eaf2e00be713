"""Page actions that enter text or press keys."""

from pydantic import Field

from cheetah_core import ActionContext, ActionError, Omittable, Payload

from .._interface.keys import key_for, parse_key
from .._tabs.tab import Tab
from .aiming import counted, following, send_key, typed_in_secret
from .params import DialogParams, ReachParams, ScopeParams
from .results import ElementResult
from .running import page_action

# Each key adds this to an action's default time limit.
_KEY_S = 0.1
_SECRET = "Whether it is masked in history and logs."


class TypeParams(ReachParams):
    text: str = Field(description="What to enter.", json_schema_extra={"x-secret-if": "secret"})
    clear: bool = Field(False, description="Replace the value, in place of appending to it.")
    keys: bool = Field(False, description="Press a key for each character, as masks and autocompletes need.")
    secret: bool = Field(False, description="Mask the text in history and logs, whatever the field.")

    @property
    def presses_named_keys(self) -> bool:
        return self.keys and any(character in self.text for character in "\r\n\t")


class Typed(ElementResult):
    typed: bool = Field(description="False if the page did not keep the text.")
    secret: bool = Field(description=_SECRET)
    truncated: Omittable[bool] = Field(None, description="True if the field's maxlength cut it short.")
    altered: Omittable[bool] = Field(None, description="True if the page changed it, as a mask does.")
    value: Omittable[str] = Field(None, description="If altered and not secret: the first 1,000 characters.")


class KeyParams(ScopeParams, DialogParams):
    key: str = Field(
        min_length=1,
        max_length=64,
        description="Such as Enter, a or Control+a.",
        json_schema_extra={"x-secret-if": "secret"},
    )
    secret: bool = Field(False, description="Mask the key in history and logs, whatever has the focus.")


class Pressed(ElementResult):
    pressed: bool = Field(description="True.")
    secret: bool = Field(description=_SECRET)


@page_action(
    "Add text to a field, or replace its value.", Typed, name="type", traits={"may_also": ["press_key"]}
)
async def type_text(ctx: ActionContext, params: TypeParams) -> Payload:
    tab: Tab = ctx.target
    secret = True  # Until the page has said otherwise.
    try:
        async with following(tab, params.frames) as afterwards:
            entry = params.pick("selector", "text", "clear", "secret")
            reply = await tab.change("begin_keys" if params.keys else "type", ticks=not params.keys, **entry)
            if params.keys:
                await _press_each(tab, params, erase=bool(reply.get("erase")))
        secret = params.secret or typed_in_secret(reply, afterwards)
    finally:
        if secret and tab.touched:
            tab.add_secret(params.text, by_keys=params.keys)
    reply |= afterwards
    payload: Payload = {"typed": not reply.get("refused"), "secret": secret, **counted(reply)}
    if isinstance(taken := reply.get("taken"), int) and taken < len(params.text):
        payload["truncated"] = True
        if secret:
            tab.add_secret(params.text[:taken])
    if reply.get("altered"):
        payload |= {"altered": True} if secret else {"altered": True, "value": reply.get("value")}
    if not payload["typed"]:
        why = f"the page did not keep the text in {params.selector!r}"
        raise ActionError("invalid_value", why, payload=payload)
    return payload


async def _press_each(tab: Tab, params: TypeParams, *, erase: bool) -> None:
    """The page is asked before each key, since the one before may have moved the focus anywhere."""
    text = params.text.replace("\r\n", "\n").replace("\r", "\n")
    tab.limit.deadline += _KEY_S * len(text)
    keys = [*([parse_key("Backspace")] if erase else []), *map(key_for, text)]
    # Outside a field a space works a button, which only a text that policy has judged as `press_key` may do.
    anywhere = ("Enter", "Tab", " ") if params.presses_named_keys else ()
    for number, key in enumerate(keys, -erase):
        focus = await tab.read("next_key", **params.pick())
        if not focus["holds"] or not (focus["editable"] or key.key in anywhere):
            why = f"the focus left the field after {max(number, 0)} of {len(text)} characters"
            raise ActionError("invalid_value", why)
        await send_key(tab, params.frames, key)


@page_action("Press a key, on an element or wherever the focus is.", Pressed)
async def press_key(ctx: ActionContext, params: KeyParams) -> Payload:
    tab: Tab = ctx.target
    key = parse_key(params.key)
    reply: Payload = {"focused": True}
    if params.selector:
        reply = await tab.change("focus", **params.pick("selector", "secret"), for_key=True)
    if not reply["focused"]:
        raise ActionError("element_not_interactable", f"{params.selector!r} cannot take the focus")
    # Real keys go wherever the focus is, which could be a frame that policy does not allow.
    focus = reply if "holds" in reply else await tab.read("holds_keys", **params.pick("secret"))
    if not focus["holds"]:
        raise ActionError("element_not_interactable", "the focus is in another frame; give frame or selector")
    async with following(tab, params.frames) as afterwards:
        await send_key(tab, params.frames, key)
    spells = len(key.key) == 1 and typed_in_secret(focus, afterwards)
    return {"pressed": True, "secret": params.secret or spells, **counted(reply)}


ACTIONS = [type_text, press_key]
