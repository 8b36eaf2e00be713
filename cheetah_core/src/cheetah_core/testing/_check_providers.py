"""Conformance checks for targets, capture providers, parser engines and transports."""

import hashlib
import random
from collections.abc import Awaitable, Mapping
from typing import Any
from urllib.parse import urlsplit

import trio

from .._api.providers import Artifact, Connection, Definition, Endpoint, ParserEngine
from ..protocol import MAX_MESSAGE_BYTES, ActionError, Refused, TargetId, Unreachable, new_command_id
from ..support import Credential
from ._harness import Harness
from ._verdicts import contributions, expecting_success, require, require_error, require_json

_PATIENCE_S = 30
_PNG = b"\x89PNG\r\n\x1a\n"


async def check_targets(harness: Harness) -> None:
    """Check every target provider. Raises `AssertionError`.

    The default target stays the same and is reported. The state is JSON, each target in it has an ``id``
    of its own that resolves, and an unknown id of either type is ``target_not_found``.
    """
    for provider in contributions(harness, "targets"):
        kind = provider.kind
        with expecting_success(f"the provider of {kind}"), trio.fail_after(_PATIENCE_S):
            try:
                default = await provider.default()
            except ActionError:
                default = None  # Not every kind has one.
            else:
                require(await provider.default() == default, f"{kind}: default() changes from call to call")
            state = provider.state()
            require_json(state, f"{kind}: state()")
            ids = [target.get("id") for target in state]
            require(all(type(id_) in (int, str) for id_ in ids), f"{kind}: each target needs an id: {state}")
            require(len(set(ids)) == len(ids), f"{kind}: two targets share an id: {ids}")
            require(default is None or default in ids, f"{kind}: state() omits the default, {default!r}")
            for target_id in ids:
                require(await provider.resolve(target_id) is not None, f"{kind}: resolve() returned None")
            for unknown in (2**40, "no-such-target"):
                what = f"{kind}: resolve({unknown!r})"
                await require_error(provider.resolve(unknown), ActionError, what, "target_not_found")


async def check_capture_providers(harness: Harness, *, target: Mapping[str, TargetId] | None = None) -> None:
    """Capture ``target``, or else each kind's default one. Raises `AssertionError`.

    Settling answers True or False in time, a screenshot is a PNG and a DOM is text. Any of the three
    may be ``unsupported``, but not both artifacts.
    """
    for provider in contributions(harness, "capture_providers"):
        kind = provider.kind
        require(kind in harness._composition.targets, f"no plugin provides the {kind} targets to capture")
        targets = harness._composition.targets[kind]
        with expecting_success(f"capturing a {kind} target"), trio.fail_after(_PATIENCE_S):
            handle = await targets.resolve(
                target[kind] if target and kind in target else await targets.default()
            )
            with trio.move_on_after(5) as limit:
                settled = await _supported(provider.settle(handle, timeout_s=0.1), otherwise=False)
            require(not limit.cancelled_caught, f"{kind}: settle() ignores timeout_s")
            require(isinstance(settled, bool), f"{kind}: settle() returned {settled!r}, not True or False")
            missing = object()
            image = await _supported(provider.screenshot(handle), otherwise=missing)
            dom = await _supported(provider.dom(handle), otherwise=missing)
        require(image is not missing or dom is not missing, f"{kind}: nothing can be captured")
        require(
            image is missing or (_holds(image, bytes) and image.data.startswith(_PNG)),
            f"{kind}: screenshot() must return an Artifact of PNG bytes",
        )
        require(dom is missing or _holds(dom, str), f"{kind}: dom() must return an Artifact of text")


async def _supported(call: Awaitable[Any], *, otherwise: Any) -> Any:
    try:
        return await call
    except ActionError as error:
        if error.code != "unsupported":
            raise
        return otherwise


def _holds(artifact: Any, kind: type) -> bool:
    return isinstance(artifact, Artifact) and isinstance(artifact.data, kind)


async def check_parser_engines(harness: Harness, *, definition: bytes, html: str, data: Any) -> None:
    """Check every engine with a ``definition`` file that finds ``data`` in ``html``. Raises `AssertionError`.

    A compiled parser can be used again, answers in the result's shape even for a page that it does not
    fit, and a bad definition is an `ActionError`.
    """
    engine: ParserEngine
    for engine in contributions(harness, "parser_engines"):
        with expecting_success(f"engine {engine.name}"), trio.fail_after(_PATIENCE_S):
            read = engine.read_definition(definition)
            require(isinstance(read, Definition), f"{engine.name}: read_definition() returned {read!r}")
            require_json(read.body, f"{engine.name}: the definition's body")
            compiled = await engine.compile(read.body, {})
            for page in (html, "", "<p>\0<", html):
                result = await engine.parse(compiled, page, url=None, timeout_s=10)
                _check_result(engine.name, result)
                require(
                    page != html or (result["success"] and result["data"] == data),
                    f"{engine.name}: expected {data!r}, but the result is {result!r}",
                )
        await require_error(_read(engine, b"\xff\0{["), ActionError, f"{engine.name}: reading garbage")
        what = f"{engine.name}: compiling a bad definition"
        await require_error(engine.compile({"not": ["one"]}, {}), ActionError, what, "invalid_definition")


async def _read(engine: ParserEngine, source: bytes) -> Definition:
    return engine.read_definition(source)


def _check_result(name: str, result: dict[str, Any]) -> None:
    require_json(result, f"{name}: the result")
    require(
        isinstance(result.get("success"), bool) and {"data", "details"} <= result.keys(),
        f"{name}: a result needs success, data and details: {result!r}",
    )
    require(
        result["success"] or {"code", "message"} <= (result.get("error") or {}).keys(),
        f"{name}: a failed result needs an error with a code and a message: {result!r}",
    )


async def check_transports(harness: Harness, *, echo: Credential, offline: Credential) -> None:
    """Check the transport for the scheme of ``echo``. Raises `AssertionError`.

    ``echo`` is for the test's own server, which sends each frame back and keeps blobs. ``offline`` is for
    an address where nothing answers. Frames and blobs arrive whole and in order, a cancelled receive
    loses nothing, an unknown blob is `Refused`, and an absent server is `Unreachable`.
    """
    scheme = urlsplit(echo.url).scheme
    require(scheme in harness._composition.transports, f"no plugin in the harness reaches {scheme}://")
    transport = harness._composition.transports[scheme]
    with expecting_success(f"the {scheme} transport"), trio.fail_after(_PATIENCE_S):
        async with transport.open_endpoint(echo) as endpoint:
            for _ in range(2):  # An agent reconnects through the same endpoint.
                async with endpoint.connect() as connection:
                    await _check_frames(connection)
            await _check_blobs(endpoint)

        async def dial() -> None:
            async with transport.open_endpoint(offline) as endpoint, endpoint.connect():
                pass

        await require_error(dial(), Unreachable, "connecting to an absent server")


async def _check_frames(connection: Connection) -> None:
    with trio.move_on_after(0.01):
        await connection.receive()
    frames = [b"{}", '"é"\n{}'.encode(), b"1" * MAX_MESSAGE_BYTES, *(b"%d" % n for n in range(50))]

    async def send() -> None:
        for frame in frames:
            await connection.send(frame)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send)
        for number, frame in enumerate(frames):
            require(await connection.receive() == frame, f"frame {number} came back changed or out of order")


async def _check_blobs(endpoint: Endpoint) -> None:
    command_id, received = new_command_id(), bytearray()
    unread: list[bytes] = []

    async def read() -> bytes:
        return unread.pop(0) if unread else b""

    async def write(chunk: bytes) -> None:
        received.extend(chunk)

    for chunks in ([], [b"\0", random.Random(0).randbytes(2 * MAX_MESSAGE_BYTES), b"\r\n"]):
        unread[:], received[:], whole = chunks, b"", b"".join(chunks)
        blob = await endpoint.upload(command_id, read)
        require(
            (blob.sha256, blob.size) == (hashlib.sha256(whole).hexdigest(), len(whole)),
            f"upload() of {len(whole):,} bytes reported {blob!r}",
        )
        await endpoint.download(command_id, blob.sha256, write)
        require(received == whole, f"a blob of {len(whole):,} bytes came back changed")
    await require_error(endpoint.download(command_id, "0" * 64, write), Refused, "fetching an unknown blob")
