"""Column types, and their encoding as features."""
