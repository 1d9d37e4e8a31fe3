"""A user's program that relies on everything in docs/api.md as commit 357888e released it.

It passed on that commit, and has to pass unchanged on every later one. It runs in an empty folder, with
`model.py` beside it. It leaves what each command printed with `--json` in `printed.json`.
"""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import model
import numpy as np

import hloscope
from hloscope import Edit, Options, Recipe, Rewrite

VERDICTS = {"faster", "slower", "no difference", "wrong", "failed", "not timed"}
a, b, v = args = model.make_args()
wanted = a @ (b @ v)
line = f"model.py:{model.chain.__code__.co_firstlineno + 1}"


def assert_right(result):
    np.testing.assert_allclose(result, wanted, atol=1e-3)


def error_of(call):
    try:
        call()
    except Exception as error:
        return str(error)
    raise AssertionError("it raised nothing")


# A session
session = hloscope.capture(model.chain, a, b, v=v)
assert "stablehlo.dot_general" in session.timeline[0].text
assert all(isinstance(each.name, str) and each.text for each in session.timeline)
finding = next(each for each in session.findings() if each.rule == "reorder-dots")
assert finding.severity and finding.message and finding.instruction and str(finding.source).endswith(line)
profile = session.profile()
for rows in (profile.instructions, profile.lines):
    seconds = [each.seconds for each in rows]
    assert seconds == sorted(seconds, reverse=True) and str(rows[0].source).endswith(line)
(site,) = session.sites(rewrite="reorder-dots")
assert site.fix == finding.fix and site.description and str(site.source).endswith(line)
assert site.fix in [each.fix for each in session.sites()]

# Trials
trial = session.apply(site.fix)
assert trial.verdict in VERDICTS - {"wrong", "failed", "not timed"}
assert trial.interval[0] <= trial.speedup <= trial.interval[1] and trial.error < 1e-4
assert trial.compiled.text and trial.diff and list(trial.recipe.changes) == [site.fix]
assert_right(trial.function(*args))
assert_right(jax.jit(jax.vmap(trial.function, (None, None, 0)))(a, b, v[None])[0])
assert jax.grad(lambda v: trial.function(a, b, v).sum())(v).shape == v.shape
assert session.apply().speedup == 1.0
wrong = session.apply(Edit(text=session.timeline[0].text.replace("%arg0, %arg1,", "%arg1, %arg0,")))
assert (wrong.verdict, wrong.speedup) == ("wrong", None) and error_of(lambda: wrong.function)
assert session.apply(Options(xla_disable_hlo_passes="fusion")).error < 1e-4
assert session.tune(budget=0, objective="memory", allow="bit-exact").speedup == 1.0
assert len(session.trials) == 5
assert_right(hloscope.tune(model.chain, a, b, v=v).function(*args))

# Changes and recipes
Recipe(Rewrite(name="reorder-dots", at="chain", inside_xla=False)).save(path="chain.recipe.json")
assert_right(Recipe.load(path="chain.recipe.json")(model.chain)(*args))
for part, change in [
    (model.unroll_loop, Rewrite("unroll-loop", factor=2)),
    (model.reverse_as_gather, Rewrite("reverse-as-gather", inside_xla=True)),
    (lambda x: jnp.log(1 + x * x), Rewrite.define("log1p", "log(1 + x)", lambda x: jnp.log1p(x))),
]:
    np.testing.assert_allclose(Recipe(change)(part)(model.X), part(model.X), atol=1e-5)

# Kinds of function and of argument
for f, *given in [
    (jax.jit(lambda x, n: x**n, static_argnums=1, donate_argnums=0), model.X, 2),
    (jax.pmap(jnp.sin), model.X[:1]),
    (jax.jit(jnp.sin).lower(model.X),),
    (lambda tree: -tree["x"], {"x": jax.ShapeDtypeStruct((4,), jnp.float32)}),
]:
    other = hloscope.capture(f, *given)
    assert len(other.timeline) > 2

# Files, diffs and the widget
session.save(path="chain.hloscope")
session.report(path="chain.html")
loaded = hloscope.load(path="chain.hloscope", module=None)
assert [each.verdict for each in loaded.trials] == [each.verdict for each in session.trials]
assert "<html" in Path("chain.html").read_text(encoding="utf-8")
assert not hloscope.diff(session, loaded) and not hloscope.diff("chain.hloscope", "chain.hloscope")
difference = hloscope.diff(session.timeline[-1], trial.compiled)
assert difference
assert hloscope.show(session).session is session
for view in (
    hloscope.show(model.chain, a, b, v=v),
    hloscope.show("chain.hloscope"),
    hloscope.show(difference),
):
    assert view.session.timeline[0].text
Path("broken.hlo").write_text("HloModule m\nENTRY e {\n", encoding="utf-8")
assert "broken.hlo" in error_of(lambda: hloscope.load("broken.hlo").timeline[0].module.entry)
if importlib.util.find_spec("jax_cuda12_plugin"):
    assert session.for_target("gpu:h100").apply(site.fix).verdict == "not timed"
assert "no target" in error_of(lambda: session.for_target("gpu:none"))

# The command
printed = {}


def run(*words, status=0):
    done = subprocess.run([sys.executable, "-m", "hloscope", *words], capture_output=True, encoding="utf-8")
    assert done.returncode == status, (words, done.stdout, done.stderr)
    return done


def fields(*words, status=0):
    printed[words[0]] = json.loads(run(*words, "--json", status=status).stdout)
    return printed[words[0]]


def assert_has(rows, names):
    assert rows and all(set(names.split()) <= row.keys() for row in rows), (rows, names)


Path("script.py").write_text(
    "import sys, jax, model\n"
    "slow = lambda a, b, v: jax.numpy.tanh(model.chain(a, b, v) + 1)\n"
    "jax.jit(slow if sys.argv[1] == 'slow' else lambda a, b, v: a @ (b @ v))(*model.make_args())\n",
    encoding="utf-8",
)
run("run", "-o", "slow", "script.py", "slow")
run("run", "-o", "fast", "script.py", "fast")
assert run("slow").stdout and run("slow", "fast").stdout
assert_has(fields("stats", "slow")["modules"], "name dialect computations instructions opcodes")
passes = fields("passes", "slow", "--module", "jit__lambda")
assert passes["module"]
assert_has(passes["passes"], "name pipeline file added removed changed")
assert_has(
    [fields("diff", "slow", "fast", status=1)], "added removed changed rewired reordered first_divergence"
)
run("diff", "slow", "slow")
findings = fields("lint", "slow")["findings"]
assert_has(findings, "rule severity message instruction source fix")
root = hloscope.load("slow").timeline[-1].text.rpartition("ROOT %")[2].split()[0]
blame = fields("blame", "slow", root)
assert_has([blame], "created_by source")
assert_has(blame["history"], "pass name change")
assert fields("profile", "chain.hloscope")
assert fields("tune", "model.py:chain", "-o", "tuned.recipe.json")["verdict"] in VERDICTS
assert fields("apply", "model.py:chain", "--recipe", "chain.recipe.json")["speedup"] > 0
assert fields("replay", "slow", "--rewrite", "reorder-dots")["speedup"] > 0
run("extract", "slow", root, "-o", "kernel.hlo")
assert len(hloscope.load("kernel.hlo").timeline) == 1
Path("tiny.hlo").write_text(
    "HloModule tiny\nENTRY e {\n x = f32[8] parameter(0)\n ROOT y = f32[8] negate(x)\n}\n", encoding="utf-8"
)
assert fields("bisect", "tiny.hlo", "--result")
run("report", "slow", "-o", "slow.html")
assert Path("slow.html").stat().st_size
assert "missing" in run("stats", "missing", status=2).stderr
Path("printed.json").write_text(json.dumps(printed), encoding="utf-8")
