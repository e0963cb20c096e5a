"""Reading and writing user-facing tables: CSV and Excel files, and the numbers, dates and paths in their cells."""
