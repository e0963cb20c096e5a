"""Training and validation of survival models."""
