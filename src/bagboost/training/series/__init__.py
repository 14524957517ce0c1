"""Training on time-ordered rows: the series model under a booster's trees, and forward validation."""
