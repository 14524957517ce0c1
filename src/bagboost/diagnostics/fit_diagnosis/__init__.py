"""The diagnosis of underfitting and overfitting."""
