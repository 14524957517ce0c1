"""Run every benchmark, or the named ones. docs/benchmarks.md describes them.

    python -m benchmarks DATA [NAME ...] [--fashion DIRECTORY] [--quick] [--write docs/benchmarks.md]

Each result is stored as soon as it is measured, and is not measured again without --again.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

from bagboost.warmup import warm_up_kernels
from benchmarks.speed import chart, fitting, instruction_sets, prediction, report, scaling, startup
from benchmarks.speed.cases import FOREST_CASES, list_boosting_cases
from benchmarks.speed.measurement import QUICK, THOROUGH, Budget, Jobs, run_in_subprocess

_APPLIED_MODELS = ["lightgbm", "xgboost", "catboost", "bagboost.BagBoost", "bagboost.GradientBoosting"]
_QUICK_SINGLE_THREAD_CASES = {
    "10,000 x 28",
    "100,000 x 28",
    "200,000 x 20, regression",
    "census_employment",
    "Forest, 10,000 x 20, regression",
    "Extra trees, 20,000 x 16, 10 classes",
    "200,000 x 28",
    "200,000 x 28, pandas",
}


def make_speed_suites(
    data_directory: Path, fashion_directory: Path | None, budget: Budget
) -> dict[str, Jobs]:
    make_jobs = partial(fitting.make_thread_jobs, quick_cases=_QUICK_SINGLE_THREAD_CASES, budget=budget)
    return {
        "rows": prediction.make_single_row_jobs(budget),
        "batches": make_jobs(prediction.compare_batch_predictions, prediction.BATCH_CASES),
        "command": startup.make_command_jobs(budget),
        "forests": make_jobs(fitting.compare_fits, FOREST_CASES),
        "boosting": make_jobs(fitting.compare_fits, list_boosting_cases(data_directory, fashion_directory)),
        "threads": scaling.make_thread_scaling_jobs(budget),
        "scaling": scaling.make_size_scaling_jobs(budget),
        "cpus": instruction_sets.make_equality_jobs(),
        "avx2": instruction_sets.make_avx2_jobs(budget),
    }


def make_script_suites(
    data_directory: Path, fashion_directory: Path | None, output_directory: Path
) -> dict[str, Jobs]:
    """Return the scripts that print their own tables, each with the arguments of its runs."""
    dev = data_directory / "dev"
    binary_tables = [dev / f"{name}.parquet" for name in ("adult", "phoneme", "spambase")]
    boosters = ["catboost", "bagboost.BagBoost", "bagboost.GradientBoosting"]
    runs_by_module = {
        "quality.accuracy": [
            [dev, output_directory / "accuracy-dev.csv", *boosters, "bagboost.AutoEnsemble"],
            [data_directory / "large", output_directory / "accuracy-large.csv", *boosters],
        ],
        "quality.applied": [
            [data_directory / "applied", output_directory / "applied.csv", *_APPLIED_MODELS],
        ],
        "quality.breiman": [[data_directory / "breiman"]],
        "quality.cbb": [[dev]],
        "quality.coverage": [[dev]],
        "quality.explanation_quality": [[dev / "phoneme.parquet"]],
        "quality.robustness": [binary_tables],
        "quality.verdicts": [[dev]],
        "features.classic": [[]],
        "features.cluster": [["memory"]],
        "features.combiners": [[dev]],
        "features.explanation_speed": [[]],
        "features.federated": [binary_tables],
        "features.graph": [[dev / "letter.parquet"]],
        "features.llm": [[output_directory / "llm"]],
        "features.neural": [[fashion_directory]] if fashion_directory else [],
        "features.online": [binary_tables],
        "features.reading": [["speed"], ["memory"]],
        "features.rl": [["cartpole"], ["lake"]],
        "features.verdict_time": [binary_tables],
    }
    return {
        module.partition(".")[2]: {
            " ".join(map(str, arguments)): partial(_run_script, module, arguments) for arguments in runs
        }
        for module, runs in runs_by_module.items()
    }


def _run_script(module: str, arguments: list) -> str:
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure_missing_cases(suites: dict[str, Jobs], results: dict, arguments: argparse.Namespace) -> list[str]:
    """Add to `results` and to their file, and return the cases that failed."""
    failures = []
    for suite, jobs in suites.items():
        for case, job in jobs.items():
            stored = results.setdefault(suite, {})
            if not any(text in case for text in arguments.only) or (case in stored and not arguments.again):
                continue
            start = time.perf_counter()
            stored.pop(case, None)
            try:
                stored[case] = run_in_subprocess(job)
            except ChildProcessError:
                failures.append(f"{suite}: {case}")
            results[suite] = {name: stored[name] for name in [*jobs, *stored] if name in stored}
            temporary_path = arguments.results.with_suffix(".partial")
            temporary_path.write_text(json.dumps(results, indent=1))
            temporary_path.replace(arguments.results)
            print(f"{suite}: {case} ({time.perf_counter() - start:.0f} s)", file=sys.stderr, flush=True)
    return failures


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="contains the directories large, dev, applied and breiman")
    parser.add_argument("names", nargs="*", help="suites or scripts; `speed` selects all the speed suites")
    parser.add_argument("--fashion", type=Path, help="the directory of Fashion-MNIST's four .gz files")
    parser.add_argument("--quick", action="store_true", help="fewer runs, and slow competitors time out")
    parser.add_argument("--only", nargs="+", default=[""], help="cases whose names contain any of these")
    parser.add_argument("--again", action="store_true", help="repeat the stored measurements")
    parser.add_argument(
        "--results", type=Path, default=Path.home() / ".cache/bagboost-benchmarks/results.json"
    )
    parser.add_argument("--write", type=Path, help="a page to update; speed.png is written beside it")
    parser.add_argument("--shrink", type=int, default=1, help="divide the row counts, for a smoke test")
    return parser


def _describe_run(arguments: argparse.Namespace) -> str:
    command = "python -m benchmarks DATA speed --fashion DIRECTORY"
    if arguments.quick:
        command += " --quick"
    if arguments.shrink > 1:
        command += f" --shrink {arguments.shrink}"
    return f"`{command}` on {report.describe_machine()}"


def main() -> None:
    parser = _create_parser()
    arguments = parser.parse_args()
    budget = (QUICK if arguments.quick else THOROUGH)._replace(row_divisor=arguments.shrink)
    speed_suites = make_speed_suites(arguments.data, arguments.fashion, budget)
    script_suites = make_script_suites(arguments.data, arguments.fashion, arguments.results.parent)
    suites = speed_suites | script_suites
    names = []
    for name in arguments.names or suites:
        names += speed_suites if name == "speed" else [name]
    if unknown_names := set(names) - set(suites):
        parser.error(
            f"no benchmark is named {', '.join(unknown_names)}; choose from speed, {', '.join(suites)}"
        )
    if not any(arguments.data.glob("large/*.parquet")):
        parser.error(f"{arguments.data / 'large'} contains no Parquet file")

    machine = _describe_run(arguments)
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    results = (
        json.loads(arguments.results.read_text()) if arguments.results.exists() else {"machine": machine}
    )
    if results["machine"] != machine:
        parser.error(f"{arguments.results} is from {results['machine']} Name another file with --results.")

    if arguments.again:
        for name in {"accuracy", "applied"}.intersection(
            names
        ):  # these scripts cache their scores separately
            for scores_path in arguments.results.parent.glob(f"{name}*.csv"):
                scores_path.unlink()
    warnings.simplefilter("ignore")
    warm_up_kernels()
    failures = measure_missing_cases({name: suites[name] for name in names}, results, arguments)
    tables = report.format_tables(results)
    script_outputs = {name: "\n".join(results[name].values()) for name in script_suites if results.get(name)}
    for name, text in (tables | script_outputs).items():
        print(f"## {name}\n\n{text}\n")
    if arguments.write:
        report.update_page(arguments.write, tables)
        chart.draw_chart(results, arguments.write.with_name("speed.png"))
    if failures:
        sys.exit(f"These failed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
