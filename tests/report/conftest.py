import pytest

from tests.browser import CHROMIUM, Browser


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """A tab of Chromium. The tests that need it are skipped where it is not installed."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    tab = Browser(tmp_path_factory.mktemp("chromium"))
    yield tab
    tab.close()
