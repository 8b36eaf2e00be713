"""Finds the values that a program would read as code, however well the first shell quotes them.

A command is its words, with `HOLE` for each value. A program that runs code is looked for at any place among
them, so it makes no difference whether `sudo`, `env`, `docker exec` or a wrapper of one's own stands before it.
"""

import re

from .shell import EXPANSION, HOLE, Line, UnsafeError

_SHELL = re.compile(r"(r?ba|da|a|m?k|z|ya|t?c|fi|po|hu)?sh[\d.]*")
# The options that the code follows.
_INTERPRETERS = {
    re.compile(r"(python|pypy)[\d.]*"): r"-[A-Za-z]*c",
    re.compile(r"(perl|ruby|lua|Rscript|osascript)[\d.]*"): r"-[A-Za-z0-9]*[eE]",
    re.compile(r"node(js)?"): r"-p?e|-p|--eval=?|--print=?",
    re.compile(r"php[\d.]*"): r"-r",
    re.compile(r"flock|script|nix-shell"): r"-[a-z]*c|--command=?|--run",
}
# Each makes a script of its arguments.
_JOINERS = frozenset({"eval", "ssh", "rsh", "mosh", "su", "runuser", "tmux", "pwsh", "powershell"})
# So do these, and those below evaluate subscripts. Their names are also plain words, so their place counts.
_JOINERS_IF_RUN = frozenset({"trap", "alias", "watch", "sg", "screen", "parallel"})
_EVALUATORS = frozenset({"let", "declare", "typeset", "unset", "read"})
# With one of these options it does the same.
_JOINS_WITH = {"env": r"-[a-z]*S|--split-string", "sudo": r"-[A-Za-z]*[si]$|--shell|--login"}
_WRAPPER = re.compile(r"sudo|doas|env|exec|nohup|nice|ionice|timeout|setsid|stdbuf|chroot|xargs")
# Their arguments are never programs.
_PRINTERS = frozenset({"echo", "printf"})
_INERT = _PRINTERS | {"systemctl", "service", "journalctl", "test", "[", "grep", "apt", "apt-get", "dnf"}
_KEYWORDS = frozenset(
    {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "command", "builtin"}
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_SUBSCRIPT = re.compile(r"\w*\[.*\0.*\]\+?=", re.DOTALL)
_COMPARISONS = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"})


def _program(word: str) -> str:
    return word.rpartition("/")[2]


def _from_program_on(words: list[str]) -> list[str]:
    starts = (at for at, word in enumerate(words) if word not in _KEYWORDS and not _ASSIGNMENT.match(word))
    return words[next(starts, len(words)) :]


def _shell_script(arguments: list[str]) -> list[str] | None:
    """Those of a shell's arguments that may be a script or bear on one. None if it reads its input."""
    has_script, takes_value = False, False
    for at, word in enumerate(arguments):
        if takes_value:
            takes_value = False
        elif word.startswith(("-", "+")):
            if word == "-s" or word.startswith("--command"):
                return None if word == "-s" else arguments
            has_script |= HOLE in word or EXPANSION in word or bool(re.match(r"-[A-Za-z]*c", word))
            takes_value = bool(re.fullmatch(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file", word))
        elif has_script:
            # What follows a script is data to it, unless it hands that on to be read again.
            is_passed_on = re.search(r"\b(eval|ssh|su)\b|sh +-[a-z]*c\b", word)
            return arguments if is_passed_on else arguments[: at + 1]
        elif word.startswith((HOLE, EXPANSION)) and "/" not in word:  # It may turn out to be `-c`.
            return arguments[at + 1 : at + 2]
        else:
            return None if word == "/dev/stdin" else []
    return arguments if has_script else None


def _code(words: list[str]) -> list[tuple[str, list[str] | None]]:
    """Each program among the words that runs code, with the words that are code. None stands for its input."""
    words, found = _from_program_on(words), list[tuple[str, list[str] | None]]()
    if not words or _program(words[0]) in _INERT:
        return found
    for at, word in enumerate(words):
        name, rest = _program(word), words[at + 1 :]
        is_run = not at or bool(_WRAPPER.fullmatch(_program(words[0])))
        options = next((options for known, options in _INTERPRETERS.items() if known.fullmatch(name)), None)
        if _SHELL.fullmatch(name):
            found.append((f"{name} -c", _shell_script(rest)))
        elif is_run and (HOLE in name or EXPANSION in name) and not _ASSIGNMENT.match(word):
            if rest and rest[0].startswith("-"):  # Such as "$SHELL".
                found.append(("what may be a shell", _shell_script(rest) or []))
        elif name in _JOINERS or (is_run and name in _JOINERS_IF_RUN) or (not at and name in _EVALUATORS):
            found.append((name, rest))
            found += (
                [(name, None)] if name in ("ssh", "su") and all(" " not in each for each in rest[1:]) else []
            )
        elif name in _JOINS_WITH and any(re.match(_JOINS_WITH[name], each) for each in _options(rest)):
            found.append((name, rest or None))
        elif not at and name in (".", "source") and rest in ([], ["/dev/stdin"]):
            found.append((name, None))
        elif options:
            for place, each in enumerate(rest):
                if option := re.match(options, each):
                    found.append((f"{name} {option[0]}", rest[place : place + 1 + (option[0] == each)]))
                    break
    return found


def _options(arguments: list[str]) -> list[str]:
    """The leading ones, where any may have a value after it."""
    for at, word in enumerate(arguments):
        if not word.startswith("-") and not (at and re.fullmatch(r"-[ugCDhpRTU]", arguments[at - 1])):
            return arguments[:at]
    return arguments


def runs_its_input(line: Line) -> bool:
    """Whether a shell in it takes its script from its input."""
    return any(code is None for words in line.commands for _, code in _code(words))


def check(line: Line) -> None:
    """Raises `UnsafeError` if a value would be read as code."""
    every_word = [word for words in line.commands for word in words]
    is_kept = any(HOLE in word for word in every_word if _ASSIGNMENT.match(word)) or any(
        HOLE in "".join(words) for words in line.commands if _from_program_on(words)[:1] in (["for"], ["set"])
    )
    for words in line.commands:
        for program, code in _code(words):
            text = "".join(code or ())
            is_expanded = EXPANSION in text or (program == "eval" and "$" in text)
            if HOLE in text or (is_kept and is_expanded and program not in _EVALUATORS):
                raise UnsafeError(f"in the script that is given to {program}")
        is_comparison = "[[" in every_word and not _COMPARISONS.isdisjoint(words)
        if any(_SUBSCRIPT.match(word) or (is_comparison and HOLE in word) for word in words):
            raise UnsafeError("in arithmetic")
    printed = [
        words for words in map(_from_program_on, line.commands) if words and _program(words[0]) in _PRINTERS
    ]
    if any(HOLE in word for words in (*printed, line.here_strings) for word in words) and runs_its_input(
        line
    ):
        raise UnsafeError("in a script that a shell reads from its input")
