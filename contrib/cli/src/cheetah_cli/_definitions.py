"""Parser definitions from files, read by the engines that are installed here."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import trio

from cheetah_core import Definition, ParserEngine
from cheetah_core.cli import open_parser_engines
from cheetah_core.protocol import ActionError, ConfigError

from ._params import read_bytes


def read_definition(engines: Mapping[str, ParserEngine], path: str) -> tuple[ParserEngine, Definition]:
    """The first engine that accepts the file."""
    source, faults = read_bytes(path), []
    for engine in engines.values():
        try:
            return engine, engine.read_definition(source)
        except ActionError as error:
            faults.append(error.message)
    raise ConfigError(
        f"{path}: {'; '.join(faults) or 'no parser engine is installed; install cheetah-imprint-parser'}"
    )


async def load_definitions(paths: Sequence[str]) -> list[dict[str, Any]]:
    """Each file's ``engine``, ``parser_id``, ``version`` and ``definition``."""

    async def load() -> list[dict[str, Any]]:
        async with open_parser_engines() as engines:
            return [
                {
                    "engine": engine.name,
                    "parser_id": found.parser_id,
                    "version": found.version,
                    "definition": found.body,
                }
                for engine, found in (read_definition(engines, path) for path in paths)
            ]

    return await asyncio.to_thread(trio.run, load) if paths else []


async def parser_requests(arguments: Sequence[str]) -> list[dict[str, Any]]:
    """A file is sent inline. ``[ENGINE/]ID@VERSION`` names a definition in the server's registry."""
    named = [text for text in arguments if "@" in text and not Path(text).exists()]
    requests = await load_definitions([text for text in arguments if text not in named])
    for text in named:
        engine, _, name = text.rpartition("/")
        parser_id, _, version = name.rpartition("@")
        requests.append({"engine": engine or "imprint", "parser_id": parser_id, "version": version})
    return [{**request, "output_key": request["parser_id"], "required": True} for request in requests]
