"""The analysis of a compiled module."""

import threading
from collections.abc import Sequence

from hloscope.lint.finding import Finding
from hloscope.lint.findings import all_findings
from hloscope.records.outcome import Outcome
from hloscope.records.saved.contents import Contents
from hloscope.views.opening import analysed
from hloscope.views.performance import Performance
from hloscope.views.verdicts import with_verdicts


class Study:
    def __init__(self, contents: Contents) -> None:
        self.timeline, self.compiling = contents.timeline, contents.compiling
        self._program = analysed(contents)
        self.findings: list[Finding] | None = None
        self.performance = Performance(self._program)
        """It lacks the findings until `find` has run."""
        self._lock = threading.Lock()
        self._found: list[Finding] | None = None
        self._outcomes: Sequence[Outcome] = ()

    def take_in(self, outcomes: Sequence[Outcome]) -> None:
        """Has the next `find` add the verdicts of these trials."""
        if len(outcomes) != len(self._outcomes):
            self._outcomes, self.findings = outcomes, None

    def find(self) -> list[Finding]:
        """It takes longer than all the rest, so only the table of findings waits for it."""
        with self._lock:
            if self.findings is None:
                self._found = all_findings(self._program) if self._found is None else self._found
                found = with_verdicts(self._found, self._outcomes, self.timeline)
                self.performance, self.findings = Performance(self._program, found), found
            return self.findings
