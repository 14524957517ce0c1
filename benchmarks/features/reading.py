"""`read_table` against Polars alone on clean CSV files, and the peak memory of `predict` as its input grows.

python -m benchmarks.features.reading speed
python -m benchmarks.features.reading memory
"""

import argparse
import os
import subprocess
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import polars as pl

import bagboost

EXAMPLE = Path(__file__).parents[2] / "examples" / "bank_marketing.csv"


def iterate_clean_tables(n_rows):
    rng = np.random.default_rng(0)
    bank = pl.read_csv(EXAMPLE).sample(n_rows, with_replacement=True, seed=0)
    yield "integers and categories (16 columns)", bank
    yield "floats (28 columns)", pl.DataFrame(rng.normal(size=(n_rows, 28)).astype(np.float32))
    yield (
        "those categories, floats with missing values, dates, unique text (20 columns)",
        bank.with_columns(
            amount=pl.Series(rng.lognormal(5, 1, n_rows).round(2)),
            opened=pl.lit(date(2020, 1, 1)) + pl.duration(days=pl.Series(rng.integers(0, 2000, n_rows))),
            reference=pl.format("C-{}", pl.int_range(n_rows)),
            rate=pl.Series(np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows))).fill_nan(None),
        ),
    )
    yield "200 rows of floats (5,000 columns)", pl.DataFrame(rng.normal(size=(200, 5000)).round(4))


def measure_speed(directory, n_rows):
    path = directory / "table.csv"
    for name, table in iterate_clean_tables(n_rows):
        table.write_csv(path)
        readers = (lambda: pl.read_csv(path, try_parse_dates=True), lambda: bagboost.read_table(path))
        polars_seconds, bagboost_seconds = (min(repeat(read, number=1, repeat=3)) for read in readers)
        assert readers[0]().equals(readers[1]())
        ratio = bagboost_seconds / polars_seconds
        print(f"{name}: Polars {polars_seconds:.2f} s, read_table {bagboost_seconds:.2f} s, {ratio:.2f}x")


def measure_memory(directory, n_rows):
    model = directory / "model.bagboost"
    run_command("fit", EXAMPLE, "--target", "subscribed", "-o", model, "--json")
    for extension in ("csv", "parquet"):
        for size in (n_rows, 4 * n_rows):
            # A separate process writes the file, because a child's peak memory starts at its parent's.
            expression = f"pl.read_csv({str(EXAMPLE)!r}).sample({size}, with_replacement=True, seed=0)"
            source = directory / f"rows.{extension}"
            script = f"import polars as pl; {expression}.write_{extension}({str(source)!r})"
            subprocess.run([sys.executable, "-c", script], check=True)
            peak = run_command("predict", model, source, "-o", directory / f"predictions.{extension}")
            print(f"{extension}, {size:,} rows: peak {peak / 1e6:.0f} MB")


def run_command(*arguments):
    """Run `bagboost` and return its peak memory in bytes."""
    process = subprocess.Popen([sys.executable, "-m", "bagboost", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"bagboost {arguments[0]} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["speed", "memory"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        {"speed": measure_speed, "memory": measure_memory}[arguments.case](
            Path(temporary_directory), arguments.rows
        )
