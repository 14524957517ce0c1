"""Ensembles of language models: token by token, by voting on answers, and by merging weights."""

from bagboost.llm.answers import final_answer
from bagboost.llm.consistency import Vote, self_consistency
from bagboost.optional_dependencies import require_extra

with require_extra("llm"):
    from bagboost.llm.merging import merge_linear, merge_slerp, merge_ties
    from bagboost.llm.token_ensemble import TokenEnsemble

__all__ = [
    "TokenEnsemble",
    "Vote",
    "final_answer",
    "merge_linear",
    "merge_slerp",
    "merge_ties",
    "self_consistency",
]
