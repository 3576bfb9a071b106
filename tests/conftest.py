import pytest
from support import TINY

import poet


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the exhaustive tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if "full" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="needs --full"))


@pytest.fixture(scope="session")
def walker():
    """A policy that this project trained on the basic course."""
    return poet.load_agent("sprinter")


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run that tests only read."""
    run_directory = tmp_path_factory.mktemp("tiny") / "run é"
    poet.run(TINY, run_directory, threads=1, quiet=True)
    return run_directory
