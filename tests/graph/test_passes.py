import numpy as np
import pytest

import lodtrain as lt
from lodtrain import layers
from lodtrain.graph.plan import Plan

GENERATOR = np.random.default_rng(0)
FEED = {
    "x": lt.LoDTensor.from_lengths(GENERATOR.normal(size=(6, 3)), [[2, 0, 4]]),
    "row": GENERATOR.normal(size=(3, 5)),
}


@pytest.fixture
def v():
    """sequence_expand -> concat -> fc, with each variable by name."""
    with lt.program_guard(lt.Program()):
        x = layers.data("x", [-1, 3], "float64", 1, stop_gradient=False)
        row = layers.data("row", [-1, 5], "float64", 0, stop_gradient=False)
        expanded = layers.sequence_expand(row, x)
        joined = layers.concat([expanded, x], 1)
        yield {
            "x": x,
            "row": row,
            "expanded": expanded,
            "joined": joined,
            "out": layers.fc(joined, 4, "w", "b"),
        }


def planned(*outputs):
    return [type(node.op).__name__ for node in Plan(outputs[0].program.nodes, outputs).nodes]


def test_expand_concat_fc_becomes_one_op(v):
    assert planned(v["out"]) == ["Linear"]


def test_an_fc_over_a_list_is_fused_too(v):
    assert planned(layers.fc([v["x"], v["row"]], 4)) == ["Linear"]


def test_what_is_fetched_or_read_elsewhere_survives(v):
    assert planned(v["out"], v["expanded"]) == ["SequenceExpand", "Linear"]
    assert planned(v["out"], v["joined"]) == ["SequenceExpand", "Concat", "Linear"]
    assert planned(v["out"], layers.tanh(v["joined"])) == ["SequenceExpand", "Concat", "Linear", "Activate"]


def test_fusing_changes_no_value_and_no_gradient(v):
    program, out = v["out"].program, v["out"]
    fetches = [out, "w@GRAD", "b@GRAD", *lt.gradients(out, [v["x"], v["row"]], out)]
    executor = lt.Executor("cpu")
    fused = executor.run(program, FEED, fetches)
    *unfused, joined, d_expanded = executor.run(
        program, FEED, [*fetches, v["joined"], f"{v['expanded'].name}@GRAD"]
    )
    for actual, expected in zip(fused, unfused, strict=True):
        assert actual.lod == expected.lod
        np.testing.assert_allclose(actual, expected, atol=1e-12)
    np.testing.assert_array_equal(joined, np.hstack([FEED["row"].repeat([2, 0, 4], 0), FEED["x"]]))
    np.testing.assert_allclose(d_expanded.rows[2:].sum(0), fused[-1].rows[2])


def test_a_stopped_gradient_is_not_fused_away(v):
    v["expanded"].stop_gradient = True
    fetches = lt.gradients(v["out"], [v["x"], v["row"]])
    d_x, d_row = lt.Executor("cpu").run(v["out"].program, FEED, fetches)
    assert d_x.rows.all()
    assert not d_row.rows.any()
