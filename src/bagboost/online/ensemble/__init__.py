"""The learning state that online bagging and online boosting share."""
