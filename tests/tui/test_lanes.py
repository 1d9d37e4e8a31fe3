import queue
import sys
import threading
from pathlib import Path

import pytest

from hloscope_tui.lanes import Lanes


def timer_slack(_):
    return int(Path(f"/proc/{threading.get_native_id()}/timerslack_ns").read_text())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_only_patient_work_gives_way():
    delivered, slacks = queue.Queue(), []
    lanes, usual = Lanes(delivered.put, pytest.fail), timer_slack(None)
    for is_patient in (True, False):
        lanes.run("lane", "", timer_slack, slacks.append, is_patient=is_patient)
        delivered.get(timeout=60)()
    assert slacks[0] > slacks[1] == usual == timer_slack(None)
