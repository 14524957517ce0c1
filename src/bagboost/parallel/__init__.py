"""Running independent jobs, and the context of a fit."""
