"""Cohort manifests, resumable extraction over many lesions, and the stored study."""
