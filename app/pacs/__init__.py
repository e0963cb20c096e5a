"""The DICOM service behind `reliomics serve`.

A study passes through these modules in order:

    listener          receives instances by C-STORE
    spool             stores them durably and indexes them
    readiness         decides which outlines have all their images
    study_processor   retrieves missing images, and runs the ready outlines in a `worker`
    delivery          sends the results to the PACS and copies them to the output directory

`service` starts, monitors and stops these components.
"""
