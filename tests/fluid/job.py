"""What the recorded programs share. This runs on real Fluid too, and so on Python 3.7."""

import numpy as np

PROGRAMS = {}
LENGTHS = [[3, 1, 4, 2], [2, 5, 2, 1], [1, 1, 3, 3], [4, 2, 5, 3]]  # of three training batches, and a test
BATCH = 4


class Job:
    """Declares inputs along with how to draw them, trains, and gathers what is to be compared."""

    def __init__(self, fluid):
        self.fluid, self.main, self.place = fluid, fluid.default_main_program(), fluid.CPUPlace()
        self.executor, self.random, self.draws = fluid.Executor(self.place), np.random.RandomState(0), {}

    def input(self, shape, dtype, lod_level, draw):
        """draw(the batch's lengths) gives the rows, and the lengths of each LoD level."""
        name = f"input{len(self.draws)}"
        self.draws[name] = draw, dtype
        return self.fluid.data(name, shape, dtype, lod_level)

    def _drawn(self, values, shape, dtype, lod_level):
        def draw(lengths):
            levels = [lengths, [1 + n * 2 % 3 for n in range(sum(lengths))]][:lod_level]
            rows = sum(levels[-1]) if levels else BATCH
            return values([rows if size == -1 else size for size in shape]), levels

        return self.input(shape, dtype, lod_level, draw)

    def floats(self, *shape, lod_level=0, dtype="float32"):
        """Floats that follow from a parameter, so that training shows their gradient."""
        x = self._drawn(lambda shape: self.random.normal(size=shape), shape, dtype, lod_level)
        return x * self.fluid.layers.create_parameter([1 if shape[-1] < 0 else shape[-1]], dtype)

    def ids(self, limit, *shape, lod_level=0, low=0):
        return self._drawn(lambda shape: self.random.randint(low, limit, shape), shape, "int64", lod_level)

    def words(self, **options):
        return self.fluid.layers.embedding(self.ids(9, -1, 1, lod_level=1), [9, 3], **options)

    def lengths(self, *shape):
        return self.input([-1, *shape], "int64", 0, lambda lengths: (np.reshape(lengths, [-1, *shape]), []))

    def feed(self, lengths):
        feed = {}
        for name, (draw, dtype) in self.draws.items():
            rows, levels = draw(lengths)
            rows = np.asarray(rows, dtype)
            feed[name] = self.fluid.create_lod_tensor(rows, levels, self.place) if levels else rows
        return feed

    def tensor(self, name):
        return self.fluid.global_scope().find_var(name).get_tensor()

    def start(self):
        self.executor.run(self.fluid.default_startup_program())
        for parameter in sorted(self.main.block(0).all_parameters(), key=lambda parameter: parameter.name):
            held = self.tensor(parameter.name)
            held.set(self.random.uniform(-0.9, 0.9, held.shape()).astype(np.array(held).dtype), self.place)

    def fetch(self, program, outputs, lengths=LENGTHS[-1]):
        found = {}
        for n, value in enumerate(
            self.executor.run(program, self.feed(lengths), outputs, return_numpy=False)
        ):
            found[f"output {n}"] = np.array(value)
            found.update(
                {f"output {n}, level {depth}": np.array(own) for depth, own in enumerate(value.lod())}
            )
        return found

    def loss_of(self, outputs):
        layers = self.fluid.layers
        return layers.sums([layers.mean(layers.square(output + 0.3)) for output in outputs])

    def train(self, *outputs, loss=None, optimizer=None, shown=(), **minimizing):
        """The losses, all that is persistable afterwards, and the outputs and `shown` on another batch."""
        loss = self.loss_of(outputs) if loss is None else loss
        test = self.main.clone(for_test=True)
        (optimizer or self.fluid.optimizer.SGD(0.1)).minimize(loss, **minimizing)
        self.start()
        losses = [self.executor.run(self.main, self.feed(lengths), [loss])[0] for lengths in LENGTHS[:-1]]
        stored = [own.name for own in self.main.list_vars() if own.persistable]
        found = {name: np.array(self.tensor(name)) for name in stored}
        return {"losses": np.array(losses), **found, **self.fetch(test, [*outputs, *shown] or [loss])}


def program(build, **options):
    """Register build(fluid, layers, job, **options), which returns arrays by name."""

    def run(fluid):
        scope, programs = fluid.Scope(), (fluid.Program(), fluid.Program())
        with fluid.scope_guard(scope), fluid.program_guard(*programs), fluid.unique_name.guard():
            return build(fluid, fluid.layers, Job(fluid), **options)

    PROGRAMS[" ".join([build.__name__, *(f"{key}={value}" for key, value in options.items())])] = run


def variants(*options):
    return lambda build: [program(build, **own) for own in options]
