"""Programs written by hand. C must refuse any that would reach outside its arrays."""

import subprocess
import sysconfig
import threading
from pathlib import Path

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.backends.machine import Given, Picks, Slot, View
from lodtrain.backends.reference.rowwise import FUNCTIONS
from lodtrain.lod import Level

ADD, COPY = FUNCTIONS.index(np.add), FUNCTIONS.index(np.positive)
LEVEL = Level.from_lengths([2, 0, 3])


def fixed(size):
    return -1, 0, size


def matrix(storage, rows, picks=Picks.EVERY_ROW, offset=0, stride=4):
    rows = fixed(rows) if isinstance(rows, int) else rows
    return View(storage, "float32", picks, fixed(offset), (rows, fixed(4)), (fixed(stride), fixed(1)))


def doubling(machine, source):
    """Input 2 = 2 * input 1, by way of the arena. Input 3 counts their rows."""
    rows = (3, 1, 0)
    instructions = [
        machine.instruction("elementwise", ADD, source, source, matrix(2, rows)),
        machine.instruction("elementwise", COPY, matrix(2, rows), None, matrix(1, rows)),
    ]
    return machine.program([Given(1), Given(2), Slot(0, (3, 16, 0))], instructions)


def test_one_program_takes_any_number_of_rows(backend):
    program = doubling(backend.machine, matrix(0, (3, 1, 0)))
    for count in 2, 900, 0, 1:
        x = np.arange(count * 4, dtype=np.float32).reshape(count, 4)
        out = np.empty_like(x)
        backend.machine.run(program, [x, out, count])
        assert np.array_equal(out, 2 * x)


@pytest.mark.parametrize(
    "source",
    [
        matrix(0, 5, offset=1),
        matrix(0, 5, stride=5),
        matrix(0, 5, offset=-1),
        matrix(3, 5),
        matrix(0, (9, 1, 0)),
        matrix(0, 5, Picks.STEP_ROWS),
    ],
)
def test_a_view_outside_its_storage_is_refused(backend, source):
    x = np.zeros((5, 4), np.float32)
    backend.machine.run(doubling(backend.machine, matrix(0, 5)), [x, x.copy(), 5])
    with pytest.raises(ValueError):
        backend.machine.run(doubling(backend.machine, source), [x, x.copy(), 5])


def running_sums(machine, x_rows=5, state_rows=3, kernel="elementwise"):
    x, state = matrix(0, x_rows, Picks.STEP_ROWS), matrix(1, state_rows, Picks.STEP_SEQUENCES)
    step = [
        machine.instruction(kernel, ADD, x, state, state),
        machine.instruction("elementwise", COPY, state, None, x),
    ]
    rows, states = np.ones((5, 4), np.float32), np.zeros((3, 4), np.float32)
    machine.run(
        machine.program([rows, states], [machine.instruction("loop", LEVEL, False, False, 0, step)]), []
    )
    return rows[:, 0].tolist()


def test_a_loop_checks_its_rows_and_its_kernels(backend):
    assert running_sums(backend.machine) == [1, 2, 1, 2, 3]
    for wrong in ({"x_rows": 4}, {"state_rows": 2}):
        with pytest.raises(ValueError, match="too few or many rows"):
            running_sums(backend.machine, **wrong)
    with pytest.raises(ValueError, match="only a rowwise kernel"):
        running_sums(backend.machine, kernel="pool")


def test_fused_kernels_must_share_their_rows(backend):
    copies = [
        backend.machine.instruction("elementwise", COPY, 1, None, np.zeros((rows, 4), np.float32))
        for rows in (3, 2)
    ]
    with pytest.raises(ValueError, match="share their rows"):
        backend.machine.run(backend.machine.program([], [backend.machine.instruction("fused", copies)]), [])


def test_another_thread_runs_while_a_kernel_does(backend):
    """The thread can only see a half-written result if the kernel has let go of the GIL."""
    left, out = np.ones((1500, 600), np.float32), np.zeros((1500, 600), np.float32)
    seen, done = threading.Event(), threading.Event()

    def watch():
        while not done.is_set():
            first, last = out.flat[[0, -1]]
            if first and not last:
                seen.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    for _ in range(500):
        out[0, 0] = 0
        out[-1, -1] = 0
        backend.matmul(left, left[:600], None, out)
        if seen.is_set():
            break
    done.set()
    watcher.join()
    assert seen.is_set()


def test_the_kernels_compile_without_python():
    kernels = Path(backends.__file__).parent / "csrc/kernels/kernels.h"
    compiler = sysconfig.get_config_var("CC").split()[0]
    subprocess.run([compiler, "-std=gnu11", "-fsyntax-only", "-w", "-x", "c", kernels], check=True)
