"""One lesion's path: preprocessing, outline sampling, feature extraction, applicability and risk."""
