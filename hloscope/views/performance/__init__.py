"""Where the time and memory go, ready to draw. Every view is a frozen dataclass that `asdict` makes JSON of.

view = Performance(Program(session.timeline, profile), session.findings())
view.overview, view.memory_curve, view.roofline
view.table("kernels").sorted_by("bytes").head(100)    # any of TABLES
view.facts("fusion.3")
"""

from hloscope.analysis.program import AnalysedProgram
from hloscope.views.performance.charts import MemoryCurve, Roofline
from hloscope.views.performance.facts import Facts
from hloscope.views.performance.overview import Overview
from hloscope.views.performance.performance import RUN_TABLES, TABLES, Performance
from hloscope.views.performance.table import Table

__all__ = [
    "RUN_TABLES",
    "TABLES",
    "AnalysedProgram",
    "Facts",
    "MemoryCurve",
    "Overview",
    "Performance",
    "Roofline",
    "Table",
]
