import re

import pytest
from releases import JAVA_LIMITS, ONLY_IN_UTC

from engines.headwater import Headwater
from engines.java import RELEASE, ZONE, Java, start_jvm
from engines.python import PyPaimon
from engines.rust import PaimonRust


def pytest_collection_modifyitems(items):
    for item in items:
        if ZONE != "UTC" and re.search(ONLY_IN_UTC, item.nodeid):
            item.add_marker(pytest.mark.skip("Java's result depends on its zone"))
        for first, pattern, reason in JAVA_LIMITS:
            if first > RELEASE and re.search(pattern, item.nodeid):
                item.add_marker(pytest.mark.skip(f"Java before {first[0]}.{first[1]} {reason}"))


@pytest.fixture(scope="session")
def jvm():
    with start_jvm() as running:
        yield running


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def headwater(warehouse):
    return Headwater(warehouse)


@pytest.fixture
def java(jvm, warehouse):
    return Java(jvm, warehouse)


@pytest.fixture
def pypaimon(warehouse):
    return PyPaimon(warehouse)


@pytest.fixture
def paimon_rust(warehouse):
    return PaimonRust(warehouse)


@pytest.fixture(params=["headwater_first", "java_first"])
def pair(request, headwater, java):
    """The two engines that can do everything, in each order."""
    return (headwater, java) if request.param == "headwater_first" else (java, headwater)
