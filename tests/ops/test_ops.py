"""Every registered op, through the four checks. See case.py for how to add one."""

import importlib
import pkgutil

import pytest

import lodtrain.ops
from lodtrain.graph import Op
from tests.ops.case import Built, discover
from tests.ops.checks import (
    CHECKS,
    RAGGED,
    batch_equals_its_examples_alone,
    gradient_equals_finite_differences,
)

CASES = discover()
SLOW = (gradient_equals_finite_differences, batch_equals_its_examples_alone)


@pytest.mark.parametrize(
    "check", [pytest.param(it, marks=pytest.mark.slow if it in SLOW else ()) for it in CHECKS]
)
@pytest.mark.parametrize("name", CASES)
def test_op(name, check):
    check(CASES[name])


def test_every_registered_op_has_a_case(monkeypatch):
    for module in pkgutil.walk_packages(lodtrain.ops.__path__, "lodtrain.ops."):
        importlib.import_module(module.name)
    idle = {op for op in Op.registry if op.__module__.startswith("lodtrain.ops.")}
    assert idle

    def watched(forward):
        def run(op, *arguments):
            idle.discard(type(op))
            return forward(op, *arguments)

        return run

    for op in idle:
        monkeypatch.setattr(op, "forward", watched(op.forward))
    for case in CASES.values():
        built = Built(case)
        built.run(built.batch(RAGGED))
    assert not idle, "add a case to tests/ops/cases/ for each of these"
