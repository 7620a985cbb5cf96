"""The results as CSV, JSONL or Parquet tables."""

import io
import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.exchange import results
from dlprio_core.exchange.request import Request
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.store import SignalStore


def _with_nulls(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).where(table.notna() & (table != ""), None)


def jsonl_bytes(table: pd.DataFrame) -> bytes:
    rows = _with_nulls(table).to_dict("records")
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def parquet_bytes(table: pd.DataFrame) -> bytes:
    types = {name: "boolean" if kind == "bool" else "string" for name, kind in table.dtypes.items()}
    buffer = io.BytesIO()
    _with_nulls(table).astype(types).to_parquet(buffer, index=False)
    return buffer.getvalue()


ENCODERS = {".csv": results.csv_bytes, ".jsonl": jsonl_bytes, ".parquet": parquet_bytes}


def _of_split(table: pd.DataFrame, request: Request) -> pd.DataFrame:
    return table[table["split"] == request.split.name] if request.split_name else table


def _folder(out: Path) -> Path:
    """`out`, unless it is meant as a file."""
    if out.is_file() or (out.suffix[1:].isalpha() and not out.is_dir()):
        kinds = ", ".join(ENCODERS)
        raise DlprioError(f"{out} must be a folder, or end in the format's suffix: {kinds}.")
    return out


def all_tables(suffix: str, request: Request) -> dict[Path, bytes]:
    """One table of every item if `out` has the suffix, and otherwise a folder of tables."""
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


def one_table(
    name: str, make: Callable[[SignalStore, Store], pd.DataFrame], request: Request
) -> dict[Path, bytes]:
    out = request.out
    out = out if out.suffix.lower() in ENCODERS else _folder(out) / f"{name}.csv"
    table = _of_split(make(request.signals, request.store), request)
    return {out: ENCODERS[out.suffix.lower()](table)}
