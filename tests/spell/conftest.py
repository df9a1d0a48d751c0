import pytest

from metricspace.spell import Speller


@pytest.fixture(scope="session")
def english():
    """The embedded speller, which no test may change."""
    return Speller()
