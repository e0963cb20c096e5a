"""Filters of log records."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_logged_messages: set[str] = set()


@contextmanager
def suppress_repeated_messages(logger_name: str) -> Iterator[None]:
    """Drop each message of a logger that this process has already logged within this context manager."""

    def is_new_message(record: logging.LogRecord) -> bool:
        is_new = (message := record.getMessage()) not in _logged_messages
        _logged_messages.add(message)
        return is_new

    logger = logging.getLogger(logger_name)
    logger.addFilter(is_new_message)
    try:
        yield
    finally:
        logger.removeFilter(is_new_message)
