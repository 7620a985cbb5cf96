"""The results as CSV, JSONL or Parquet tables."""

import json
from pathlib import Path

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.exchange import results
from dlprio_core.exchange.request import Request
from dlprio_core.insights.duplicates import groups_to_review


def _with_nulls(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).where(table.notna() & (table != ""), None)


def jsonl_bytes(table: pd.DataFrame) -> bytes:
    rows = _with_nulls(table).to_dict("records")
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def parquet_bytes(table: pd.DataFrame) -> bytes:
    types = {name: "boolean" if kind == "bool" else "string" for name, kind in table.dtypes.items()}
    return bytes(_with_nulls(table).astype(types).to_parquet(index=False))


ENCODERS = {".csv": results.csv_bytes, ".jsonl": jsonl_bytes, ".parquet": parquet_bytes}


def _of_split(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    return table[table["split"] == request.split.name] if request.split_name else table


def _folder(out: Path) -> Path:
    """Return `out`, but refuse it if it is meant as a file."""
    if out.is_file() or (out.suffix[1:].isalpha() and not out.is_dir()):
        kinds = ", ".join(ENCODERS)
        raise DlprioError(f"{out} must be a folder, or end in the format's suffix: {kinds}.")
    return out


def all_tables(suffix: str, request: Request) -> dict[Path, bytes]:
    """Make one table of every item if `out` has the suffix, and otherwise a folder of tables."""
    signals, store, out = request.signals, request.store, request.out
    encode = ENCODERS[suffix]
    if out.suffix.lower() == suffix:
        return {out: encode(_of_split(results.all_items(signals, store), request))}
    files = {}
    for name, whole in results.tables(signals, store).items():
        path, table = (_folder(out) / name).with_suffix(suffix), _of_split(whole, request)
        # An earlier export's notes must not stay beside this one's tables.
        if name != results.OTHER_NOTES or len(table) or path.exists():
            files[path] = encode(table)
    return files


def _one_table(name: str, table: pd.DataFrame, request: Request) -> dict[Path, bytes]:
    out = request.out
    out = out if out.suffix.lower() in ENCODERS else _folder(out) / f"{name}.csv"
    return {out: ENCODERS[out.suffix.lower()](_of_split(table, request))}


def verdicts(request: Request) -> dict[Path, bytes]:
    return _one_table("verdicts", results.verdict_log(request.signals, request.store), request)


def duplicates(request: Request) -> dict[Path, bytes]:
    groups = groups_to_review(request.signals, request.store)
    return _one_table("duplicates", groups.drop(columns=["row", "reviewed"]), request)
