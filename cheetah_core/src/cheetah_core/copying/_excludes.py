"""``--exclude``."""

import fnmatch
import re
from collections.abc import Iterable


class _Pattern:
    def __init__(self, text: str) -> None:
        self._folders_only = text.endswith("/")
        parts = [*(() if text.startswith("/") else ("**",)), *filter(None, text.split("/"))]
        self._parts = [None if part == "**" else re.compile(fnmatch.translate(part)) for part in parts]

    def matches(self, names: list[str], is_folder: bool) -> bool:
        last = self._parts[-1] if self._parts else None
        if (self._folders_only and not is_folder) or (last and not last.match(names[-1])):
            return False
        reached = {0}  # How many of the names the parts so far may have matched.
        for number, part in enumerate(self._parts, start=1):
            if part:
                reached = {at + 1 for at in reached if at < len(names) and part.match(names[at])}
            elif reached:  # "cache/**" is what the folder holds, and not the folder.
                reached = set(range(min(reached) + (number == len(self._parts)), len(names) + 1))
        return len(names) in reached


class Excludes:
    """Each pattern matches the end of a path inside the copied folder, or with a first slash the whole of it.

    A final slash matches only folders. ``*`` stays within a name, and ``**`` is any number of folders.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [_Pattern(text) for text in patterns if text]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def match(self, name: str, *, is_folder: bool) -> bool:
        return any(pattern.matches(name.split("/"), is_folder) for pattern in self._patterns)
