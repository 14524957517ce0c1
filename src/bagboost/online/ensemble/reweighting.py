"""The row rates and the vote weights of online boosting."""

import numpy as np

from bagboost.engine.jit.decorators import F64, I32, kernel

# A learner's outcome weights: the summed rates of its correct and wrong predictions, without and with costs.
CORRECT, WRONG, CORRECT_COST, WRONG_COST, N_OUTCOMES = range(5)
_MIN_ERROR = 1e-10


@kernel
def update_rates(
    outcome_weights: F64, is_csb2: bool, rates: F64, costs: F64, y: I32, predictions: I32
) -> None:
    """Add one learner's outcomes to `outcome_weights`, and overwrite `rates` with those of the next learner.

    The rule is AdaC2 or CSB2; with costs of 1, both are Oza's. A prediction of -1 leaves the rate unchanged.
    """
    correct = outcome_weights[CORRECT]
    wrong = outcome_weights[WRONG]
    correct_cost = outcome_weights[CORRECT_COST]
    wrong_cost = outcome_weights[WRONG_COST]
    for row in range(len(rates)):
        rate = rates[row]
        cost = rate * costs[row]
        if predictions[row] < 0 or cost == 0:
            continue
        is_correct = 1.0 * (predictions[row] == y[row])  # branch-free, because the outcome is unpredictable
        correct += is_correct * rate
        wrong += (1 - is_correct) * rate
        correct_cost += is_correct * cost
        wrong_cost += (1 - is_correct) * cost
        if not is_csb2:
            factor = cost / (2 * (is_correct * correct_cost + (1 - is_correct) * wrong_cost))
        elif is_correct:
            factor = rate / correct * (wrong / (wrong + wrong_cost) if wrong > 0 else 0.5)
        else:
            factor = cost / (wrong + wrong_cost)
        rates[row] = factor * (correct + wrong)
    outcome_weights[CORRECT] = correct
    outcome_weights[WRONG] = wrong
    outcome_weights[CORRECT_COST] = correct_cost
    outcome_weights[WRONG_COST] = wrong_cost


def compute_vote_weights(correct: np.ndarray, wrong: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the SAMME weights, `ln((1 - error) / error) + ln(n_classes - 1)`.

    A learner that is untested or no better than chance gets 0. If all would get 0, all get 1.
    """
    is_tested = correct + wrong > 0
    errors = np.clip(wrong / np.where(is_tested, correct + wrong, 1), _MIN_ERROR, 1 - _MIN_ERROR)
    weights = np.where(is_tested, np.maximum(0, np.log((1 - errors) / errors * max(1, n_classes - 1))), 0.0)
    return weights if weights.any() else np.ones(len(weights))
