"""What an agent says of itself. Servers keep and show all of it, also keys that they do not know."""

import json
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ._model import ActionName
from ._wording import shorten

_GIST_CHARS = 140

_Key = Annotated[str, Field(max_length=64, pattern=r"^[A-Za-z0-9_]+$")]
# Not \w: with all of Unicode, a counted pattern takes megabytes in every process.
_Place = Annotated[str, Field(pattern=r"^(params|payload)\.[A-Za-z0-9_]{1,64}$")]
_Places = Annotated[list[_Place], Field(max_length=64)]
_open = with_config(ConfigDict(extra="allow", strict=True))


@with_config(ConfigDict(extra="ignore", strict=True))
class Traits(TypedDict, total=False):
    """What servers and tools need to know of an action, so that they need not know it by name."""

    covered_by: Annotated[
        list[ActionName],
        Field(max_length=8, description="Actions. A `deny` or an approval rule for one covers this one too."),
    ]
    exit_code: Annotated[_Key, Field(description="The payload's key for it. A job goes on only from a 0.")]
    gist: Annotated[
        list[_Key], Field(max_length=8, description="Params. The first that is given sums a command up.")
    ]
    may_also: Annotated[
        list[ActionName],
        Field(max_length=8, description="Actions whose effect it may turn out to have. See `withheld`."),
    ]
    output_as_progress: Annotated[bool, Field(description="Those who follow its progress get its output.")]
    partial: Annotated[_Key, Field(description="The payload's key that is true if some of the work failed.")]
    restarts: Annotated[
        bool, Field(description="The agent leaves once it is applied. A job waits until it is back.")
    ]
    file: Annotated[
        _Places, Field(description="Where a file's content or digest is, such as `payload.content`.")
    ]
    private: Annotated[_Places, Field(description="What only the caller may see, such as `payload.token`.")]
    secret_result: Annotated[
        bool, Field(description="Its result schema marks secrets, which history masks. The agent sets this.")
    ]


@_open
class Descriptor(TypedDict):
    """One action."""

    name: Annotated[ActionName, Field(description="What commands call it.")]
    summary: Annotated[str, Field(description="One line, for people and assistants.")]
    argument_check: NotRequired[Annotated[str, Field(description="`model`, `schema` or `none`.")]]
    schema: NotRequired[Annotated[Any, Field(description="The JSON Schema of its params.")]]
    result_schema: NotRequired[
        Annotated[
            Any, Field(description="The JSON Schema of its payload when it is applied, if it declares one.")
        ]
    ]
    metadata: Annotated[
        dict[str, Any],
        Field(description="`plugin`, `read_only`, `target`, `timeout_ms`, and its author's own."),
    ]
    traits: NotRequired[Annotated[Traits, Field(description="Protocol 1 has none.")]]
    by_target: NotRequired[
        Annotated[dict[str, "Descriptor"], Field(description="Its variants for other kinds of target.")]
    ]


@_open
class PluginInfo(TypedDict):
    """One plugin, with its `distribution` and `version`."""

    name: Annotated[str, Field(description="Its entry point's.")]


@_open
class Capabilities(TypedDict):
    """Beside these it lists the names of `targets`, `capture_providers`, `parser_engines` and `transports`."""

    plugins: Annotated[list[PluginInfo], Field(description="In the order that they were opened.")]


def gist(params: Mapping[str, Any] | None, traits: Traits) -> str:
    """What a command asked for, on one short line."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    params = params or {}
    for key in traits.get("gist", ()):
        if (value := params.get(key)) is not None:
            return shorten(
                shlex.join(map(text, value)) if isinstance(value, list) else text(value), _GIST_CHARS
            )
    return shorten(" ".join(f"{key}={text(value)}" for key, value in params.items()), _GIST_CHARS)
