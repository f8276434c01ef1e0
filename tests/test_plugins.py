"""A package that is installed with an entry point registers its parts without being named."""

import sys

import numpy as np
import pytest

from pfnbench import plugins
from pfnbench.models import BACKBONES
from pfnbench.scoring import METRICS, Predictions

PARTS = """
from pfnbench.models import BACKBONES
from pfnbench.scoring import METRICS

BACKBONES.register("installed")(dict)
METRICS.register("rows", kind="classification", best="high")(lambda predictions: len(predictions.rows))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a module on the path, with the metadata that pip would write for it."""

    def write(source):
        (tmp_path / "installed_parts.py").write_text(source)
        (about := tmp_path / "installed_parts-1.dist-info").mkdir()
        (about / "METADATA").write_text("Metadata-Version: 2.1\nName: installed-parts\nVersion: 1\n")
        (about / "entry_points.txt").write_text("[pfnbench.plugins]\nmine = installed_parts\n")
        monkeypatch.syspath_prepend(tmp_path)
        plugins._installed_plugins.cache_clear()

    for registry in (BACKBONES, METRICS._makers):
        monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    yield write
    sys.modules.pop("installed_parts", None)
    plugins._installed_plugins.cache_clear()


def test_a_models_part_is_found(install):
    with pytest.raises(ValueError, match="Unknown backbone 'installed'"):
        BACKBONES["installed"]
    install(PARTS)
    assert BACKBONES["installed"] is dict


def test_a_metric_is_found(install):
    install(PARTS)
    assert METRICS["rows"](Predictions(np.arange(3), np.zeros(3, int), np.ones((3, 1)))) == 3


def test_a_plugin_is_not_imported_for_a_part_that_is_known(install):
    install(PARTS)
    assert BACKBONES["cnn"].__module__.startswith("pfnbench.")
    assert "installed_parts" not in sys.modules


def test_a_broken_plugin_is_named(install):
    install("import not_a_module")
    with pytest.raises(ValueError, match=r"installed plugin 'mine'.*not_a_module"):
        plugins.import_plugins()
