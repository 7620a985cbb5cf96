"""How long a search takes at 100,000 texts, beside pandas' case-blind search for one word.

python -m benchmarks.searching DATA

The texts are AG News items with a banking77 question each. Their embeddings are random, which
takes as long to search. A search by meaning costs one by likeness, and embedding its words.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measuring import seconds
from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import rows_of
from dlprio_core.browsing.view import View
from dlprio_core.session import Session

COUNT, WIDTH = 100_000, 384
VIEWS = {
    "The first search, which builds the index": View(search="card"),
    "Another word": View(search="transfer"),
    "Five words": View(search="oil prices rise top up"),
    "More like this": View(like="7"),
    "A label and a status": View(label=("1",), status=("unreviewed",)),
}


def search(session: Session, view: View) -> None:
    rows_of(Catalogue(session, "train"), view)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, generator = parser.parse_args().data, np.random.default_rng(0)
    news = pd.read_csv(data / "agnews" / "test.csv", header=None)[2]
    questions = pd.read_csv(data / "banking77" / "train.csv")["text"]
    texts = np.resize(news, COUNT) + " " + np.resize(questions, COUNT)
    arrays: dict[str, Any] = {
        "texts": texts.astype(str),
        "logits": generator.normal(size=(COUNT, 4)),
    }
    arrays |= {"labels": np.arange(COUNT) % 4}
    with tempfile.TemporaryDirectory() as scratch:
        vectors = generator.standard_normal((COUNT, WIDTH), np.float32)
        np.savez(source := Path(scratch, "texts.npz"), embeddings=vectors, **arrays)
        session = Session.create(Path(scratch, "p"), {"train": {"source": str(source)}})
        plain = seconds(partial(pd.Series(texts, dtype=object).str.contains, "card", case=False))
        print(f"pandas: {plain:.2f} s")
        for title, view in VIEWS.items():
            time = seconds(partial(search, session, view))
            print(f"{title}: {time:.2f} s, {time / plain:.1f} times that")


if __name__ == "__main__":
    main()
