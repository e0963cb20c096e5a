"""The feature families, one module each. `base` defines the interface, and `catalog` lists the families."""
