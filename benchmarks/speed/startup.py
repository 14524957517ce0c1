"""Wall time and peak memory of whole processes: the command, and a first run with an empty kernel cache."""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.cases import make_loader
from benchmarks.speed.measurement import BAGBOOST, Budget, Comparison, Jobs

_EXAMPLES = Path(__file__).parents[2] / "examples"
_BANK = _EXAMPLES / "bank_marketing.csv"
_COMMAND = ("-m", "bagboost")
_FIT = (*_COMMAND, "fit", _BANK, "--target", "subscribed", "-o", "model.bagboost")
_PREDICT = (*_COMMAND, "predict", "model.bagboost", _EXAMPLES / "new_rows.csv", "-o", "out.csv")
_FIT_LARGE = (
    *_COMMAND,
    *("fit", "large.csv", "--target", "y", "-o", "model.bagboost", "--method", "gradient-boosting"),
    *("--set", "n_estimators=100", "--set", "max_depth=6", "--set", "learning_rate=0.1"),
)
_PREDICT_LARGE = (*_COMMAND, "predict", "model.bagboost", "large.csv", "-o", "out.csv")

# A child's peak memory starts at its parent's, so a small intermediate process starts the command.
_MEASURING_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
_CHIMERABOOST_FIT = """
import sys, chimeraboost, pandas
X = pandas.read_csv(sys.argv[1])
y = X.pop("subscribed")
text = [i for i, name in enumerate(X) if not pandas.api.types.is_numeric_dtype(X[name])]
chimeraboost.ChimeraBoostClassifier().fit(X, y, cat_features=text).predict_proba(X)
"""
_LIGHTGBM_FIT = """
import lightgbm, polars
table = polars.read_csv("large.csv")
model = lightgbm.LGBMClassifier(max_depth=6, num_leaves=64, verbose=-1).fit(table.drop("y"), table["y"])
model.booster_.save_model("model.txt")
"""
_LIGHTGBM_PREDICT = """
import lightgbm, polars
probabilities = lightgbm.Booster(model_file="model.txt").predict(polars.read_csv("large.csv").drop("y"))
polars.DataFrame({"y": probabilities}).write_csv("out.csv")
"""


def _measure_process(arguments: tuple, directory: str, has_empty_cache: bool = False) -> list[float]:
    """Return the seconds and peak megabytes of `python arguments`."""
    environment = dict(os.environ)
    if has_empty_cache:
        environment["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=directory)
    command = [sys.executable, "-c", _MEASURING_SCRIPT, *map(str, arguments)]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise ChildProcessError(process.stderr)
    return [float(value) for value in process.stdout.split()]


def _compare_commands(
    commands: dict[str, tuple],
    n_runs: int,
    allowed_seconds: float | None = None,
    setup_commands: tuple[tuple, ...] = (),
    csv_budget: Budget | None = None,
    has_empty_cache: bool = False,
) -> Comparison:
    """Run the commands in round-robin order. With a `csv_budget`, their directory contains large.csv."""
    runs = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as directory:
        if csv_budget:
            dataset = make_loader(200_000, 28)(csv_budget).to_container("Polars")
            dataset.X.with_columns(y=dataset.y).write_csv(Path(directory) / "large.csv")
        for arguments in setup_commands:
            _measure_process(arguments, directory)
        for _ in range(n_runs):
            for name, arguments in commands.items():
                runs[name].append(_measure_process(arguments, directory, has_empty_cache))
    comparison = {}
    for name in commands:
        seconds, megabytes = map(statistics.median, zip(*runs[name], strict=True))
        comparison[name] = {
            "seconds": seconds,
            "runs": n_runs,
            "megabytes": megabytes,
            "allowed": allowed_seconds,
        }
    return comparison


def make_command_jobs(budget: Budget) -> Jobs:
    fits = {BAGBOOST: _FIT_LARGE, "Polars and LightGBM": ("-c", _LIGHTGBM_FIT)}
    predictions = {BAGBOOST: _PREDICT_LARGE, "Polars and LightGBM": ("-c", _LIGHTGBM_PREDICT)}
    first_fits = {BAGBOOST: _FIT, "ChimeraBoost": ("-c", _CHIMERABOOST_FIT, _BANK)}
    return {
        "`--help`": partial(_compare_commands, {BAGBOOST: (*_COMMAND, "--help")}, 5, 0.3),
        "`fit` on the example": partial(_compare_commands, {BAGBOOST: _FIT}, 3, 6),
        "`predict` on the example": partial(_compare_commands, {BAGBOOST: _PREDICT}, 3, 2, (_FIT,)),
        "The first `fit` ever": partial(
            _compare_commands, first_fits, budget.min_runs, 25, has_empty_cache=True
        ),
        "`fit`, CSV of 200,000 x 28": partial(_compare_commands, fits, budget.min_runs, csv_budget=budget),
        "`predict`, CSV of 200,000 x 28": partial(
            _compare_commands,
            predictions,
            budget.min_runs,
            setup_commands=tuple(fits.values()),
            csv_budget=budget,
        ),
    }
