"""What plugins register beside actions. All methods run on trio and are cancelled with their command."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from ..protocol import Blob, Command, TargetId
from ..support import Credential

T = TypeVar("T")

# A source of bytes returns b"" at its end.
Read = Callable[[], Awaitable[bytes]]
Write = Callable[[bytes], Awaitable[object]]  # A sink of bytes.

# Gets a command and its checked params. It returns None to let the command pass, and refuses by
# returning a reason or raising `PolicyDenied`. Any other exception refuses too.
Guard = Callable[[Command, Any], str | Awaitable[str | None] | None]


@runtime_checkable
class TargetProvider(Protocol):
    """Owns one kind of target. `ActionError` from any method fails the command with that code."""

    @property
    def kind(self) -> str:
        """The key under a command's ``target``, such as ``tab_id``."""

    async def default(self) -> TargetId:
        """The target for actions declared with ``default_target``, made now if need be."""

    async def resolve(self, target_id: TargetId) -> Any:
        """The handle that becomes ``ctx.target``, or raise ``target_not_found``. Called under the lease."""

    def state(self) -> list[dict[str, Any]]:
        """One JSON object for each open target, with its ``id``. It answers from memory."""


@dataclass(frozen=True)
class Artifact(Generic[T]):
    """Captured evidence, and the address of the page that it shows."""

    data: T  # An image's bytes, or a page's text.
    url: str | None = None  # The page's, if it has one.
    status: int | None = None  # Of the HTTP response that gave the page.


@runtime_checkable
class CaptureProvider(Protocol):
    """Takes evidence from one kind of target, given the handle that its `TargetProvider` resolved.

    `ActionError` spoils only that artifact. Use the code ``unsupported`` for one that cannot exist.
    One that can picture an element, or given None the full page, also has ``screenshot_of(target, selector)``.
    """

    @property
    def kind(self) -> str:
        """The kind of target that it captures."""

    async def settle(self, target: Any, *, timeout_s: float) -> bool:
        """Wait until the target is quiet. False means that ``timeout_s`` ran out first."""

    async def screenshot(self, target: Any) -> Artifact[bytes]:
        """A PNG image."""

    async def dom(self, target: Any) -> Artifact[str]:
        """Serialized HTML."""


@dataclass(frozen=True)
class Definition:
    """A parser definition as read from a file."""

    parser_id: str  # Its name in the registry.
    version: str  # Its version there.
    body: dict[str, Any]  # What the engine's `compile` is given.


@runtime_checkable
class ParserEngine(Protocol):
    """Turns captured HTML into JSON."""

    @property
    def name(self) -> str:
        """What a parser request gives as its ``engine``."""

    def read_definition(self, source: bytes) -> Definition:
        """Read and check a definition file. Raises `ActionError` that names the fault."""

    async def compile(self, definition: dict[str, Any], options: dict[str, Any]) -> Any:
        """Prepare a parse before the action runs. Raises ``invalid_definition`` or ``invalid_options``."""

    async def parse(self, compiled: Any, html: str, *, url: str | None, timeout_s: float) -> dict[str, Any]:
        """Return ``success``, ``data``, ``details`` and, on failure, ``error``. It stops at ``timeout_s``."""


class Connection(Protocol):
    """An ordered stream of frames each way. One task sends, and one receives."""

    async def send(self, frame: bytes) -> None:
        """Raises `Unreachable` once the connection has broken."""

    async def receive(self) -> bytes:
        """The next frame. Raises `Unreachable` once the connection has broken."""


class Endpoint(Protocol):
    """One server as one agent sees it. Failures are `Unreachable`, or `Refused` if retrying is useless."""

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        """Dial the server. The agent calls it again after a break."""

    async def upload(self, command_id: str, read: Read) -> Blob:
        """Store a blob for one of this agent's commands. It is durable on return."""

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        """Fetch a blob that came with one of this agent's commands."""


@runtime_checkable
class Transport(Protocol):
    """Reaches servers whose address has one of its URL schemes."""

    @property
    def schemes(self) -> Sequence[str]:
        """Such as ``https``."""

    async def enroll(self, invitation: Credential, name: str) -> Credential:
        """Exchange the contents of a join string for the agent's own credential."""

    def open_endpoint(self, credential: Credential) -> AbstractAsyncContextManager[Endpoint]:
        """Entered once, for as long as the agent runs."""
