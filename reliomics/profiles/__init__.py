"""Profiles: the settings, ICC whitelist, model and model card that are stored together."""
