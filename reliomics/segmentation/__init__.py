"""Automatic segmentation: a network outlines the lesions of a series, and they are stored as a DICOM SEG."""
