"""Free text: its detection, its n-grams and its linear scores."""
