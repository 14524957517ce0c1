"""The roles that command-line flags assign to the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from bagboost.io.formats.raw_table import find_column


@dataclass(frozen=True)
class ColumnRoles:
    """Column names by role. Each field holds the value of the flag of that name."""

    target: str
    weight: str | None = None
    groups: str | None = None
    time: str | None = None
    ids: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    protected: Sequence[str] = ()
    text: Sequence[str] = ()

    @property
    def fit_argument_columns(self) -> dict[str, str]:
        """The column name for each per-row keyword argument of `fit` that has one."""
        columns = {"sample_weight": self.weight, "groups": self.groups, "time": self.time}
        return {argument: name for argument, name in columns.items() if name}

    @property
    def excluded_columns(self) -> dict[str, str]:
        """For each column that is excluded from the features, the flag that excludes it."""
        flags = dict.fromkeys(self.drop, "--drop")
        flags |= dict.fromkeys(self.ids, "--id")
        flags |= dict.fromkeys(self.protected, "--protected")
        if self.groups:
            flags[self.groups] = "--groups"
        if self.weight:
            flags[self.weight] = "--weight"
        return flags

    def resolve_names(self, column_names: list[str]) -> "ColumnRoles":
        """Return a copy with each name spelled as in `column_names`. Raise if a column is absent."""

        def resolve_name(name: str) -> str:
            return column_names[find_column(name, column_names)]

        def resolve_list(names: Sequence[str]) -> list[str]:
            return list(dict.fromkeys(map(resolve_name, names)))

        return ColumnRoles(
            target=resolve_name(self.target),
            weight=self.weight and resolve_name(self.weight),
            groups=self.groups and resolve_name(self.groups),
            time=self.time and resolve_name(self.time),
            ids=resolve_list(self.ids),
            drop=resolve_list(self.drop),
            categorical=resolve_list(self.categorical),
            protected=resolve_list(self.protected),
            text=resolve_list(self.text),
        )

    def select_features(self, column_names: list[str], source: str) -> list[str]:
        """Return the names of the feature columns of the table at `source`."""
        excluded = self.excluded_columns
        if self.target in excluded or self.target == self.time:
            flag = excluded.get(self.target, "--time")
            raise ValueError(f"Column {self.target!r} is the target, so it cannot also be passed to {flag}.")
        features = [name for name in column_names if name != self.target and name not in excluded]
        if not features:
            raise ValueError(f"{source} has no feature column to predict {self.target!r} from.")
        return features
