"""Every program gives what PaddlePaddle 1.8.5 gave: names, dtypes, shapes, LoD and values."""

import gzip
import json

import numpy as np
import pytest

from lodtrain import fluid
from tests.fluid.record import PROGRAMS, RECORD

RECORDED = json.loads(gzip.decompress(RECORD.read_bytes()))


@pytest.mark.filterwarnings("ignore:.*as in Fluid")
@pytest.mark.parametrize("kernels", ["", pytest.param("numpy", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, kernels, monkeypatch):
    if kernels:
        monkeypatch.setenv("LODTRAIN_KERNELS", kernels)
    assert_as_recorded(name)


def assert_as_recorded(name):
    found = PROGRAMS[name](fluid)
    assert sorted(found) == sorted(RECORDED[name])
    for key, (dtype, shape, values) in RECORDED[name].items():
        assert (found[key].dtype.name, list(found[key].shape)) == (dtype, shape), key
        np.testing.assert_allclose(found[key].ravel(), values, rtol=1e-4, atol=2e-5, err_msg=key)
