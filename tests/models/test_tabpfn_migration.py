import pickle

import torch
from support import ROOT

from pfnbench.models import load_model
from pfnbench.priors import generator_for
from pfnbench.priors.gp import GPPrior


def test_a_pickled_tabpfn_of_format_1_predicts_as_its_weights_file_does():
    """Its attention maps have their earlier names. tests/test_stored_formats.py checks the file's predictions."""
    folder, batch = ROOT / "tests/fixtures/format_1", GPPrior(features=2, rows=9, tables=1).sample(generator_for(0))
    pickled = pickle.loads((folder / "tabpfn_network.pickle").read_bytes())
    found, expected = (
        model(batch.context, batch.x_query) for model in (pickled, load_model(folder / "tabpfn.safetensors"))
    )
    torch.testing.assert_close(found.mean, expected.mean, rtol=0, atol=0)
