"""The way to a page. A driver implements these; policy, waiting and the actions are written once, above them.

What a driver cannot do raises `ActionError` with the code ``unsupported``. Once a page is gone, every
call on it, those in flight too, raises `ActionError` with the reason. Unless that is a `NotSent`, the
call is taken to have perhaps reached the page.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from cheetah_core import ActionError

from .keys import Key

LoadStage = Literal["commit", "domcontentloaded", "load"]
Button = Literal["left", "middle", "right"]
Move = Callable[[float, float], Awaitable[None]]


class NotSent(ActionError):
    """The page was lost before the request left, so the request certainly had no effect."""


class DocumentGone(ActionError):
    """The document was replaced. ``ran`` is False only if the request certainly never reached it."""

    def __init__(self, *, ran: bool) -> None:
        super().__init__("page_changed", "the page was replaced during the action")
        self.ran = ran


class Document(Protocol):
    """Whatever document a page or one of its frames now shows."""

    async def call(self, request: dict[str, Any], then: dict[str, Any] | None = None) -> dict[str, Any]:
        """Give ``request`` to the script's ``handle``, once. The reply's strings are valid Unicode.

        Of its ``secrets``, a script that the page can overhear gets only those that were typed into that document.
        A driver may send ``then`` right behind it, to ``handleNext``. The reply's ``then``
        is an async function for that answer.
        """

    async def enter(self) -> "Document":
        """The content of the script's ``chosenFrame()``."""

    async def arrive(self) -> None:
        """If a navigation has begun here, wait until its document is parsed or it is given up."""

    async def find_listeners(self) -> None:
        """Tell the script which elements listen to the pointer's buttons, which it cannot see for itself."""

    def catch_chooser(self) -> AbstractAsyncContextManager[Callable[[], Awaitable[None]]]:
        """Meanwhile no file chooser shows. What it yields waits for one, and gives the script its input."""


class Input(Protocol):
    """Input that a page cannot tell from a person's. Points are CSS pixels in the top viewport."""

    pointer: tuple[float, float]  # Where it is. It starts outside the viewport.

    async def move(self, x: float, y: float) -> None: ...

    async def click(
        self, x: float, y: float, *, button: Button = "left", count: int = 1, modifiers: Sequence[str] = ()
    ) -> None:
        """Where the pointer is already. The events say that ``modifiers`` are held."""

    def hold_button(self, x: float, y: float) -> AbstractAsyncContextManager[Move]:
        """Yields a way to drag. An error puts back what was picked up."""

    def hold_keys(self, modifiers: Sequence[str]) -> AbstractContextManager[None]:
        """Have these keys down meanwhile."""

    async def press(self, key: Key) -> None: ...


@dataclass(frozen=True)
class Area:
    """Part of the top document, in CSS pixels from its corner."""

    x: float
    y: float
    width: float
    height: float
    on_screen: bool


@dataclass
class Request:
    """One hop of a request. No header and nothing that was sent is kept."""

    id: int
    method: str | None
    url: str
    type: str
    time_ms: int
    status: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Message:
    """A console message, or an error that nothing caught."""

    level: str
    text: str
    time_ms: int
    url: str | None = None
    line: int | None = None


class Journal(Protocol):
    """What a page has done lately, oldest first, as far as policy allows it to be seen.

    Each list comes with whether older entries have been dropped.
    """

    async def requests(self) -> tuple[list[Request], bool]: ...

    async def messages(self) -> tuple[list[Message], bool]: ...

    async def body(self, request: Request) -> str:
        """The response's text. Raises ``body_unavailable``."""


@dataclass(frozen=True)
class Downloaded:
    """A whole file in the driver's own folder, and the name that the site suggests."""

    url: str
    name: str
    file: Path


class Download(Protocol):
    """One expected file. Leaving its context stops the transfer and removes the driver's copy."""

    async def begun(self) -> None: ...

    async def finished(self, max_bytes: int | None) -> Downloaded:
        """Raises ``download_failed``, ``too_large``, or `PolicyDenied` for a hop that is not allowed."""


class Listener:
    """What a driver tells the runtime about a page. This one ignores it all; `Tab` does not."""

    accept_dialogs = False  # For a driver that must know the answer before a dialog opens.
    dialog_text: str | None = None  # What a prompt that is accepted gets, in place of its suggestion.

    @property
    def driven(self) -> bool:
        """Whether a command is at work on the page, or was a moment ago. If not, a person may be."""
        return False

    def on_change(self) -> None:
        """The address, title or window is new."""

    def on_document(self) -> None:
        """A new top document has been parsed."""

    def on_dialog(self, kind: str, message: str) -> bool:
        """A dialog is open. Returns whether to accept it."""
        return False

    def on_blocked(self, denial: ActionError) -> None:
        """Policy stopped a navigation."""

    def on_close(self, reason: ActionError) -> None:
        """The page is gone for good."""


class Page(Protocol):
    """One tab. `Tabs.adopt` makes it a target, and sets ``listener``."""

    listener: Listener
    url: str
    title: str
    window_id: int | None  # The browser's own number, which callers never see.
    traits: dict[str, Any]  # More keys for its entry in ``list_tabs``.
    deadline_s: float  # What a page action has beyond its waits, if its command sets no limit.

    @property
    def top(self) -> Document: ...

    @property
    def input(self) -> Input | None:
        """None has the page script make up the events."""

    @property
    def journal(self) -> Journal: ...

    @property
    def busy(self) -> bool:
        """Whether the driver knows of a load or request that may yet change the page."""

    async def ready(self) -> None:
        """Called before each command: undo what an abandoned one left behind, such as a hung script."""

    async def refresh(self) -> None:
        """Bring ``url`` and ``title`` up to date, without waiting on a page that may be hung."""

    async def navigate(self, url: str, until: LoadStage) -> int | None:
        """Returns the HTTP status, if there was a response."""

    async def travel(self, step: int, until: LoadStage) -> int | None:
        """As `navigate`, to the entry of its history that is ``step`` away. 0 reloads. Raises ``no_history``."""

    async def screenshot(self, area: Area | None = None) -> bytes:
        """A PNG, by default of the viewport."""

    async def focus(self) -> None: ...

    async def close(self) -> None: ...

    def download(self, url: str | None) -> AbstractAsyncContextManager[Download]:
        """Fetch ``url`` with the page's cookies or, given None, take the next file that the page starts."""


class Driver(Protocol):
    """Opens pages. It gives every page that it opens or finds to `Tabs.adopt`."""

    @property
    def status(self) -> dict[str, Any]:
        """More keys for the payload of ``list_tabs``."""

    async def ready(self) -> None:
        """Wait for a browser that is about to connect, or raise why there is none."""

    async def open_page(self, *, new_window: bool, active: bool, session: str | None = None) -> Page:
        """A blank page, already adopted. Pages of one ``session`` share their storage with each other alone."""

    async def close_session(self, session: str) -> None:
        """Close its pages, and erase its storage. Raises ``session_not_found``."""
