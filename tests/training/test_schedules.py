import pytest

from lodtrain.training.optim.schedules import Cosine, Moment, Plateau, StepDecay


def factors(schedule, epochs, batches=1):
    steps = range(epochs * batches)
    return [schedule.at(Moment(step / batches, (step + 1) / batches, epochs)) for step in steps]


def test_step_cuts_after_whole_epochs():
    assert factors(StepDecay(after=4, every=1), 7) == [1, 1, 1, 1, 0.5, 0.25, 0.125]
    assert factors(StepDecay(every=2, factor=0.25), 3, batches=2) == [1, 1, 1, 1, 0.25, 0.25]


def test_cosine_warms_up_then_falls_to_its_floor():
    assert factors(Cosine(warmup=1), 2, batches=3) == pytest.approx([1 / 3, 2 / 3, 1, 1, 0.75, 0.25])
    assert factors(Cosine(min_factor=0.2), 2) == pytest.approx([1, 0.6])


def test_plateau_cuts_again_after_each_wait():
    plateau = Plateau(patience=2, min_factor=0.2)
    assert [stalls for stalls in range(7) if plateau.cuts_after(stalls)] == [2, 4, 6]
    assert [plateau.at(Moment(0, 1, 9, cuts)) for cuts in range(4)] == [1, 0.5, 0.25, 0.2]
