"""Scores that other weights or code made: refused, deleted or shown as archived, but never taken for today's."""

from pathlib import Path

from pfnbench.harness.plan import Entry
from pfnbench.harness.store import Cell, Store, cell_id, read_history
from pfnbench.settings.base import flatten


def outdated(store: Store, entries: list[Entry]) -> list[Entry]:
    stored = {(cell["method"], cell["method_id"]) for cell in store.cells.values()}
    return [
        entry
        for entry in entries
        if any(name == entry.name and identity != entry.columns["method_id"] for name, identity in stored)
    ]


def refuse_outdated(entry: Entry, out: Path) -> None:
    """Says what has changed, where the folder's history knows."""
    known = [launch["methods"][entry.name] for launch in read_history(out) if entry.name in launch.get("methods", {})]
    cause = "another release"
    if known:
        old, new = (flatten({"": identity}) for identity in (known[-1], entry.identity))
        changed = [name.strip(".") for name in old | new if str(old.get(name)) != str(new.get(name))]
        cause = f"other {', '.join(changed) or 'settings'}"
    raise ValueError(
        f"Scores of {entry.name!r} exist from {cause}. Choose another out than {out}; or add "
        f"archived=[{entry.name}] to show them as they are, or rescore=[{entry.name}] to replace them."
    )


def check_perturbations(store: Store, planned: list[Cell]) -> None:
    today = {cell["perturbation"]: cell.get("perturbation_id") for cell in planned}
    for cell in store.cells.values():
        if (identity := cell.get("perturbation_id")) and today.get(cell["perturbation"], identity) != identity:
            raise ValueError(
                f"Scores under {cell['perturbation']!r} in {store.out} come from other code. Choose another out."
            )


def _origin(out: Path) -> str:
    """The release and the hardware that made a folder's scores."""
    history = read_history(out)
    if not history:
        return "an earlier release"
    versions = dict.fromkeys(launch["versions"].get("pfnbench", "") for launch in history)
    processors = dict.fromkeys(launch["hardware"]["processor"] for launch in history)
    commit = f" (last at commit {history[-1]['commit']})" if history[-1].get("commit") else ""
    return f"pfnbench {' and '.join(versions)}{commit} on {' and '.join(processors)}"


def archived_cells(planned: list[Cell], source: Store) -> tuple[dict[str, Cell], list[str]]:
    """The planned cells that `source` holds for the same data, folds, seed and threads, by id; and notes on them.

    They keep their own `method_id`, and their failures.
    """
    origin = _origin(source.out)
    taken, absent = {}, []
    for cell in planned:
        theirs = source.cells.get(cell_id(cell), {})
        if theirs.get("setup_id") == cell["setup_id"]:
            mark = {"archived": origin} if theirs["method_id"] != cell["method_id"] else {}
            taken[cell_id(cell)] = cell | mark | theirs | {"suite": cell["suite"]}
        else:
            absent.append(cell)
    methods = dict.fromkeys(cell["method"] for cell in planned)
    if without := [name for name in methods if not any(cell["method"] == name for cell in taken.values())]:
        raise ValueError(
            f"{source.out} has no scores of {without[0]} for these data, folds, seed, threads and budgets."
        )
    notes = []
    if marked := {cell["method"]: cell["archived"] for cell in taken.values() if "archived" in cell}:
        notes.append(
            f"The scores of {', '.join(marked)} are archived: they are on the same data and folds, but come from "
            f"{'; '.join(dict.fromkeys(marked.values()))}. Today's code and libraries may give others."
        )
    if absent:
        tables = ", ".join(dict.fromkeys(cell["dataset"] for cell in absent))
        notes.append(f"The archive lacks {len(absent)} cells on these folds, which were not run either, of: {tables}.")
    return taken, notes
