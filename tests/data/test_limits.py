"""Small files that would unpack to gigabytes are refused quickly, and in little memory."""

import gzip
import io
import json
import shutil
import struct
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import dlprio_core as dp
from dlprio_core.data import limits
from dlprio_core.session import Session
from tests.samples import write_npz, write_tone

DEEP = "[" * 2000 + "]" * 2000
LONG = pa.array(["x y " * 250_000])
UNDER_A_CAP = """
import io, json, resource, sys, time
from contextlib import redirect_stderr
import psutil, pyarrow
from dlprio_core.cli import main

pyarrow.set_cpu_count(1), pyarrow.set_io_thread_count(1)  # each thread's stack counts
cap = psutil.Process().memory_info().data + 800 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
outcomes = {}
for name, line in json.loads(sys.argv[1]).items():
    start = time.process_time()
    with redirect_stderr(io.StringIO()) as said:
        try:
            code = main(line)
        except Exception as error:
            code = repr(error)
    outcomes[name] = code, said.getvalue(), time.process_time() - start
print(json.dumps(outcomes))
"""


def claiming(path, name, head, size, others=()):
    """A zip whose member is listed as `size` bytes of zeros after its head, which takes no time."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for other in others:
            archive.writestr(other, "")
        archive.writestr(name, head + bytes(100_000))
        archive.getinfo(name).file_size = len(head) + size


def header(kind, shape):
    facts = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), facts)
    return buffer.getvalue()


def repeated(count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), LONG)


def parquet(path, options=None, **columns):
    table = pa.table(columns)
    pq.write_table(table, path, compression="zstd", store_schema=False, **(options or {}))


def with_metadata(path, text):
    pq.write_table(pa.table({"text": ["a"]}, metadata={"huggingface": text}), path)


def fiftyone(path):
    (path / "data").mkdir(parents=True)
    (path / "labels.json").write_text(f'{{"labels": {{"a": {DEEP}}}}}')


def described(path):
    path.mkdir()
    (path / "metadata.jsonl").write_text(f'{{"file_name": "a.png", "more": {DEEP}}}')


def one_text_again_and_again(path):
    """As Excel writes it: each cell points into a list of shared strings."""
    openpyxl.Workbook().save(plain := io.BytesIO())
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    rows = '<row><c t="s"><v>0</v></c></row>' * 1500
    part = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    listed = f'<Override PartName="/xl/strings.xml" ContentType="{part}"/></Types>'
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        parts = {name: old.read(name).decode() for name in old.namelist()}
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
        parts["xl/strings.xml"] = f"<sst {space}><si><t>{'x' * 10**6}</t></si></sst>"
        sheet = f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>"
        for name, text in (parts | {"xl/worksheets/sheet1.xml": sheet}).items():
            new.writestr(name, text)


PREFIXED = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "data_page_size": 2**30}
BYTES, ROWS, NESTED = "more than 1.0 GB", "more than 2,000,000 rows", "more than 100 deep"
SOURCES = {
    "zeros.npz": (
        lambda p: claiming(p, "logits.npy", header("<f4", (10**6, 500)), 2 * 10**9),
        BYTES,
    ),
    "bytes.npz": (lambda p: claiming(p, "logits.npy", header("|u1", (10**6, 500)), 10**9), BYTES),
    "short.npz": (lambda p: claiming(p, "logits.npy", header("<f4", (10**9, 9)), 10**5), "short"),
    "no-width.npz": (lambda p: write_npz(p, logits=np.zeros((10**10, 0))), ROWS),
    "wide.npz": (lambda p: write_npz(p, logits=np.zeros((1, 100_001))), "100,000 classes"),
    "stray.npz": (
        lambda p: write_npz(p, embeddings=np.eye(4), labels=[0, 1, 99999, 1]),
        'item "2": the label 99999',
    ),
    "runs.parquet": (lambda p: parquet(p, text=pa.nulls(3 * 10**6, pa.int8())), ROWS),
    "dictionary.parquet": (lambda p: parquet(p, text=repeated(5000)), BYTES),
    "list.parquet": (
        lambda p: parquet(p, text=["a"], more=pa.ListArray.from_arrays([0, 5000], repeated(5000))),
        BYTES,
    ),
    "struct.parquet": (
        lambda p: parquet(p, image=pa.StructArray.from_arrays([repeated(5000)], ["bytes"])),
        BYTES,
    ),
    "prefixes.parquet": (
        lambda p: parquet(p, PREFIXED, text=pa.chunked_array([LONG] * 1100)),
        BYTES,
    ),
    "deep.parquet": (lambda p: with_metadata(p, DEEP), NESTED),
    "garbled.parquet": (lambda p: with_metadata(p, "{"), "is damaged"),
    "zeros-idx3-ubyte.gz": (
        lambda p: p.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 10**5, 200, 200))),
        BYTES,
    ),
    "long-idx3-ubyte.gz": (
        lambda p: p.write_bytes(
            gzip.compress(struct.pack(">4I", 0x803, 1, 2, 2)) + gzip.compress(bytes(10**6)) * 2000
        ),
        "but holds more",
    ),
    "zeros.zip": (lambda p: claiming(p, "a.png", b"", 2 * 10**9), BYTES),
    "shared.xlsx": (one_text_again_and_again, BYTES),
    "ragged.csv": (lambda p: p.write_text("text," + "c," * 9000 + "\na b,1" * 9000), BYTES),
    "keys.jsonl": (lambda p: p.write_text("".join(f'{{"{i}": 1}}\n' for i in range(9000))), BYTES),
    "deep.json": (lambda p: p.write_text(DEEP), NESTED),
    "deep.jsonl": (
        lambda p: p.write_text(f'{{"text": "a"}}\n{{"text": {DEEP}}}'),
        "line 2 is nest",
    ),
    "quite-deep.jsonl": (lambda p: p.write_text(f'{{"text": {DEEP[1900:2100]}}}'), NESTED),
    "digits.jsonl": (lambda p: p.write_text(f'{{"text": {"9" * 5000}}}'), "too long"),
    "fiftyone": (fiftyone, NESTED),
    "described": (described, NESTED),
}
OTHERS = {"backup": BYTES, "labels": "not an array"}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Every case runs in one process, since starting it takes longer than they do."""
    if sys.platform != "linux":
        pytest.skip("only Linux can cap a process's memory")
    folder, lines = tmp_path_factory.mktemp("limits"), {}
    for name, (write, _) in SOURCES.items():
        write(folder / name)
        lines[name] = ["init", "p", "--train", name]
    claiming(folder / "b.zip", "review.sqlite", b"", 2 * 10**9, ["project.toml"])
    lines["backup"] = ["restore", "p", "b.zip"]
    (folder / "labels.npy").write_bytes(header("<i8", (10**10,)))
    sound = write_npz(folder / "sound.npz", logits=np.eye(2))
    lines["labels"] = ["init", "p", "--train", str(sound), "--train-labels", "labels.npy"]
    command = [sys.executable, "-c", UNDER_A_CAP, json.dumps(lines)]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0 and not (folder / "p").exists(), run.stderr
    shutil.rmtree(folder)
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", [*SOURCES, *OTHERS])
@pytest.mark.slow
def test_it_is_refused_quickly_and_in_little_memory(outcomes, name):
    code, said, seconds = outcomes[name]
    assert code == 2 and (OTHERS.get(name) or SOURCES[name][1]) in said and seconds < 10


def test_what_users_bring_is_within_the_limits(load, tmp_path):
    texts = [f"text number {index}" for index in range(6000)]
    columns = {"text": texts, "label": ["a", "b"] * 3000, "tags": [["x", None]] * 6000}
    columns |= {
        "view": pa.array(texts, pa.string_view()),
        "dotted.name": pa.array(texts, "large_utf8"),
    }
    columns["pairs"] = pa.array([[("k", text)] for text in texts], pa.map_("string", "string"))
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert len(load(tmp_path / "t.parquet").dataset.split("train")) == 6000
    (tmp_path / "t.jsonl").write_text(f'{{"text": "[[[ a", "more": {DEEP[1901:2099]}}}')
    assert len(load(tmp_path / "t.jsonl").dataset.split("train")) == 1
    few_of_imagenet = write_npz(tmp_path / "t.npz", embeddings=np.eye(2), labels=[3, 999])
    assert len(load(few_of_imagenet).dataset.classes) == 1000


def test_a_stray_label_is_a_class_of_its_own_once_the_labels_are_text(tmp_path):
    train = {"embeddings": np.eye(3), "labels": ["0", "1", "99999"]}
    dp.Project.create(tmp_path / "p", train)
    assert Session(tmp_path / "p").dataset.classes == ["0", "1", "99999"]


def test_a_clip_that_unpacks_too_far_is_set_aside(load, tmp_path, monkeypatch):
    write_tone(tmp_path / "clips/tone.wav", 440)
    soundfile.write(tmp_path / "clips/silence.flac", np.zeros(10**6), 8000)
    monkeypatch.setattr(limits, "FREE_EXPANSION", 10**6)
    ((item, problem),) = load(tmp_path / "clips").dataset.split("train").set_aside
    assert item == "silence.flac" and "would unpack" in problem
