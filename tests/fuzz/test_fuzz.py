# SPDX-License-Identifier: MIT
"""Each libFuzzer target, from a fixed seed. B4NS_FUZZ_SECONDS=N runs each that long, at random.

No input may leak memory or a descriptor, and each target asserts properties of its own. An input
that fails is kept as build/fuzz/TARGET.failure. Replay it in an empty directory, as the argument
of build/fuzz/tests/fuzz/TARGET.
"""

import os
import shutil
import subprocess

import harness
import pytest
from seeds import SEEDS

# The fuzzers have a build of their own, which is the same whichever build is under test.
pytestmark = [pytest.mark.slow, pytest.mark.uninstrumented("has its own sanitizer build")]

BUILD = harness.BUILD / "fuzz"
SECONDS = int(os.environ.get("B4NS_FUZZ_SECONDS", "0"))
RUNS = {"config": 500, "profile": 1000, "trace": 2000}  # the slow ones; the rest get 4,000
PLANTED = {"flags": "!strcmp(before, after)", "metadata": "heap-buffer-overflow"}


@pytest.fixture(scope="module", autouse=True)
def build():
    options = {
        "b_sanitize": "address,undefined",
        "b_lundef": "false",
        "optimization": "0",
        "c_args": "-fsanitize=fuzzer-no-link -fno-sanitize-recover=all",
    }
    if not (BUILD / "build.ninja").exists():
        setup = ["meson", "setup", *(f"-D{n}={v}" for n, v in options.items()), BUILD]
        subprocess.run([*setup, harness.SOURCE], env=os.environ | {"CC": "clang"}, check=True)
    subprocess.run(["ninja", "-C", BUILD, "fuzzers"], check=True)


def fuzz(lab, program, *flags):
    """Run a target on its seeds. An input that fails it is kept in BUILD."""
    corpus = lab.mkdir(lab.dir / "corpus")
    for number, seed in enumerate(SEEDS[program.removesuffix("-planted")]):
        (corpus / str(number)).write_bytes(seed)
    copy = shutil.copy(BUILD / "tests/fuzz" / program, lab.private)
    failure = lab.dir / "failure"
    argv = [copy, f"-exact_artifact_path={failure}", "-timeout=60", "-reload=0", *flags, corpus]
    process = lab.host.run(argv, check=False, timeout=SECONDS + 300)
    if failure.exists():
        shutil.copyfile(failure, BUILD / f"{program}.failure")
    return process


def test_every_target_has_seeds():
    sources = (harness.SOURCE / "tests/fuzz").glob("*.c")
    assert {s.stem for s in sources if "\nvoid fuzz(" in s.read_text()} == set(SEEDS)


@pytest.mark.parametrize("target", SEEDS)
def test_parser_keeps_its_properties(lab, target):
    fixed = ["-seed=1", f"-runs={RUNS.get(target, 4000)}"]
    process = fuzz(lab, target, *([f"-max_total_time={SECONDS}"] if SECONDS else fixed))
    print(process.stderr[-6000:])
    assert process.returncode == 0
    assert "\nDone " in process.stderr


@pytest.mark.parametrize("target", PLANTED)
def test_planted_bug_is_found(lab, target):
    process = fuzz(lab, f"{target}-planted", "-seed=1", "-runs=200000")
    assert process.returncode != 0
    assert PLANTED[target] in process.stderr
    assert "INITED" in process.stderr, "a seed shows the bug, so nothing was searched for"
