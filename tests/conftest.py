"""The product survives its own faults, so a test could pass over one. This fails it."""

import logging
from logging.handlers import BufferingHandler

import pytest


@pytest.fixture(scope="session", autouse=True)
def _error_log():
    """Outlives each test, so that it also hears the fixtures that tests share."""
    handler, logger = BufferingHandler(capacity=10**9), logging.getLogger("tapecheck")
    handler.setLevel(logging.ERROR)
    logger.addHandler(handler)
    yield handler
    logger.removeHandler(handler)


@pytest.fixture(autouse=True)
def internal_errors(_error_log):
    """What the product has logged. A test that plants a fault must clear this list."""
    yield _error_log.buffer
    logged = "\n".join(map(_error_log.format, _error_log.buffer))
    _error_log.buffer.clear()
    assert logging.getLogger("tapecheck").isEnabledFor(logging.ERROR), "the log was silenced"
    if logged:
        pytest.fail(logged, pytrace=False)
