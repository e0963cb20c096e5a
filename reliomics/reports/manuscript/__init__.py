"""The output of `--manuscript`: a methods text, tables, figures and reporting checklists for a paper."""
