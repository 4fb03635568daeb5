/* The LSTM's time loop. LstmDirection in ../../reference/lstm.py describes the arrays.
 * Backward recomputes the cell state from the gates, which costs less than storing and reading it. */
typedef struct {
    Vec i, j, f, o;
} Gates;
typedef struct {
    Activation gate, activation;
    float forget_bias;
} LstmCell;

INLINE Gates gates_at(LstmCell cell, Gates x) {
    return (Gates){activation_at(cell.gate, x.i), activation_at(cell.activation, x.j),
                   activation_at(cell.gate, x.f + cell.forget_bias), activation_at(cell.gate, x.o)};
}

/* The gradient of the gates' inputs. *d_cell moves from after the step to before it. */
INLINE Gates gates_backward(LstmCell cell, Gates g, Vec before, Vec d_hidden, Vec *d_cell) {
    Vec shown = activation_at(cell.activation, before * g.f + g.i * g.j);
    Vec d = *d_cell + d_hidden * g.o * activation_slope(cell.activation, shown);
    *d_cell = d * g.f;
    return (Gates){
        d * g.j * activation_slope(cell.gate, g.i), d * g.i * activation_slope(cell.activation, g.j),
        d * before * activation_slope(cell.gate, g.f), d_hidden * shown * activation_slope(cell.gate, g.o)};
}

INLINE Gates load_gates(const float *from, Index size, Index left) {
    return (Gates){load(from, left), load(from + size, left), load(from + 2 * size, left),
                   load(from + 3 * size, left)};
}

INLINE void store_gates(float *to, Index size, Index left, Gates g) {
    store(to, left, g.i), store(to + size, left, g.j), store(to + 2 * size, left, g.f),
        store(to + 3 * size, left, g.o);
}

typedef struct {
    bool reverse;
    Matrix gates, mask, hidden, cell, output, fed, cell_before;
    Packed weight;
} LstmDirection;

typedef struct {
    LstmCell cell;
    LstmDirection directions[MAX_DIRECTIONS];
} Lstm;

/* Each loop is a short chain of dependent work, so that the processor overlaps many of its turns. */
INLINE void lstm_steps(const LstmDirection it, const LstmCell cell, Walk *walk) {
    Index size = it.hidden.columns;
    for (Index step = 0; step < walk->steps; step++) {
        go_to_step(walk, step, it.reverse);
        EACH_ROW (walk, row, sequence) {
            float *fed = row_of(it.fed, row), *hidden = row_of(it.hidden, sequence);
            EACH_VECTOR (at, left, size)
                store(fed + at, left, load(hidden + at, left) * mask_at(it.mask, sequence, at, left));
        }
        step_product(walk, by_row(walk, it.fed), it.weight, by_row(walk, it.gates), by_row(walk, it.gates));
        EACH_ROW (walk, row, sequence) {
            float *gates = row_of(it.gates, row), *state = row_of(it.cell, sequence),
                  *kept = row_of(it.cell_before, row);
            EACH_VECTOR (at, left, size) {
                Gates g = gates_at(cell, load_gates(gates + at, size, left));
                Vec before = load(state + at, left);
                store_gates(gates + at, size, left, g);
                store(kept + at, left, before);
                store(state + at, left, before * g.f + g.i * g.j);
            }
        }
        EACH_ROW (walk, row, sequence) {
            float *state = row_of(it.cell, sequence), *shown = row_of(it.gates, row) + 3 * size;
            float *hidden = row_of(it.hidden, sequence), *output = row_of(it.output, row);
            EACH_VECTOR (at, left, size) {
                Vec next = activation_at(cell.activation, load(state + at, left)) * load(shown + at, left);
                store(hidden + at, left, next), store(output + at, left, next);
            }
        }
    }
}

INLINE void lstm_steps_back(const LstmDirection it, const LstmCell cell, Walk *walk) {
    Index size = it.hidden.columns;
    for (Index step = walk->steps; step--;) {
        go_to_step(walk, step, it.reverse);
        EACH_ROW (walk, row, sequence) {
            float *gates = row_of(it.gates, row), *state = row_of(it.cell, sequence),
                  *kept = row_of(it.cell_before, row);
            float *hidden = row_of(it.hidden, sequence), *output = row_of(it.output, row);
            EACH_VECTOR (at, left, size) {
                Vec d_hidden = load(hidden + at, left) + load(output + at, left),
                    d_cell = load(state + at, left);
                Gates g = load_gates(gates + at, size, left);
                store_gates(gates + at, size, left,
                            gates_backward(cell, g, load(kept + at, left), d_hidden, &d_cell));
                store(state + at, left, d_cell);
            }
        }
        step_product(walk, by_row(walk, it.gates), it.weight, (Matrix){0}, by_sequence(walk, it.hidden));
        if (it.mask.data)
            EACH_ROW (walk, row, sequence)
                EACH_VECTOR (at, left, size) {
                    float *d_hidden = row_of(it.hidden, sequence) + at;
                    store(d_hidden, left, load(d_hidden, left) * mask_at(it.mask, sequence, at, left));
                }
    }
}

/* The usual activations get loops of their own, which ask no questions. */
static void lstm_walk(const void *job, int direction, Walk *walk) {
    const Lstm *it = job;
    if (it->cell.gate != SIGMOID || it->cell.activation != TANH)
        lstm_steps(it->directions[direction], it->cell, walk);
    else lstm_steps(it->directions[direction], (LstmCell){SIGMOID, TANH, it->cell.forget_bias}, walk);
}

static void lstm_walk_back(const void *job, int direction, Walk *walk) {
    const Lstm *it = job;
    if (it->cell.gate != SIGMOID || it->cell.activation != TANH)
        lstm_steps_back(it->directions[direction], it->cell, walk);
    else lstm_steps_back(it->directions[direction], (LstmCell){SIGMOID, TANH}, walk);
}

static void run_lstm(const Argument *args, float forget_bias, bool forward) {
    Level level = level_of(args[0]);
    Lstm job = {{activation_of(args[2]), activation_of(args[3]), forget_bias}};
    int count = direction_count(args[1]);
    Index size = 0;
    for (int d = 0; d < count; d++) {
        Argument fields = item(args[1], d);
        LstmDirection *it = &job.directions[d];
        it->reverse = flag(item(fields, 0));
        it->hidden = matrix(item(fields, 4), level.count, ANY, WRITE);
        size = it->hidden.columns;
        it->gates = matrix(item(fields, 1), level.total, 4 * size, WRITE);
        it->weight = packed(item(fields, 2), forward ? size : 4 * size, forward ? 4 * size : size);
        it->mask = shaped_like(item(fields, 3), it->hidden, OPTIONAL);
        it->cell = shaped_like(item(fields, 5), it->hidden, WRITE);
        it->output = matrix(item(fields, 6), level.total, size, forward ? WRITE : READ);
        it->fed = shaped_like(item(fields, 7), it->output, WRITE);
        it->cell_before = shaped_like(item(fields, 8), it->output, WRITE);
    }
    run_walk(plan_walk(count, level, 4 * size * size), forward ? lstm_walk : lstm_walk_back, &job);
}

ENTRY(lstm_forward, 5) { run_lstm(args, (float)number(args[4]), true); }
ENTRY(lstm_backward, 4) { run_lstm(args, 0, false); }

/* One step, for a cell of the user's own. Its gates come as i, f, o, j. */
typedef struct {
    float forget_bias;
    Matrix inputs, before, gates, cell, hidden, d_hidden, d_cell, d_inputs, d_before;
} LstmStep;

INLINE Gates load_step_gates(const float *from, Index size, Index left) {
    Gates g = load_gates(from, size, left);
    return (Gates){g.i, g.o, g.j, g.f};
}

INLINE void store_step_gates(float *to, Index size, Index left, Gates g) {
    store_gates(to, size, left, (Gates){g.i, g.f, g.o, g.j});
}

static void lstm_step_rows(const void *job, Index begin, Index end) {
    const LstmStep it = *(const LstmStep *)job;
    Index size = it.before.columns;
    for (Index row = begin; row < end; row++) {
        float *inputs = row_of(it.inputs, row), *gates = row_of(it.gates, row), *cell = row_of(it.cell, row);
        EACH_VECTOR (at, left, size) {
            Gates g =
                gates_at((LstmCell){SIGMOID, TANH, it.forget_bias}, load_step_gates(inputs + at, size, left));
            store_step_gates(gates + at, size, left, g);
            store(cell + at, left, load(row_of(it.before, row) + at, left) * g.f + g.i * g.j);
        }
        EACH_VECTOR (at, left, size)
            store(row_of(it.hidden, row) + at, left,
                  activation_at(TANH, load(cell + at, left)) * load(gates + 2 * size + at, left));
    }
}

static void lstm_step_rows_backward(const void *job, Index begin, Index end) {
    const LstmStep it = *(const LstmStep *)job;
    Index size = it.before.columns;
    for (Index row = begin; row < end; row++)
        EACH_VECTOR (at, left, size) {
            Vec d_cell = load(row_of(it.d_cell, row) + at, left),
                d_hidden = load(row_of(it.d_hidden, row) + at, left);
            Gates g = load_step_gates(row_of(it.gates, row) + at, size, left);
            g = gates_backward((LstmCell){SIGMOID, TANH}, g, load(row_of(it.before, row) + at, left),
                               d_hidden, &d_cell);
            store_step_gates(row_of(it.d_inputs, row) + at, size, left, g);
            store(row_of(it.d_before, row) + at, left, d_cell);
        }
}

ROWWISE_ENTRY(lstm_step, 6) {
    LstmStep job = {(float)number(args[2]), .before = matrix(args[1], ANY, ANY, ROWS)};
    job.inputs = matrix(args[0], job.before.rows, 4 * job.before.columns, ROWS);
    job.gates = shaped_like(args[3], job.inputs, WRITE | ROWS);
    job.cell = shaped_like(args[4], job.before, WRITE | ROWS);
    job.hidden = shaped_like(args[5], job.before, WRITE | ROWS);
    finish_rows(lstm_step_rows, job, job.before.rows, 2 * job.inputs.rows * job.inputs.columns);
}

ROWWISE_ENTRY(lstm_step_backward, 6) {
    LstmStep job = {.before = matrix(args[1], ANY, ANY, ROWS)};
    job.gates = matrix(args[0], job.before.rows, 4 * job.before.columns, ROWS);
    job.d_hidden = shaped_like(args[2], job.before, ROWS);
    job.d_cell = shaped_like(args[3], job.before, ROWS);
    job.d_inputs = shaped_like(args[4], job.gates, WRITE | ROWS);
    job.d_before = shaped_like(args[5], job.before, WRITE | ROWS);
    finish_rows(lstm_step_rows_backward, job, job.before.rows, 2 * job.gates.rows * job.gates.columns);
}
