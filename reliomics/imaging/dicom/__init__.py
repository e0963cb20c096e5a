"""Readers for DICOM images, SEG and RTSTRUCT, used through `imaging.inventory` and `imaging.files`.

`scan` indexes the files and `series` groups the images. `seg` and `rtstruct` parse the ROIs, `roi_selection` selects
among them, and `matching` finds the series of each. `roi_reference` then loads a lesion through `slices` and `pixels`.
"""
