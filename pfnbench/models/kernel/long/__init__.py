"""The last solve for tables too long for one kernel matrix, in time and memory that are linear in the rows.

The function is split into a broad part, which all rows inform, and a local remainder, which only nearby rows do, as in
the full-scale approximation (Sang and Huang, 2012). landmarks.py and levels.py give the broad part its features and
broad.py fits it. cover.py cuts the context into overlapping neighbourhoods, and remainder.py solves for the
remainder in each.
"""

from pfnbench.models.kernel.long.solution import LongSolution

__all__ = ["LongSolution"]
