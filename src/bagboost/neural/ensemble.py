"""An ensemble of networks, and its predictive uncertainty (Lakshminarayanan et al. 2017)."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor, nn

from bagboost.diagnostics.ensemble_analysis.pairwise_diversity import Diversity, pairwise_diversity
from bagboost.estimators.base.param_validation import (
    AUTO,
    BOOLEAN,
    check_parameters,
    make_integer_range,
    make_string_options,
)
from bagboost.meta.aggregation.greedy_selection import compute_greedy_weights
from bagboost.meta.aggregation.voting_rules import CLASSIFICATION_RULES, REGRESSION_RULES, combine_predictions
from bagboost.meta.aggregation.weights import normalize_estimator_weights
from bagboost.metrics.registry import get_metric
from bagboost.neural.batches import Batch, Batches, as_tensor, iterate_batches
from bagboost.neural.networks import as_network_list, promote_to_float32, use_evaluation_mode
from bagboost.neural.outputs import OutputName, check_output_kind, get_output_kind
from bagboost.neural.vectorization import EnsembleRunner
from bagboost.typing import ArrayLike

_BLOCK_SIZE = 1 << 17  # output values per transfer from the device
_IGNORE_INDEX = -100  # the target that PyTorch's losses skip


class Uncertainty(NamedTuple):
    """The predictive uncertainty of each row: entropies in nats for classes, and variances for values.

    Attributes
    ----------
    total : ndarray
        The sum of the other two.
    aleatoric : ndarray
        The mean uncertainty of the individual members.
    epistemic : ndarray
        The disagreement between the members.

    Examples
    --------
    >>> Ensemble([nn.Linear(4, 3), nn.Linear(4, 3)]).uncertainty(torch.zeros(5, 4)).epistemic.shape
    (5,)
    """

    total: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray


class EnsembleOptions(TypedDict, total=False):
    weights: "ArrayLike | None"
    outputs: OutputName
    vectorize: bool | Literal["auto"]


class Ensemble(nn.Module):
    """Trained networks of any architectures, combined as one module.

    Parameters
    ----------
    members : iterable of torch.nn.Module
        The networks. They are referenced, not copied.
    weights : array-like of shape (n_members,) or None, default=None
        Weight of each member. None weights them equally.
    outputs : {"logits", "binary_logit", "probabilities", "values", "mean_variance"}, default="logits"
        What the members return, with classes on axis 1.
    vectorize : bool or "auto", default="auto"
        Whether members of one architecture run in a single `torch.vmap` call. "auto" does so where it is
        faster.

    References
    ----------
    B. Lakshminarayanan, A. Pritzel and C. Blundell, "Simple and scalable predictive uncertainty estimation
    using deep ensembles", 2017.

    Examples
    --------
    >>> ensemble = Ensemble([nn.Linear(4, 3), nn.Linear(4, 3)])
    >>> ensemble.predict_proba(torch.zeros(5, 4)).shape
    (5, 3)
    """

    weights: Tensor

    def __init__(
        self,
        members: Iterable[nn.Module],
        weights: "ArrayLike | None" = None,
        *,
        outputs: OutputName = "logits",
        vectorize: bool | Literal["auto"] = "auto",
    ) -> None:
        super().__init__()
        check_parameters("Ensemble", {"vectorize": vectorize}, {"vectorize": BOOLEAN | AUTO})
        self.members = nn.ModuleList(as_network_list(members, "members"))
        self.outputs = outputs
        self.vectorize = vectorize
        self._has_classes = get_output_kind(outputs).has_classes
        normalized_weights = normalize_estimator_weights(weights, len(self.members))
        self.register_buffer("weights", torch.tensor(normalized_weights.tolist()))

    def __len__(self) -> int:
        return len(self.members)

    def forward(self, *args: object, **kwargs: object) -> Tensor:
        """Compute the weighted mean prediction, with gradients.

        Parameters
        ----------
        *args : object
            Positional inputs of the members.
        **kwargs : object
            Keyword inputs of the members.

        Returns
        -------
        torch.Tensor
            The prediction, in the form of a member's output.
        """
        outputs = self.member_outputs(*args, **kwargs)
        weights = self.weights.to(promote_to_float32(outputs))
        weights = weights / weights.sum()
        if self.outputs in ("values", "probabilities"):
            return (weights.reshape(-1, *[1] * (outputs.ndim - 1)) * outputs).sum(0)
        converted = self._convert_outputs(outputs)
        weights = weights.reshape(-1, *[1] * (converted.ndim - 1))
        if self.outputs == "mean_variance":
            means = converted[:, :, :1]
            variances = converted[:, :, 1:]
            mean = (weights * means).sum(0)
            return torch.cat([mean, (weights * (variances + (means - mean) ** 2)).sum(0)], 1)
        log_probabilities = (converted + weights.log()).logsumexp(0)
        if self.outputs == "logits":
            return log_probabilities
        return (log_probabilities[:, 1] - log_probabilities[:, 0]).reshape(outputs.shape[1:])

    def member_outputs(self, *args: object, **kwargs: object) -> Tensor:
        """Compute the raw output of every member, with gradients.

        Parameters
        ----------
        *args : object
            Positional inputs of the members.
        **kwargs : object
            Keyword inputs of the members.

        Returns
        -------
        torch.Tensor of shape (n_members, n_rows, ...)
            The outputs.
        """
        # In training mode, the stacked copies would receive the batch-norm updates.
        vectorize = self.vectorize is True and not any(module.training for module in self.members.modules())
        return EnsembleRunner(list(self.members), vectorize).compute_outputs(Batch(args, kwargs))

    def member_predictions(self, data: Batches) -> np.ndarray:
        """Predict with every member.

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            The inputs.

        Returns
        -------
        ndarray of shape (n_members, n_rows, n_classes or n_outputs, ...)
            Probabilities or values.
        """
        return np.concatenate(self._map_blocks(data, np.asarray), axis=1)

    def predict_proba(self, data: Batches, rule: str = "soft") -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            The inputs.
        rule : {"soft", "hard", "median", "product", "min", "max"}, default="soft"
            How the members' probabilities are combined.

        Returns
        -------
        ndarray of shape (n_rows, n_classes, ...)
            The probabilities.
        """
        if not self._has_classes:
            raise ValueError(f"An ensemble with outputs={self.outputs!r} has no classes; call predict.")
        return self._predict_with_rule(data, rule)

    def predict(self, data: Batches, rule: str | None = None) -> np.ndarray:
        """Predict class indices or values.

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            The inputs.
        rule : str or None, default=None
            For classes, a rule of `predict_proba`. For values, "mean" (the default), "median",
            "weighted_median", "min" or "max".

        Returns
        -------
        ndarray of shape (n_rows, ...)
            The predictions.
        """
        if self._has_classes:
            return self._predict_with_rule(data, rule or "soft").argmax(axis=1)
        return _drop_single_column_axis(self._predict_with_rule(data, rule or "mean"))

    def uncertainty(self, data: Batches) -> Uncertainty:
        """Decompose the uncertainty of the mean prediction.

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            The inputs.

        Returns
        -------
        Uncertainty
            The total, aleatoric and epistemic uncertainty of each row.
        """
        weights = self._get_normalized_weights()

        def decompose_block(predictions: np.ndarray) -> np.ndarray:
            values = self._drop_variances(predictions)
            mean = np.tensordot(weights, values, 1)
            if self._has_classes:
                aleatoric = np.tensordot(weights, entr(values).sum(axis=2), 1)
                return np.stack([aleatoric, np.maximum(entr(mean).sum(axis=1) - aleatoric, 0)])
            epistemic = np.tensordot(weights, (values - mean) ** 2, 1)
            if self.outputs == "values":
                aleatoric = np.zeros_like(epistemic)
            else:
                aleatoric = np.tensordot(weights, predictions[:, :, 1:], 1)
            return np.stack([_drop_single_column_axis(aleatoric), _drop_single_column_axis(epistemic)])

        aleatoric, epistemic = np.concatenate(self._map_blocks(data, decompose_block), axis=1)
        return Uncertainty(aleatoric + epistemic, aleatoric, epistemic)

    def diversity(self, data: Batches) -> Diversity:
        """Measure how similar the classification errors of each pair of members are.

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            Validation inputs and targets.

        Returns
        -------
        Diversity
            The pairwise measures.
        """
        if not self._has_classes:
            raise ValueError("diversity compares classification errors; for values, call uncertainty.")
        predictions, y = self._predict_validation_data(data)
        return pairwise_diversity(predictions.argmax(axis=2) == y)

    def select(
        self, data: Batches, metric: str | Callable[..., float] | None = None, n_steps: int = 50
    ) -> "Ensemble":
        """Choose members and weights by greedy ensemble selection (Caruana et al. 2004).

        Parameters
        ----------
        data : DataLoader, list of batches, or one batch
            Validation inputs and targets.
        metric : str, callable or None, default=None
            The loss to minimize. None is the log loss or the RMSE.
        n_steps : int, default=50
            Maximum number of greedy additions, with replacement.

        Returns
        -------
        Ensemble
            A new ensemble of the selected members.
        """
        check_parameters("select", {"n_steps": n_steps}, {"n_steps": make_integer_range(1)})
        predictions, y = self._predict_validation_data(data)
        classes = np.arange(predictions.shape[2]) if self._has_classes else None
        weights = compute_greedy_weights(predictions, y, None, get_metric(metric, classes), n_steps)
        networks = [network for network, weight in zip(self.members, weights, strict=True) if weight]
        selected = Ensemble(networks, weights[weights > 0], outputs=self.outputs, vectorize=self.vectorize)
        selected.training = self.training
        return selected

    def _get_normalized_weights(self) -> np.ndarray:
        return normalize_estimator_weights(self.weights.tolist(), len(self))

    def _convert_outputs(self, outputs: Tensor) -> Tensor:
        """Convert `outputs[member, row, ...]` to log probabilities or values."""
        converted = get_output_kind(self.outputs).convert(promote_to_float32(outputs).flatten(0, 1))
        return converted.unflatten(0, outputs.shape[:2])

    def _drop_variances(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, :, :1] if self.outputs == "mean_variance" else predictions

    def _map_blocks(
        self, data: Batches, function: Callable[[np.ndarray], np.ndarray], targets: list[object] | None = None
    ) -> list[np.ndarray]:
        """Apply `function` to each block of the members' predictions, and append the targets to `targets`."""
        results = []
        n_rows = 0
        with use_evaluation_mode(self):
            for outputs in self._iterate_output_blocks(data, targets):
                if n_rows == 0:
                    check_output_kind(outputs, self.outputs)
                converted = self._convert_outputs(outputs)
                predictions = (converted.exp() if self._has_classes else converted).cpu().numpy()
                if not np.isfinite(predictions).all():
                    index, row = np.argwhere(~np.isfinite(predictions))[0][:2]
                    raise ValueError(
                        f"Member {index} returns NaN or infinity for row {n_rows + row}; "
                        "check that row for missing values, and whether the member's training diverged."
                    )
                n_rows += predictions.shape[1]
                results.append(function(predictions))
        return results

    def _iterate_output_blocks(self, data: Batches, targets: list[object] | None) -> Iterator[Tensor]:
        """Yield the outputs of several batches at a time, because every transfer synchronizes the device."""
        runner = EnsembleRunner(list(self.members), self.vectorize)
        pending: list[Tensor] = []
        n_pending_values = 0
        for batch in iterate_batches(data, needs_targets=targets is not None):
            outputs = runner.compute_outputs(batch)
            if pending and (n_pending_values >= _BLOCK_SIZE or outputs.shape[2:] != pending[0].shape[2:]):
                yield torch.cat(pending, 1)
                pending = []
                n_pending_values = 0
            pending.append(outputs)
            n_pending_values += outputs.numel()
            if targets is not None:
                targets.append(batch.target)
        yield torch.cat(pending, 1)

    def _predict_with_rule(self, data: Batches, rule: str) -> np.ndarray:
        rules = CLASSIFICATION_RULES if self._has_classes else REGRESSION_RULES
        check_parameters("Ensemble", {"rule": rule}, {"rule": make_string_options(*rules)})
        weights = self._get_normalized_weights()

        def combine_block(predictions: np.ndarray) -> np.ndarray:
            values = np.moveaxis(self._drop_variances(predictions), 2, -1)
            rows = values.reshape(len(values), -1, values.shape[-1])
            combined = combine_predictions(rows, rule, weights, is_classification=self._has_classes)
            return np.moveaxis(combined.reshape(values.shape[1:]), -1, 1)

        return np.concatenate(self._map_blocks(data, combine_block))

    def _predict_validation_data(self, data: Batches) -> tuple[np.ndarray, np.ndarray]:
        """Return predictions [member, sample, class or 1] and targets; every pixel or output is a sample."""

        def flatten_samples(predictions: np.ndarray) -> np.ndarray:
            if self._has_classes:
                values = np.moveaxis(predictions, 2, -1)
            else:
                values = self._drop_variances(predictions)[..., None]
            return values.reshape(len(values), -1, values.shape[-1])

        targets: list[object] = []
        predictions = np.concatenate(
            self._map_blocks(data, flatten_samples, targets), axis=1, dtype=np.float64
        )
        y = np.concatenate([as_tensor(target).detach().cpu().double().numpy().ravel() for target in targets])
        if len(y) != predictions.shape[1]:
            raise ValueError(f"There are {len(y)} target values for {predictions.shape[1]} predictions.")
        if not self._has_classes:
            return predictions, y
        is_labeled = y != _IGNORE_INDEX
        if not np.isin(y[is_labeled], np.arange(predictions.shape[2])).all():
            raise ValueError(f"The targets must be class indices from 0 to {predictions.shape[2] - 1}.")
        return predictions[:, is_labeled], y[is_labeled].astype(np.int64)


def _drop_single_column_axis(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1:] == (1,) else values
