"""How long `as_series` takes to read a table: `python -m benchmarks.read_series`.

Each table has a time and three values a row, a minute apart. One row in a hundred is missing, and
the rest are shuffled. Beside it, pandas reads and sorts the same file when told the dates' format.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from pyarrow import Table, csv

from pcgraph.data import as_series

# The format of the times, and the number of sequences.
TABLES = [("%Y-%m-%d %H:%M:%S", 1), ("%m/%d/%Y %I:%M %p", 1), ("%d.%m.%Y %H:%M", 100)]


def write(path: Path, rows: int, form: str, sequences: int) -> None:
    random = np.random.default_rng(0)
    minutes = pd.date_range("2020-01-13", periods=rows // sequences, freq="min")
    table = pd.DataFrame(random.normal(size=(rows, 3)).round(3), columns=["a", "b", "c"])
    table.insert(0, "time", np.tile(minutes.strftime(form), sequences))
    if sequences > 1:
        table["station"] = np.repeat([f"s{n}" for n in range(sequences)], len(minutes))
    csv.write_csv(Table.from_pandas(table.sample(frac=0.99, random_state=0), None, False), path)


def by_pandas(path: Path, form: str) -> None:
    pd.read_csv(path, parse_dates=["time"], date_format=form).sort_values("time")


def seconds(read: Callable[..., object], *arguments: object) -> float:
    began = perf_counter()
    read(*arguments)
    return perf_counter() - began


def main() -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "series.csv"
        write(path, 100, *TABLES[0])
        as_series(path)  # the imports
        for rows in (100_000, 1_000_000):
            for form, sequences in TABLES:
                write(path, rows, form, sequences)
                ours, theirs = seconds(as_series, path), seconds(by_pandas, path, form)
                table = f"{rows:,} rows in {sequences} sequences, {form}"
                print(f"{table}: {ours:.2f} s; pandas {theirs:.2f} s", flush=True)


if __name__ == "__main__":
    main()
