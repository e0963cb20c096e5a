"""Loading of images and masks from DICOM, NIfTI, NRRD and MetaImage files onto a common voxel grid.

The entry points are `inventory.find_outlines` for a directory tree or zip of DICOM files, and `files.load_files` for
an explicit image and mask. Both produce `lesion.Lesion` objects.

An *outline* is a contour set or a segmentation: one ROI of an RTSTRUCT or a SEG, or one label of a mask file.
"""
