"""OpenML's cross-validation folds, recomputed from a table's labels and the order of its rows.

The server seeds `java.util.Random` with 0. Each repeat shuffles the order that the one before left, stratifies it with
Weka's `Instances.stratify` if the target is nominal, and cuts it into blocks. So a copy of a table in OpenML's row
order gets the official folds without the network.
"""

import numpy as np


class JavaRandom:
    """The linear congruential generator that the Java specification fixes for `java.util.Random`."""

    MULTIPLIER, INCREMENT, MODULUS = 0x5DEECE66D, 0xB, 2**48

    def __init__(self, seed: int) -> None:
        self.state = (seed ^ self.MULTIPLIER) % self.MODULUS

    def next_int(self, bound: int) -> int:
        while True:
            self.state = (self.state * self.MULTIPLIER + self.INCREMENT) % self.MODULUS
            bits = self.state >> 17
            if bound.bit_count() == 1:
                return bound * bits >> 31
            # A draw from the last, incomplete run of `bound` values would favour small results.
            if bits - bits % bound + bound <= 2**31:
                return bits % bound


def _stratified(order: list[int], labels: list[int], splits: int) -> list[int]:
    """Swaps each class to the front in turn, then deals the rows out like cards."""
    order, grouped = list(order), 0
    while grouped < len(order):
        label = labels[order[grouped]]
        for place in range(grouped, len(order)):
            if labels[order[place]] == label:
                order[grouped], order[place] = order[place], order[grouped]
                grouped += 1
    return [row for hand in range(splits) for row in order[hand::splits]]


def openml_assignment(y: np.ndarray, kind: str, splits: int, repeats: int) -> np.ndarray:
    """[rows, repeats]: the fold in which OpenML tests each row."""
    random, order, labels = JavaRandom(0), list(range(len(y))), y.tolist()
    assignment = np.empty((len(y), repeats), int)
    for repeat in range(repeats):
        for last in range(len(y) - 1, 0, -1):
            other = random.next_int(last + 1)
            order[last], order[other] = order[other], order[last]
        if kind == "classification":
            order = _stratified(order, labels, splits)
        for fold, rows in enumerate(np.array_split(order, splits)):
            assignment[rows, repeat] = fold
    return assignment
