"""Whole commands as library functions: each checks its paths, runs an analysis and writes the outputs."""
