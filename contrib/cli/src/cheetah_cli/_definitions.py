"""Parser definitions from files, and from the registry."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cheetah_sdk import read_definition

from ._connect import reader
from ._params import read_bytes


async def load_definition(path: str) -> dict[str, Any]:
    """From a file, or from stdin for ``-``."""
    return await read_definition(read_bytes(path), path)


async def parser_requests(arguments: Sequence[str], *, local: bool) -> list[dict[str, Any]]:
    """A file is sent inline. ``[ENGINE/]ID@VERSION`` names a definition in the server's registry."""
    named = [text for text in arguments if "@" in text and not Path(text).exists()]
    inline = [await load_definition(text) for text in arguments if text not in named]
    requests = [{**each, "output_key": each["parser_id"], "required": True} for each in inline]
    if named:
        async with reader(local) as client:
            requests += [await client.parser_request(text) for text in named]
    return requests
