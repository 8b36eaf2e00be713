"""Types for an agent's actions. `cheetah actions --python` generated this module, so do not edit it."""

# fmt: off
# ruff: noqa

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Literal, NotRequired, TYPE_CHECKING, TypedDict

from cheetah_sdk import typed as _typed


class AcquireLeaseResult(_typed.Result):
    ttl_ms: int
    """How long the lease lasts from now, unless renewed."""
    token: str
    """For the `lease` of commands, and to renew or release it."""
    fence: int
    """Greater than that of any earlier lease in this run of the agent."""


class BlurResult(_typed.Result):
    dialogs: list[Dialog] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    blurred: bool
    """True."""


class CaptureResult(_typed.Result):
    pass


class CheckPolicyResult(_typed.Result):
    allowed: bool
    """Whether the command would be let start."""
    code: str | None
    """The error's code, if it would not."""
    reason: str
    """For people."""


Capture = TypedDict('Capture', {
    'screenshot': 'NotRequired[bool]',
    'screenshot_full_page': 'NotRequired[bool]',
    'screenshot_selector': 'NotRequired[str | None]',
    'dom_content': 'NotRequired[bool]',
    'settle_strategy': "NotRequired[Literal['none', 'fixed_delay', 'wait_complete']]",
    'settle_delay_ms': 'NotRequired[int | None]',
    'on_failure': 'NotRequired[bool]',
    'parsers': 'NotRequired[Sequence[ParserRequest]]',
    'accept_status': 'NotRequired[Sequence[int]]',
})


class ClickResult(_typed.Result):
    dialogs: list[Dialog2] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int]
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    clicked: bool
    """True, also if what followed failed."""
    items: list[DownloadItem] | None
    """With download: the file."""
    dir: str | None
    """With download: the folder that it was saved in."""
    total: int | None
    """With download: 1."""
    succeeded: int | None
    """With download: 1 if it was saved."""
    failed: int | None
    """With download: 1 if it was not."""
    total_size: int | None
    """With download: its size in bytes."""
    partial: bool | None
    """With download: false."""


Position = TypedDict('Position', {
    'x': 'float',
    'y': 'float',
})


WaitFor = TypedDict('WaitFor', {
    'selector': 'str',
    'state': "NotRequired[Literal['visible', 'gone', 'changed']]",
    'timeout_ms': 'NotRequired[int]',
})


class CloseFlowResult(_typed.Result):
    flow_id: int
    """As requested."""
    closed: bool
    """Always true."""


class CloseSessionResult(_typed.Result):
    session: str
    """Its name."""
    closed_tab_ids: list[int]
    """The tabs that it had."""


class CloseTabResult(_typed.Result):
    dialogs: list[Dialog3] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tab_id: int
    """The id that it had."""
    closed: bool
    """True."""


class CreateFlowResult(_typed.Result):
    id: int
    """For the `flow_id` of a command's target."""
    name: str
    """As it was created."""
    status: Literal['active', 'closed']
    """A closed flow takes no commands."""
    created_at: int
    """In milliseconds since 1970."""
    worker: bool
    """As requested."""


class CreateTabResult(_typed.Result):
    tab_id: int
    """The tab's id."""
    window_id: int | None
    """Its window's. Null for a cooperative page."""
    dialogs: list[Dialog4] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    url: str
    """Where it is, after any redirects."""
    title: str
    """The page's title."""
    status: int | None
    """The HTTP status. Null if there was no response, or none is known."""


class CreateWorkerWindowResult(_typed.Result):
    tab_id: int
    """The tab's id."""
    window_id: int | None
    """Its window's. Null for a cooperative page."""
    dialogs: list[Dialog5] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    url: str
    """Where it is, after any redirects."""
    title: str
    """The page's title."""
    status: int | None
    """The HTTP status. Null if there was no response, or none is known."""


class DeleteFileResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    deleted: bool
    """Whether it is gone, which it is if the command was applied."""


class DeleteTreeResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    deleted: bool
    """Whether it is gone, which it is if the command was applied."""
    files: int
    """How many were removed, counting all that is not a folder."""
    folders: int
    """How many were removed."""


class DownloadFilesResult(_typed.Result):
    items: list[FetchedItem]
    """One for each file, in the order asked."""
    dir: str
    """The folder that they were saved in."""
    total: int
    """How many were asked for."""
    succeeded: int
    """How many were saved."""
    failed: int
    """How many were not."""
    total_size: int
    """Of those that were saved, in bytes."""
    partial: bool
    """Some were saved, and some were not."""


class DownloadFilesResult2(_typed.Result):
    items: list[DownloadItem2]
    """One for each file, in the order asked."""
    dir: str
    """The folder that they were saved in."""
    total: int
    """How many were asked for."""
    succeeded: int
    """How many were saved."""
    failed: int
    """How many were not."""
    total_size: int
    """Of those that were saved, in bytes."""
    partial: bool
    """Some were saved, and some were not."""


class DragResult(_typed.Result):
    dialogs: list[Dialog6] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    dragged: bool
    """True."""


Position2 = TypedDict('Position2', {
    'x': 'float',
    'y': 'float',
})


class ExecResult(_typed.Result):
    command: str
    """What was run, as a shell line, without the secrets of URLs."""
    stdout: str
    """Trimmed of surrounding white space. With stderr, the first 1 MiB."""
    stdout_bytes: int
    """How much the program wrote to stdout."""
    stdout_blob: Blob | None
    """All of stdout, if it is cut or lossy here."""
    stderr: str
    """Trimmed of surrounding white space. With stdout, the first 1 MiB."""
    stderr_bytes: int
    """How much the program wrote to stderr."""
    stderr_blob: Blob | None
    """All of stderr, if it is cut or lossy here."""
    truncated: bool
    """An output did not fit."""
    lossy: bool
    """Bytes that are not UTF-8 were replaced with U+FFFD."""
    exit_code: int | None
    """128 + N after signal N. Null if it is not known."""
    signal: str | None
    """The name of the signal that ended the program, if one did."""
    output_open: bool | None
    """True if its children still held its outputs 2 s after it exited."""


TerminalParams = TypedDict('TerminalParams', {
    'rows': 'NotRequired[int]',
    'columns': 'NotRequired[int]',
    'term': 'NotRequired[str]',
})


class FocusResult(_typed.Result):
    dialogs: list[Dialog7] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    focused: bool
    """Whether the element took it."""


class FocusTabResult(_typed.Result):
    tab_id: int
    """The tab's id."""
    window_id: int | None
    """Its window's. Null for a cooperative page."""
    dialogs: list[Dialog8] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    focused: bool
    """True."""


class ForwardResult(_typed.Result):
    to: str
    """As requested."""
    connections: int
    """How many the agent made."""
    failed: int
    """How many it could not or would not make."""
    bytes_sent: int
    """To the address, over all connections."""
    bytes_received: int
    """From the address, over all connections."""


class GetActionsResult(_typed.Result):
    actions: list[dict[str, Any]]
    """A descriptor for each action, in order of name."""


class GetAttributeResult(_typed.Result):
    dialogs: list[Dialog9] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    value: str | None
    """Null if the element has no such attribute."""


class GetCapabilitiesResult(_typed.Result):
    plugins: list[InstalledPlugin]
    """In the order that they were opened."""
    targets: list[str]
    """The kinds of target."""
    capture_providers: list[str]
    """The kinds of target that can be captured."""
    parser_engines: list[str]
    """What a parser request may give as its engine."""
    transports: list[str]
    """The URL schemes by which it can reach a server."""


class GetConsoleResult(_typed.Result):
    messages: list[ConsoleMessage]
    """Oldest first."""
    truncated: bool
    """Whether there were earlier ones."""


class GetDomResult(_typed.Result):
    dialogs: list[Dialog10] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    html: str
    """Open shadow roots appear as declarative templates."""
    url: str
    """The document's address."""


class GetElementInfoResult(_typed.Result):
    dialogs: list[Dialog11] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tag: str
    """Such as div."""
    id: str
    """Its id attribute, or empty."""
    class_: str
    """Its class attribute, or empty."""
    text: str
    """The first 200 characters of its textContent."""
    rect: Rect
    """Its box in the viewport."""
    visible: bool
    """Whether a person could see it, perhaps by scrolling."""


class GetPageInfoResult(_typed.Result):
    dialogs: list[Dialog12] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tab_id: int
    """The tab's id."""
    url: str
    """The document's address."""
    title: str
    """The document's title."""
    ready_state: str
    """loading, interactive or complete."""
    viewport: Size
    """The size of what is on screen."""
    scroll: Point
    """How far the page is scrolled."""


class GetPolicyResult(_typed.Result):
    allow: list[str]
    """Actions, globs or `plugin:NAME`."""
    deny: list[str]
    """The same forms. It wins over `allow`."""
    roots: list[str]
    """Folders in which file actions may read and write."""
    read_only_roots: list[str]
    """Folders in which they may only read."""
    origins: list[str]
    """The web origins that may be reached."""
    workdir: str
    """Where relative paths start."""


class GetRequestsResult(_typed.Result):
    requests: list[PageRequest]
    """Oldest first. Each hop of a redirect is one."""
    truncated: bool
    """Whether there were earlier ones."""
    body: str | None
    """With body_of: the whole text of the response."""


class GetSnapshotResult(_typed.Result):
    dialogs: list[Dialog13] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    snapshot: str
    """A line for each control and each run of text, indented by nesting."""
    truncated: bool
    """Whether there is more."""
    next_offset: int | None
    """If truncated: the offset of the rest."""
    url: str
    """The document's address."""
    title: str
    """The document's title."""


class GetStateResult(_typed.Result):
    targets: dict[str, list[dict[str, Any]]]
    """The open ones by kind, each with its `id`."""
    leases: list[HeldTarget]
    """The targets that are held."""
    running: list[RunningCommand]
    """The other commands that have not ended."""


class GetTextResult(_typed.Result):
    dialogs: list[Dialog14] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    text: str
    """The element's textContent, or the first 5,000 characters of visible text."""
    truncated: bool | None
    """Without a selector: whether the page has more."""


class GetValueResult(_typed.Result):
    dialogs: list[Dialog15] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    value: str | None
    """What it holds now. Null for a secret, or a box with no value."""
    checked: bool | None
    """Of a checkbox, a radio button or a switch."""
    mixed: bool | None
    """True for a checkbox that is partly checked."""
    values: list[str] | None
    """A select's chosen values, or the chosen files' names."""
    secret: bool | None
    """True for a password, a one-time code or a card number."""


class GoBackResult(_typed.Result):
    dialogs: list[Dialog16] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tab_id: int
    """The tab's id."""
    url: str
    """Where it is, after any redirects."""
    title: str
    """The page's title."""
    status: int | None
    """The HTTP status. Null if there was no response, or none is known."""


class GoForwardResult(_typed.Result):
    dialogs: list[Dialog17] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tab_id: int
    """The tab's id."""
    url: str
    """Where it is, after any redirects."""
    title: str
    """The page's title."""
    status: int | None
    """The HTTP status. Null if there was no response, or none is known."""


class HoverResult(_typed.Result):
    dialogs: list[Dialog18] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    hovered: bool
    """True."""


class ListDirResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    mode: str
    """The folder's, as octal text such as \"0755\"."""
    count: int
    """Of the entries on this page."""
    entries: list[Entry]
    """Sorted by name."""
    has_more: bool
    """Whether another page follows."""
    next_cursor: str | None
    """The `cursor` for that page."""
    skipped: list[str] | None
    """Folders that the glob could not look into."""


class ListFlowsResult(_typed.Result):
    flows: list[FlowSummary]
    """In order of id."""
    count: int
    """How many are listed."""
    active_count: int
    """How many of them are active."""


class ListTabsResult(_typed.Result):
    tabs: list[TabSummary]
    """In the order that they were opened."""
    count: int
    """How many there are."""
    extension: str | None
    """With that driver: connected, paused or offline."""


class MakeDirResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    created: bool
    """False if it was there, and then its mode stays."""


class MovePathResult(_typed.Result):
    path: str | None
    """Absolute, with the links that were followed resolved."""
    to: str | None
    """Where it is now."""
    atomic: bool | None
    """False if it had to be copied to another file system."""


class NavigateResult(_typed.Result):
    dialogs: list[Dialog19] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tab_id: int
    """The tab's id."""
    url: str
    """Where it is, after any redirects."""
    title: str
    """The page's title."""
    status: int | None
    """The HTTP status. Null if there was no response, or none is known."""


class PingResult(_typed.Result):
    timestamp: int
    """The agent's clock, in milliseconds since 1970."""


class PressKeyResult(_typed.Result):
    dialogs: list[Dialog20] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    pressed: bool
    """True."""
    secret: bool
    """Whether it is masked in history and logs."""


class QuerySelectorAllResult(_typed.Result):
    dialogs: list[Dialog21] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    count: int
    """Of all the matches."""
    elements: list[Element]
    """The first of them, up to the limit."""
    truncated: bool
    """Whether there are more."""


class ReadFileResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    content: str
    """The bytes that were read, in `encoding`."""
    encoding: Literal['utf-8', 'base64']
    """As requested."""
    size: int
    """How many bytes were read."""
    file_size: int
    """Of the whole file, in bytes."""
    sha256: str
    """Of the bytes that were read."""


class ReceiveFileResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    size: int | None
    """In bytes. With stream, of all the `files`."""
    sha256: str | None
    """If it is one file."""
    listing_sha256: str | None
    """If it is a folder: of what `sha256sum -z` prints for its files, in the order of their names."""
    files: int | None
    """With stream: how many both sides now hold."""
    moved_bytes: int | None
    """With stream: the content that travelled."""
    unchanged: int | None
    """With stream: the files that matched already."""
    changes: dict[str, list[str]] | None
    """With stream: names inside `path`, under `sent`, `created`, `updated`, `adjusted` or `deleted`."""
    failures: list[CopyFailure] | None
    """With stream: what was not copied."""
    in_place: bool | None
    """True if the old file was written over, since it could not be replaced in one step."""


class ReleaseLeaseResult(_typed.Result):
    released: bool
    """Always true."""


class ReloadResult(_typed.Result):
    dialogs: list[Dialog22] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    tab_id: int
    """The tab's id."""
    url: str
    """Where it is, after any redirects."""
    title: str
    """The page's title."""
    status: int | None
    """The HTTP status. Null if there was no response, or none is known."""


class RenewLeaseResult(_typed.Result):
    ttl_ms: int
    """How long the lease lasts from now, unless renewed."""


class RestartAgentResult(_typed.Result):
    restarting: bool
    """Always true."""


class ScrollResult(_typed.Result):
    dialogs: list[Dialog23] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    x: float
    """Where the page or pane now is."""
    y: float
    """The same, downwards."""
    moved: bool
    """False if nothing moved. Left out otherwise."""


class SelectOptionResult(_typed.Result):
    dialogs: list[Dialog24] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    values: list[str]
    """Of the options that were chosen."""


class SendFileResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    size: int | None
    """In bytes. With stream, of all the `files`."""
    sha256: str | None
    """If it is one file."""
    listing_sha256: str | None
    """If it is a folder: of what `sha256sum -z` prints for its files, in the order of their names."""
    files: int | None
    """With stream: how many both sides now hold."""
    moved_bytes: int | None
    """With stream: the content that travelled."""
    unchanged: int | None
    """With stream: the files that matched already."""
    changes: dict[str, list[str]] | None
    """With stream: names inside `path`, under `sent`, `created`, `updated`, `adjusted` or `deleted`."""
    failures: list[CopyFailure2] | None
    """With stream: what was not copied."""
    mode: str | None
    """Without stream: octal text such as \"0644\"."""


class SetCheckedResult(_typed.Result):
    dialogs: list[Dialog25] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    checked: bool
    """Its state now."""
    changed: bool
    """False if it was so already, and was left alone."""


class SetWorkerOverlayResult(_typed.Result):
    dialogs: list[Dialog26] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    visible: bool
    """As requested."""


class SetWorkerWindowResult(_typed.Result):
    tab_id: int
    """The tab's id."""
    window_id: int | None
    """Its window's. Null for a cooperative page."""


class StatPathResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    exists: bool
    """If it does not, the rest is left out."""
    type: Literal['file', 'directory', 'symlink', 'other'] | None
    """A link is not followed."""
    size: int | None
    """In bytes."""
    mode: str | None
    """As octal text such as \"0644\"."""
    owner: str | None
    """The user's name, or its number if it has none."""
    group: str | None
    """The group's name, or its number if it has none."""
    modified: str | None
    """An ISO 8601 time in UTC."""
    target: str | None
    """What a link holds."""
    sha256: str | None
    """A file's, if it was asked for."""


class TypeResult(_typed.Result):
    dialogs: list[Dialog27] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    typed: bool
    """False if the page did not keep the text."""
    secret: bool
    """Whether it is masked in history and logs."""
    truncated: bool | None
    """True if the field's maxlength cut it short."""
    altered: bool | None
    """True if the page changed it, as a mask does."""
    value: str | None
    """If altered and not secret: the first 1,000 characters."""


class UploadFilesResult(_typed.Result):
    dialogs: list[Dialog28] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    matches: int
    """How many elements matched. Left out if just one did."""
    files: list[UploadedFile]
    """In the order given."""


class WaitForElementResult(_typed.Result):
    dialogs: list[Dialog29] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    found: bool
    """False if the wait was for it to be gone."""
    state: str
    """The state that it reached."""


class WaitSettledResult(_typed.Result):
    dialogs: list[Dialog30] | None
    """The dialogs that opened, and were answered."""
    opened_tab_ids: list[int] | None
    """The tabs that the page opened."""
    blocked: list[str] | None
    """Why policy stopped each navigation that it did."""
    settled: bool
    """False if the time ran out first."""


class WriteFileResult(_typed.Result):
    path: str
    """Absolute, with the links that were followed resolved."""
    size: int
    """Of the whole file afterwards, in bytes."""
    sha256: str | None
    """Of the content, unless it was appended."""
    in_place: bool | None
    """True if the old file was written over, since it could not be replaced in one step."""


class Dialog(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


ParserRequest = TypedDict('ParserRequest', {
    'engine': 'str',
    'parser_id': 'str',
    'version': 'str',
    'output_key': 'str',
    'required': 'NotRequired[bool]',
    'timeout_ms': 'NotRequired[int | None]',
    'options': 'NotRequired[Mapping[str, Any] | None]',
    'definition': 'NotRequired[Mapping[str, Any] | None]',
})


class Dialog2(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class DownloadItem(_typed.Fields):
    url: str
    """Without any user name or password."""
    path: str | None
    """Where the file was saved. Null if it was not."""
    size: int
    """In bytes. 0 if it was not saved."""
    success: bool
    """Whether it was saved."""
    sha256: str | None
    """Of the saved file."""
    final_url: str | None
    """Where the redirects led, if it was saved."""
    in_place: bool | None
    """True if an older file was written over."""
    error: str | None
    """Why it was not saved, for people."""
    error_code: str | None
    """The same, for programs."""
    http_status: int | None
    """With the code `http_error`."""


class Dialog3(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog4(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog5(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class FetchedItem(_typed.Fields):
    url: str
    """Without any user name or password."""
    path: str | None
    """Where the file was saved. Null if it was not."""
    size: int
    """In bytes. 0 if it was not saved."""
    success: bool
    """Whether it was saved."""
    sha256: str | None
    """Of the saved file."""
    final_url: str | None
    """Where the redirects led, if it was saved."""
    in_place: bool | None
    """True if an older file was written over."""
    error: str | None
    """Why it was not saved, for people."""
    error_code: str | None
    """The same, for programs."""
    http_status: int | None
    """With the code `http_error`."""
    content_type: str | None
    """The server's, if it was saved."""
    content_encoding: str | None
    """The server's label, if the file was saved as it was sent."""


class DownloadItem2(_typed.Fields):
    url: str
    """Without any user name or password."""
    path: str | None
    """Where the file was saved. Null if it was not."""
    size: int
    """In bytes. 0 if it was not saved."""
    success: bool
    """Whether it was saved."""
    sha256: str | None
    """Of the saved file."""
    final_url: str | None
    """Where the redirects led, if it was saved."""
    in_place: bool | None
    """True if an older file was written over."""
    error: str | None
    """Why it was not saved, for people."""
    error_code: str | None
    """The same, for programs."""
    http_status: int | None
    """With the code `http_error`."""


class Dialog6(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Blob(_typed.Fields):
    sha256: str
    """In hexadecimal."""
    size: int
    """In bytes."""


class Dialog7(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog8(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog9(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class InstalledPlugin(_typed.Fields):
    name: str
    """Its entry point's."""
    distribution: str | None
    """The package that it came in."""
    version: str | None
    """That package's."""


class ConsoleMessage(_typed.Fields):
    level: str
    """debug, log, info, warning, error, or uncaught for an error that nothing caught."""
    text: str
    """Its first 2,000 characters."""
    time_ms: int
    """Since the Unix epoch."""
    url: str | None
    """Of the script that it came from."""
    line: int | None
    """In that script, from 1."""


class Dialog10(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog11(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Rect(_typed.Fields):
    x: float
    """CSS pixels from the left."""
    y: float
    """CSS pixels from the top."""
    width: float
    """In CSS pixels."""
    height: float
    """In CSS pixels."""


class Dialog12(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Size(_typed.Fields):
    width: float
    """In CSS pixels."""
    height: float
    """In CSS pixels."""


class Point(_typed.Fields):
    x: float
    """CSS pixels from the left."""
    y: float
    """CSS pixels from the top."""


class PageRequest(_typed.Fields):
    id: int
    """For body_of."""
    method: str | None
    """Such as GET. Null in a cooperative page."""
    url: str
    """With its passwords and tokens masked."""
    status: int | None
    """The HTTP status. Null while there is no response."""
    type: str
    """Such as document, script, image, fetch or xhr."""
    time_ms: int
    """When it began, since the Unix epoch."""
    error: str | None
    """Why it failed, in the browser's words."""


class Dialog13(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class HeldTarget(_typed.Fields):
    target: dict[str, int | str]
    """Its kind and id."""
    holder: str
    """A command's id, or `lease N` with a held lease's fence."""
    waiting: int
    """How many commands wait for it."""


class RunningCommand(_typed.Fields):
    id: str
    """The command's."""
    action: str
    """Its action's name."""
    started: bool
    """Whether its handler has begun."""


class Dialog14(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog15(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog16(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog17(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog18(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Entry(_typed.Fields):
    name: str
    """Within the folder. With a glob, a path from there."""
    type: Literal['file', 'directory', 'symlink', 'other']
    """A link is not followed."""
    size: int
    """In bytes."""
    modified: str
    """An ISO 8601 time in UTC, or empty if it cannot be read."""


class FlowSummary(_typed.Fields):
    id: int
    """For the `flow_id` of a command's target."""
    name: str
    """As it was created."""
    status: Literal['active', 'closed']
    """A closed flow takes no commands."""
    created_at: int
    """In milliseconds since 1970."""


class TabSummary(_typed.Fields):
    id: int
    """For a command's target.tab_id."""
    url: str | None
    """Null if policy does not allow the page."""
    title: str | None
    """Null if policy does not allow the page."""
    window_id: int | None
    """Null for a cooperative page."""
    worker: bool
    """Whether commands with no target use it."""
    session: str | None
    """The session that it is in."""
    driver: str | None
    """extension or page. Left out for the launched browser."""
    shared: bool | None
    """With the extension: whether a person shared it."""
    label: str | None
    """What a cooperative page's site calls its visitor."""


class Dialog19(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog20(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog21(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Element(_typed.Fields):
    tag: str
    """Such as div."""
    id: str
    """Its id attribute, or empty."""
    class_: str
    """Its class attribute, or empty."""
    text: str
    """The first 200 characters of its textContent."""
    rect: Rect2
    """Its box in the viewport."""
    visible: bool
    """Whether a person could see it, perhaps by scrolling."""


class CopyFailure(_typed.Fields):
    name: str
    """Inside `path`."""
    code: str
    """Stable, for programs."""
    message: str
    """For people."""


class Dialog22(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog23(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog24(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class CopyFailure2(_typed.Fields):
    name: str
    """Inside `path`."""
    code: str
    """Stable, for programs."""
    message: str
    """For people."""


class Dialog25(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog26(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog27(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog28(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class UploadedFile(_typed.Fields):
    name: str
    """As the page sees it."""
    size: int
    """In bytes."""
    type: str
    """Its media type, going by its name. Empty if that tells none."""


class Dialog29(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Dialog30(_typed.Fields):
    type: str
    """alert, confirm, prompt or beforeunload."""
    message: str | None
    """Null if policy does not allow the page."""
    accepted: bool
    """Or else it was dismissed."""


class Rect2(_typed.Fields):
    x: float
    """CSS pixels from the left."""
    y: float
    """CSS pixels from the top."""
    width: float
    """In CSS pixels."""
    height: float
    """In CSS pixels."""


class _Anywhere:
    """The actions that are the same on a tab and off one."""

    if TYPE_CHECKING:

        def acquire_lease(self, *, ttl_ms: int = ...) -> AcquireLeaseResult:
            """Hold the command's target until released, for the commands that carry the token.

            :param ttl_ms: How long it lasts unless renewed. Default: 30000.
            """
            ...

        def blur(
            self,
            selector: str | None = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> BlurResult:
            """Take the focus from an element, or from whichever has it.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def capture(self) -> CaptureResult:
            """Do nothing but hold the target while the capture options are carried out."""
            ...

        def check_policy(
            self,
            action: str,
            *,
            params: Mapping[str, Any] = ...,
            target: Mapping[str, int | str] | None = ...,
            capture: Capture | None = ...,
            also: list[str] = ...,
        ) -> CheckPolicyResult:
            """Say whether a command would pass this agent's checks, without running it.

            :param action: The command's action.
            :param params: Its params. Default: {}.
            :param target: One kind of target and its id.
            :param capture: The evidence that it would take.
            :param also: Further actions whose effect it has. Default: [].
            """
            ...

        def click(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            filename: str | None = ...,
            suggested_dir: str | None = ...,
            max_bytes: int | None = ...,
            overwrite: bool = ...,
            button: Literal['left', 'middle', 'right'] = ...,
            count: int = ...,
            modifiers: Sequence[Literal['Alt', 'Control', 'Meta', 'Shift']] = ...,
            position: Position | None = ...,
            download: bool = ...,
            wait_for: WaitFor | None = ...,
        ) -> ClickResult:
            """Click an element once it is visible, still and not covered.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param filename: For one file. Only its last component is used.
            :param suggested_dir: Default: downloads, in the agent's workdir.
            :param max_bytes: The limit for each file.
            :param overwrite: Replace a file that filename or the URL names. Default: False.
            :param button: Which button. Default: 'left'.
            :param count: 2 for a double click. Default: 1.
            :param modifiers: Keys to hold. Default: [].
            :param position: Where on the element. Default: a free point.
            :param download: Wait for the file that the click starts, and save it. Default: False.
            :param wait_for: What the click must bring about.
            """
            ...

        def close_session(self, session: str) -> CloseSessionResult:
            """Close a session's tabs, and erase its cookies and storage.

            :param session: As given to create_tab.
            """
            ...

        def close_tab(self) -> CloseTabResult:
            """Close the command's tab."""
            ...

        def create_tab(
            self,
            url: str = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
            active: bool = ...,
            session: str | None = ...,
        ) -> CreateTabResult:
            """Open a tab, and hold it for capture.

            :param url: An http or https URL, or about:blank. Default: 'about:blank'.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            :param active: Put the tab in front. Default: True.
            :param session: Tabs of one name share cookies and storage with each other alone.
            """
            ...

        def create_worker_window(
            self,
            url: str = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> CreateWorkerWindowResult:
            """Open a window whose tab becomes the worker tab.

            :param url: An http or https URL, or about:blank. Default: 'about:blank'.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        def drag(
            self,
            selector: str,
            to: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            position: Position2 | None = ...,
            to_position: Position2 | None = ...,
        ) -> DragResult:
            """Drag an element onto another.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param to: The element to drop it on, in the same frame.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param position: Where to take hold. Default: a free point.
            :param to_position: Where to let go, which may be beyond `to`.
            """
            ...

        def focus(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> FocusResult:
            """Give an element the focus.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def focus_tab(self) -> FocusTabResult:
            """Bring the command's tab to the front."""
            ...

        def forward(self, to: str) -> ForwardResult:
            """Carry TCP connections to an address, for `cheetah forward`.

            :param to: HOST:PORT, as the agent sees it.
            """
            ...

        def get_actions(self) -> GetActionsResult:
            """List the agent's actions with their schemas."""
            ...

        def get_attribute(
            self,
            selector: str,
            attribute: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetAttributeResult:
            """Read one attribute of an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param attribute: Its name.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def get_capabilities(self) -> GetCapabilitiesResult:
            """List the agent's plugins, target kinds, providers and engines."""
            ...

        def get_console(
            self,
            *,
            limit: int = ...,
            levels: Sequence[Literal['debug', 'log', 'info', 'warning', 'error', 'uncaught']] | None = ...,
        ) -> GetConsoleResult:
            """Read the tab's recent console messages and uncaught errors.

            :param limit: How many of the latest to give. Default: 100.
            :param levels: Only messages of these levels.
            """
            ...

        def get_dom(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetDomResult:
            """Read the HTML of the page or of an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def get_element_info(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetElementInfoResult:
            """Describe an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def get_page_info(self, *, frame: str | list[str] | None = ...) -> GetPageInfoResult:
            """Read the page's address, title, viewport and scroll position.

            :param frame: The selector of an iframe, or a list for frames inside frames.
            """
            ...

        def get_policy(self) -> GetPolicyResult:
            """Show the agent's local policy."""
            ...

        def get_requests(
            self,
            url: str | None = ...,
            *,
            limit: int = ...,
            type: str | None = ...,
            body_of: int | None = ...,
        ) -> GetRequestsResult:
            """List the tab's recent requests, or read one's response.

            :param url: Only those whose URL holds this text.
            :param limit: How many of the latest to give. Default: 100.
            :param type: Only those of a type, such as fetch, xhr or document.
            :param body_of: A request's id. Gives just that one, and its response's text.
            """
            ...

        def get_snapshot(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            max_chars: int = ...,
            offset: int = ...,
        ) -> GetSnapshotResult:
            """Outline the page, with references such as @e3 that work as selectors.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            :param max_chars: The most to return at once. Default: 20000.
            :param offset: The next_offset of a truncated snapshot, for the rest. Default: 0.
            """
            ...

        def get_state(self) -> GetStateResult:
            """List the agent's targets, leases and running commands."""
            ...

        def get_text(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetTextResult:
            """Read an element's text, or the start of the page's visible text.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def get_value(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetValueResult:
            """Read what a field holds now, unless that is secret.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        def go_back(
            self,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> GoBackResult:
            """Go back one page in the tab's history.

            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        def go_forward(
            self,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> GoForwardResult:
            """Go forward one page in the tab's history.

            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        def hover(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> HoverResult:
            """Move the pointer over an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            """
            ...

        def list_tabs(self) -> ListTabsResult:
            """List the open tabs."""
            ...

        def navigate(
            self,
            url: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> NavigateResult:
            """Load a URL in a tab.

            :param url: An http or https URL, or about:blank.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        def ping(self) -> PingResult:
            """Check that the agent answers, and read its clock."""
            ...

        def press_key(
            self,
            key: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            selector: str | None = ...,
            secret: bool = ...,
        ) -> PressKeyResult:
            """Press a key, on an element or wherever the focus is.

            :param key: Such as Enter, a or Control+a.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param secret: Mask the key in history and logs, whatever has the focus. Default: False.
            """
            ...

        def query_selector_all(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int = ...,
            limit: int = ...,
        ) -> QuerySelectorAllResult:
            """Count and describe the elements that match a selector.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for a first match. Default: 0.
            :param limit: How many matches to describe. All are counted. Default: 100.
            """
            ...

        def release_lease(self, token: str) -> ReleaseLeaseResult:
            """End a held lease once the commands under it finish.

            :param token: From acquire_lease.
            """
            ...

        def reload(
            self,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> ReloadResult:
            """Load the tab's page again.

            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        def renew_lease(self, token: str, *, ttl_ms: int = ...) -> RenewLeaseResult:
            """Give a held lease a new time to live.

            :param token: From acquire_lease.
            :param ttl_ms: How long it lasts unless renewed. Default: 30000.
            """
            ...

        def restart_agent(self) -> RestartAgentResult:
            """Check that the agent would start again, drain it, and exit for the service manager to
            restart it.
            """
            ...

        def scroll(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            x: float | None = ...,
            y: float | None = ...,
            absolute: bool = ...,
            into_view: bool = ...,
        ) -> ScrollResult:
            """Scroll the page, its main pane or an element's content, or bring an element into view.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            :param x: CSS pixels to the right.
            :param y: CSS pixels down.
            :param absolute: Scroll to the position, in place of by it. Default: False.
            :param into_view: Bring the element to the middle, in place of scrolling it. Default: False.
            """
            ...

        def select_option(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            value: str | list[str] | None = ...,
            label: str | list[str] | None = ...,
            index: int | Sequence[int] | None = ...,
        ) -> SelectOptionResult:
            """Choose options of a select by value, label or index.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param value: The option's value, or several.
            :param label: Or its text.
            :param index: Or its place, from 0.
            """
            ...

        def set_checked(
            self,
            selector: str,
            checked: bool,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> SetCheckedResult:
            """Tick or clear a checkbox, a radio button or a switch.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param checked: The state to put it in.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            """
            ...

        def set_worker_overlay(self, *, visible: bool = ..., text: str = ...) -> SetWorkerOverlayResult:
            """Show or hide a banner that says the worker window is automated.

            :param visible: False takes it down. Default: True.
            :param text: What it says. Default: 'This window is automated by Cheetah'.
            """
            ...

        def set_worker_window(self, *, window_id: int | None = ...) -> SetWorkerWindowResult:
            """Make an open window the worker window.

            :param window_id: Default: the window of the command's tab.
            """
            ...

        def type(
            self,
            selector: str,
            text: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            clear: bool = ...,
            keys: bool = ...,
            secret: bool = ...,
        ) -> TypeResult:
            """Add text to a field, or replace its value.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param text: What to enter.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param clear: Replace the value, in place of appending to it. Default: False.
            :param keys: Press a key for each character, as masks and autocompletes need. Default:
                False.
            :param secret: Mask the text in history and logs, whatever the field. Default: False.
            """
            ...

        def upload_files(
            self,
            selector: str,
            paths: list[str],
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> UploadFilesResult:
            """Give files from the agent's roots to a file input, or to a button that opens the file
            chooser.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param paths: Files in the agent's roots.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            """
            ...

        def wait_for_element(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int = ...,
            state: Literal['attached', 'visible', 'gone'] = ...,
        ) -> WaitForElementResult:
            """Wait until an element is there, visible or gone.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for that. Default: 5000.
            :param state: gone: no match is visible. Default: 'attached'.
            """
            ...

        def wait_settled(self, *, timeout_ms: int = ..., quiet_ms: int = ...) -> WaitSettledResult:
            """Wait until the page has loaded and stopped changing.

            :param timeout_ms: How long to wait. Default: 5000.
            :param quiet_ms: How long the content must stay the same. Default: 100.
            """
            ...


class Tab(_Anywhere, _typed.TabBase):
    """A tab that is held, with its actions."""

    if TYPE_CHECKING:

        def download_files(
            self,
            url: str | None = ...,
            *,
            urls: list[str] | None = ...,
            filenames: Sequence[str | None] | None = ...,
            sha256: str | Sequence[str | None] | None = ...,
            filename: str | None = ...,
            suggested_dir: str | None = ...,
            max_bytes: int | None = ...,
            overwrite: bool = ...,
        ) -> DownloadFilesResult2:
            """Download URLs with a tab's cookies.

            :param url: An http or https URL. Give this or urls.
            :param urls: Several, in place of url.
            :param filenames: One for each URL, or null.
            :param sha256: One for each URL, or null.
            :param filename: For one file. Only its last component is used.
            :param suggested_dir: Default: downloads, in the agent's workdir.
            :param max_bytes: The limit for each file.
            :param overwrite: Replace a file that filename or the URL names. Default: False.
            """
            ...


class Actions(_Anywhere, _typed.ActionsBase):
    """What `Client.on` gives: a method for each action."""

    _tab_type = Tab

    if TYPE_CHECKING:

        def close_flow(self, flow_id: int) -> CloseFlowResult:
            """Close a flow, stopping the command that holds it.

            :param flow_id: The flow to close.
            """
            ...

        def create_flow(self, *, name: str | None = ..., worker: bool = ...) -> CreateFlowResult:
            """Create a flow.

            :param name: Default: flow-N.
            :param worker: A mark for callers, which changes nothing in the flow. Default: False.
            """
            ...

        def delete_file(self, path: str) -> DeleteFileResult:
            """Delete one file, link or empty folder.

            :param path: Absolute, or relative to the agent's workdir.
            """
            ...

        def delete_tree(self, path: str) -> DeleteTreeResult:
            """Delete a folder and all that is in it.

            :param path: Absolute, or relative to the agent's workdir.
            """
            ...

        def download_files(
            self,
            url: str | None = ...,
            *,
            urls: list[str] | None = ...,
            filenames: Sequence[str | None] | None = ...,
            sha256: str | Sequence[str | None] | None = ...,
            filename: str | None = ...,
            suggested_dir: str | None = ...,
            max_bytes: int | None = ...,
            overwrite: bool = ...,
            headers: Mapping[str, str] | None = ...,
        ) -> DownloadFilesResult:
            """Download URLs into a folder on the machine.

            :param url: An http or https URL. Give this or urls.
            :param urls: Several, in place of url.
            :param filenames: One for each URL, or null.
            :param sha256: One for each URL, or null.
            :param filename: For one file. Only its last component is used.
            :param suggested_dir: Default: downloads, in the agent's workdir.
            :param max_bytes: The limit for each file.
            :param overwrite: Replace a file that filename or the URL names. Default: False.
            :param headers: Sent to the URLs' own origin only.
            """
            ...

        def exec(
            self,
            *,
            command: str | None = ...,
            argv: list[str] | None = ...,
            cwd: str | None = ...,
            env: Mapping[str, str] | None = ...,
            stdin: str | None = ...,
            stdin_encoding: Literal['utf-8', 'base64'] = ...,
            terminal: TerminalParams | None = ...,
            timeout_ms: float | None = ...,
        ) -> ExecResult:
            """Run a program or a shell line, and return its output and exit code.

            :param command: A line for /bin/sh. Give this or argv.
            :param argv: A program and its arguments, run with no shell.
            :param cwd: Default: the agent's workdir.
            :param env: Added to the agent's environment.
            :param stdin: The program's input, ahead of any stream.
            :param stdin_encoding: How stdin is written. Default: 'utf-8'.
            :param terminal: Run it on a terminal, which is all stdout.
            :param timeout_ms: Null for no limit. Default: 30000.
            """
            ...

        def list_dir(
            self,
            path: str,
            *,
            glob: str | None = ...,
            limit: int = ...,
            cursor: str | None = ...,
        ) -> ListDirResult:
            """List a folder, or what matches a glob in it, sorted by name.

            :param path: Absolute, or relative to the agent's workdir.
            :param glob: Only what matches, relative to path, as in **/*.log.
            :param limit: The most entries on one page. Default: 1000.
            :param cursor: The next_cursor of the page before.
            """
            ...

        def list_flows(self) -> ListFlowsResult:
            """List the active flows and the latest closed ones."""
            ...

        def make_dir(self, path: str, *, mode: str | int | None = ...) -> MakeDirResult:
            """Make a folder and its parents, unless it is there.

            :param path: Absolute, or relative to the agent's workdir.
            :param mode: Permission bits, as octal text such as \"0644\".
            """
            ...

        def move_path(self, path: str, to: str, *, overwrite: bool = ...) -> MovePathResult:
            """Move or rename a file, link or folder.

            :param path: Absolute, or relative to the agent's workdir.
            :param to: Its whole new path. Missing folders are made.
            :param overwrite: Replace a file, link or empty folder that is there. Default: False.
            """
            ...

        def read_file(
            self,
            path: str,
            *,
            encoding: Literal['utf-8', 'base64'] = ...,
            offset: int = ...,
            length: int | None = ...,
        ) -> ReadFileResult:
            """Read a file, or part of one.

            :param path: Absolute, or relative to the agent's workdir.
            :param encoding: How to give the content. base64 suits any bytes. Default: 'utf-8'.
            :param offset: The first byte to read. Default: 0.
            :param length: At most this many bytes.
            """
            ...

        def receive_file(
            self,
            path: str,
            *,
            stream: bool = ...,
            archive: bool = ...,
            exclude: list[str] = ...,
            dry_run: bool = ...,
            sha256: str | None = ...,
            directory: bool = ...,
            name: str | None = ...,
            mode: str | int | None = ...,
            delete: bool = ...,
        ) -> ReceiveFileResult:
            """Publish a file from the blob store, a file or folder from a stream, or make a folder.

            :param path: Absolute, or relative to the agent's workdir.
            :param stream: Make a whole copy on the command's streams, as `cheetah cp` does. Default:
                False.
            :param archive: With stream: keep times, and links as links. Default: False.
            :param exclude: With stream: patterns to neither copy nor delete. Default: [].
            :param dry_run: With stream: only find what would change. Default: False.
            :param sha256: A blob listed in the command's `blobs`.
            :param directory: Make a folder, or with stream receive one, in place of a file. Default:
                False.
            :param name: If path is a folder or ends in a slash, the name to use inside it.
            :param mode: Permission bits, as octal text such as \"0644\".
            :param delete: With stream: remove what the source lacks. Needs delete_tree in `also`.
                Default: False.
            """
            ...

        def send_file(
            self,
            path: str,
            *,
            stream: bool = ...,
            archive: bool = ...,
            exclude: list[str] = ...,
            dry_run: bool = ...,
            follow_links: bool = ...,
        ) -> SendFileResult:
            """Copy a file of any size to the blob store, or a file or folder to a stream.

            :param path: Absolute, or relative to the agent's workdir.
            :param stream: Make a whole copy on the command's streams, as `cheetah cp` does. Default:
                False.
            :param archive: With stream: keep times, and links as links. Default: False.
            :param exclude: With stream: patterns to neither copy nor delete. Default: [].
            :param dry_run: With stream: only find what would change. Default: False.
            :param follow_links: With stream: also follow links that lead out of the folder. Default:
                False.
            """
            ...

        def stat_path(self, path: str, *, sha256: bool = ...) -> StatPathResult:
            """Say whether a path exists, and what it is.

            :param path: Absolute, or relative to the agent's workdir.
            :param sha256: Also give a file's digest. Default: False.
            """
            ...

        def write_file(
            self,
            path: str,
            content: str,
            *,
            encoding: Literal['utf-8', 'base64'] = ...,
            append: bool = ...,
            mode: str | int | None = ...,
            if_sha256: str | None = ...,
        ) -> WriteFileResult:
            """Replace a file's content, or append to it.

            :param path: Absolute, or relative to the agent's workdir.
            :param content: What to write.
            :param encoding: How content is written. base64 suits any bytes. Default: 'utf-8'.
            :param append: Add to the end of the file. Default: False.
            :param mode: Permission bits, as octal text such as \"0644\".
            :param if_sha256: Write only if the file now has this digest.
            """
            ...

        def tab(
            self,
            url: str = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
            active: bool = ...,
            session: str | None = ...,
        ) -> AbstractContextManager[Tab]:
            """Open a tab, hold its lease for the block, and close it afterwards.

            :param url: An http or https URL, or about:blank. Default: 'about:blank'.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            :param active: Put the tab in front. Default: True.
            :param session: Tabs of one name share cookies and storage with each other alone.
            """
            ...


class _AsyncAnywhere:
    """The actions that are the same on a tab and off one."""

    if TYPE_CHECKING:

        async def acquire_lease(self, *, ttl_ms: int = ...) -> AcquireLeaseResult:
            """Hold the command's target until released, for the commands that carry the token.

            :param ttl_ms: How long it lasts unless renewed. Default: 30000.
            """
            ...

        async def blur(
            self,
            selector: str | None = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> BlurResult:
            """Take the focus from an element, or from whichever has it.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def capture(self) -> CaptureResult:
            """Do nothing but hold the target while the capture options are carried out."""
            ...

        async def check_policy(
            self,
            action: str,
            *,
            params: Mapping[str, Any] = ...,
            target: Mapping[str, int | str] | None = ...,
            capture: Capture | None = ...,
            also: list[str] = ...,
        ) -> CheckPolicyResult:
            """Say whether a command would pass this agent's checks, without running it.

            :param action: The command's action.
            :param params: Its params. Default: {}.
            :param target: One kind of target and its id.
            :param capture: The evidence that it would take.
            :param also: Further actions whose effect it has. Default: [].
            """
            ...

        async def click(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            filename: str | None = ...,
            suggested_dir: str | None = ...,
            max_bytes: int | None = ...,
            overwrite: bool = ...,
            button: Literal['left', 'middle', 'right'] = ...,
            count: int = ...,
            modifiers: Sequence[Literal['Alt', 'Control', 'Meta', 'Shift']] = ...,
            position: Position | None = ...,
            download: bool = ...,
            wait_for: WaitFor | None = ...,
        ) -> ClickResult:
            """Click an element once it is visible, still and not covered.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param filename: For one file. Only its last component is used.
            :param suggested_dir: Default: downloads, in the agent's workdir.
            :param max_bytes: The limit for each file.
            :param overwrite: Replace a file that filename or the URL names. Default: False.
            :param button: Which button. Default: 'left'.
            :param count: 2 for a double click. Default: 1.
            :param modifiers: Keys to hold. Default: [].
            :param position: Where on the element. Default: a free point.
            :param download: Wait for the file that the click starts, and save it. Default: False.
            :param wait_for: What the click must bring about.
            """
            ...

        async def close_session(self, session: str) -> CloseSessionResult:
            """Close a session's tabs, and erase its cookies and storage.

            :param session: As given to create_tab.
            """
            ...

        async def close_tab(self) -> CloseTabResult:
            """Close the command's tab."""
            ...

        async def create_tab(
            self,
            url: str = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
            active: bool = ...,
            session: str | None = ...,
        ) -> CreateTabResult:
            """Open a tab, and hold it for capture.

            :param url: An http or https URL, or about:blank. Default: 'about:blank'.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            :param active: Put the tab in front. Default: True.
            :param session: Tabs of one name share cookies and storage with each other alone.
            """
            ...

        async def create_worker_window(
            self,
            url: str = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> CreateWorkerWindowResult:
            """Open a window whose tab becomes the worker tab.

            :param url: An http or https URL, or about:blank. Default: 'about:blank'.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        async def drag(
            self,
            selector: str,
            to: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            position: Position2 | None = ...,
            to_position: Position2 | None = ...,
        ) -> DragResult:
            """Drag an element onto another.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param to: The element to drop it on, in the same frame.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param position: Where to take hold. Default: a free point.
            :param to_position: Where to let go, which may be beyond `to`.
            """
            ...

        async def focus(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> FocusResult:
            """Give an element the focus.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def focus_tab(self) -> FocusTabResult:
            """Bring the command's tab to the front."""
            ...

        async def forward(self, to: str) -> ForwardResult:
            """Carry TCP connections to an address, for `cheetah forward`.

            :param to: HOST:PORT, as the agent sees it.
            """
            ...

        async def get_actions(self) -> GetActionsResult:
            """List the agent's actions with their schemas."""
            ...

        async def get_attribute(
            self,
            selector: str,
            attribute: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetAttributeResult:
            """Read one attribute of an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param attribute: Its name.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def get_capabilities(self) -> GetCapabilitiesResult:
            """List the agent's plugins, target kinds, providers and engines."""
            ...

        async def get_console(
            self,
            *,
            limit: int = ...,
            levels: Sequence[Literal['debug', 'log', 'info', 'warning', 'error', 'uncaught']] | None = ...,
        ) -> GetConsoleResult:
            """Read the tab's recent console messages and uncaught errors.

            :param limit: How many of the latest to give. Default: 100.
            :param levels: Only messages of these levels.
            """
            ...

        async def get_dom(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetDomResult:
            """Read the HTML of the page or of an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def get_element_info(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetElementInfoResult:
            """Describe an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def get_page_info(self, *, frame: str | list[str] | None = ...) -> GetPageInfoResult:
            """Read the page's address, title, viewport and scroll position.

            :param frame: The selector of an iframe, or a list for frames inside frames.
            """
            ...

        async def get_policy(self) -> GetPolicyResult:
            """Show the agent's local policy."""
            ...

        async def get_requests(
            self,
            url: str | None = ...,
            *,
            limit: int = ...,
            type: str | None = ...,
            body_of: int | None = ...,
        ) -> GetRequestsResult:
            """List the tab's recent requests, or read one's response.

            :param url: Only those whose URL holds this text.
            :param limit: How many of the latest to give. Default: 100.
            :param type: Only those of a type, such as fetch, xhr or document.
            :param body_of: A request's id. Gives just that one, and its response's text.
            """
            ...

        async def get_snapshot(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            max_chars: int = ...,
            offset: int = ...,
        ) -> GetSnapshotResult:
            """Outline the page, with references such as @e3 that work as selectors.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            :param max_chars: The most to return at once. Default: 20000.
            :param offset: The next_offset of a truncated snapshot, for the rest. Default: 0.
            """
            ...

        async def get_state(self) -> GetStateResult:
            """List the agent's targets, leases and running commands."""
            ...

        async def get_text(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetTextResult:
            """Read an element's text, or the start of the page's visible text.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def get_value(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> GetValueResult:
            """Read what a field holds now, unless that is secret.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            """
            ...

        async def go_back(
            self,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> GoBackResult:
            """Go back one page in the tab's history.

            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        async def go_forward(
            self,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> GoForwardResult:
            """Go forward one page in the tab's history.

            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        async def hover(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> HoverResult:
            """Move the pointer over an element.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            """
            ...

        async def list_tabs(self) -> ListTabsResult:
            """List the open tabs."""
            ...

        async def navigate(
            self,
            url: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> NavigateResult:
            """Load a URL in a tab.

            :param url: An http or https URL, or about:blank.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        async def ping(self) -> PingResult:
            """Check that the agent answers, and read its clock."""
            ...

        async def press_key(
            self,
            key: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            selector: str | None = ...,
            secret: bool = ...,
        ) -> PressKeyResult:
            """Press a key, on an element or wherever the focus is.

            :param key: Such as Enter, a or Control+a.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param secret: Mask the key in history and logs, whatever has the focus. Default: False.
            """
            ...

        async def query_selector_all(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int = ...,
            limit: int = ...,
        ) -> QuerySelectorAllResult:
            """Count and describe the elements that match a selector.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for a first match. Default: 0.
            :param limit: How many matches to describe. All are counted. Default: 100.
            """
            ...

        async def release_lease(self, token: str) -> ReleaseLeaseResult:
            """End a held lease once the commands under it finish.

            :param token: From acquire_lease.
            """
            ...

        async def reload(
            self,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
        ) -> ReloadResult:
            """Load the tab's page again.

            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            """
            ...

        async def renew_lease(self, token: str, *, ttl_ms: int = ...) -> RenewLeaseResult:
            """Give a held lease a new time to live.

            :param token: From acquire_lease.
            :param ttl_ms: How long it lasts unless renewed. Default: 30000.
            """
            ...

        async def restart_agent(self) -> RestartAgentResult:
            """Check that the agent would start again, drain it, and exit for the service manager to
            restart it.
            """
            ...

        async def scroll(
            self,
            selector: str | None = ...,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            x: float | None = ...,
            y: float | None = ...,
            absolute: bool = ...,
            into_view: bool = ...,
        ) -> ScrollResult:
            """Scroll the page, its main pane or an element's content, or bring an element into view.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them. Default: the page.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for the element. Default: 5000, but 0 for CSS.
            :param x: CSS pixels to the right.
            :param y: CSS pixels down.
            :param absolute: Scroll to the position, in place of by it. Default: False.
            :param into_view: Bring the element to the middle, in place of scrolling it. Default: False.
            """
            ...

        async def select_option(
            self,
            selector: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            value: str | list[str] | None = ...,
            label: str | list[str] | None = ...,
            index: int | Sequence[int] | None = ...,
        ) -> SelectOptionResult:
            """Choose options of a select by value, label or index.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param value: The option's value, or several.
            :param label: Or its text.
            :param index: Or its place, from 0.
            """
            ...

        async def set_checked(
            self,
            selector: str,
            checked: bool,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> SetCheckedResult:
            """Tick or clear a checkbox, a radio button or a switch.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param checked: The state to put it in.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            """
            ...

        async def set_worker_overlay(self, *, visible: bool = ..., text: str = ...) -> SetWorkerOverlayResult:
            """Show or hide a banner that says the worker window is automated.

            :param visible: False takes it down. Default: True.
            :param text: What it says. Default: 'This window is automated by Cheetah'.
            """
            ...

        async def set_worker_window(self, *, window_id: int | None = ...) -> SetWorkerWindowResult:
            """Make an open window the worker window.

            :param window_id: Default: the window of the command's tab.
            """
            ...

        async def type(
            self,
            selector: str,
            text: str,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
            clear: bool = ...,
            keys: bool = ...,
            secret: bool = ...,
        ) -> TypeResult:
            """Add text to a field, or replace its value.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param text: What to enter.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            :param clear: Replace the value, in place of appending to it. Default: False.
            :param keys: Press a key for each character, as masks and autocompletes need. Default:
                False.
            :param secret: Mask the text in history and logs, whatever the field. Default: False.
            """
            ...

        async def upload_files(
            self,
            selector: str,
            paths: list[str],
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            frame: str | list[str] | None = ...,
            timeout_ms: int | None = ...,
        ) -> UploadFilesResult:
            """Give files from the agent's roots to a file input, or to a button that opens the file
            chooser.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param paths: Files in the agent's roots.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait until it can be used. Default: 5000, but 2000 for CSS.
            """
            ...

        async def wait_for_element(
            self,
            selector: str,
            *,
            frame: str | list[str] | None = ...,
            timeout_ms: int = ...,
            state: Literal['attached', 'visible', 'gone'] = ...,
        ) -> WaitForElementResult:
            """Wait until an element is there, visible or gone.

            :param selector: CSS, @e3, text=, role=button[name=\"Save\"], label=, placeholder= or testid=;
                `>>` chains them.
            :param frame: The selector of an iframe, or a list for frames inside frames.
            :param timeout_ms: How long to wait for that. Default: 5000.
            :param state: gone: no match is visible. Default: 'attached'.
            """
            ...

        async def wait_settled(self, *, timeout_ms: int = ..., quiet_ms: int = ...) -> WaitSettledResult:
            """Wait until the page has loaded and stopped changing.

            :param timeout_ms: How long to wait. Default: 5000.
            :param quiet_ms: How long the content must stay the same. Default: 100.
            """
            ...


class AsyncTab(_AsyncAnywhere, _typed.AsyncTabBase):
    """A tab that is held, with its actions."""

    if TYPE_CHECKING:

        async def download_files(
            self,
            url: str | None = ...,
            *,
            urls: list[str] | None = ...,
            filenames: Sequence[str | None] | None = ...,
            sha256: str | Sequence[str | None] | None = ...,
            filename: str | None = ...,
            suggested_dir: str | None = ...,
            max_bytes: int | None = ...,
            overwrite: bool = ...,
        ) -> DownloadFilesResult2:
            """Download URLs with a tab's cookies.

            :param url: An http or https URL. Give this or urls.
            :param urls: Several, in place of url.
            :param filenames: One for each URL, or null.
            :param sha256: One for each URL, or null.
            :param filename: For one file. Only its last component is used.
            :param suggested_dir: Default: downloads, in the agent's workdir.
            :param max_bytes: The limit for each file.
            :param overwrite: Replace a file that filename or the URL names. Default: False.
            """
            ...


class AsyncActions(_AsyncAnywhere, _typed.AsyncActionsBase):
    """What `AsyncClient.on` gives: a method for each action."""

    _tab_type = AsyncTab

    if TYPE_CHECKING:

        async def close_flow(self, flow_id: int) -> CloseFlowResult:
            """Close a flow, stopping the command that holds it.

            :param flow_id: The flow to close.
            """
            ...

        async def create_flow(self, *, name: str | None = ..., worker: bool = ...) -> CreateFlowResult:
            """Create a flow.

            :param name: Default: flow-N.
            :param worker: A mark for callers, which changes nothing in the flow. Default: False.
            """
            ...

        async def delete_file(self, path: str) -> DeleteFileResult:
            """Delete one file, link or empty folder.

            :param path: Absolute, or relative to the agent's workdir.
            """
            ...

        async def delete_tree(self, path: str) -> DeleteTreeResult:
            """Delete a folder and all that is in it.

            :param path: Absolute, or relative to the agent's workdir.
            """
            ...

        async def download_files(
            self,
            url: str | None = ...,
            *,
            urls: list[str] | None = ...,
            filenames: Sequence[str | None] | None = ...,
            sha256: str | Sequence[str | None] | None = ...,
            filename: str | None = ...,
            suggested_dir: str | None = ...,
            max_bytes: int | None = ...,
            overwrite: bool = ...,
            headers: Mapping[str, str] | None = ...,
        ) -> DownloadFilesResult:
            """Download URLs into a folder on the machine.

            :param url: An http or https URL. Give this or urls.
            :param urls: Several, in place of url.
            :param filenames: One for each URL, or null.
            :param sha256: One for each URL, or null.
            :param filename: For one file. Only its last component is used.
            :param suggested_dir: Default: downloads, in the agent's workdir.
            :param max_bytes: The limit for each file.
            :param overwrite: Replace a file that filename or the URL names. Default: False.
            :param headers: Sent to the URLs' own origin only.
            """
            ...

        async def exec(
            self,
            *,
            command: str | None = ...,
            argv: list[str] | None = ...,
            cwd: str | None = ...,
            env: Mapping[str, str] | None = ...,
            stdin: str | None = ...,
            stdin_encoding: Literal['utf-8', 'base64'] = ...,
            terminal: TerminalParams | None = ...,
            timeout_ms: float | None = ...,
        ) -> ExecResult:
            """Run a program or a shell line, and return its output and exit code.

            :param command: A line for /bin/sh. Give this or argv.
            :param argv: A program and its arguments, run with no shell.
            :param cwd: Default: the agent's workdir.
            :param env: Added to the agent's environment.
            :param stdin: The program's input, ahead of any stream.
            :param stdin_encoding: How stdin is written. Default: 'utf-8'.
            :param terminal: Run it on a terminal, which is all stdout.
            :param timeout_ms: Null for no limit. Default: 30000.
            """
            ...

        async def list_dir(
            self,
            path: str,
            *,
            glob: str | None = ...,
            limit: int = ...,
            cursor: str | None = ...,
        ) -> ListDirResult:
            """List a folder, or what matches a glob in it, sorted by name.

            :param path: Absolute, or relative to the agent's workdir.
            :param glob: Only what matches, relative to path, as in **/*.log.
            :param limit: The most entries on one page. Default: 1000.
            :param cursor: The next_cursor of the page before.
            """
            ...

        async def list_flows(self) -> ListFlowsResult:
            """List the active flows and the latest closed ones."""
            ...

        async def make_dir(self, path: str, *, mode: str | int | None = ...) -> MakeDirResult:
            """Make a folder and its parents, unless it is there.

            :param path: Absolute, or relative to the agent's workdir.
            :param mode: Permission bits, as octal text such as \"0644\".
            """
            ...

        async def move_path(self, path: str, to: str, *, overwrite: bool = ...) -> MovePathResult:
            """Move or rename a file, link or folder.

            :param path: Absolute, or relative to the agent's workdir.
            :param to: Its whole new path. Missing folders are made.
            :param overwrite: Replace a file, link or empty folder that is there. Default: False.
            """
            ...

        async def read_file(
            self,
            path: str,
            *,
            encoding: Literal['utf-8', 'base64'] = ...,
            offset: int = ...,
            length: int | None = ...,
        ) -> ReadFileResult:
            """Read a file, or part of one.

            :param path: Absolute, or relative to the agent's workdir.
            :param encoding: How to give the content. base64 suits any bytes. Default: 'utf-8'.
            :param offset: The first byte to read. Default: 0.
            :param length: At most this many bytes.
            """
            ...

        async def receive_file(
            self,
            path: str,
            *,
            stream: bool = ...,
            archive: bool = ...,
            exclude: list[str] = ...,
            dry_run: bool = ...,
            sha256: str | None = ...,
            directory: bool = ...,
            name: str | None = ...,
            mode: str | int | None = ...,
            delete: bool = ...,
        ) -> ReceiveFileResult:
            """Publish a file from the blob store, a file or folder from a stream, or make a folder.

            :param path: Absolute, or relative to the agent's workdir.
            :param stream: Make a whole copy on the command's streams, as `cheetah cp` does. Default:
                False.
            :param archive: With stream: keep times, and links as links. Default: False.
            :param exclude: With stream: patterns to neither copy nor delete. Default: [].
            :param dry_run: With stream: only find what would change. Default: False.
            :param sha256: A blob listed in the command's `blobs`.
            :param directory: Make a folder, or with stream receive one, in place of a file. Default:
                False.
            :param name: If path is a folder or ends in a slash, the name to use inside it.
            :param mode: Permission bits, as octal text such as \"0644\".
            :param delete: With stream: remove what the source lacks. Needs delete_tree in `also`.
                Default: False.
            """
            ...

        async def send_file(
            self,
            path: str,
            *,
            stream: bool = ...,
            archive: bool = ...,
            exclude: list[str] = ...,
            dry_run: bool = ...,
            follow_links: bool = ...,
        ) -> SendFileResult:
            """Copy a file of any size to the blob store, or a file or folder to a stream.

            :param path: Absolute, or relative to the agent's workdir.
            :param stream: Make a whole copy on the command's streams, as `cheetah cp` does. Default:
                False.
            :param archive: With stream: keep times, and links as links. Default: False.
            :param exclude: With stream: patterns to neither copy nor delete. Default: [].
            :param dry_run: With stream: only find what would change. Default: False.
            :param follow_links: With stream: also follow links that lead out of the folder. Default:
                False.
            """
            ...

        async def stat_path(self, path: str, *, sha256: bool = ...) -> StatPathResult:
            """Say whether a path exists, and what it is.

            :param path: Absolute, or relative to the agent's workdir.
            :param sha256: Also give a file's digest. Default: False.
            """
            ...

        async def write_file(
            self,
            path: str,
            content: str,
            *,
            encoding: Literal['utf-8', 'base64'] = ...,
            append: bool = ...,
            mode: str | int | None = ...,
            if_sha256: str | None = ...,
        ) -> WriteFileResult:
            """Replace a file's content, or append to it.

            :param path: Absolute, or relative to the agent's workdir.
            :param content: What to write.
            :param encoding: How content is written. base64 suits any bytes. Default: 'utf-8'.
            :param append: Add to the end of the file. Default: False.
            :param mode: Permission bits, as octal text such as \"0644\".
            :param if_sha256: Write only if the file now has this digest.
            """
            ...

        def tab(
            self,
            url: str = ...,
            *,
            dialog: Literal['dismiss', 'accept'] | None = ...,
            dialog_text: str | None = ...,
            wait_until: Literal['commit', 'domcontentloaded', 'load'] = ...,
            timeout_ms: int | None = ...,
            active: bool = ...,
            session: str | None = ...,
        ) -> AbstractAsyncContextManager[AsyncTab]:
            """Open a tab, hold its lease for the block, and close it afterwards.

            :param url: An http or https URL, or about:blank. Default: 'about:blank'.
            :param dialog: How to answer a dialog. Default: dismiss, unless there is a dialog_text.
            :param dialog_text: The answer to a prompt.
            :param wait_until: How far the page must load. Default: 'load'.
            :param timeout_ms: How long to wait for that.
            :param active: Put the tab in front. Default: True.
            :param session: Tabs of one name share cookies and storage with each other alone.
            """
            ...
