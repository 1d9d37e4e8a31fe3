import pytest

from hloscope.patching.files import Unwritable


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An idiom that raises would otherwise only offer nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hloscope.patching.drafts.MISFIT", Unwritable)
