"""The command-line interface. Commands import their implementations lazily, so that --help is fast."""

import gc
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bagboost import __version__
from bagboost.cli.arguments import (
    STANDARD_STREAM,
    CategoricalOption,
    DataArgument,
    DropOption,
    GroupsOption,
    JsonOption,
    ModelArgument,
    PositiveOption,
    ProtectedOption,
    TargetOption,
    TargetOverrideOption,
    TaskOption,
    TextOption,
    TimeLimitOption,
    TimeOption,
    TrustOption,
    WeightOption,
)
from bagboost.cli.output import Reporter, format_error
from bagboost.cli.read_options import add_read_options
from bagboost.cli.startup import optimize_imports
from bagboost.cli.streams import defer_stream_errors, prepare_standard_streams
from bagboost.cli.support.estimator_factory import METHODS
from bagboost.io.options import ReadOptions

_EXIT_SUCCESS = 0
_EXIT_FAILURE = 1
_EXIT_USAGE_ERROR = 2
_EXIT_SIGNAL_OFFSET = 128  # shells report termination by signal N as 128 + N
_EXIT_INTERRUPTED = _EXIT_SIGNAL_OFFSET + signal.SIGINT

app = typer.Typer(
    help="Ensemble learning for tables.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help panels double the startup time and leave little width for text
    name="bagboost",
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"bagboost {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
@add_read_options
def fit(
    data: DataArgument,
    *,
    target: TargetOption,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file to write; by default none is saved.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(METHODS)}.")] = "bagboost",
    time_limit: TimeLimitOption = None,
    task: TaskOption = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter of the estimator.")
    ] = None,
    weight: WeightOption = None,
    groups: GroupsOption = None,
    time: TimeOption = None,
    ids: Annotated[
        list[str] | None,
        Option("--id", metavar="COLUMN", help="An identifier: not a feature, and copied to predictions."),
    ] = None,
    drop: DropOption = None,
    categorical: CategoricalOption = None,
    text: TextOption = None,
    positive: PositiveOption = None,
    cost: Annotated[
        str | None, Option(metavar="fn=N,fp=N", help="The costs of a false negative and a false positive.")
    ] = None,
    protected: ProtectedOption = None,
    report_path: Annotated[Path | None, Option("--report", help="The HTML report to write.")] = None,
    stream: Annotated[
        bool | None, Option("--stream/--no-stream", help="Keep the table on disk; by default if it is large.")
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Save boosting progress to this file, and resume from it.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this Dask cluster.")] = None,
    as_json: JsonOption = False,
    read_options: ReadOptions,
) -> None:
    """Fit a model, score it, and diagnose under- or overfitting."""
    with optimize_imports():
        from bagboost.cli.commands.fit import FitOptions, run_fit
        from bagboost.cli.support.column_roles import ColumnRoles
        from bagboost.cli.support.execution_plan import ExecutionPlan

    _check_time_limit(time_limit, [method])
    assignments = list(assignments or ())
    if time_limit is not None:
        assignments.append(f"time_limit={time_limit}")
    roles = ColumnRoles(
        target, weight, groups, time, ids or (), drop or (), categorical or (), protected or (), text or ()
    )
    options = FitOptions(
        method=method,
        task=task,
        assignments=assignments,
        positive=positive,
        cost=cost,
        model_path=output,
        report_path=report_path,
        plan=ExecutionPlan(stream, scheduler, checkpoint),
    )
    with Reporter(as_json) as reporter:
        run_fit(data, read_options, roles, options, reporter)


@app.command()
@add_read_options
def compare(
    data: DataArgument,
    *,
    target: TargetOption,
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="A method of fit; by default the main ones."),
    ] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="By default log_loss or rmse.")] = None,
    cv: Annotated[int, Option(min=2, metavar="N", help="The number of folds.")] = 5,
    time_limit: TimeLimitOption = None,
    task: TaskOption = None,
    weight: WeightOption = None,
    groups: GroupsOption = None,
    time: TimeOption = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COLUMN", help="An identifier: not a feature.")
    ] = None,
    drop: DropOption = None,
    categorical: CategoricalOption = None,
    text: TextOption = None,
    as_json: JsonOption = False,
    read_options: ReadOptions,
) -> None:
    """Cross-validate several methods on the same folds."""
    with optimize_imports():
        from bagboost.cli.commands.compare import DEFAULT_METHODS, run_compare
        from bagboost.cli.support.column_roles import ColumnRoles

    if not methods:
        methods = list(DEFAULT_METHODS)
        if time_limit is not None:
            methods.append("auto")
    _check_time_limit(time_limit, methods)
    roles = ColumnRoles(
        target, weight, groups, time, ids or (), drop or (), categorical or (), text=text or ()
    )
    with Reporter(as_json) as reporter:
        run_compare(
            data,
            read_options,
            roles,
            reporter,
            methods=methods,
            task=task,
            metric_name=metric,
            cv=cv,
            time_limit=time_limit,
        )


def _check_time_limit(seconds: float | None, methods: list[str]) -> None:
    if seconds is None:
        return
    if "auto" not in methods:
        raise typer.BadParameter("--time-limit requires --method auto.")
    if not seconds > 0:  # also rejects NaN
        raise typer.BadParameter(f"--time-limit must be above 0; got {seconds:g}.")


@app.command()
@add_read_options
def predict(
    model: ModelArgument,
    data: DataArgument,
    *,
    output: Annotated[
        Path, Option("--output", "-o", help="A .csv, .tsv, .parquet or .xlsx file; - for standard output.")
    ] = Path(STANDARD_STREAM),
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COLUMN", help="Copy this column to the output.")
    ] = None,
    coverage: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Add prediction intervals or sets with this coverage, such as 0.9."),
    ] = None,
    reasons: Annotated[
        int | None, Option(min=1, metavar="N", help="Describe each row's N largest feature contributions.")
    ] = None,
    trust: TrustOption = None,
    as_json: JsonOption = False,
    read_options: ReadOptions,
) -> None:
    """Write a prediction for each row of a table."""
    with optimize_imports():
        from bagboost.cli.commands.predict import run_predict

    with Reporter(as_json) as reporter:
        run_predict(
            model,
            data,
            read_options,
            reporter,
            output_path=output,
            id_columns=ids or (),
            coverage=coverage,
            n_reasons=reasons,
            trusted_types=trust or (),
        )


@app.command()
@add_read_options
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    *,
    target: TargetOverrideOption = None,
    weight: WeightOption = None,
    trust: TrustOption = None,
    as_json: JsonOption = False,
    read_options: ReadOptions,
) -> None:
    """Score a model on a table that contains the target."""
    with optimize_imports():
        from bagboost.cli.commands.evaluate import run_evaluate

    with Reporter(as_json) as reporter:
        run_evaluate(
            model, data, read_options, reporter, target=target, weight=weight, trusted_types=trust or ()
        )


@app.command()
@add_read_options
def report(
    model: ModelArgument,
    data: DataArgument,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")],
    target: TargetOverrideOption = None,
    weight: WeightOption = None,
    groups: GroupsOption = None,
    time: TimeOption = None,
    positive: PositiveOption = None,
    protected: ProtectedOption = None,
    unseen_rows: Annotated[
        bool | None,
        Option(
            "--unseen-rows/--training-rows",
            help="Whether the rows are new to the model; by default detected.",
        ),
    ] = None,
    trust: TrustOption = None,
    as_json: JsonOption = False,
    read_options: ReadOptions,
) -> None:
    """Write an HTML report on a model, from its training table or from new labeled rows."""
    with optimize_imports():
        from bagboost.cli.commands.report import run_report
        from bagboost.cli.support.column_roles import ColumnRoles

    roles = ColumnRoles(target or "", weight, groups, time, protected=protected or ())
    with Reporter(as_json) as reporter:
        run_report(
            model,
            data,
            read_options,
            roles,
            reporter,
            report_path=output,
            positive=positive,
            unseen_rows=unseen_rows,
            trusted_types=trust or (),
        )


@app.command()
def export(
    model: ModelArgument,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The ONNX file to write.")],
    trust: TrustOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export a model to ONNX, to score raw columns without Python."""
    with optimize_imports():
        from bagboost.cli.commands.export import run_export

    with Reporter(as_json) as reporter:
        run_export(model, reporter, output_path=output, trusted_types=trust or ())


@app.command()
def warmup(as_json: JsonOption = False) -> None:
    """Compile and cache all kernels ahead of their first use."""
    from bagboost.cli.commands.warmup import run_warmup

    with Reporter(as_json) as reporter:
        run_warmup(reporter)


def run_command(arguments: list[str]) -> int:
    """Run a command and return its exit code: 1 for a failure, 2 for a usage error, 130 for Ctrl-C."""
    try:
        with defer_stream_errors():
            return app(arguments or ["--help"], prog_name="bagboost", standalone_mode=False) or _EXIT_SUCCESS
    except (KeyboardInterrupt, typer.Abort):
        return _EXIT_INTERRUPTED
    except Exception as error:
        if os.environ.get("BAGBOOST_DEBUG"):
            raise
        with defer_stream_errors():
            print(format_error(error), file=sys.stderr)
        return _EXIT_USAGE_ERROR if isinstance(error, typer.TyperException) else _EXIT_FAILURE


def main() -> None:
    """Run the command in `sys.argv` and exit the process."""
    # SystemExit unwinds the stack, which removes partially written output files.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(_EXIT_SIGNAL_OFFSET + signal_number))
    with prepare_standard_streams():
        exit_code = run_command(sys.argv[1:])
    gc.freeze()  # skips the traversal of all objects at interpreter shutdown
    sys.exit(exit_code)
