"""Comparison of preprocessing pipelines by the agreement of the features that they produce."""
