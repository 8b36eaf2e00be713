"""Text with names to fill in, as a job's steps have it: ``{{ version }}``, and ``{{ "{{" }}`` for the braces."""

import re
from collections.abc import Sequence

from ._wording import shorten

VARIABLE = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"

# The last two of a run of braces open it, so that `{{{ name }}}` is a name between braces.
_OPENING = re.compile(r"\{\{(?!\{)")
_REST = re.compile(r"""[ \t]*(?:([A-Za-z_][^\s{}"'|]*)|"([{}]+)"|'([{}]+)')[ \t]*\}\}""")


def parse(text: str) -> tuple[list[str], list[str]]:
    """The plain texts, and the names between them. Raises `ValueError` at braces that hold anything else."""
    texts, names, at = [""], list[str](), 0
    while opening := _OPENING.search(text, at):
        if not (rest := _REST.match(text, opening.end())):
            found = shorten("".join(text[opening.start() :].partition("}}")[:2]), 40)
            raise ValueError(
                f"{found!r} is not a name in braces, such as {{{{ version }}}}; "
                'to write the braces themselves, use {{ "{{" }}'
            )
        texts[-1] += text[at : opening.start()] + (rest[2] or rest[3] or "")
        if rest[1]:
            names.append(rest[1])
            texts.append("")
        at = rest.end()
    texts[-1] += text[at:]
    return texts, names


def escape(text: str) -> str:
    """A template that stands for exactly ``text``."""
    return text.replace("{{", '{{ "{{" }}')


def climbs(texts: Sequence[str], values: Sequence[str]) -> int | None:
    """Which of the values, if any, has a part in a ``..`` step of the path that they make with the texts."""
    path, spans = texts[0], []
    for value, text in zip(values, texts[1:], strict=True):
        spans.append((len(path), len(path) + len(value)))
        path += value + text
    for step in re.finditer(r"(?<![^/\\])\.\.(?![^/\\])", path):
        for number, (start, end) in enumerate(spans):
            if start <= step.end() and step.start() <= end:
                return number
    return None
