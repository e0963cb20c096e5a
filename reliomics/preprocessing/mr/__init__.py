"""MR preprocessing algorithms as plain functions. `mr.steps` wraps them as steps of a profile."""
