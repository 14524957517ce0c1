"""Self-consistency (Wang et al. 2023): sample many answers and take the majority."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeAlias

from joblib import Parallel, delayed, effective_n_jobs

from bagboost.estimators.base.param_validation import BOOLEAN, check_parameters, make_integer_range
from bagboost.exceptions import find_stack_level
from bagboost.llm.answers import final_answer

Sample: TypeAlias = Any  # whatever the user's function returns, usually text

_CONSTRAINTS = {"n_samples": make_integer_range(1), "early_stopping": BOOLEAN}
_MAX_WORDS_OF_SHORT_ANSWER = 5  # equal samples of this length are no sign of greedy decoding


class Vote(NamedTuple):
    """The result of `self_consistency`.

    Attributes
    ----------
    answer : object
        The most frequent answer; None if every sample abstained.
    confidence : float
        Fraction of all samples, abstentions included, that gave `answer`.
    counts : dict
        Votes per answer, in descending order. Ties are in order of first occurrence.
    n_abstained : int
        Number of samples without an answer.
    samples : list
        The samples.

    Examples
    --------
    >>> self_consistency(lambda: ["7", "8", "7", None], 4).counts
    {'7': 2, '8': 1}
    """

    answer: Hashable | None
    confidence: float
    counts: dict[Hashable, int]
    n_abstained: int
    samples: list[Sample]


def self_consistency(
    sample: Callable[[], Sample | list[Sample]],
    n_samples: int = 40,
    *,
    extract: Callable[[Sample], Hashable | None] | None = None,
    early_stopping: bool = False,
    n_jobs: int | None = None,
) -> Vote:
    """Draw samples from a model, and take the majority of their answers.

    Parameters
    ----------
    sample : callable
        Returns one new sample, or a list of them.
    n_samples : int, default=40
        Number of samples.
    extract : callable or None, default=None
        Converts a sample to its answer, or to None to abstain. None applies `final_answer` to texts, and
        uses other values as they are.
    early_stopping : bool, default=False
        Whether to stop once the remaining samples cannot change the winner.
    n_jobs : int or None, default=None
        Number of threads that call `sample`, which helps with a remote model.

    Returns
    -------
    Vote
        The winning answer and the counts.

    References
    ----------
    X. Wang et al., "Self-consistency improves chain of thought reasoning in language models", 2023.

    Examples
    --------
    >>> texts = iter(["3 + 4 = 7, so the answer is 7.", "That makes 8", "Answer: 7.0"])
    >>> self_consistency(lambda: next(texts), 3).answer
    '7'
    """
    parameters = {"n_samples": n_samples, "early_stopping": early_stopping, "n_jobs": n_jobs}
    check_parameters("self_consistency", parameters, _CONSTRAINTS)
    if not callable(sample):
        raise TypeError(
            f"'sample' must be a function that returns a new answer; got a {type(sample).__name__}."
        )
    extract = extract or _extract_default_answer
    samples: list[Sample] = []
    counts: Counter[Hashable] = Counter()
    samples_per_call = 0
    n_threads = effective_n_jobs(n_jobs)
    with Parallel(n_threads, backend="threading") as parallel:
        while n_remaining := n_samples - len(samples):
            if early_stopping and _compute_margin(counts) > n_remaining:
                break
            # The first call runs alone and reveals the number of samples per call, so that none is wasted.
            n_calls = min(n_threads, math.ceil(n_remaining / samples_per_call)) if samples_per_call else 1
            results = parallel(delayed(sample)() for _ in range(n_calls)) if n_calls > 1 else [sample()]
            for result in results:
                new_samples = result if isinstance(result, list) else [result]
                if not new_samples:
                    raise ValueError(
                        "'sample' returned an empty list; return None for a sample that abstains."
                    )
                samples_per_call = len(new_samples)
                new_samples = new_samples[: n_samples - len(samples)]
                samples += new_samples
                counts.update(answer for answer in map(extract, new_samples) if answer is not None)
    _warn_if_greedy(samples)
    ranking = counts.most_common()
    winner, n_votes = ranking[0] if ranking else (None, 0)
    return Vote(winner, n_votes / len(samples), dict(ranking), len(samples) - counts.total(), samples)


def _extract_default_answer(sample: Sample) -> Hashable | None:
    return final_answer(sample) if isinstance(sample, str) else sample


def _compute_margin(counts: Counter[Hashable]) -> int:
    """Return the difference in votes between the first two answers."""
    top_counts = [n_votes for _, n_votes in counts.most_common(2)] + [0, 0]
    return top_counts[0] - top_counts[1]


def _warn_if_greedy(samples: list[Sample]) -> None:
    texts = {sample if isinstance(sample, str) else "" for sample in samples}
    if len(samples) > 2 and len(texts) == 1 and len(texts.pop().split()) > _MAX_WORDS_OF_SHORT_ANSWER:
        warnings.warn(
            f"All {len(samples)} samples are the same text, so the vote is uninformative. Sample at a "
            "temperature above 0, without a fixed seed.",
            stacklevel=find_stack_level(),
        )
