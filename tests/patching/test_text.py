"""A patch keeps the user's habits, and git applies it."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.cases.case import arguments
from hloscope import Donate, Options
from hloscope.patching.drafts import Policy
from tests.patching.programs import drafter_of, git_apply, loaded, text_of

pytestmark = pytest.mark.jax

CHAIN = arguments((200, 200), (200, 200), (200,))()


def patched(text, args, *changes, name="model.py"):
    """Returns what git makes of the file with the plainest patch."""
    drafter = drafter_of(loaded(text, name), args, *changes)
    draft, file = drafter.write(Policy())[0], str(Path(name).resolve())
    git_apply(drafter.start.files[file].diff_to(draft.files[file]).diff)
    assert Path(name).read_bytes().decode() == text_of(draft)
    return text_of(draft)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a model.py", "def f(a, b, v):\n\treturn a @ b @ v"),
        ('größe".py', "\ufeffdef f(a, b, v):\r\n    größe = 'π≈3'; return len('é') * (a @ b @ v)  # é\r\n"),
        ("model.py", "x = '''\x0c\u2028'''\nf = lambda a, b, v: a @ b @ v; g = lambda a, b, v: a@b@v\n"),
    ],
)
def test_nothing_but_the_expression_changes(name, text):
    assert patched(text, CHAIN, "reorder-dots", name=name) == text.replace("a @ b @ v", "a @ (b @ v)")


def test_a_helper_takes_the_files_aliases_indentation_and_line_ends():
    text = "import jax.numpy as xp\nfrom jax import lax as L\n\ndef f(x):\n  return xp.cumsum(x, 0)\n"
    new = patched(text.replace("\n", "\r\n"), arguments((400, 400))(), "cumulative-as-scan")
    assert new.count("\n") == new.count("\r\n") and "jnp" not in new and new.count("import") == 2
    assert "\n  return xp.moveaxis(L.scan(" in new and "\n    return total, total" in new


def test_an_import_is_added_under_a_name_that_is_free_and_one_that_lost_its_use_goes():
    new = patched(
        "from jax.numpy import sort\n\ndef f(lax):\n    return sort(lax)[:, -3:]\n",
        [CHAIN[0].reshape(8, -1)],
        "sort-as-top-k",
    )
    assert new == "from jax import lax as lax_2\n\ndef f(lax):\n    return lax_2.top_k(lax, 3)[0][:, ::-1]\n"


def test_a_variable_that_has_another_reader_stays_and_so_does_a_comment():
    text = (
        "def f(a, b, v):\n    ab = a @ b\n    return ab.shape, (\n        ab  # Mixes.\n        @ v\n    )\n"
    )
    new = patched(text, CHAIN, "reorder-dots")
    assert "    ab = a @ b\n    # Mixes.\n" in new and "a @ (b @ v)" in new


def test_an_expression_does_not_move_past_an_assignment_to_its_variable():
    text = "def f(a, b, v):\n    ab = a @ b\n    a = 2 * v\n    return ab @ a\n"
    new = loaded(patched(text, CHAIN, "reorder-dots"))
    np.testing.assert_allclose(new(*CHAIN), CHAIN[0] @ CHAIN[1] @ CHAIN[2] * 2, atol=1e-2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@jax.jit\ndef f(x):\n    return x + 1\n", "@functools.partial(\n    jax.jit, donate_argnums=0, "),
        ("f = jax.jit(\n    lambda x: x + 1,\n)\n", "    donate_argnums=0,\n    compiler_options={"),
    ],
)
def test_donation_and_options_become_keywords_of_the_users_jit(old, new):
    text = patched(f"import jax\n\n{old}", CHAIN[:1], Donate(0), Options(xla_cpu_enable_fast_min_max=True))
    assert new in text
    assert '{"xla_cpu_enable_fast_min_max": True}' in text
    assert loaded(text).lower(CHAIN[0]).args_info[0][0].donated
