"""Installs and builds the programs under test, each on first use, in the user's cache.

Run as a module, it prepares the harness's own environment and prints that interpreter's path, so
it imports the standard library only.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headwater" / "bench"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, cwd=BENCHES.parent)


@cache
def python(name: str) -> Path:
    """The interpreter of an environment that holds `requirements/<name>.txt`."""
    wanted = BENCHES / "requirements" / f"{name}.txt"
    home = CACHE / name
    installed = home / "requirements.txt"
    interpreter = home / "bin" / "python"
    if not (interpreter.exists() and installed.exists()) or (
        installed.read_text() != wanted.read_text()
    ):
        progress(f"installing {wanted.name}")
        _run(sys.executable, "-m", "venv", home)
        _run(interpreter, "-m", "pip", "install", "-q", "--disable-pip-version-check", "-r", wanted)
        shutil.copyfile(wanted, installed)
    return interpreter


@cache
def java_classpath() -> str:
    """The class path of the Java peer, compiled again if its sources changed."""
    project, output = BENCHES / "java", CACHE / "java"
    jars, stamp = output / "classpath", output / "sources"
    sources = "".join(
        p.read_text() for p in [project / "pom.xml", *sorted(project.rglob("*.java"))]
    )
    if not stamp.exists() or stamp.read_text() != sources:
        progress("building the Java peer")
        properties = [f"-Doutput={output}", f"-Dmdep.outputFile={jars}"]
        _run("mvn", "-B", "-q", "-f", project, *properties, "compile", "dependency:build-classpath")
        stamp.write_text(sources)
    return os.pathsep.join([str(output / "classes"), jars.read_text().strip()])


@cache
def headwater() -> Path:
    """The shell that `HEADWATER` names, or else an optimised build of this checkout."""
    if named := os.environ.get("HEADWATER"):
        found = shutil.which(named)
        if found is None:
            sys.exit(f"HEADWATER names {named}, which is not an executable")
        return Path(found).resolve()
    _run("cargo", "build", "--profile", "bench", "--bins", "--examples")
    metadata = subprocess.check_output(
        ["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=BENCHES.parent
    )
    return Path(json.loads(metadata)["target_directory"]) / "release" / "headwater"


@cache
def package() -> Path:
    """An interpreter with the wheel that `HEADWATER_WHEEL` names, or else with this checkout's."""
    interpreter = python("package")
    with tempfile.TemporaryDirectory() as folder:
        if not (wheel := os.environ.get("HEADWATER_WHEEL")):
            # Under the profile `bench` itself, maturin would get a test program from Cargo.
            profile = ["--release", "--config", "profile.release.incremental=true"]
            _run(interpreter.with_name("maturin"), "build", *profile, "--out", folder)
            [wheel] = map(str, Path(folder).iterdir())
        flags = ["-q", "--disable-pip-version-check", "--force-reinstall", "--no-deps"]
        _run(interpreter, "-m", "pip", "install", *flags, wheel)
    return interpreter


if __name__ == "__main__":
    print(python("peers"))
