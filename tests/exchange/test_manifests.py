"""A `manifest` export changes label cells and dropped rows, and not a byte besides."""

import csv
import io
import tracemalloc
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlprio_core as dp
from dlprio_core.data.tables import Cells, read_rows
from dlprio_core.exchange.manifests.delimited import _raw_rows
from dlprio_core.session import Session

CSV = (
    'Tweets\r\n"text","label", n\r\n'
    '@united late again,"pos",1.10\r\n\r\n'
    '"- great, ""really""\nso",neg,=1+1\n'
    "'@quoted as it is, pos,007 \r\n"
    "+1 to that too,neg"
)
JSONL = (
    '{"text":"half \\ud83d emoji", "label" : "pos","n":1.10, "in":{"label":"x"}}\r\n\n'
    '{"text": "caf\\u00e9 é", "label": "neg", "n": 1E5}\n'
    '{ "n": NaN, "text": "@x \\/", "label": "pos" }'
)
JSON = (
    '[\n\t{"text": "a, ]", "label": "pos"},\n\t{"text": "b", "label": "neg", "n": 1.0e0} ,\n'
    '\t{"text": "c \\ud83d", "label": "pos"}\n]\n'
)
TSV = 'text\tlabel\n"open quote\tpos\nsay "no" now\tneg\n@c\tpos\n'


def project_of(tmp_path, name, content, **more):
    (tmp_path / name).write_bytes(content)
    return dp.Project.create(tmp_path / "p", tmp_path / name, embedder="none", **more)


def manifest(project, tmp_path, answers=None):
    if answers:
        project.queue("faults").record(answers, annotator="ana")
    return project.export(tmp_path / "out", "manifest", overwrite=True)[0]


@pytest.mark.parametrize(
    ("name", "encoding", "before", "label", "written", "dropped"),
    [
        ("t.csv", "utf-8", CSV, '"pos"', '"\'=a,b"', '"- great, ""really""\nso",neg,=1+1\n'),
        ("t.csv", "utf-16-be", "\ufeff" + CSV, '"pos"', '"\'=a,b"', CSV[CSV.index('"-') :][:34]),
        ("t.tsv", "utf-8", TSV, "pos", "'=a,b", 'say "no" now\tneg\n'),
        ("t.jsonl", "utf-8-sig", JSONL, '"pos"', '"=a,b"', JSONL.splitlines(True)[2]),
        (
            "t.json",
            "utf-8",
            JSON,
            '"pos"',
            '"=a,b"',
            ',\n\t{"text": "b", "label": "neg", "n": 1.0e0}',
        ),
    ],
    ids=["csv", "utf-16", "tsv", "jsonl", "json"],
)
def test_only_the_edited_bytes_change(tmp_path, name, encoding, before, label, written, dropped):
    project = project_of(tmp_path, name, before.encode(encoding), classes=["pos", "neg", "=a,b"])
    assert manifest(project, tmp_path).read_bytes() == before.encode(encoding)
    out = manifest(project, tmp_path, {"0": "=a,b", "1": dp.UNUSABLE, "2": "pos"})
    assert out.read_bytes() == before.replace(label, written, 1).replace(dropped, "").encode(
        encoding
    )


@given(st.text(' ",\r\na', max_size=14))
def test_rows_are_parted_where_the_reader_parts_them(text):
    read = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))
    raw = list(_raw_rows(text, Cells([], ",", quoted=True)))
    assert "".join(",".join(cells) + end for cells, end in raw) == text
    assert [len(cells) for cells, _ in raw[: len(read)]] == [max(1, len(row)) for row in read]


def test_a_json_list_can_lose_its_first_item(tmp_path):
    project = project_of(tmp_path, "t.json", JSON.encode())
    out = manifest(project, tmp_path, {"0": dp.UNUSABLE})
    assert out.read_text() == JSON.replace('{"text": "a, ]", "label": "pos"},\n\t', "")


def test_one_corrected_target_leaves_the_others_and_keeps_the_decimal_comma(tmp_path):
    before = "text;x;y\na b c;1,50;2,50\nd e f;3,25;4,75\n"
    project = project_of(tmp_path, "t.csv", before.encode(), task="regression")
    out = manifest(project, tmp_path, {"0": [1.5, -1.234]})
    assert out.read_text() == before.replace("2,50", "-1,234")


def test_a_column_that_is_not_read_as_the_label_is_never_written_to(tmp_path):
    before = '{"text": "a", "label": "mine", "p_x": 0.9, "p_y": 0.1}\n'
    (tmp_path / "t.jsonl").write_text(before + before.replace('"a"', '"b"'))
    settings = {"pool": {"source": str(tmp_path / "t.jsonl"), "label_column": "none"}}
    project = dp.Project(Session.create(tmp_path / "p", settings))
    project.queue("failures", "deepgini").record({"0": "y"}, annotator="ana")
    out = manifest(project, tmp_path).read_text()
    assert out.startswith(before.replace("}", ', "label_2": "y"}'))


def excel_like(path):
    """Formulas that are filled down and hold their results, and a number with 17 digits."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["text", "label", "length", "n"])
    for row, text in enumerate(["- a b", "@c d e", "f g h i"], start=2):
        workbook.active.append([text, "xy"[row % 2], f"=LEN(A{row})", 0.5])
    workbook.active["A2"].hyperlink = "other.xlsx"
    workbook.save(buffer := io.BytesIO())
    changes = {
        "<f>LEN(A2)</f><v />": '<f t="shared" ref="C2:C4" si="0">LEN(A2)</f><v>5</v>',
        "<f>LEN(A3)</f><v />": '<f t="shared" si="0"/><v>6</v>',
        "<f>LEN(A4)</f><v />": '<f t="shared" si="0"/><v>7</v>',
        "<v>0.5</v>": "<v>0.30000000000000004</v>",
    }
    with zipfile.ZipFile(buffer) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace("<v></v>", "<v />").replace("<v/>", "<v />")
            for before, after in changes.items():
                text = text.replace(before, after)
            new.writestr(name, text)
    return path.read_bytes()


def test_a_workbook_keeps_its_formulas_their_results_and_every_digit(tmp_path):
    before = excel_like(tmp_path / "t.xlsx")
    project = project_of(tmp_path, "t.xlsx", before, classes=["x", "y", "=<z>"])
    assert manifest(project, tmp_path).read_bytes() == before
    out = manifest(project, tmp_path, {"0": dp.UNUSABLE, "1": "=<z>"})
    assert list(openpyxl.load_workbook(out, data_only=True).active.values)[1:] == [
        (None, None, None, None),
        ("@c d e", "=<z>", 6, 0.1 + 0.2),
        ("f g h i", "x", 7, 0.1 + 0.2),
    ]
    sheet = openpyxl.load_workbook(out).active
    assert [sheet["C3"].value, sheet["C4"].value] == ["=LEN(A3)", "=LEN(A4)"]
    assert sheet["B3"].data_type == "s"


def test_far_empty_cells_of_a_workbook_cost_no_memory_and_are_kept(tmp_path):
    sheet = openpyxl.Workbook().active
    for row in (["text", "label"], *([f"item {i}", "xy"[i % 2], i] for i in range(100))):
        sheet.append(row)
    for line in (*range(1, 102), 1_000_000):
        sheet[f"XFD{line}"].number_format = "0.0"
    sheet.parent.save(path := tmp_path / "t.xlsx")
    tracemalloc.start()
    rows, (_, peak) = read_rows(path), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3e6 and len(rows) == 101
    assert rows[:2] == [(1, ["text", "label", ""]), (2, ["item 0", "x", "0"])]
    out = manifest(project_of(tmp_path, "t.xlsx", path.read_bytes()), tmp_path, {"0": "y"})
    sheet = openpyxl.load_workbook(out).active
    assert (sheet["B2"].value, sheet["XFD1000000"].number_format) == ("y", "0.0")


def test_a_workbook_gains_a_label_column(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["text", "p_x", "p_y"], ["a", 0.9, 0.1], ["b", 0.2, 0.8], ["c", 0.3, 0.7]):
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    project = dp.Project.create(tmp_path / "p", pool=tmp_path / "t.xlsx", embedder="none")
    project.queue("failures", "deepgini").record({"0": dp.UNUSABLE, "2": "x"}, annotator="ana")
    assert list(openpyxl.load_workbook(manifest(project, tmp_path)).active.values) == [
        ("text", "p_x", "p_y", "label"),
        ("b", 0.2, 0.8, None),
        ("c", 0.3, 0.7, "x"),
    ]
