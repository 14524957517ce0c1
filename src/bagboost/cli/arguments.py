"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

TaskName = Literal["classification", "regression"]

STANDARD_STREAM = "-"  # the path that denotes standard input or standard output

DataArgument = Annotated[
    str,
    Argument(
        help="A CSV, TSV, xlsx, Parquet or JSON Lines file, a Parquet directory, or - for standard input."
    ),
]
ModelArgument = Annotated[Path, Argument(help="A model file.")]

TextOption = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Treat this column as free text, even if not detected.")
]
CategoricalOption = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Treat this column as categorical, even if numeric.")
]
DropOption = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Exclude this column from the features.")
]
GroupsOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Group labels; a group is never split across folds.")
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
PositiveOption = Annotated[str | None, Option(metavar="CLASS", help="The positive class.")]
ProtectedOption = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A protected attribute for fairness metrics; not a feature."),
]
TargetOption = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
TargetOverrideOption = Annotated[
    str | None, Option("--target", "-t", metavar="COLUMN", help="The target column; by default that of fit.")
]
TaskOption = Annotated[TaskName | None, Option(help="By default inferred from the target.")]
TimeLimitOption = Annotated[
    float | None, Option(metavar="SECONDS", help="The time limit for each fit of --method auto.")
]
TimeOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Timestamps; the newest rows are used for validation.")
]
TrustOption = Annotated[
    list[str] | None, Option(metavar="TYPE", help="Allow loading this type from another library.")
]
WeightOption = Annotated[str | None, Option(metavar="COLUMN", help="Sample weights.")]
