"""How much longer the verdict makes `bagboost fit`.

    python -m benchmarks.features.verdict_time TABLE.parquet ... [--methods NAME ...] [--repeats N]

Each run is a new process, timed by the lines that it prints. Between "Fitted" and "Scored", a method without
out-of-fold predictions fits copies for its score, threshold and intervals, which the verdict then reads too.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.markdown import print_table


def time_output_lines(lines: list[str], table: Path, method: str) -> list[float]:
    command = [sys.executable, "-m", "bagboost", "fit", str(table), "--target", "target", "--method", method]
    start = time.perf_counter()
    line_times = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        for line in process.stdout or ():
            line_times[line.partition(" ")[0]] = time.perf_counter() - start
    return [line_times[line] for line in lines]


def iterate_results(tables: list[Path], methods: list[str], repeats: int) -> Iterator[list[object]]:
    for table in tables:
        n_rows = pl.scan_parquet(table).select(pl.len()).collect().item()
        for method in methods:
            runs = [
                time_output_lines(["Fitted", "Held-out", "Verdict:"], table, method) for _ in range(repeats)
            ]
            fitted, scored, diagnosed = np.median(runs, axis=0).round(2).tolist()
            ratios = [round(diagnosed / before, 2) for before in (scored, fitted)]
            yield [table.stem, f"{n_rows:,}", method, fitted, scored, diagnosed, *ratios]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--methods", nargs="+", default=["bagboost", "gradient-boosting", "random-forest"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    header = ["Table", "Rows", "Method", "Fitted, s", "Scored, s", "Verdict, s", "Over scored", "Over fitted"]
    print_table(header, iterate_results(arguments.tables, arguments.methods, arguments.repeats))
