"""Gradient boosting.

`gradient_boosting.py` and `bagboost.py` are the two algorithms. Each resolves its parameters (`params.py`,
`presets.py`) and calls `train_booster`, which creates the shards and runs a `BoostingTrainer`. The trainer
reads rows only through `BoostingShardOps`, and leaves the iterations to a `RoundRunner`.
"""
