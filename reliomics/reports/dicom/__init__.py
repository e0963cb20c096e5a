"""Builders of the DICOM results: the fractional SEG, the TID 1500 SR and the Encapsulated PDF."""
