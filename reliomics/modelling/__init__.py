"""From features and outcomes to a validated signature, and from a signature to one patient's risk."""
