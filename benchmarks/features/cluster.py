"""Large fits: on Dask, compared with other libraries, and from a file that exceeds a memory limit.

    python -m benchmarks.features.cluster speed [--rows N] [--repeats N] [--only LIBRARY...]
    python -m benchmarks.features.cluster memory [--format csv|parquet] [--megabytes N] [--columns N]

XGBoost and LightGBM listen on every interface. To keep them on loopback, run this in a network namespace.
`memory` is for Linux, and writes its file to the temporary directory.
"""

import argparse
import logging
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

from benchmarks.datasets import make_noisy_target
from benchmarks.markdown import print_table

N_COLUMNS = 28
N_TREES = 100
N_PARTITIONS = 8


def make_rows(n_rows: int, n_columns: int, seed: int, dtype: type = np.float32) -> np.ndarray:
    """Return synthetic rows whose last column is the class."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype)
    return np.column_stack([X, make_noisy_target(X, 2, rng).astype(dtype)])


def make_fit_functions(client) -> dict[str, Callable]:
    """Return, by library, a function that fits on Dask arrays and returns a local model."""
    import lightgbm.dask
    import xgboost.dask

    import bagboost.dask

    params = {"n_estimators": N_TREES, "max_depth": 6, "learning_rate": 0.1, "random_state": 0}

    def make_bagboost_fit(**extra_params: object) -> Callable:
        model = bagboost.GradientBoostingClassifier(**params, **extra_params)
        return lambda X, y: bagboost.dask.fit(model, X, y, client=client)

    def fit_xgboost(X, y):
        tracker = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
        model = xgboost.XGBClassifier()
        model.load_model(
            xgboost.dask.DaskXGBClassifier(**params, coll_cfg=tracker).fit(X, y).get_booster().save_raw()
        )
        return model

    def fit_lightgbm(X, y):
        model = lightgbm.dask.DaskLGBMClassifier(**params, num_leaves=64, verbose=-1, client=client)
        return model.fit(X, y).to_local()

    return {
        "bagboost": make_bagboost_fit(),
        "bagboost, subsample=1": make_bagboost_fit(subsample=1.0),
        "xgboost.dask": fit_xgboost,
        "lightgbm.dask": fit_lightgbm,
    }


def measure_speed(n_rows: int, repeats: int, only: list[str] | None) -> Iterator[tuple]:
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait
    from sklearn.metrics import log_loss

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:

        def persist_rows(partition_size: int) -> tuple:
            """Put half of the partitions on each worker, because no competitor rebalances them."""
            partitions = []
            workers = list(client.nthreads())
            for seed in range(N_PARTITIONS):
                block = dask.delayed(make_rows)(partition_size, N_COLUMNS, seed + 1)
                block = da.from_delayed(block, (partition_size, N_COLUMNS + 1), np.float32)
                partition = block[:, :-1].map_blocks(np.ascontiguousarray), block[:, -1].astype(np.int32)
                partitions.append(client.persist(partition, workers=[workers[seed % 2]]))
            wait(partitions)
            return tuple(da.concatenate(arrays) for arrays in zip(*partitions, strict=True))

        small = persist_rows(10_000)
        large = persist_rows(n_rows // N_PARTITIONS)
        test = make_rows(200_000, N_COLUMNS, 0)
        for name, fit in make_fit_functions(client).items():
            if only and name not in only:
                continue
            fit(*small)  # the workers load the code
            seconds = []
            for _ in range(repeats):
                initial_bytes = _count_loopback_bytes()
                cpu_start = time.process_time()
                start = time.perf_counter()
                model = fit(*large)
                seconds.append(time.perf_counter() - start)
                sent_bytes = _count_loopback_bytes() - initial_bytes
                cpu_seconds = time.process_time() - cpu_start
            loss = log_loss(test[:, -1], model.predict_proba(test[:, :-1]))
            costs_per_tree = (sent_bytes / N_TREES / 1e6, 1000 * cpu_seconds / N_TREES)
            yield name, statistics.median(seconds), float(loss), *costs_per_tree


def _count_loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure_memory(extension: str, megabytes: int, n_columns: int, methods: list[str]) -> Iterator[tuple]:
    """As under a job scheduler: `ulimit -m` is half the file's size, and a fit that exceeds it is killed.

    File-backed pages do not count, because the system can reclaim them.
    """
    with TemporaryDirectory() as directory:
        path = Path(directory) / f"table.{extension}"
        n_rows = _write_table(path, megabytes, n_columns)
        file_size = path.stat().st_size
        memory_limit = file_size // 2
        command = ["prlimit", f"--rss={memory_limit}", sys.executable, "-m", "bagboost", "fit", str(path)]
        command += ["--target", f"column_{n_columns}", "--set", "n_estimators=20"]
        command += ["--json", "-o", f"{directory}/model.bagboost"]
        for method in methods:
            peak_bytes = 0
            with psutil.Popen([*command, "--method", method], stdout=subprocess.DEVNULL) as process:
                while not (exit_info := os.wait4(process.pid, os.WNOHANG))[0]:
                    memory = process.memory_info()
                    peak_bytes = max(peak_bytes, memory.rss - memory.shared)
                    if peak_bytes > memory_limit:
                        process.kill()
                    time.sleep(0.01)
            _, status, usage = exit_info
            sizes = (
                round(file_size / 1e6),
                round(memory_limit / 1e6),
                "failed" if status else round(peak_bytes / 1e6),
            )
            yield (
                extension,
                f"{n_rows:,} x {n_columns}",
                method,
                *sizes,
                round(usage.ru_utime + usage.ru_stime),
            )


def _write_table(path: Path, megabytes: int, n_columns: int) -> int:
    import pyarrow.parquet

    n_rows = 0
    writer = None
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            block = pl.DataFrame(make_rows(2_000_000 // n_columns, n_columns, n_rows, np.float64))
            if path.suffix == ".csv":
                block.write_csv(file, include_header=not n_rows)
            else:
                table = block.to_arrow()
                writer = writer or pyarrow.parquet.ParquetWriter(file, table.schema, use_dictionary=False)
                writer.write_table(table)
            n_rows += len(block)
        if writer:
            writer.close()
    return n_rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("case", choices=["speed", "memory"])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--columns", type=int, default=200)
    parser.add_argument("--methods", nargs="+", default=["bagboost", "gradient-boosting"])
    arguments = parser.parse_args()
    if arguments.case == "speed":
        header = ["Library", "Seconds", "Log loss", "MB a tree", "Client's CPU, ms a tree"]
        print_table(header, measure_speed(arguments.rows, arguments.repeats, arguments.only))
    else:
        header = ["Format", "Table", "Method", "File, MB", "Cap, MB", "Peak, MB", "CPU seconds"]
        print_table(
            header,
            measure_memory(arguments.format, arguments.megabytes, arguments.columns, arguments.methods),
        )
