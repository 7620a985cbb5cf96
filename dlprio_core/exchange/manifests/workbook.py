"""Editing a workbook in its sheet's own XML.

Saving one with openpyxl would lose each formula's result, each number's last digit, and charts.
"""

import io
import re
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape, unescape

from dlprio_core.data import workbooks
from dlprio_core.exchange.manifests.edits import Edits, like


def _element(name: str) -> re.Pattern[str]:
    """Match an element, with the groups `prefix`, `attributes` and `content`."""
    start = rf"<(?P<prefix>(?:\w+:)?){name}(?P<attributes>(?:\s[^>]*?)?)"
    return re.compile(rf"{start}(?:/>|>(?P<content>.*?)</(?P=prefix){name}>)", re.DOTALL)


_ROW, _CELL, _FORMULA = map(_element, ("row", "c", "f"))
_LINK, _LINKS, _DIMENSION = map(_element, ("hyperlink", "hyperlinks", "dimension"))
_REFERS = re.compile(rb"<(\w+:)?(f|hyperlink)[\s/>]")
_PINNED = re.compile(r"<(\w+:)?(mergeCell|drawing|legacyDrawing)[\s/>]")
_ORDER_OF_FORMULAS = re.compile(rb"<[^<>]*calcChain[^<>]*/>")


def _attribute(element: re.Match[str], name: str) -> str:
    found = re.search(rf"""\s{name}=["']([^"']*)""", element["attributes"])
    return found[1] if found else ""


def _without(attributes: str, names: str) -> str:
    return re.sub(rf"""\s(?:{names})=["'][^"']*["']""", "", attributes)


def _rows(sheet: str) -> list[tuple[int, re.Match[str]]]:
    rows, line = [], 0
    for row in _ROW.finditer(sheet):
        line = int(_attribute(row, "r") or line + 1)
        rows.append((line, row))
    return rows


def _cells(row: re.Match[str]) -> dict[int, re.Match[str]]:
    """Return a row's cells by column, from 0."""
    from openpyxl.utils.cell import coordinate_to_tuple

    cells, column = {}, -1
    for cell in _CELL.finditer(row["content"] or ""):
        place = _attribute(cell, "r")
        column = coordinate_to_tuple(place)[1] - 1 if place else column + 1
        cells[column] = cell
    return cells


def _example(rows: list[tuple[int, re.Match[str]]], column: int, edits: Edits) -> object:
    """Return a value of the type that the column holds."""
    cells = (_cells(row).get(column) for line, row in rows if line > edits.header_line)
    first = next((cell for cell in cells if cell and cell["content"]), None)
    return {"": 0, "n": 0, "b": False}.get(_attribute(first, "t"), "") if first else ""


def _value(value: object, prefix: str) -> tuple[str, str]:
    """Return a cell's type and content. Text is never a formula."""
    if isinstance(value, bool):
        return "b", f"<{prefix}v>{value:d}</{prefix}v>"
    if isinstance(value, int | float):
        return "n", f"<{prefix}v>{value!r}</{prefix}v>"
    text = re.sub(r"[\x00-\x08\x0b-\x1f]", lambda c: f"_x{ord(c[0]):04X}_", escape(str(value)))
    element = f'<{prefix}t xml:space="preserve">{text}</{prefix}t>'
    return "inlineStr", f"<{prefix}is>{element}</{prefix}is>"


def _row(row: re.Match[str], line: int, values: dict[int, object]) -> str:
    """Return the row as row `line`, with these cells replaced. None empties a cell."""
    from openpyxl.utils.cell import get_column_letter

    prefix, old, cells = row["prefix"], _cells(row), []
    for column in sorted({*old, *values}):
        cell = old.get(column)
        attributes = _without(cell["attributes"], "r") if cell else ""
        content = (cell["content"] or "") if cell else ""
        if column in values:
            attributes, content = _without(attributes, "t|cm|vm"), ""
        if values.get(column) is not None:
            kind, content = _value(values[column], prefix)
            attributes += f' t="{kind}"'
        place = f"{get_column_letter(column + 1)}{line}"
        cells.append(f'<{prefix}c r="{place}"{attributes}>{content}</{prefix}c>')
    attributes = _without(row["attributes"], "r|spans")
    return f'<{prefix}row r="{line}"{attributes}>{"".join(cells)}</{prefix}row>'


def _unshared(sheet: str) -> str:
    """Write out each formula that was filled down, since the cell that holds it may go."""
    from openpyxl.formula.translate import Translator

    first: dict[str, Translator] = {}

    def written_out(cell: re.Match[str]) -> str:
        formula = _FORMULA.search(cell[0])
        if not formula or _attribute(formula, "t") != "shared":
            return cell[0]
        place, group, prefix = _attribute(cell, "r"), _attribute(formula, "si"), cell["prefix"]
        if formula["content"]:
            first[group] = Translator("=" + unescape(formula["content"], {"&quot;": '"'}), place)
        text = escape(first[group].translate_formula(place)[1:])
        return cell[0].replace(formula[0], f"<{prefix}f>{text}</{prefix}f>")

    return _CELL.sub(written_out, sheet)


def _without_links(sheet: str, lines: set[int]) -> str:
    def link_if_kept(link: re.Match[str]) -> str:
        one_cell = re.fullmatch(r"[A-Z]+(\d+)", _attribute(link, "ref"))
        return "" if one_cell and int(one_cell[1]) in lines else link[0]

    sheet = _LINK.sub(link_if_kept, sheet)
    return _LINKS.sub(lambda links: links[0] if _LINK.search(links[0]) else "", sheet)


def _edited_sheet(sheet: str, edits: Edits, anchored: bool) -> str:
    """Apply the edits. Where things are `anchored` to rows, a dropped row is emptied and stays."""
    sheet = _unshared(sheet)
    rows, written, gone = _rows(sheet), [], 0
    examples = {column: _example(rows, column, edits) for column in edits.columns}
    for line, row in rows:
        values = {c: like(text, examples[c]) for c, text in edits.of_row(line).items()}
        if line in edits.dropped and not anchored:
            gone += 1
        elif line in edits.dropped:
            written.append(_row(row, line, dict.fromkeys(_cells(row))))
        else:
            written.append(_row(row, line - gone, values) if values or gone else row[0])
    sheet = sheet[: rows[0][1].start()] + "".join(written) + sheet[rows[-1][1].end() :]
    return _without_links(_DIMENSION.sub("", sheet), edits.dropped)


def edited(path: Path, edits: Edits) -> bytes:
    if not edits.cells and not edits.dropped:
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = workbooks.sheet_part(path, edits.sheet)
    sheets = (content for part, content in parts.items() if "/worksheets/" in part)
    anchored = any(map(_REFERS.search, sheets)) or bool(_PINNED.search(parts[name].decode()))
    parts[name] = _edited_sheet(parts[name].decode(), edits, anchored).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, content in parts.items():
            # Excel rebuilds the order of formulas, and calls one that lists an edited cell damaged.
            if part.endswith(("[Content_Types].xml", "workbook.xml.rels")):
                content = _ORDER_OF_FORMULAS.sub(b"", content)
            if part.endswith("workbook.xml") and b"fullCalcOnLoad" not in content:
                content = re.sub(rb"<(\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"', content)
            if not part.endswith("calcChain.xml"):
                archive.writestr(zipfile.ZipInfo(part), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
