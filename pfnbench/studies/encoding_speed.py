"""The time and memory that typing and encoding a table of mixed columns takes, for the speed study."""

import time
import tracemalloc
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow

from pfnbench.tables.cells import TableWarning
from pfnbench.tables.encoding import TableEncoder

CAPTION = (
    "Typing and encoding 20 columns, on one thread: 9 of numbers, a boolean, 2 of the category dtype and a timestamp; "
    "and, as text, 2 of categories, a day-first date, a time of day, money, an id and free text."
)


def mixed_table(rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)

    def drawn(values: Sequence[str]) -> np.ndarray:
        return np.array(values, object)[rng.integers(len(values), size=rows)]

    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(2000)]
    columns = {f"real {place}": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows)) for place in range(6)}
    columns |= {f"whole {place}": rng.integers(10 ** (place + 1), size=rows) for place in range(3)}
    table = pd.DataFrame(columns).assign(
        flag=rng.random(rows) < 0.5,
        shop=pd.Categorical(drawn(words[:50])),
        size=pd.Categorical(drawn(["S", "M", "L"]), ["S", "M", "L"], ordered=True),
        seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=rows), "s"),
        town=drawn(words[:20]),
        product=drawn(words[:500]),
        sold=drawn(pd.date_range("2015-01-01", periods=3000).strftime("%d/%m/%Y")),
        opens=drawn(pd.date_range("2015-01-01", periods=1440, freq="min").strftime("%I:%M %p")),
        price=[f"${cents / 100:,.2f}" for cents in rng.integers(500_000, size=rows).tolist()],
        order=[f"A{row}" for row in range(rows)],
        note=[" ".join(note) for note in zip(*(drawn(words) for _ in range(5)), strict=True)],
    )
    return table, table["whole 0"].to_numpy() + rng.normal(size=rows)


def measure_encoding(rows: int) -> dict[str, float]:
    """Processor seconds for the training table and for as many new rows, and the memory that the first adds."""
    (table, y), encoder = mixed_table(rows), TableEncoder()
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        started = time.process_time()
        encoder.fit_transform(table, y)
        fitted = time.process_time()
        encoder.transform(table)
        seconds = {"fit and encode s": fitted - started, "encode s": time.process_time() - fitted}
        # Tracing slows Python down, so memory gets a run of its own. Arrow allocates outside Python's sight.
        usual_pool, pool = pyarrow.default_memory_pool(), pyarrow.system_memory_pool()
        pyarrow.set_memory_pool(pool)
        tracemalloc.start()
        try:
            TableEncoder().fit_transform(table, y)
            return seconds | {"peak GB": (tracemalloc.get_traced_memory()[1] + pool.max_memory()) / 1e9}
        finally:
            tracemalloc.stop()
            pyarrow.set_memory_pool(usual_pool)


def encoding_table(sizes: Sequence[int]) -> pd.DataFrame:
    """Smallest first, because Arrow's pool only knows its highest mark so far."""
    sizes = sorted(sizes)
    return pd.DataFrame([measure_encoding(rows) for rows in sizes], pd.Index(sizes, name="rows"))
