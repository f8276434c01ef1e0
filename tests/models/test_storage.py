import json
import sys

import pytest
import safetensors.torch

from pfnbench.models import load_model
from pfnbench.models.storage import locate_model, read_record


def rewritten(tmp_path, change):
    source, target = locate_model("kernel"), tmp_path / "model.safetensors"
    record = read_record(source)
    change(record)
    safetensors.torch.save_file(safetensors.torch.load_file(source), target, {"pfnbench": json.dumps(record)})
    return target


def test_a_truncated_file_says_so(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(locate_model("kernel").read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        load_model(tmp_path)


def test_a_newer_format_says_so(tmp_path):
    with pytest.raises(ValueError, match="newer"):
        load_model(rewritten(tmp_path, lambda record: record.update(format_version=99)))


@pytest.mark.parametrize(
    "setting", [{"architecture": "this.s"}, {"_target_": "this.s"}, {"width": {"_target_": "this.s"}}]
)
def test_loading_imports_nothing_that_the_file_names(tmp_path, setting):
    with pytest.raises(ValueError):
        load_model(rewritten(tmp_path, lambda record: record["config"]["model"].update(setting)))
    assert "this" not in sys.modules


def test_plugins_named_in_a_file_are_ignored(tmp_path):
    load_model(
        rewritten(tmp_path, lambda record: record["config"].update(plugins=["this"], prior={"_target_": "this.s"}))
    )
    assert "this" not in sys.modules
