"""Writes the files that a release stores, for every later release to open.

Make the folder `tests/released/COMMIT`, with an `api.py` that uses all that the release documents. Then run
`python tests/released/write.py tests/released/COMMIT` with that release installed.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import jax
import model
from contents import contents_of, fields_of, flags_in, printed_by, sites_of

import hloscope
from hloscope import Edit, Options, Recipe, Rewrite

SETTINGS = {
    "dot-precision": {"precision": "high"},
    "program-order": {"exempt": []},
    "unroll-loop": {"factor": 2},
}


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def write_sites(folder):
    """Lists the sites of each rewrite in its own part, and writes one recipe that takes the first of each."""
    listed, changes = {}, []
    for name, part in model.PARTS.items():
        rewrite = "reverse-as-gather" if name == "names" else name.replace("_", "-")
        sites = sites_of(hloscope.capture(part, model.X), rewrite)
        assert sites, name
        listed[name] = {"rewrite": rewrite, "sites": sites}
        taken = sorted(sites)[: None if name == "names" else 1]
        changes += [Rewrite(rewrite, at, **SETTINGS.get(rewrite, {})) for at in taken]
    write_json(folder / "sites.json", listed)
    Recipe(*changes).save(folder / "everything.recipe.json")
    with warnings.catch_warnings(action="error"):  # A rewrite that matches nothing warns.
        Recipe(*changes)(model.everything).lower(model.X)


def write_session(folder):
    """Writes a session with a profile and a trial of each kind, and what its release reads from it."""
    session = hloscope.capture(model.chain, *model.make_args())
    session.profile()
    session.tune().recipe.save(folder / "tuned.recipe.json")
    text = session.timeline[0].text
    session.apply(Options(xla_disable_hlo_passes=["fusion", "cse"])).recipe.save(
        folder / "options.recipe.json"
    )
    session.apply(Edit(text.replace("%arg0, %arg1,", "%arg1, %arg0,"))).recipe.save(
        folder / "edit.recipe.json"
    )
    session.apply(Edit("no module"))
    session.save(folder / "chain.hloscope")
    write_json(folder / "chain.json", contents_of(hloscope.load(folder / "chain.hloscope")))


def write_commands(folder):
    """Lists the flags of each command, and the type of each field that `api.py` saw the commands print."""

    def help_of(*words):
        return subprocess.check_output([sys.executable, "-m", "hloscope", *words, "--help"], text=True)

    names = re.findall(r"(?m)^  (\w+) ", help_of().partition("Commands:")[2].partition("Examples:")[0])
    write_json(folder / "flags.json", {name: flags_in(help_of(name)) for name in names})
    with tempfile.TemporaryDirectory() as scratch:
        fields = sorted(set(fields_of(printed_by(folder / "api.py", scratch))))
    types = {
        path: [kind for each, kind in fields if each == path and kind != "NoneType"] for path, _ in fields
    }
    write_json(folder / "fields.json", {path: " ".join(kinds) for path, kinds in types.items() if path})


if __name__ == "__main__":
    write_commands(output := Path(sys.argv[1]).absolute())
    # No path of the writing machine may get into the files: not of the Python, and not of the dump.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    os.chdir(Path(__file__).parent)
    tempfile.tempdir = "."
    write_sites(output)
    write_session(output)
