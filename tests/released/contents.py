"""Describes what a release offers, for `write.py` to store and for later releases to be held to."""

import hashlib
import json
import linecache
import re
import shutil
import subprocess
import sys
from pathlib import Path

KEYED_BY_DATA = ("opcodes", "skipped", "peaks.flops")


def digest(snapshot):
    return snapshot and hashlib.sha256(snapshot.text.encode()).hexdigest()[:16]


def sites_of(session, rewrite):
    """Returns the name of each site, with the Python that it is at."""
    model = str(Path(__file__).with_name("model.py"))
    return {
        each.fix.at: linecache.getline(model, each.source.line).strip() for each in session.sites(rewrite)
    }


def flags_in(help_text):
    rows = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", help_text)
    return [flag for row in rows for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", row)]


def printed_by(script, folder):
    """Runs a release's `api.py` in `folder`, and returns what each command printed with `--json`."""
    for file in (script, Path(__file__).with_name("model.py")):
        shutil.copy(file, folder)
    done = subprocess.run([sys.executable, script.name], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(Path(folder, "printed.json").read_text(encoding="utf-8"))


def fields_of(value, path=""):
    """Yields the path of each field in a JSON document, with its type. A list's items share the path `[]`."""
    yield path, "number" if type(value) in (int, float) else type(value).__name__
    if isinstance(value, dict) and not path.endswith(KEYED_BY_DATA):
        for key, each in value.items():
            yield from fields_of(each, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for each in value:
            yield from fields_of(each, f"{path}[]")


def contents_of(session):
    """Returns what the public API reads from a saved session."""
    profile = session.profile()
    return {
        "timeline": [f"{each.name} {digest(each)}" for each in session.timeline],
        "instructions": [[str(each.source), each.seconds] for each in profile.instructions],
        "lines": [[str(each.source), each.seconds] for each in profile.lines],
        "trials": [
            {
                "verdict": each.verdict,
                "speedup": each.speedup,
                "interval": each.interval and list(each.interval),
                "error": each.error,
                "compiled": digest(each.compiled),
                "differs": bool(each.diff),
                "changes": [type(change).__name__ for change in each.recipe.changes],
            }
            for each in session.trials
        ],
    }
