"""`hloscope run` on whole scripts, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import hloscope
from hloscope.cli.main import main
from hloscope.formats.paths import open_path
from hloscope.frontends.protocol.methods.timeline import opening
from hloscope.frontends.protocol.workspace import Workspace
from hloscope.records.run import read_run
from hloscope_tui.model.workspace import OpenPaths

pytestmark = pytest.mark.jax

TRAIN = """\
import functools, multiprocessing, os, sys, time, warnings
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
import jax, jax.numpy as jnp, numpy as np

@functools.partial(jax.jit, donate_argnums=0)
def step(w, x):
    print("traced", x.shape)
    h = jnp.sort(x * w, axis=-1)  # costliest
    return w + h.mean(), h.sum()

@functools.partial(jax.jit, static_argnums=1)
def logged(x, n):
    jax.debug.callback(logs.append, n)
    return x * n

def half(x): return x / 2
def third(x): return x / 3
@jax.pmap
def spread(x): return x / 4
def load(rows):
    time.sleep(0.02)  # waits
    return np.random.default_rng(rows).random((rows, 1000), np.float32)

if __name__ == "__main__":
    w, logs, ahead, inner = jnp.ones(1000), [], jax.jit(half).lower(1.0).compile(), jax.jit(third)
    warnings.simplefilter("ignore")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(load, [1])
    for number in range(24):
        if number == 4: jax.profiler.start_trace("own")
        w, total = step(w, load(5 if number % 6 == 5 else 20))
        total.block_until_ready()
        if number == 4: jax.profiler.stop_trace()
        with jax.debug_nans(False):
            logged(1.0, number // 12), ahead(1.0), jax.vmap(inner)(np.ones(3)), spread(np.ones(1))
    print(float(total), len(logs), sys.argv[1:], sys.path[0] == os.getcwd())
    sys.exit(3)
"""
ENDLESS = """\
import atexit, sys, time, jax
step, state = jax.jit(lambda x: x + 1, donate_argnums=0), jax.numpy.zeros(())
try:
    while True:
        state = step(state)
        if state == 30:
            time.sleep(0.4)
            print("ready", flush=True)
            time.sleep(60)
finally:
    time.sleep(0.4)  # A second signal would cut this short.
    print("saved", int(state), __name__, flush=True)
"""
INTERRUPTED = """\
import os, signal, threading, jax
signal.signal(2, signal.default_int_handler)
step = jax.jit(lambda x: jax.numpy.sort(jax.numpy.sin(99 * x)), donate_argnums=0)
state = step(jax.numpy.arange(1e6))
try:
    for number in range(20):
        if number == 0:  # This call is timed, so the script waits inside it.
            threading.Timer(0.06, os.kill, (os.getpid(), 2)).start()
        state = step(state)
        state.block_until_ready()
except KeyboardInterrupt:
    print(number < 3, state.is_deleted())
"""
TOO_LARGE = """\
import jax, jax.numpy as jnp
step, x = jax.jit(lambda x: jnp.sort(x * jnp.arange(2.0**24)[:, None] * jnp.arange(2.0**24)).max()), 1.0
for _ in range(4):
    x = step(x)
print(x)
"""
COLLECTING = """\
import gc, threading, time
def collecting(phase, info):  # JAX has such a callback, which lets other threads run now and then.
    if threading.current_thread() is not threading.main_thread():
        time.sleep(0.001)
def deep(n):
    return deep(n - 1) if n else time.sleep(0.0001)
gc.callbacks.append(collecting), gc.set_threshold(1)
for _ in range(2000):
    deep(300), time.sleep(0.0005)
print("survived")
"""


def command(*arguments):
    return [sys.executable, "-m", "hloscope", "run", "-o", "dump", *arguments]


def line_of(mark):
    return next(number for number, text in enumerate(TRAIN.splitlines(), 1) if mark in text)


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "train.py").write_text(TRAIN)
    done = subprocess.run(command("--json", "train.py", "--json"), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    document = json.loads(done.stdout)
    return folder, done.stderr, document, {each["name"]: each for each in document["functions"]}


def test_the_script_prints_what_it_prints_alone_and_keeps_its_own_trace(trained):
    folder, printed, document, _ = trained
    assert list(folder.glob("own/**/*.xplane.pb")) and document["notes"] == []
    alone = subprocess.run([sys.executable, "train.py", "--json"], cwd=folder, capture_output=True, text=True)
    assert alone.stdout.count("traced") == 2 and alone.stdout in printed


def test_every_kind_of_call_is_counted_for_its_own_compilation(trained):
    counts = {name: [each["calls"] for each in f["compilations"]] for name, f in trained[3].items()}
    assert counts == {"step": [20, 4], "logged": [12, 12], "half": [24], "third": [24], "spread": [24]}


def test_a_second_compilation_has_its_reason(trained):
    assert trained[3]["step"]["compilations"][1]["reason"] == "x was float32[5,1000], not float32[20,1000]"
    assert trained[3]["logged"]["compilations"][1]["reason"] == "n, which is static, was 1, not 0"


def test_the_parts_add_up_and_the_loader_is_named(trained):
    _, _, run, functions = trained
    stages = [f"{each}_seconds" for each in ("tracing", "lowering", "compiling")]
    assert all(0 < functions["step"][key] < run[key] for key in stages)
    parts = (*stages, "running_seconds", "outside_seconds", "own_seconds")
    assert sum(run[key] for key in parts) == pytest.approx(run["wall_seconds"])
    loader = next(each for each in run["outside"] if str(each["source"]).endswith(f":{line_of('# waits')}"))
    assert loader["activity"] == "Python" and loader["seconds"] > 0.2


def test_every_front_end_opens_on_the_measured_function(trained, tmp_path):
    dump = trained[0] / "dump"
    session = hloscope.load(dump)
    assert session.profile().lines[0].source.line == line_of("# costliest")
    assert trained[2]["lines"][0]["source"] == str(session.profile().lines[0].source)
    assert json.loads(invoke("profile", dump, "--json").stdout)["time_basis"] == "measured"
    assert OpenPaths([str(dump)]).first.profile == session.profile()
    assert "functions" in opening(workspace := Workspace(session)).tables
    assert workspace.table("functions").rows[0].cells[0].text == "step"
    assert "step was compiled 2 times" in invoke(dump).stdout
    session.save(tmp_path / "saved")
    assert Workspace(hloscope.load(tmp_path / "saved")).table("run") == workspace.table("run")
    with tarfile.open(tmp_path / "saved") as archive:
        assert sum(name.endswith("hloscope-run.json") for name in archive.getnames()) == 1


def test_only_jitted_functions_are_dumped_and_kernels_keep_their_code(trained):
    timelines = open_path(dump := trained[0] / "dump")
    assert {each.name for each in timelines} == {
        "jit_step",
        "jit_logged",
        "jit_half",
        "jit_third",
        "jit__fun",
    }
    assert len(list(dump.rglob("*"))) < 300
    assert "define " in hloscope.load(dump).timeline.side_files["llvm-ir"][0].text()


@pytest.mark.parametrize(
    ("record", "cause"),
    [('{"hloscope_run": 2}', "upgrade it"), ('{"hloscope_run": 1}', "damaged"), ("{", "damaged")],
)
def test_a_record_that_cannot_be_read_costs_only_the_times(trained, tmp_path, record, cause):
    for path in (trained[0] / "dump").glob("*jit_half*optimizations.txt"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / "hloscope-run.json").write_text(record)
    result = invoke("profile", tmp_path)
    assert result.exit_code == 0 and cause in result.stderr


def test_a_module_is_stopped_after_its_steps_with_its_state_in_hand(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/train.py").write_text(ENDLESS)
    done = subprocess.run(
        command("--steps", "12", "-m", "project.train"), cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.startswith("saved 12 __main__"), done.stderr
    assert "project.train was stopped after" in done.stdout


def test_a_ctrl_c_during_a_timed_call_arrives_soon_and_leaves_the_state_alive(tmp_path):
    (tmp_path / "train.py").write_text(INTERRUPTED)
    done = subprocess.run(command("train.py"), cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("True False"), done.stderr


def test_a_call_that_runs_out_of_memory_is_counted_and_is_given_no_time(tmp_path):
    (tmp_path / "train.py").write_text(TOO_LARGE)
    done = subprocess.run(command("--json", "train.py"), cwd=tmp_path, capture_output=True, text=True)
    (step,) = json.loads(done.stdout)["functions"]
    assert done.returncode == 1 and "Out of memory" in done.stderr
    assert step["calls"] > 0 and step["call_seconds"] is None


def test_sampling_a_script_that_collects_garbage_does_not_crash_it(tmp_path):
    (tmp_path / "train.py").write_text(COLLECTING)
    assert subprocess.run(command("train.py"), cwd=tmp_path, capture_output=True).stdout == b"survived\n"


@pytest.mark.parametrize(
    ("send", "number", "ending"),
    [
        (os.kill, signal.SIGINT, "interrupted"),
        (os.killpg, signal.SIGINT, "interrupted"),
        (os.kill, signal.SIGTERM, "killed"),
    ],
    ids=["SIGINT", "SIGINT for the group", "SIGTERM"],
)
def test_a_signal_reaches_the_script_once_and_the_measurements_are_kept(tmp_path, send, number, ending):
    (tmp_path / "train.py").write_text(
        "import signal; signal.signal(2, signal.default_int_handler)\n" + ENDLESS
    )
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    with subprocess.Popen(
        command("train.py"), cwd=tmp_path, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        signal.signal(signal.SIGINT, earlier)
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        printed = process.communicate(timeout=30)[0]
    assert process.returncode == 128 + number and ("saved 30" in printed) == (number == signal.SIGINT)
    run = read_run(Path(tmp_path, "dump"))
    assert (run.ending, run.functions[0].calls) == (ending, 30) and hloscope.load(tmp_path / "dump").profile()
