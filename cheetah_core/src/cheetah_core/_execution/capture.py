"""The capture stage: evidence of the state that an action left, taken under the action's lease.

Each artifact and parser succeeds or fails alone, and each one requested ends with a record.
"""

import base64
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

import trio

from .._api.blobs import Blobs
from .._api.providers import Artifact, CaptureProvider, ParserEngine
from ..protocol import (
    MAX_DEFINITION_BYTES,
    MAX_DEPTH,
    ActionError,
    Capture,
    Command,
    ParserRequest,
    decode,
    encode,
    root_cause,
)

DEFAULT_SETTLE_MS = 5000
DEFAULT_PARSE_MS = 3000
MAX_PARSER_OUTPUT_BYTES = 524_288
_CACHED_DEFINITIONS = 64

T = TypeVar("T")
log = logging.getLogger("cheetah.agent")


@runtime_checkable
class _Framing(Protocol):
    """What a capture provider may have besides."""

    async def screenshot_of(self, target: Any, selector: str | None) -> Artifact[bytes]: ...


class InertCaptureProvider:
    """Stands in wherever no plugin can capture."""

    kind = ""
    reason = "this agent has no capture provider for the command's target"

    async def settle(self, target: Any, *, timeout_s: float) -> bool:
        raise ActionError("unsupported", self.reason)

    async def screenshot(self, target: Any) -> Artifact[bytes]:
        raise ActionError("unsupported", self.reason)

    async def dom(self, target: Any) -> Artifact[str]:
        raise ActionError("unsupported", self.reason)


INERT = InertCaptureProvider()


class Parsers:
    """The agent's engines, and the registry's definitions that it has used lately, by digest."""

    def __init__(self, engines: Mapping[str, ParserEngine]) -> None:
        self._engines = engines
        self._definitions: dict[str, bytes] = {}

    async def compile(
        self, request: ParserRequest, command: Command, blobs: Blobs
    ) -> tuple[ParserEngine, Any]:
        if request.engine not in self._engines:
            raise ActionError("parser_not_found", f"this agent has no parser engine {request.engine!r}")
        definition = request.definition
        if definition is None:
            if request.output_key not in command.definitions:
                raise ActionError(
                    "parser_not_found",
                    f"the registry has no {request.engine} parser {request.parser_id} at version "
                    f"{request.version}; add it with `cheetah parsers add`",
                )
            definition = decode(await self._fetch(command.definitions[request.output_key], blobs))
        engine = self._engines[request.engine]
        return engine, await engine.compile(definition, request.options or {})

    async def _fetch(self, digest: str, blobs: Blobs) -> bytes:
        body = self._definitions.pop(digest, None)
        if body is None:
            received = bytearray()

            async def collect(chunk: bytes) -> None:
                received.extend(chunk)
                if len(received) > MAX_DEFINITION_BYTES:
                    raise ActionError("invalid_definition", "the registry's definition is too large")

            await blobs.download(digest, collect)
            body = bytes(received)
            if hashlib.sha256(body).hexdigest() != digest:
                raise ActionError("invalid_definition", "the registry's definition does not match its digest")
        self._definitions[digest] = body
        if len(self._definitions) > _CACHED_DEFINITIONS:
            del self._definitions[next(iter(self._definitions))]
        return body


class CaptureStage:
    """One command's capture, from preflight to the ``_capture`` object."""

    def __init__(self, command: Command, options: Capture) -> None:
        self.options = options
        self._provider: CaptureProvider = INERT
        self._is_unsupported = False
        self._command = command
        self._compiled: dict[str, tuple[ParserEngine, Any]] = {}
        self._parsed: dict[str, dict[str, Any]] = {}
        self._errors: list[dict[str, Any]] = []
        self._evidence: dict[str, Any] = {"settle_status": "skipped"}
        wanted = {"screenshot": options.wants_screenshot, "dom_content": options.dom_content}
        self._owed = [name for name, is_wanted in wanted.items() if is_wanted]
        self._output_bytes = 0

    async def preflight(self, provider: CaptureProvider, parsers: Parsers, blobs: Blobs) -> None:
        """Compile every parser. Raises if a required one could never succeed, so the action is spared."""
        self._provider = provider
        for request in self.options.parsers:
            if self._provider is INERT:
                if request.required:
                    self._is_unsupported = True
                    raise ActionError(
                        "required_parser_failed", f"parser {request.output_key!r}: {INERT.reason}"
                    )
                continue
            compiled = await self._attempt(parsers.compile, request, self._command, blobs)
            if not isinstance(compiled, ActionError):
                self._compiled[request.output_key] = compiled
                continue
            self._fail_parser(request, compiled, "preflight")
            if request.required:
                message = f"parser {request.output_key!r}: {compiled.message}"
                raise ActionError(compiled.code, message, details=compiled.details)

    async def run(self, target: Any, *, has_target: bool) -> None:
        self._is_unsupported = self._provider is INERT or not has_target
        if self._is_unsupported:
            return
        await self._settle(target)
        self._evidence["capture_timestamp_ms"] = time.time_ns() // 1_000_000
        if self.options.wants_screenshot:
            image = await self._attempt(self._screenshot, target)
            self._note("screenshot", image, lambda data: base64.b64encode(data).decode())
        if not (self.options.dom_content or self._compiled):
            return
        dom = await self._attempt(self._provider.dom, target)
        self._note("dom_content", dom, str)
        for request in self.options.parsers:
            if request.output_key not in self._compiled:
                continue
            result = dom if isinstance(dom, ActionError) else await self._attempt(self._parse, request, dom)
            if isinstance(result, ActionError):
                self._fail_parser(request, result, "parser")

    def finish(self, why_skipped: str) -> dict[str, Any]:
        """The ``_capture`` object, with a record for whatever was asked for and not reached."""
        missed = ActionError("skipped", why_skipped)
        if self._is_unsupported:
            missed = ActionError("unsupported", INERT.reason)
        for name in list(self._owed):
            self._note(name, missed, str)
        for request in self.options.parsers:
            if request.output_key not in self._parsed:
                self._fail_parser(request, missed, "parser")
        parsed = {request.output_key: self._parsed[request.output_key] for request in self.options.parsers}
        extras = {"parsers": parsed, "capture_errors": self._errors}
        return {**self._evidence, **{key: value for key, value in extras.items() if value}}

    def required_failure(self) -> ActionError | None:
        """After `finish`: the error that a required parser without a result gives the command."""
        for request in self.options.parsers:
            result = self._parsed[request.output_key]
            if request.required and not result["success"]:
                message = f"required parser {request.output_key!r} failed: {result['error']['message']}"
                return ActionError(
                    "required_parser_failed", message, details={"output_key": request.output_key}
                )
        return None

    async def _screenshot(self, target: Any) -> Artifact[bytes]:
        if not (self.options.screenshot_full_page or self.options.screenshot_selector):
            return await self._provider.screenshot(target)
        if not isinstance(self._provider, _Framing):
            raise ActionError("unsupported", "this kind of target has no full page or elements to picture")
        return await self._provider.screenshot_of(target, self.options.screenshot_selector)

    async def _settle(self, target: Any) -> None:
        delay_ms = self.options.settle_delay_ms
        delay_s = (DEFAULT_SETTLE_MS if delay_ms is None else delay_ms) / 1000
        if self.options.settle_strategy == "fixed_delay":
            await trio.sleep(delay_s)
            self._evidence["settle_status"] = "settled"
        elif self.options.settle_strategy == "wait_complete":
            settled = await self._attempt(lambda: self._provider.settle(target, timeout_s=delay_s))
            if isinstance(settled, ActionError):
                self._errors.append(_record(settled, "settle"))
            else:
                self._evidence["settle_status"] = "settled" if settled else "timeout"

    async def _parse(self, request: ParserRequest, dom: Artifact[str]) -> None:
        if dom.status and dom.status >= 400 and dom.status not in self.options.accept_status:
            raise ActionError(
                "http_error",
                f"the page came with HTTP {dom.status}; list that in accept_status to parse it",
                details={"status": dom.status},
            )
        engine, compiled = self._compiled[request.output_key]
        timeout_s = (request.timeout_ms or DEFAULT_PARSE_MS) / 1000
        result = await engine.parse(compiled, dom.data, url=dom.url, timeout_s=timeout_s)
        if not result["success"]:
            error = result["error"]
            failure = ActionError(error["code"], error["message"], details={"path": error.get("path", "")})
            self._fail_parser(request, failure, "parser", result)
            return
        size = len(encode(result["data"], max_depth=MAX_DEPTH - 10))
        if self._output_bytes + size > MAX_PARSER_OUTPUT_BYTES:
            raise ActionError(
                "output_too_large", f"the parsers' output together is over {MAX_PARSER_OUTPUT_BYTES:,} bytes"
            )
        self._output_bytes += size
        self._parsed[request.output_key] = {**_identity(request), **result}

    def _note(self, name: str, artifact: Artifact[T] | ActionError, as_text: Callable[[T], str]) -> None:
        if not isinstance(artifact, ActionError) and artifact.url is not None:
            self._evidence["url"] = artifact.url
        if name not in self._owed:
            return
        self._owed.remove(name)
        if isinstance(artifact, ActionError):
            self._errors.append(_record(artifact, name))
        else:
            self._evidence[name] = as_text(artifact.data)

    def _fail_parser(
        self, request: ParserRequest, error: ActionError, phase: str, result: dict[str, Any] | None = None
    ) -> None:
        fault = {"code": error.code, "message": error.message, "path": (error.details or {}).get("path", "")}
        result = result or {"success": False, "data": None, "details": {}, "error": fault}
        self._parsed[request.output_key] = {**_identity(request), **result}
        about = {**_identity(request), "output_key": request.output_key, "required": request.required}
        self._errors.append({**_record(error, phase), **about})

    async def _attempt(self, step: Callable[..., Awaitable[T]], *arguments: Any) -> T | ActionError:
        try:
            return await step(*arguments)
        except Exception as error:
            cause = root_cause(error)
            if isinstance(cause, ActionError):
                return cause
            log.exception("command %s: capture raised", self._command.id)
            return ActionError(
                "capture_error", f"a plugin raised {type(cause).__name__}; see the agent's log"
            )


def _identity(request: ParserRequest) -> dict[str, Any]:
    return {"engine": request.engine, "parser_id": request.parser_id, "version": request.version}


def _record(error: ActionError, phase: str) -> dict[str, Any]:
    details = {"details": dict(error.details)} if error.details else {}
    return {"code": error.code, "message": error.message, "phase": phase, **details}
