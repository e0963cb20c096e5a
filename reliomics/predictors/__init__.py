"""Fitted models as plain data, and the code that applies them. Nothing here imports training code."""
