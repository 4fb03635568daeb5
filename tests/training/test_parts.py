import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.backends import cores, cuda, driver
from lodtrain.data import load_splits
from lodtrain.errors import UserError
from lodtrain.training import Trainer, load_config
from lodtrain.training.distributed import launcher, ranks
from lodtrain.training.distributed.accumulate import partition
from tests.training import tasks
from tests.training.sharing import SGD, TASKS

STEP = (
    "model.encoder={type: recurrent, hidden_size: null, memories: {h: {size: 8, next: drop}}, step: "
    "{cell: {type: fc, input: [embed, h], size: 8, act: tanh}, drop: {type: dropout, dropout_prob: 0.3}}}"
)
BRANCH = (
    "model.drop={type: branch, dropout_prob: null, when: {length: text, above: 5}, "
    "then: {wide: {type: fc, size: 16}, drop: {type: dropout, dropout_prob: 0.3}}}"
)
CASES = {name: (task, []) for name, task in TASKS.items()} | {
    "dropout in a step": (tasks.classifier, [STEP]),
    "a branch that some parts skip": (tasks.classifier, [BRANCH]),
    "tied weights": (tasks.language_model, ["model.embed.size=16", "model.out.tie_weights=true"]),
}


@pytest.mark.parametrize("case", CASES)
def test_accumulating_makes_the_same_updates(case, tmp_path):
    task, overrides = CASES[case]
    path, ends = task(tmp_path), []
    for accumulate in (1, 3):
        config = load_config(path, [*overrides, SGD, f"train.accumulate={accumulate}"])
        trainer = Trainer(config, load_splits(config.data, config.seed))
        losses = [trainer.step() for _ in range(trainer.steps_left_in_epoch + 2)]
        ends.append({"losses": losses} | trainer.parameters() | trainer.resume_tensors())
    assert ends[0].keys() == ends[1].keys()
    for name, expected in ends[0].items():
        np.testing.assert_allclose(ends[1][name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


def test_shares_have_about_equal_tokens():
    sizes = np.rint(np.random.default_rng(0).lognormal(3, 0.6, 32)).astype(np.int64)
    shares = partition(sizes, 4)
    assert sorted(np.concatenate(shares)) == list(range(32))
    assert max(sizes[it].sum() for it in shares) < 1.03 * sizes.sum() / 4
    assert [it.tolist() for it in partition(np.array([1, 9]), 3)] == [[1], [0], []]


@pytest.mark.parametrize(
    ("affinities", "quota", "threads"),
    [
        ([range(8)] * 2, 8, 4),
        ([range(4), range(4, 8)], 8, 4),
        ([range(4), range(4), range(4, 8), range(4, 8)], 8, 2),
        ([range(64)] * 2, 6, 3),
        ([range(2)] * 3, 2, 1),
        ([range(4), range(4, 8)], 4, 2),
    ],
)
def test_a_machines_cores_are_divided(affinities, quota, threads, monkeypatch):
    everyone = list(map(set, affinities))
    monkeypatch.setattr(cores, "quota", lambda: quota)
    assert cores.shared_cores(everyone[0], everyone) == threads


@pytest.mark.parametrize(
    ("device", "gpus", "expected"), [("cuda", 4, 3), ("auto", 2, 1), ("cuda", 1, 0), ("cuda:2", 4, 2)]
)
def test_the_local_rank_picks_the_gpu(device, gpus, expected, monkeypatch):
    monkeypatch.delenv("LODTRAIN_KERNELS", raising=False)
    monkeypatch.setattr(driver, "cuda_version", lambda: 13)
    monkeypatch.setattr(driver, "gpu_count", lambda: gpus)
    monkeypatch.setattr(cuda, "open_gpu", lambda index, *_, **options: SimpleNamespace(index=index))
    assert backends.select(device, local_rank=3).index == expected


@pytest.mark.parametrize(
    "variables",
    [{"PMI_SIZE": "2"}, {"OMPI_COMM_WORLD_SIZE": "2"}, {"PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "2"}],
)
def test_a_launcher_without_mpi4py_is_refused_unless_it_starts_one(variables, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr(os, "environ", variables)
    with pytest.raises(UserError, match=r"started 2 processes.*lodtrain\[mpi\]"):
        launcher.launched.__wrapped__()
    monkeypatch.setattr(os, "environ", {key: it.replace("2", "1") for key, it in variables.items()})
    assert launcher.launched.__wrapped__() is ranks.ALONE


@pytest.mark.parametrize(
    "variables",
    [
        {"PMI_SIZE": "1", "OMPI_COMM_WORLD_SIZE": "4", "PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "1"},
        {"PMI_SIZE": "2", "OMPI_COMM_WORLD_SIZE": "4"},
        {"PMI_SIZE": "4", "OMPI_COMM_WORLD_SIZE": "1"},
        {"PMI_SIZE": "1", "PMIX_RANK": "0", "SLURM_STEP_NUM_TASKS": "4"},
    ],
)
def test_an_inherited_count_does_not_hide_the_launchers(variables, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr(os, "environ", variables)
    with pytest.raises(UserError, match="started 4 processes"):
        launcher.launched.__wrapped__()
