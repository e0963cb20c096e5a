"""Reliability of features under changes of the outline or the preprocessing, and the whitelists derived from it."""
