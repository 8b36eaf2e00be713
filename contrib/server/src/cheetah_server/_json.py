"""JSON of what the server has made, or checked before. `encode` refuses more, and takes several times as long."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter

_ANY: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="constants"))


def quick_json(value: Any) -> bytes:
    return _ANY.dump_json(value)
