import subprocess
import sys
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from bagboost.llm import final_answer, self_consistency


def test_vote_error_rate_matches_binomial_tail():
    def is_vote_wrong(n_wrong):
        texts = [f"Try {k}: the answer is {17 if k < n_wrong else 18}." for k in range(25)]
        return self_consistency(lambda: texts, 25).answer != "18"

    assert sum(binom.pmf(k, 25, 0.35) for k in range(26) if is_vote_wrong(k)) == pytest.approx(
        0.060445, abs=1e-6
    )
    rng = np.random.default_rng(0)
    votes = [self_consistency(lambda: bool(rng.random() < 0.35), 25).answer for _ in range(2000)]
    assert np.mean(votes) == pytest.approx(0.060445, abs=0.016)


def test_vote_counts_extracted_answers():
    texts = [
        "It is 5 or so, I think",
        "It is 5 or so, I think",
        "Answer: 1,000",
        r"\boxed{1000}",
        "We get $1000.00 in all",
        "I do not know that",
        None,
    ]
    vote = self_consistency(iter(texts).__next__, 7)
    assert vote == ("1000", 3 / 7, {"1000": 3, "5": 2}, 2, texts)
    assert self_consistency(lambda: None, 3)[:4] == (None, 0, {}, 3)
    assert self_consistency(iter("bAaB").__next__, 4, extract=str.upper).answer == "B"


@given(st.lists(st.sampled_from([0, 0, 1, 2, None]), min_size=1, max_size=15))
def test_early_stopping_preserves_answer(samples):
    early, full = (
        self_consistency(iter(samples).__next__, len(samples), early_stopping=early_stopping)
        for early_stopping in (True, False)
    )
    assert early.answer == full.answer


def test_sampler_is_called_minimum_number_of_times():
    assert len(self_consistency(lambda: 1, 25, early_stopping=True).samples) == 13
    calls = count()
    assert len(self_consistency(lambda: [next(calls)] * 4, 10, n_jobs=8).samples) == 10
    assert next(calls) == 3


def test_deterministic_or_invalid_sampler_is_reported():
    with pytest.warns(UserWarning, match="the same text"):
        self_consistency(lambda: "Two and two make four, so the answer is 4.", 5)
    with pytest.raises(ValueError, match="empty list"):
        self_consistency(list)
    with pytest.raises(TypeError, match="must be a function"):
        self_consistency(["4", "4"])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("First 3, then 4. The answer is 7 apples. Check: 7 - 4 = 3", "7"),
        ("The answer is 6. No, wait: the answer is -$1,234.50!", "-1234.5"),
        ("so the answer is 3 + 4 = 7", "7"),
        ("**Final Answer:** **42**", "42"),
        ("The answer is:\n\n12", "12"),
        ("5 + 7 = 12\n#### 12", "12"),
        ("#### Step 1\nWe add up and get 12", "12"),
        (r"Thus $\boxed{\frac{1}{2}}$, of 3.", "0.5"),
        (r"\boxed{\text{Paris}}", "paris"),
        ("The answer is (C) 15 metres.", "c"),
        ("The answer is B. The others are too small.", "b"),
        ("Answer: **D. 15 metres**", "d"),
        ("The answer is C. S. Lewis.", "c. s. lewis"),
        ("The answer is E. coli.", "e. coli"),
        (r"The answer is \( 42 \).", "42"),
        (r"\boxed{\$1{,}200}", "1200"),
        ("The answer is St. Louis. It lies on a river.", "st. louis"),
        ("The answer is yes, because 2 is even.", "yes"),
        ("The answer is 2 million", "2 million"),
        ("The answer is 2 or 3", "2 or 3"),
        ("The answer is not 5, as we get 6", "6"),
        ("Subtracting them gives us 10-3", "3"),
        ("In the end it falls to \N{MINUS SIGN}4.0 degrees", "-4"),
        ("Answer: 123456789012345678901234567890123", "123456789012345678901234567890123"),
        (" New  York. ", "new york"),
        ("1e3", "1000"),
        ("-0.0", "0"),
        ("There is no way to tell.", None),
        ("", None),
    ],
)
def test_final_answer_is_extracted_and_normalized(text, answer):
    assert final_answer(text) == answer


@given(st.text("0123456789.,-/e$ {}\\()=\n", max_size=20), st.sampled_from(["", "Answer: ", "\\boxed{"]))
def test_any_text_gives_an_answer_or_abstains(text, prefix):
    assert final_answer(prefix + text) != ""


def test_missing_extra_error_has_install_command():
    script = "import sys; sys.modules['torch'] = None; import bagboost.llm"
    assert (
        'pip install ".[llm]"'
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
