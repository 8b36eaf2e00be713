"""From a definition's file, or its name in the registry, to a request for a parser."""

import os
from functools import lru_cache
from typing import Any

import anyio
from anyio.to_thread import run_sync

from cheetah_core.protocol import MAX_MESSAGE_BYTES, ActionError, ConfigError, Refused, decode, encode

from ._http import Server


async def read_definition(source: bytes, name: str) -> dict[str, Any]:
    """A definition file's ``engine``, ``parser_id``, ``version`` and ``definition``, as `add_parser` takes them.

    The first engine installed here that accepts it reads it. Raises `ConfigError`, which starts with ``name``.
    """
    try:
        return dict(decode(await run_sync(_read, source)))
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


@lru_cache(maxsize=16)
def _read(source: bytes) -> bytes:
    from cheetah_core.cli import open_parser_engines  # An agent's parts, which no other call needs.

    async def ask() -> bytes | list[str]:
        faults = []
        async with open_parser_engines() as engines:
            for engine in engines.values():
                try:
                    found = engine.read_definition(source)
                except ActionError as error:
                    faults.append(error.message)
                else:
                    identity = {"engine": engine.name, "parser_id": found.parser_id, "version": found.version}
                    return encode({**identity, "definition": found.body})
        return faults

    if isinstance(answer := anyio.run(ask, backend="trio"), bytes):
        return answer
    raise ConfigError("; ".join(answer) or "no parser engine is installed; install cheetah-imprint-parser")


async def parser_request(server: Server, source: str | os.PathLike[str]) -> dict[str, Any]:
    if isinstance(source, str) and "@" in source and not os.path.exists(source):
        found = await _registered(server, source)
    else:
        found = await read_definition(await run_sync(_content, source), os.fspath(source))
    return {**found, "output_key": found["parser_id"], "required": True}


def _content(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_MESSAGE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{os.fspath(path)}: {error.strerror}") from None
    if len(content) > MAX_MESSAGE_BYTES:
        raise ConfigError(f"{os.fspath(path)} is over the 1 MiB that a command holds")
    return content


async def _registered(server: Server, text: str) -> dict[str, Any]:
    engine, _, name = text.rpartition("/")
    parser_id, _, version = name.rpartition("@")
    wanted = {"parser_id": parser_id, "version": version}
    if engine:
        return {"engine": engine, **wanted}
    listed = (await server.request("GET", "/v1/parsers"))["parsers"]
    engines = [each["engine"] for each in listed if wanted.items() <= each.items()]
    if not engines:
        raise Refused(
            "parser_not_found",
            f"the registry has no parser {parser_id} at version {version}; add it with `cheetah parsers add`",
        )
    if len(engines) > 1:
        choices = " or ".join(f"{each}/{name}" for each in engines)
        raise ConfigError(f"more than one engine has a parser {name}; say {choices}")
    return {"engine": engines[0], **wanted}
