import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner

from hloscope.cli.main import main
from tests.tui.dumps import write_dumps


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dumps()


def run(*arguments, **options):
    return CliRunner().invoke(main, arguments, prog_name="hloscope", **options)


def test_version_and_help():
    assert version("hloscope") in run("--version").stdout
    assert "Examples:" in (text := run("--help").stdout) and "blame" in text


def test_without_a_terminal_it_prints_the_first_screen():
    result = run("dump")
    assert result.exit_code == 0
    assert "jit_step: 7 snapshots, 2 computations, 10 instructions" in result.stdout
    assert "jit_cast" in result.stdout and "269 Mflop" in result.stdout
    assert "jit_cast: 2 snapshots" in run("--module", "jit_cast", "dump").stdout


def test_without_a_terminal_two_dumps_give_their_difference():
    result = run("dump", "no-cse")
    assert result.exit_code == 0 and "cse" in result.stdout and "tanh added" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent/dump"], "absent/dump: there is no such file or directory"),
        (["empty"], "empty: it holds no dump"),
        (["model.py"], "model.py"),
        (["dump", "--module", "jit_stop"], "did you mean jit_step"),
        (["pases"], "did you mean passes?"),
        (["dump", "dump", "dump"], "one path or two"),
        (["dump", "dump", "--follow"], "--follow goes with one path"),
    ],
)
def test_bad_input_is_named_with_status_2(arguments, cause):
    Path("empty").mkdir()
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr


def test_the_shell_completes_commands_and_paths():
    def completions(*words):
        asked = {"COMP_WORDS": " ".join(["hloscope", *words]), "COMP_CWORD": str(len(words))}
        return run(env={"_HLOSCOPE_COMPLETE": "bash_complete", **asked}).stdout.split()

    assert {"plain,diff", "plain,dump/"} <= set(completions("d"))
    assert completions("lint", "du") == ["file,du"]


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "hloscope", "dump"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("command", ["bisect", "memory", "numerics", "tune"])
def test_an_option_for_the_other_kind_of_subject_is_refused(command):
    for arguments, cause in [
        (["model.py:f", "--module", "jit_f"], "--module is for a dump"),
        (["dump", "--args", "batch"], "--args names a Python function"),
    ]:
        result = run(command, *arguments)
        assert result.exit_code == 2 and cause in result.stderr
