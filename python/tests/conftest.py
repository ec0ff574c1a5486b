import os
import subprocess
import sys
import textwrap

import headwater
import pytest

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def db(warehouse):
    with headwater.connect(warehouse) as connection:
        yield connection


@pytest.fixture
def program(warehouse):
    """Starts Python on a script that has `headwater`, and `path` for the warehouse."""
    started = []

    def start(script, **arguments):
        source = f"import headwater\npath = {str(warehouse)!r}\n{textwrap.dedent(script)}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-uc", source], **pipes | arguments))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def run(program):
    """The lines that such a script prints. It must succeed, and print no error."""

    def lines(script, **arguments):
        process = program(script, **arguments)
        output, errors = process.communicate(timeout=60)
        assert (process.returncode, errors) == (0, "")
        return output.splitlines()

    return lines
