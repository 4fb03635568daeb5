import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends
from lodtrain.data import load_splits
from lodtrain.graph import Context, Products, SparseRows, Spec, dense
from lodtrain.graph.program import Learning
from lodtrain.training import Trainer, load_config
from lodtrain.training.optim.optimizers import Adam, AdamW, Momentum, Sgd
from lodtrain.training.optim.updater import NotFinite, Updater

# name: shape, factor on the learning rate, own weight decay
PARAMETERS = {
    "w": ((5, 7), 1.0, None),
    "slow": ((3,), 0.1, None),
    "table": ((9, 5), 2.0, None),
    "undecayed": ((19,), 1.0, 0.0),
    "rarely_reached": ((2, 2), 1.0, None),
}
LOSSES = np.ones(1, np.float32)
REGRESSION = """
device: cpu
data: {train: d.csv, valid: null, fields: {x: {type: number, scale: none}, y: {type: number, scale: none}}}
model: {out: {type: regressor, input: x, target: y}}
train: {epochs: 2, clip_norm: 1, optimizer: {type: sgd, lr: 0.1}}
"""


def build(optimizer, clip_norm=None, rate=0.1):
    program, scope, backend = lt.Program(), lt.Scope(), backends.select("cpu")
    for name, (shape, factor, decay) in PARAMETERS.items():
        learning = Learning(lambda generator, shape: generator.normal(size=shape), factor, decay)
        program.add_parameter(name, Spec(shape, "float32", 0), learning, True)
    tables = [program.variables["table"]]
    return (
        Updater(optimizer, program.parameters(), tables, scope, backend, lambda step: rate, clip_norm),
        program,
        scope,
        backend,
    )


def update(updater, gradients, count):
    updater.apply(Context(updater._backend, step=count - 1), gradients, LOSSES)


def regression(folder, x):
    (folder / "d.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for y in range(8)))
    (folder / "c.yaml").write_text(REGRESSION)
    config = load_config(folder / "c.yaml")
    return Trainer(config, load_splits(config.data, config.seed))


def gradients_at(step, program):
    def normal(*shape):
        return generator.normal(size=shape).astype(np.float32) * (0.05 if step % 2 else 1)

    generator = np.random.default_rng(step)
    found = {
        "w": Products((5, 7), [(0, normal(4, 5), normal(4, 7))]),
        "slow": normal(3),
        "table": SparseRows((9, 5), np.array([step, 2, step, 0]), normal(4, 5)),
        "undecayed": normal(19),
    }
    if step == 2:
        found |= {"rarely_reached": normal(2, 2), "table": normal(9, 5)}
    if step == 4:
        del found["table"]
    return {program.variables[name]: gradient for name, gradient in found.items()}


@pytest.mark.parametrize("clip_norm", [None, 2.0])
@pytest.mark.parametrize(
    ("optimizer", "peer", "arguments"),
    [
        (Sgd(weight_decay=0.05), "SGD", {}),
        (Momentum(weight_decay=0.05, momentum=0.8), "SGD", {"momentum": 0.8}),
        (Adam(lr=0.02, weight_decay=0.05, beta1=0.8, beta2=0.9), "Adam", {"betas": (0.8, 0.9)}),
        (AdamW(lr=0.02, weight_decay=0.5, epsilon=1e-3), "AdamW", {"eps": 1e-3}),
    ],
)
def test_each_optimizer_equals_pytorch(optimizer, peer, arguments, clip_norm):
    torch = pytest.importorskip("torch")
    updater, program, scope, backend = build(optimizer, clip_norm, optimizer.lr)
    twins = {name: torch.tensor(scope[name], requires_grad=True) for name in PARAMETERS}
    groups = [
        {"params": [twins[name]], "lr": optimizer.lr * factor}
        | {"weight_decay": optimizer.weight_decay if decay is None else decay}
        for name, (_, factor, decay) in PARAMETERS.items()
    ]
    theirs = getattr(torch.optim, peer)(groups, **arguments)
    for step in range(1, 7):
        gradients = gradients_at(step, program)
        for name, twin in twins.items():
            gradient = gradients.get(program.variables[name], np.zeros(twin.shape, np.float32))
            twin.grad = torch.tensor(dense(backend, gradient))
        norm = torch.nn.utils.clip_grad_norm_(twins.values(), clip_norm or np.inf)
        theirs.step()
        update(updater, gradients, step)
        assert updater.norm[0] == pytest.approx(float(norm), rel=1e-5)
        for name, twin in twins.items():
            np.testing.assert_allclose(scope[name], twin.detach(), atol=3e-6, err_msg=name)


def test_views_are_aligned_and_equal_rates_share_a_segment():
    updater, program, scope, backend = build(Adam(weight_decay=0.1))
    assert {it.ctypes.data % 64 for it in (*scope.values(), *updater.slots().values())} == {0}
    segments = []
    backend.clip_and_update = lambda values, gradient, slots, given, *_: segments.extend(given)
    update(updater, gradients_at(1, program), 1)
    assert [segment.stop - segment.start for segment in segments if segment.rows is None] == [16, 32, 48 + 16]
    assert [segment.rows.shape[1] for segment in segments[3:]] == [5]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["undecayed", "table"])
def test_a_gradient_that_is_not_finite_changes_nothing(name, value):
    updater, program, scope, _ = build(Adam(), clip_norm=1.0)
    before = {key: array.copy() for key, array in (dict(scope) | updater.slots()).items()}
    gradients = gradients_at(1, program)
    gradient = gradients[program.variables[name]]
    getattr(gradient, "rows", gradient)[1] = value
    update(updater, gradients, 1)
    update(updater, gradients_at(2, program), 2)
    assert updater.fault() == (1, f"the gradient of '{name}'")
    np.testing.assert_equal(dict(scope) | updater.slots(), before)


@pytest.mark.parametrize("name", ["undecayed", "table"])
@pytest.mark.parametrize("size", [2.6e20, 1e36])
def test_a_finite_gradient_whose_square_overflows_is_clipped(name, size, kernels):
    updater, program, scope, _ = build(Sgd(), clip_norm=1.0)
    before, gradient = scope[name].copy(), np.zeros_like(scope[name])
    gradient.flat[[1, 7]] = 0.6 * size, -0.8 * size
    update(updater, {program.variables[name]: gradient}, 1)
    assert updater.fault() is None
    assert updater.norm[0] == pytest.approx(size)
    np.testing.assert_allclose(before - scope[name], 0.1 * PARAMETERS[name][1] * gradient / size, atol=1e-6)


def test_training_goes_on_past_a_huge_finite_gradient(tmp_path):
    trainer = regression(tmp_path, x=1e10)
    before = trainer.parameters()["out_w"].item()
    trainer.step()
    assert trainer.updater.norm[0] > 2e19  # its square is no float32
    assert abs(trainer.parameters()["out_w"].item() - before) == pytest.approx(0.1)
    trainer.step()
    assert trainer.progress.step == 2


def test_the_step_whose_loss_is_not_finite_raises_and_is_not_counted(tmp_path):
    trainer = regression(tmp_path, x=1)
    trainer.step()
    trainer.scope["out_w"] = np.float32([[1e30]])
    with pytest.raises(NotFinite, match=r"the loss of 'out' is inf, and 'out_w' has values up to 1e\+30"):
        trainer.step()
    assert (trainer.progress.step, trainer.scope["out_w"].item()) == (1, np.float32(1e30))


def test_an_overflowed_value_or_slot_is_named():
    updater, _, scope, _ = build(Adam())
    updater.check_finite()
    updater.slots()["table@square"][3, 1] = np.inf
    with pytest.raises(NotFinite, match="square of 'table'"):
        updater.check_finite()
    scope["slow"][0] = np.nan
    with pytest.raises(NotFinite, match="value of 'slow'"):
        updater.check_finite()
