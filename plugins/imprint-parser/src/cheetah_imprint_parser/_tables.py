"""The `table` and `column` sources. A cell is kept as a range of columns, so a wide span costs no more."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from ._text import FlatTree, label_key, text_of
from ._units import judge_units

_MAX_COLSPAN = 1000
_SAMPLED_ROWS = 10
# Nine digits are already more than any table has rows, so the rest need not be read.
_POSITIVE_INTEGER = re.compile(r"\s*0*([1-9][0-9]{0,8}+)[0-9]*\s*")
_FIGURE = re.compile(r"\W*+[0-9][\W0-9]*+")
_DIGIT = re.compile(r"[0-9]")
_WORDS = re.compile(r"\W*+[^\W\d].*")


class _Cell(NamedTuple):
    columns: range
    rows_end: int
    node: LexborNode


class _Headers:
    """The names of a table's columns."""

    def __init__(self) -> None:
        self._above: dict[int, list[tuple[str, int]]] = {}  # By column: each header's key and `mem_id`.
        self._found: dict[str, int | None] = {}

    def read(self, rows: "list[Row]", flat: FlatTree) -> None:
        cells = {cell.node.mem_id: cell for row in rows for cell in row.cells}
        starts = sorted({cell.columns.start for cell in cells.values()})
        self._above = {start: [] for start in starts}
        for mem_id, (columns, _, node) in cells.items():
            if key := label_key(text_of(node, flat)):
                for start in starts[bisect_left(starts, columns.start) : bisect_left(starts, columns.stop)]:
                    self._above[start].append((key, mem_id))

    def column(self, name: str) -> int | None:
        if name not in self._found:
            self._found[name] = self._search(name)
        return self._found[name]

    def _search(self, name: str) -> int | None:
        """The first column of that whole name, or else the only one whose last headers make it.

        Failing those, a higher header names a column that is alone below it, as over a row of units.
        """
        by_last_header: dict[int, int] = {}
        for column, headers in self._above.items():
            keys = [key for key, _ in headers]
            if " / ".join(keys) == name:
                return column
            if any(" / ".join(keys[-count:]) == name for count in range(1, name.count(" / ") + 2)):
                by_last_header.setdefault(headers[-1][1], column)
        columns = list(by_last_header.values()) or [
            column for column, headers in self._above.items() if any(key == name for key, _ in headers)
        ]
        return columns[0] if len(columns) == 1 else None


class Row(NamedTuple):
    node: LexborNode
    cells: list[_Cell]
    headers: _Headers

    def cell(self, column: str | int) -> list[LexborNode]:
        """The cell below a header or at a position, or nothing."""
        position = self.headers.column(column) if isinstance(column, str) else column
        if position is None:
            return []
        return [cell.node for cell in self.cells if position in cell.columns][:1]


def data_rows(table: LexborNode, flat: FlatTree, has_header: bool) -> tuple[list[Row], bool]:
    """The rows, and whether the first may be a header after all."""
    headers = _Headers()
    # The parser puts every row in a row group, adding `tbody` where the page has none.
    head = [row for group in table.iter() if group.tag == "thead" for row in _lay_out(group, headers)]
    body = [row for group in table.iter() if group.tag == "tbody" for row in _lay_out(group, headers)]
    if not head:
        count = _count_header_rows(body, flat)
        head, body = body[:count], body[count:]
    first = _judge_first(head[-1], body, flat) if head and len(body) > 1 else "data"
    if first == "units":
        head, body = [*head, body[0]], body[1:]
    headers.read(head, flat)
    return (body, first == "unsure") if has_header else (head + body, False)


def _judge_first(header: Row, body: list[Row], flat: FlatTree) -> str:
    inherited = {cell.node.mem_id for cell in header.cells}
    own = [cell for cell in body[0].cells if cell.node.mem_id not in inherited]
    if _has_figure(own, flat):  # As in most tables, so the rows below need not be read.
        return "data"
    starts = [cell.columns.start for cell in own]
    rows = [_texts_at(starts, row, flat) for row in body[1 : 1 + _SAMPLED_ROWS]]
    below = [[row.get(start, "") for row in rows] for start in starts]
    return judge_units([text_of(cell.node, flat) for cell in own], below)


def _count_header_rows(rows: list[Row], flat: FlatTree) -> int:
    """With no `thead`: the first row, and those after it that go on naming columns."""
    has_data_cells = any(cell.node.tag == "td" for row in rows[1:] for cell in row.cells)
    for count in range(1, len(rows)):
        above = rows[count - 1].cells
        inherited = {cell.node.mem_id for cell in above}
        own = [cell for cell in rows[count].cells if cell.node.mem_id not in inherited]
        groups_above = any(len(cell.columns) > 1 for cell in above)
        hangs_down = len(own) < len(rows[count].cells)
        while own and own[0].node.tag == "td" and not text_of(own[0].node, flat):  # An empty corner.
            del own[0]
        all_headers = bool(own) and all(cell.node.tag == "th" for cell in own)
        # A `th` that is alone in its row is the title of a section, and figures below plain headers are totals.
        continues = groups_above or (has_data_cells and (_repeats(above, flat) or not _has_figure(own, flat)))
        names_columns = all_headers and (hangs_down or (len(own) > 1 and continues))
        is_one_header = len({cell.node.tag for cell in above}) == 1
        if not (
            names_columns
            or (is_one_header and groups_above and hangs_down)
            or _divides_groups(rows[count - 1 : count + 2], flat)
        ):
            return count
    return len(rows)


def _divides_groups(rows: list[Row], flat: FlatTree) -> bool:
    """Whether the middle row of three has only distinct words, with shared headers above and figures below."""
    if len(rows) < 3:
        return False
    starts = sorted(cell.columns.start for cell in rows[1].cells)
    above, words, below = (_texts_at(starts, row, flat) for row in rows)
    sharing = Counter(above.values())
    grouped = {column for column, header in above.items() if header and sharing[header] > 1}
    figures = {column for column in grouped if _DIGIT.search(below.get(column, ""))}
    return (
        len(figures) > 1
        and grouped - figures <= {0}  # The first column may name the rows.
        and len({(above[column], words[column]) for column in grouped}) == len(grouped)
        and all(_WORDS.fullmatch(words[column]) for column in figures)
        and not any(words[column] for column in starts if column not in grouped)
    )


def _texts_at(starts: list[int], row: Row, flat: FlatTree) -> dict[int, str]:
    texts: dict[int, str] = {}
    for columns, _, node in row.cells:
        covered = starts[bisect_left(starts, columns.start) : bisect_left(starts, columns.stop)]
        texts |= dict.fromkeys(covered, text_of(node, flat))
    return texts


def _repeats(cells: list[_Cell], flat: FlatTree) -> bool:
    return len({text_of(cell.node, flat) for cell in cells}) < len(cells)


def _has_figure(cells: list[_Cell], flat: FlatTree) -> bool:
    return any(_FIGURE.fullmatch(text_of(cell.node, flat)) for cell in cells)


def _lay_out(group: LexborNode, headers: _Headers) -> Iterator[Row]:
    cells: list[_Cell] = []
    for number, row in enumerate(node for node in group.iter() if node.tag == "tr"):
        cells = [cell for cell in cells if cell.rows_end > number]
        from_above = sorted(cells, key=_first_column, reverse=True)
        column = 0
        for node in row.iter():
            if node.tag not in ("td", "th"):
                continue
            while from_above and from_above[-1].columns.start <= column:
                column = max(column, from_above.pop().columns.stop)
            attributes = node.attributes
            width = min(_span(attributes.get("colspan")), _MAX_COLSPAN)
            cells.append(
                _Cell(range(column, column + width), number + _span(attributes.get("rowspan")), node)
            )
            column += width
        yield Row(row, cells, headers)


def _first_column(cell: _Cell) -> int:
    return cell.columns.start


def _span(attribute: str | None) -> int:
    match = _POSITIVE_INTEGER.fullmatch(attribute) if attribute else None
    return int(match[1]) if match else 1
