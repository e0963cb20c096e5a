"""The output of `reliomics run`: a report for each image series, and two tables for the whole run."""
