"""Suites of the user's own files: their folds, and their round trip through `pfnbench data`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from support import houses, refusal, run

from pfnbench.tasks import local, seeded_folds
from pfnbench.tasks.folds import copy_groups

pytestmark = pytest.mark.usefixtures("here")
RNG = np.random.default_rng(0)


def load(table, target="y", splits=10, **settings):
    table.to_csv("t.csv", index=False)
    return local.file(0, splits, "t.csv", target, **settings)


def nearest_neighbour_r2(task):
    x = task.x.to_numpy(float)
    return np.mean([KNeighborsRegressor(1).fit(x[a], task.y[a]).score(x[b], task.y[b]) for a, b in task.folds])


def patients():
    """The target is a random number for each patient, so nothing can be learnt of a new one."""
    patient = np.repeat(np.arange(40), 10)
    return pd.DataFrame(RNG.normal(size=(40, 3))[patient] + RNG.normal(0, 0.01, (400, 3)), columns=list("aby")).assign(
        patient=patient
    )


def test_a_group_is_never_on_both_sides():
    table = patients()
    (task,) = load(table, group="patient").tasks
    assert list(task.x) == ["a", "b"]
    assert nearest_neighbour_r2(task) < 0 < 0.9 < nearest_neighbour_r2(load(table).tasks[0])
    for train, test in [*task.folds, *task.inner_folds(task.folds[0][0], 5, 0)]:
        assert not set(table["patient"][train]) & set(table["patient"][test])
    assert sorted(np.concatenate([test for _, test in task.folds])) == list(range(400))
    assert len(load(table.assign(patient=table["patient"] % 4), group="patient").tasks[0].folds) == 4


def test_test_rows_are_later_than_training_rows():
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(60, size=200), "D"))
    (task,) = load(pd.DataFrame({"day": days.dt.strftime("%d/%m/%Y"), "y": RNG.normal(size=200)}), time="day").tasks
    assert (len(task.folds), days[task.folds[0][1]].max()) == (10, days.max())
    for train, test in [*task.folds, *task.inner_folds(task.folds[0][0], 5, 0)]:
        assert days[train].max() < days[test].min()
    assert "id" in load(pd.DataFrame({"id": range(50), "y": RNG.normal(size=50)}), time="id").tasks[0].column_types


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group": "twn"}, "no column 'twn'"),
        ({"categorical": ["twn"]}, "no column 'twn'"),
        ({"group": "town", "time": "rooms"}, "only one of"),
        ({"time": "town"}, "neither dates nor numbers"),
        ({"time": "gappy"}, "no value on line 2"),
        ({"group": "y"}, "cannot also decide"),
        ({"group": "one"}, "1 groups"),
        ({"folds": "random"}, "auto or seeded"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, message):
    x, y = houses(30)
    with pytest.raises(ValueError, match=message):
        load(x.assign(y=y, one="a", gappy=x["area"][1:]), **settings)


def test_copies_share_a_fold_and_the_report_says_so():
    table = pd.concat([pd.DataFrame(RNG.normal(size=(100, 3)), columns=list("aby"))] * 3).assign(id=range(300))
    suite = load(table)
    assert nearest_neighbour_r2(suite.tasks[0]) < 0
    assert any(note.startswith("200 rows are copies") for note in suite.notes)
    assert nearest_neighbour_r2(load(table, folds="seeded").tasks[0]) > 0.9


@pytest.mark.parametrize(("levels", "columns"), [(2, 3), (4, 5), (2, 12)])
def test_rows_that_coincide_by_chance_are_not_copies(levels, columns):
    common = RNG.integers(levels, size=(600, 1))
    x = pd.DataFrame(np.where(RNG.random((600, columns)) < 0.6, common, RNG.integers(levels, size=(600, columns))))
    assert x.duplicated().sum() > 50
    assert copy_groups(x, common[:, 0]) is None


@pytest.mark.parametrize("rare", [2, 7])
def test_a_rare_class_is_in_every_fold(rare):
    suite = load(pd.DataFrame({"x": RNG.normal(size=200), "y": np.arange(200) < rare}))
    (task,) = suite.tasks
    assert [task.y[test].sum() for _, test in task.folds] == [1] * rare
    assert f"has {rare} folds, not 10" in " ".join(suite.notes)


def test_a_class_of_one_row_is_refused_before_any_work():
    with pytest.raises(ValueError, match="only 1 rows outside its commonest class"):
        load(pd.DataFrame({"x": RNG.normal(size=50), "y": np.arange(50) == 0}))


def test_several_targets():
    x, y = houses(40)
    table = x.assign(y=y.mask(y.index == 3), dear=np.where(y > 250, "yes", "no"))
    (task,) = load(table, ["y", "area"]).tasks
    np.testing.assert_array_equal(task.y, table[["y", "area"]].iloc[task.source_rows])
    assert (list(task.x), 3 in task.source_rows) == (["rooms", "town", "dear"], False)
    price, dear = load(table, ["y", "dear"]).tasks
    assert (price.name, price.kind, dear.class_names, list(dear.x)) == ("t (y)", "regression", ["no", "yes"], list(x))


def test_a_folder_may_keep_its_own_folds(here):
    x, y = houses(8)
    x.assign(y=y.mask(y.index == 0)).to_excel("t.xlsx", index=False)
    (here / "manifest.csv").write_text("name,kind,file,target\nNA,regression,t.xlsx,y\n")
    (here / "folds").mkdir()
    (here / "folds/t.csv").write_text("a,b\n0,0\n0,-1\n0,-1\n1,-1\n1,NA\n1,NA\n1,0\n0,0\n")
    folds = [[rows.tolist() for rows in fold] for fold in local.folder(0, 10, ".").tasks[0].folds]
    assert folds == [[[2, 3, 4, 5], [0, 1, 6]], [[0, 1, 6], [2, 3, 4, 5]], [[0, 1, 2], [5, 6]]]
    seeded = local.folder(0, 3, ".", folds="seeded").tasks[0]
    np.testing.assert_array_equal(seeded.folds[0][1], seeded_folds(seeded.y, "regression", 3, 0)[0][1])
    for settings, message in (
        ({"splits": 5}, "no effect"),
        ({"categorical": ["twn"]}, "has a column 'twn'"),
        ({"pinned": "dev"}, "Missing: analcatdata_authorship, anneal"),
    ):
        with pytest.raises(ValueError, match=message):
            local.folder(**{"seed": 0, "splits": 10, "path": "."} | settings)
    (here / "folds/t.csv").write_text("a\n0\n1\n")
    with pytest.raises(ValueError, match="2 rows, but its table has 8"):
        local.folder(0, 10, ".")


@pytest.mark.parametrize(
    "settings", [{}, {"group": "patient"}, {"time": "id"}, {"target": "target"}, {"target": ["a", "y"]}]
)
def test_data_writes_a_folder_that_gives_the_same_tasks(settings):
    words = [" ".join(RNG.choice(["red", "green", "blue", "old", "new"], 5)) for _ in range(400)]
    table = patients().assign(id=range(400), note=words, target=RNG.choice(["=1", "NA", "b"], 400), day="2020-01-02")
    settings = {"target": "y"} | settings
    (task,) = load(table, **settings).tasks
    overrides = " ".join(f"suite.{name}={value}".replace(" ", "") for name, value in settings.items())
    run(f"data file suite.path=t.csv {overrides} --out copy")
    (again,) = local.folder(0, 10, "copy").tasks
    assert (again.digest, again.column_types, again.class_names) == (task.digest, task.column_types, task.class_names)
    for one, other in zip(*([*t.folds, *t.inner_folds(t.folds[0][0], 3, 0)] for t in (task, again)), strict=True):
        np.testing.assert_array_equal(np.concatenate(one), np.concatenate(other))


def test_data_guards_its_folder(here):
    x, y = houses(30)
    x.assign(y=y).to_parquet("t.parquet")
    (here / "manifest.csv").write_text("name,kind,file,target\n../=x,regression,t.parquet,y\n")
    run("data folder suite.path=. --out copy")
    assert local.folder(0, 10, "copy").tasks[0].name == "../=x"
    assert "already holds files" in refusal("data bundled --out copy")
    assert "not a setting of a suite" in refusal("data bundled folds=1 --out other")
    pd.read_parquet("copy/_x.parquet").assign(rooms=1).to_parquet("copy/_x.parquet")
    with pytest.raises(ValueError, match="differ from its checksum"):
        local.folder(0, 10, "copy")
