"""Numbers that name a group, such as a customer's number or a postcode, rather than measure something."""

from torch import Tensor

from pfnbench.models.kernel.ordering import Ranks

# Fewer values than this are told apart by the steps of a numeric column.
FEWEST_VALUES = 64
FEWEST_PAIRS, STANDARD_ERRORS = 50, 4.5
MOST_COLUMNS = 4


def group_numbers(x: Tensor, ranks: Ranks, y: Tensor, classes: int, key: Tensor) -> Tensor:
    """The columns in which rows of one value have clearly closer targets than rows of neighbouring values.

    The rows must be in a random order, and `x` blank in categorical columns. Rows of one `key` are copies, which prove
    nothing.
    """
    repeated = ((ranks.equal > 1) & ~x.isnan()).sum(0)
    distinct = ranks.equal.float().reciprocal().sum(0)
    candidates = ((distinct > FEWEST_VALUES) & (repeated >= 2 * FEWEST_PAIRS)).nonzero()[:, 0]
    if not len(candidates):
        return candidates
    target = y if classes else Ranks.of(y[:, None]).lower[:, 0] / len(y)
    significance = []
    for column in candidates.tolist():
        order = ranks.lower[:, column].argsort(stable=True)
        step, change = x[order, column].diff(), target[order].diff()
        change = (change != 0).float() if classes else change.square()
        usable = (key[order].diff() != 0) & ~step.isnan()
        # Each step to another value is set against the pair before it, so that both lie in one part of the range.
        compared = usable[1:] & usable[:-1] & (step[1:] != 0) & (step[:-1] == 0)
        excess = change.diff()[compared]
        enough = len(excess) >= FEWEST_PAIRS
        significance.append(float(excess.sum() / (excess.square().sum().sqrt() + 1e-12)) if enough else 0.0)
    strongest = x.new_tensor(significance).topk(min(MOST_COLUMNS, len(candidates)))
    return candidates[strongest.indices[strongest.values > STANDARD_ERRORS]].sort().values
