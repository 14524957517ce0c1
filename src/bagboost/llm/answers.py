"""Extracting and normalizing the final answer in a model's reasoning."""

import re
from decimal import Decimal, localcontext

_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
# A heading such as "#### Step 2" is not an answer, and neither is "the answer is not 5".
_LABELED_ANSWER = re.compile(
    r"(?:^####(?=[ $-]*\d[\d,.]*\s*\Z)"
    r"|\banswer[*_]*\s{0,3}(?:is\b(?! not\b)[*_]*:?|[:=]))[\s*_]*(?=([^\n]+))",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBER = re.compile(
    r"(?<![\w.])(-?)[$€£]?(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(e[-+]?\d{1,2}\b)?(?:/([1-9]\d*))?"
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|mathrm|textbf)\{([^{}]*)\}")
_CHOICE = re.compile(r"\(([a-z])\)|([a-z])\)")
_LETTER_THEN_TEXT = re.compile(r"([A-E])[*_]*\.[*_]*\s+(?![a-z]|[A-Z]\.)")  # not "E. coli" or "C. S. Lewis"
_LATEX_MARKS = re.compile(r"\\[()\[\]$!,]")
_END_OF_ANSWER = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])\.\s|[!;]\s|,? (?:because|since|which)\b")
_UNITS = re.compile(r"%?(?: (?!thousand|million|billion|trillion)[^\W\d]+)*")
_MAX_WORDS_OF_BARE_ANSWER = 3
_QUOTIENT_DIGITS = 12


def final_answer(text: str) -> str | None:
    r"""Extract the final answer from English reasoning, normalized so that equal answers compare equal.

    Parameters
    ----------
    text : str
        A model's response.

    Returns
    -------
    str or None
        The content of the last `\boxed{}`; or what follows the last "answer is", "Answer:" or closing "####";
        or a text of at most three words; or the last number. None if there is none of these.

    Examples
    --------
    >>> [final_answer(text) for text in ("The answer is $1,200.00.", "Answer: (B)", "I do not know it.")]
    ['1200', 'b', None]
    """
    text = text.replace("\N{MINUS SIGN}", "-").strip()
    if boxed := _BOXED.findall(text):
        return _normalize_answer(boxed[-1])
    if labeled := _LABELED_ANSWER.findall(text):
        if letter := _LETTER_THEN_TEXT.match(labeled[-1]):
            return letter[1].casefold()
        statement = _END_OF_ANSWER.split(labeled[-1])[0]
        return _normalize_answer(statement.rpartition("=")[2])
    if len(text.split()) <= _MAX_WORDS_OF_BARE_ANSWER:
        return _normalize_answer(text)
    numbers = list(_NUMBER.finditer(text))
    return _normalize_number(numbers[-1]) if numbers else None


def _normalize_answer(answer: str) -> str | None:
    answer = _LATEX_FRACTION.sub(r"\1/\2", _LATEX_TEXT.sub(r"\1", answer))
    answer = _LATEX_MARKS.sub("", answer).replace("\\%", "%").replace("{,}", ",")
    answer = " ".join(answer.casefold().split()).lstrip(" *_`\"'$").rstrip(" *_`\"'$.,!?")
    if choice := _CHOICE.match(answer):
        return choice[1] or choice[2]
    number = _NUMBER.match(answer)
    if number and _UNITS.fullmatch(answer, number.end()):
        return _normalize_number(number)
    return answer or None


def _normalize_number(match: re.Match[str]) -> str:
    sign, digits, exponent, denominator = match.groups("")
    precision = _QUOTIENT_DIGITS if denominator else len(digits) + _QUOTIENT_DIGITS
    with localcontext(prec=precision):
        # Adding 0 converts -0 to 0.
        value = Decimal(sign + digits.replace(",", "") + exponent) / Decimal(denominator or 1) + 0
        return format(value.normalize(), "f")
