"""Errors, settings files, atomic output, progress reporting and task execution, shared by every layer."""
