"""Helpers of the commands: reading tables, building estimators and printing summaries."""
