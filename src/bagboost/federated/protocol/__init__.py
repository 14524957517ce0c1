"""Messages, secure aggregation and a party's checks."""
