"""Features derived from a `FeatureMatrix`: encodings, projections, rotations and synthetic rows."""
