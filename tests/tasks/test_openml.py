"""The real client against a server on loopback."""

import hashlib
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from support import SHARED, houses, run

from pfnbench.cli.overrides import suite_of
from pfnbench.tasks.openml_suites import PINNED_TASKS

RECORDED = SHARED / "data" / "openml_recorded" / "classification"


def xml(tag, *children):
    return f'<oml:{tag} xmlns:oml="http://openml.org/openml">{"".join(map(str, children))}</oml:{tag}>'


def tags(**values):
    return "".join(f"<oml:{name}>{value}</oml:{name}>" for name, value in values.items())


def responses(base, task, name, classify, claimed_rows=20):
    columns = {
        "row": "numeric",
        "size": "numeric",
        "zone": "{1,2}",
        "leak": "numeric",
        "y": "{no,yes}" if classify else "numeric",
    }
    rows = [f"{row},{row / 2},{row % 2 + 1},0,{['no', 'yes'][row > 9] if classify else row * 3}" for row in range(20)]
    table = "\n".join(
        ["@relation t", *(f"@attribute {column} {kind}" for column, kind in columns.items()), "@data", *rows]
    )
    header = [
        "@relation s",
        "@attribute type {TRAIN,TEST}",
        *(f"@attribute {part} numeric" for part in ("rowid", "repeat", "fold")),
        "@data",
    ]
    splits = [f"{'TEST' if row % 4 == fold else 'TRAIN'},{row},0,{fold}" for fold in range(4) for row in range(20)]
    procedure = tags(id=1, type="crossvalidation", data_splits_url=f"{base}/splits/{task}")
    procedure += (
        '<oml:parameter name="number_repeats">1</oml:parameter><oml:parameter name="number_folds">4</oml:parameter>'
    )
    features = [
        tags(
            feature=tags(index=index, name=column, data_type="nominal" if "{" in kind else kind)
            + "".join(tags(nominal_value=value) for value in re.findall(r"\w+", kind) if "{" in kind)
        )
        for index, (column, kind) in enumerate(columns.items())
    ]
    qualities = {"NumberOfInstances": claimed_rows, "NumberOfFeatures": 5, "NumberOfClasses": 2 * classify}
    return {
        f"/api/v1/xml/task/{task}": xml(
            "task",
            tags(task_id=task, task_type_id=1 if classify else 2, task_type="Supervised"),
            f'<oml:input name="source_data">{tags(data_set=tags(data_set_id=task, target_feature="y"))}</oml:input>',
            f'<oml:input name="estimation_procedure">{tags(estimation_procedure=procedure)}</oml:input>',
        ),
        f"/api/v1/xml/data/{task}": xml(
            "data_set_description",
            tags(
                id=task,
                name=name,
                version=1,
                description="d",
                format="ARFF",
                url=f"{base}/table/{task}",
                status="active",
            ),
            tags(row_id_attribute="row", ignore_attribute="leak", md5_checksum=hashlib.md5(table.encode()).hexdigest()),
        ),
        f"/api/v1/xml/data/features/{task}": xml("data_features", *features),
        f"/api/v1/xml/data/qualities/{task}": xml(
            "data_qualities", *(tags(quality=tags(name=key, value=value)) for key, value in qualities.items())
        ),
        f"/table/{task}": table,
        f"/splits/{task}": "\n".join(header + splits),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append(path)
        status, body = (
            (200, server.pages[path])
            if path in server.pages
            else (412, xml("error", tags(code=151, message="Unknown task")))
        )
        if path in server.errors:
            status, body = 412, xml("error", tags(code=server.errors[path], message="Refused"))
        if server.outage == "slow" or body is None:
            time.sleep(20)
            return
        if server.outage:
            status, body = (
                server.outage,
                xml("error", tags(code=107, message="Database busy")) if server.outage == 412 else "Timeout",
            )
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"0"')
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(here):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.base, server.requests, server.outage = f"http://127.0.0.1:{server.server_port}", [], None
    server.errors = {}
    server.pages = responses(server.base, 1, "../labels", True) | responses(server.base, 2, "amounts", False)
    server.pages |= responses(server.base, 3, "huge", True, claimed_rows=50_000)
    listed = tags(data=tags(data_id=1) + tags(data_id=2), tasks="".join(tags(task_id=task) for task in (1, 2, 3)))
    about = tags(
        id=9, main_entity_type="task", name="s", description="d", status="active", creation_date="2020", creator=1
    )
    server.pages["/api/v1/xml/study/9"] = xml("study", about, listed)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def load(server, *settings):
    listed = [
        "suite=openml",
        f"suite.server={server.base}/api/v1/xml",
        "suite.cache=cache",
        "suite.attempts=2",
        *settings,
    ]
    return suite_of(listed)


def test_a_suite_is_filtered_before_download_and_then_needs_no_network(server):
    labels, amounts = load(server, "suite.suites=[9]").tasks
    assert (labels.name, labels.kind, amounts.kind) == ("../labels", "classification", "regression")
    assert labels.x.dtypes.astype(str).to_dict() == {"size": "float64", "zone": "category"}
    assert [test.tolist() for _, test in amounts.folds] == [list(range(fold, 20, 4)) for fold in range(4)]
    assert amounts.y[5] == 15
    assert "/table/3" not in server.requests

    server.outage, server.requests = 504, []
    assert [task.digest for task in load(server, "suite.suites=[9]").tasks] == [labels.digest, amounts.digest]
    assert not server.requests
    partial = load(server, "suite.tasks=[7,8,10,11,2]", "suite.attempts=1")
    assert [task.name for task in partial.tasks] == ["amounts"]
    assert "Not fetched: tasks 7, 8, 10, 11" in partial.notes[0]
    assert len(server.requests) == 3


def test_faults_of_single_tasks_are_no_outage(server):
    for task in (4, 5, 6, 7, 8):
        server.pages |= responses(server.base, task, f"table {task}", True)
    server.errors = {"/api/v1/xml/data/4": 111, "/api/v1/xml/data/5": 112, "/api/v1/xml/task/8": 107}
    server.pages["/table/6"] += "\n"
    server.pages["/api/v1/xml/task/7"] = server.pages["/api/v1/xml/task/7"].replace(">y<", ">absent<")
    suite = load(server, "suite.tasks=[4,5,6,7,8,2]", "suite.attempts=1")
    assert [task.name for task in suite.tasks] == ["amounts"]
    causes = ["4: code 111", "5: OpenMLPrivateDatasetError", "6: OpenMLHashException", "7: its table has no column"]
    for note, cause in zip(suite.notes, [*causes, "Not fetched: tasks 8. OpenML did not serve 8"], strict=True):
        assert cause in note


@pytest.mark.parametrize("stalls", [False, True])
def test_parquet_keeps_its_nominal_columns_and_gives_way_to_arff(server, stalls):
    rows = np.arange(20)
    table = pd.DataFrame({"row": rows, "size": -rows / 2, "zone": rows % 2 + 1, "leak": 0, "y": rows * 3.0})
    link = tags(parquet_url=f"{server.base}/bucket/2.pq")
    server.pages["/api/v1/xml/data/2"] = server.pages["/api/v1/xml/data/2"].replace(
        "<oml:status>", link + "<oml:status>"
    )
    server.pages |= {"/bucket": "<LocationConstraint/>", "/bucket/2.pq": None if stalls else table.to_parquet()}
    (task,) = load(server, "suite.tasks=[2]", f"suite.timeout_s={8 if stalls else 60}").tasks
    assert task.x["size"][2] == (1 if stalls else -1)
    assert (task.x["zone"].dtype.name, task.x["zone"].cat.ordered) == ("category", False)


@pytest.mark.parametrize("outage", [412, 504, "slow"])
def test_an_outage_ends_in_a_clear_message(server, outage):
    server.outage = outage
    with pytest.raises(ConnectionError, match=r"did not serve 1 in 1 attempts.*suite.mirror"):
        load(server, "suite.tasks=[1]", "suite.attempts=1", "suite.timeout_s=4")


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the recorded responses")
def test_recorded_responses(server):
    files = {
        "/api/v1/xml/task/1882": "task_1882/task.xml",
        "/api_splits/get/1882/Task_1882_splits.arff": "task_1882/datasplits.arff",
        "/api/v1/xml/data/2": "dataset_2/description.xml",
        "/api/v1/xml/data/features/2": "dataset_2/features.xml",
        "/api/v1/xml/data/qualities/2": "dataset_2/qualities.xml",
        "/data/download/1666876/phpFsFYVN": "dataset_2/dataset.arff",
    }
    for path, file in files.items():
        server.pages[path] = re.sub(r"(?<=url>)https?://[^/]+", server.base, (RECORDED / file).read_bytes().decode())
    (anneal,) = load(server, "suite.tasks=[1882]").tasks
    assert (anneal.name, anneal.x.shape, anneal.classes, len(anneal.folds)) == ("anneal", (898, 38), 5, 10)
    assert anneal.x.select_dtypes("category").shape[1] == 32
    assert len(load(server, "suite.tasks=[1882]", "suite.repeats=3").tasks[0].folds) == 30


def test_a_mirror_is_named_in_the_report_with_what_it_lacks(here):
    x, y = houses()
    x.assign(y=y).to_parquet("t.parquet")
    (here / "manifest.csv").write_text("name,kind,file,target\nboston,regression,t.parquet,y\n")
    run("evaluate suite=amlb suite.mirror=. suite.only=[boston,quake] methods=[mean] folds=1 logger=csv out=a")
    page = (here / "a/report.html").read_text()
    assert "may not be the published ones for boston" in page
    assert "Missing from the folder: quake." in page


def test_limits_apply_to_a_mirrors_own_copies(here):
    x, y = houses()
    x.assign(y=y).to_parquet("narrow.parquet")
    x.reindex(columns=[*x, *map(str, range(30))], fill_value=1.0).assign(y=y).to_parquet("wide.parquet")
    rows = ["name,kind,file,target", "tecator,regression,narrow.parquet,y", "quake,regression,wide.parquet,y"]
    (here / "manifest.csv").write_text("\n".join(rows))
    run("evaluate suite=amlb suite.mirror=. suite.max_features=20 methods=[mean] folds=1 logger=csv out=a")
    assert pd.read_csv("a/scores.csv")["dataset"].tolist() == ["tecator"]


def test_the_pinned_lists_are_whole():
    counts = pd.read_csv(PINNED_TASKS)["suite"].value_counts().to_dict()
    assert counts == {"amlb": 104, "tabpfn_paper": 57, "tabarena": 51, "ctr23": 35}
