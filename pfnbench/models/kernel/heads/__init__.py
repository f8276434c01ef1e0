"""Step 5: reweight the context's rows for the last solve, then turn its means and variances into a distribution.

The solve also predicts context rows with each one left out. A query reads how those predictions fared for rows
like it, which calibrates the head on the table at hand.
"""

from pfnbench.models.kernel.heads.classes import ClassHead
from pfnbench.models.kernel.heads.regression import RegressionHead
from pfnbench.models.kernel.heads.shared import TrackRecord

__all__ = ["ClassHead", "RegressionHead", "TrackRecord"]
