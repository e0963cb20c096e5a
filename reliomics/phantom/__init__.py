"""Generated images, outlines and cohorts, for trying Reliomics without patient data."""

from reliomics.phantom.brain import generate_brain_phantom
from reliomics.phantom.cohorts import write_brain_cohort, write_lung_cohort
from reliomics.phantom.dicom import write_dicom
from reliomics.phantom.lung import lung_phantom

__all__ = ["generate_brain_phantom", "lung_phantom", "write_brain_cohort", "write_dicom", "write_lung_cohort"]
