"""The agent, as a plugin sees it outside any one command."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._policy.files import Files
from .._policy.origins import Origins
from ..protocol import Command, TargetId
from .events import Emitter, EventData
from .ids import Ids


@dataclass(frozen=True)
class Host:
    """Given to ``open_plugin`` and to hooks that have an argument named ``host``."""

    files: Files  # As on the context, for use outside a command.
    origins: Origins  # The same for URLs.
    state_dir: Path  # The plugin's own folder, not yet created. No file action can reach it.
    lasting_dir: Path  # The same, but in an embedded run it outlasts the run, and other runs share it.
    start_dir: Path  # Where relative paths in the owner's settings start.
    required: Mapping[str, Any]  # The states of the plugins that this one requires, by name.
    targets_changed: Callable[[], None]  # Has the targets' state reported to the server soon.
    is_check: bool  # It is opened only to be checked or listed, perhaps beside the running agent, and gets no command.
    _revoke: Callable[[tuple[str, TargetId], str, str | None], None]
    _lowest_id: int
    _check_action: Callable[[str, Command], None]
    _emitter: Emitter
    _plugin: str = ""

    async def emit(self, type: str, data: EventData = None) -> None:
        """Tell whoever follows the server's events, such as ``emit("disk.low", {"free_mib": 120})``.

        It returns once the event is on the agent's disk, where it waits while the server is away. After a burst
        of 500, a plugin is slowed to 100 a second. What its tasks emit more than a second ahead of that, or with
        10,000 waiting, is dropped, and counted in the event ``events.dropped``. A cancel does not take it back.

        Raises `ActionError` for one of Cheetah's own types, or data that is not an object of up to 16 KiB.
        """
        await self._emitter.emit(self._plugin, type, data)

    def emit_nowait(self, type: str, data: EventData = None, *, part: str = "") -> None:
        """`emit`, for a callback on the agent's thread. What that would slow down, this drops and counts.

        Each named ``part`` of a plugin has limits of its own.
        """
        self._emitter.offer(f"{self._plugin}/{part}" if part else self._plugin, type, data)

    def check_action(self, name: str, command: Command) -> None:
        """Raise `PolicyDenied` unless ``command`` may have the effect of an action, by local and central policy.

        The server judges only the actions in the ``may_also`` trait of the command's own.
        """
        self._check_action(name, command)

    def revoke_lease(self, kind: str, target_id: TargetId, reason: str, *, spare: str | None = None) -> None:
        """Stop the command that holds a target with ``lease_lost``, unless its id is ``spare``."""
        self._revoke((kind, target_id), reason, spare)

    def open_ids(
        self, name: str, *, first: int = 1, shared: Path | None = None
    ) -> AbstractContextManager[Ids]:
        """A counter in the file ``name`` of `state_dir`, whose ``deal()`` gives no number twice, in any run.

        Agents that name the same ``shared`` folder count together.
        """
        folders = [self.state_dir, *([shared] if shared else [])]
        return closing(Ids([folder / name for folder in folders], max(first, self._lowest_id)))
