"""The `table` and `column` sources. A cell is kept as a range of columns, so a wide span costs no more."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from ._text import label_key, text_of

_MAX_COLSPAN = 1000
# Nine digits are already more than any table has rows, so the rest need not be read.
_POSITIVE_INTEGER = re.compile(r"\s*0*([1-9][0-9]{0,8}+)[0-9]*\s*")


class _Cell(NamedTuple):
    columns: range
    rows_end: int
    node: LexborNode


class Row(NamedTuple):
    node: LexborNode
    cells: list[_Cell]
    headers: dict[str, int]

    def under(self, header_key: str) -> list[LexborNode]:
        """The cell below a header, or nothing."""
        column = self.headers.get(header_key)
        if column is None:
            return []
        return [cell.node for cell in self.cells if column in cell.columns][:1]


def body_rows(table: LexborNode) -> list[Row]:
    headers: dict[str, int] = {}
    # The parser puts every row in a row group, adding `tbody` where the page has none.
    head = [row for group in table.iter() if group.tag == "thead" for row in _lay_out(group, headers)]
    body = [row for group in table.iter() if group.tag == "tbody" for row in _lay_out(group, headers)]
    if not head and not body:
        return []
    header = head[-1] if head else body.pop(0)
    for cell in sorted(header.cells, key=_first_column):
        headers.setdefault(label_key(text_of(cell.node)), cell.columns.start)
    return body


def _lay_out(group: LexborNode, headers: dict[str, int]) -> Iterator[Row]:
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
