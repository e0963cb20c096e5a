"""What Reliomics writes: DICOM objects, tables, pages and figures."""
