"""The kinds of prediction problem."""

from enum import Enum


class Task(Enum):
    """What the targets of a dataset are."""

    BINARY = "binary"
    MULTICLASS = "multiclass"
    MULTI_LABEL = "multi_label"  # trained as a regression on one indicator column per class
    REGRESSION = "regression"

    @classmethod
    def from_class_count(cls, n_classes: int) -> "Task":
        """Return the task for `n_classes` classes, where 0 means numeric targets."""
        if n_classes == 0:
            return cls.REGRESSION
        return cls.BINARY if n_classes == 2 else cls.MULTICLASS

    @property
    def has_class_codes(self) -> bool:
        """Whether the targets are one integer class code per row."""
        return self in (Task.BINARY, Task.MULTICLASS)
