"""Reads a line of shell far enough to know how a value must be quoted at each place where one is to go.

It follows POSIX, and whatever bash reads otherwise is either read both ways or refused. So is anything else that
it cannot follow: a line is accepted only if all of it was understood.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

HOLE = "\0"  # Where a value goes. No command can hold this character.
EXPANSION = "\1"  # In a word, what the shell puts there as it runs.

Quote = Callable[[str], str]

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_REDIRECTION = re.compile(r"\d*(<<<|<<-|<<|[<>]&|>>|>\||<>|&>>?|<|>)")
_SPLIT_OPERATOR = re.compile(r"[$<>(](?:\\\n)+\S")
_PARAMETER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_WITH_WORD = re.compile(r"\{(?:[A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*])(:?[-+=?]|##?|%%?)")
_PLAIN_BRACES = re.compile(r"\{(?:[^\s{}()'\"\\`$\0]+|\$)\}")
_PLAIN_EXPANSION = re.compile(r"\$\([^()'\"`\\#$<]*\)|\$\{\w+\}")
_ANSI_C = re.compile(r"'(?:[^'\\\0]|\\[^'\0])*'")
_BACKTICKS = re.compile(r"`(?:[^`\\]|\\.)*`", re.DOTALL)
_WORD_ENDS = ("", *" \t\n;&|<>()")


class UnsafeError(ValueError):
    """No quoting would keep a value one word. Its text says where the value is."""


def _unread(what: str) -> UnsafeError:
    return UnsafeError(f"in a line with {what}")


def _in_single_quotes(value: str) -> str:
    return value.replace("'", "'\\''")


def _bare(value: str) -> str:
    # Even a plain word is quoted, or it could be a keyword, an assignment, a descriptor or the end of a name.
    return f"'{_in_single_quotes(value)}'"


def _in_double_quotes(value: str) -> str:
    return f'"{_bare(value)}"'


def _bare_in_url(value: str) -> str:
    """A quote would end the URL for whatever looks for its secrets, so there is none unless it is needed."""
    return value if re.fullmatch(r"(?!~)(?:[A-Za-z0-9_.%+=/@!^~-]|:(?!~|$))+", value) else _bare(value)


def _in_double_quoted_url(value: str) -> str:
    return value if re.fullmatch(r"""[^$`"'\\(){}<>\s]+""", value) else _in_double_quotes(value)


def _is_in_url(word: str) -> bool:
    """Whether what follows ``word`` is within a URL, and clear of any name, pattern or list in braces."""
    return "://" in word and not word.endswith(EXPANSION) and not re.search(r"[{\[]|:~[^/]*$", word)


def _escaped(value: str) -> str:
    """Inside "${...}" bash acts on some punctuation however it is quoted, so there none is written as itself."""

    def printed(run: re.Match[str]) -> str:
        return "$(printf " + "".join(f"\\\\{ord(char):03o}" for char in run[0]) + ")"

    return re.sub(r"""[$`"'\\(){}<>]+""", printed, value)


def _in_quoted_braces(value: str) -> str:
    return f'"{_escaped(value)}"'


def _in_comment(value: str) -> str:
    return re.sub(r"[^\w.,:/@%+-]", "_", value)


@dataclass
class Line:
    texts: list[str] = field(
        default_factory=list
    )  # Around the values, changed where one would swallow a quote.
    quotes: list[Quote] = field(default_factory=list)  # One for each value.
    commands: list[list[str]] = field(default_factory=list)  # The words of each, without their quotes.
    here_strings: list[str] = field(default_factory=list)


def read(texts: list[str]) -> Line:
    """``texts`` are the parts of a line between which values go. Raises `UnsafeError`."""
    if any(HOLE in text for text in texts):
        raise _unread("a NUL")
    reader = _Reader(HOLE.join(texts))
    if _SPLIT_OPERATOR.search(reader.text):
        raise _unread("a line break in the middle of an operator")
    try:
        reader.script(is_nested=False)
    except RecursionError:
        raise _unread("such deep nesting") from None
    edited = "".join(reader.edits.get(at, char) for at, char in enumerate(reader.text))
    reader.line.texts = edited.split(HOLE)
    return reader.line


@dataclass
class _Reader:
    text: str
    at: int = 0
    line: Line = field(default_factory=Line)
    edits: dict[int, str] = field(default_factory=dict)
    awaited_documents: int = 0

    def _peek(self, count: int = 1) -> str:
        return self.text[self.at : self.at + count]

    def _up_to(self, char: str) -> str:
        end = self.text.find(char, self.at)
        return self.text[self.at : end if end >= 0 else None]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def _hole(self, quote: Quote) -> str:
        self.line.quotes.append(quote)
        self.at += 1
        return HOLE

    def script(self, *, is_nested: bool) -> None:
        words: list[str] = []
        documents: list[tuple[str, bool, bool]] = []
        depth = 0
        while self._take(_BLANKS) and (char := self._peek()):
            if char == "#":
                comment = self._up_to("\n")
                self.line.quotes += [_in_comment] * comment.count(HOLE)
                self.at += len(comment)
            elif self._peek(2) == "((":
                self._arithmetic("((", "))")
            elif redirection := self._take(_REDIRECTION):
                documents += self._redirection(redirection[1])
            elif char in _WORD_ENDS:
                self.at += 1
                self.line.commands += [words] if words else []
                words, depth = [], depth + (char == "(") - (char == ")")
                if char == "\n":
                    self._documents(documents, is_nested=is_nested)
                if is_nested and depth < 0:
                    if documents:
                        raise _unread("a here-document that begins after its `$(...)` has ended")
                    return
            else:
                words.append(self._word())
                if is_nested and words[-1] == "case":  # Its patterns end in a bracket that closes nothing.
                    raise _unread("`case` inside `$(...)`")
        if is_nested:
            raise _unread("a `$(` that is not closed")
        self.line.commands += [words] if words else []

    def _redirection(self, operator: str) -> list[tuple[str, bool, bool]]:
        """Returns the here-document that it begins: its last line, whether it is expanded, and if it is indented."""
        self._take(_BLANKS)
        if self._peek() == "#":
            raise _unread("a redirection to nothing")
        start, word = self.at, self._word()
        if operator == "<<<":
            self.line.here_strings.append(word)
        elif operator in ("<&", ">&") and HOLE in word:
            raise UnsafeError(f"after `{operator}`")
        elif operator in ("<<", "<<-"):
            if HOLE in word:
                raise UnsafeError("in a here-document")
            if not re.fullmatch(r"[\w.!%+-]+", word) or "\n" in self.text[start : self.at]:
                raise _unread("such an end for a here-document")
            self.awaited_documents += 1
            return [(word, word == self.text[start : self.at], operator == "<<-")]
        return []

    def _documents(self, documents: list[tuple[str, bool, bool]], *, is_nested: bool) -> None:
        if self.awaited_documents != len(documents):
            raise _unread("a `$(...)` of several lines before a here-document")
        for end, is_expanded, is_indented in documents:
            while self._peek():
                line = self._up_to("\n")
                self.at += len(line) + 1
                if (line := line.lstrip("\t") if is_indented else line) == end:
                    break
                if HOLE in line:
                    raise UnsafeError("in a here-document")
                may_run_on = is_expanded and re.search(r"\\$|`|\$[({]", _PLAIN_EXPANSION.sub("", line))
                if may_run_on or (is_nested and line.startswith(end)):
                    raise _unread("a here-document that shells may end at different lines")
        documents.clear()
        self.awaited_documents = 0

    def _word(self) -> str:
        word = ""
        while self._peek() not in _WORD_ENDS:
            is_in_url = self._peek() == HOLE and _is_in_url(word)
            word += self._hole(_bare_in_url) if is_in_url else self._unquoted()
        return word

    def _unquoted(self) -> str:
        """The next character, quotation or expansion."""
        char, pair = self._peek(), self._peek(2)
        if char == HOLE:
            return self._hole(_bare)
        if char in "$`":
            return self._expansion(is_quoted=False)
        self.at += 1
        if pair == "\\" + HOLE:
            self.edits[self.at - 1] = ""
            return ""
        if char == "\\":
            self.at += 1
            return pair[1:].strip("\n")
        if char == '"':
            return self._double_quotes(in_braces=False)
        if char == "'":
            inside = self._up_to("'")
            if self.at + len(inside) == len(self.text):
                raise _unread("a quote that is not closed")
            self.line.quotes += [_in_single_quotes] * inside.count(HOLE)
            self.at += len(inside) + 1
            return inside
        return char

    def _double_quotes(self, *, in_braces: bool) -> str:
        word = ""
        while self._peek() != '"':
            if in_braces and self._peek(2) in ("<(", ">("):
                raise _unread("a `${...}` that shells may end at different places")
            is_in_url = self._peek() == HOLE and _is_in_url(word)
            quote = _in_double_quoted_url if is_in_url else _in_double_quotes
            word += self._quoted(_escaped if in_braces else quote, in_braces=in_braces)
        self.at += 1
        return word

    def _quoted(self, quote: Quote, *, in_braces: bool) -> str:
        """As `_unquoted`, between double quotes."""
        char, pair = self._peek(), self._peek(2)
        if not char:
            raise _unread("a quote that is not closed")
        if char == HOLE:
            return self._hole(quote)
        if char in "$`":
            return self._expansion(is_quoted=True, in_braces=in_braces)
        self.at += 1
        if pair == "\\" + HOLE:
            self.edits[self.at - 1] = "\\\\"
        elif char == "\\":
            self.at += 1
            return pair[1:].strip("\n")
        return char

    def _expansion(self, *, is_quoted: bool, in_braces: bool = False) -> str:
        if self._peek() == "`":
            if not (backticks := self._take(_BACKTICKS)):
                raise _unread("a backtick that is not closed")
            if HOLE in backticks[0]:
                raise UnsafeError("between backticks")
            return EXPANSION
        start, holes = self.at, len(self.line.quotes)
        self.at += 1
        if self._peek() == HOLE or self._peek(2) == "\\" + HOLE:
            self.edits[start] = "\\$"
            return "$"
        if self._peek(2) == "((":
            self._arithmetic("((", "))")
        elif self._peek() == "[":
            self._arithmetic("[", "]")
        elif self._peek() == "(":
            self.at += 1
            self.script(is_nested=True)
        elif self._peek() == "{":
            self._braces(is_quoted=is_quoted)
        elif name := self._take(_PARAMETER):
            if in_braces:  # There bash drops inner quotes first, which would join a value to the name.
                self.edits |= {start: "${", self.at - 1: name[0][-1] + "}"}
        elif in_braces:
            raise _unread('a lone `$` inside "${...}"')
        elif self._peek() != "'" or is_quoted:
            return "$"
        elif not self._take(_ANSI_C):
            raise UnsafeError("in or after `$'...'`, which shells read differently")
        return EXPANSION + HOLE * (len(self.line.quotes) - holes)

    def _braces(self, *, is_quoted: bool) -> None:
        if self._take(_PLAIN_BRACES):
            return
        if not (head := self._take(_WITH_WORD)):
            raise UnsafeError("in or after a `${...}` that is not of the form `${name:-word}`")
        holes = len(self.line.quotes)
        while (char := self._peek()) != "}":
            if char in ("", "{") or self._peek(2) in ("<(", ">(") or (is_quoted and char == "'"):
                raise _unread("a `${...}` that shells may end at different places")
            if not is_quoted:
                self._unquoted()
            elif char == '"':
                self.at += 1
                self._double_quotes(in_braces=True)
            else:
                self._quoted(_in_quoted_braces, in_braces=True)
        self.at += 1
        if "=" in head[1] and not is_quoted and len(self.line.quotes) > holes:
            raise UnsafeError("in a `${name:=word}` with no double quotes round it")

    def _arithmetic(self, opening: str, closing: str) -> None:
        start, depth = self.at, 0
        while depth or self.at == start:
            if (char := self._peek()) == HOLE:
                raise UnsafeError("in arithmetic")
            if char in ("", *"'\"`\\\n") or (char == "#" and self.text[self.at - 1] in " \t;&|()"):
                raise UnsafeError("in or after arithmetic that holds quotes")
            depth += (char == opening[0]) - (char == closing[0])
            self.at += 1
            if 0 < depth < len(opening) and self.at > start + 1 and self._peek() != closing[0]:
                raise _unread("a `((` that shells may take for arithmetic or for two subshells")
        # To dash a `((` with no dollar opens two subshells, and a `$[` is plain text.
        if "<<" in self.text[start : self.at] and self.text[start - 1 : start + 2] != "$((":
            raise _unread("a `<<` that shells may take for a shift or for a here-document")
