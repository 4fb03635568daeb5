/* The LSTM's time loop where no backward pass follows. It writes only its output, and so stays in the cache.
 * LstmPrediction in ../../reference/lstm.py describes the arrays. */
typedef struct {
    bool reverse, starts_at_zero; /* then the first step needs no product */
    Matrix projected, hidden, cell, output, recalled;
    Packed weight;
} LstmPrediction;

typedef struct {
    LstmCell cell;
    LstmPrediction directions[MAX_DIRECTIONS];
} LstmPredictor;

INLINE void predict_steps(const LstmPrediction it, const LstmCell cell, Walk *walk) {
    Index size = it.hidden.columns;
    for (Index step = 0; step < walk->steps; step++) {
        go_to_step(walk, step, it.reverse);
        if (step || !it.starts_at_zero)
            step_product(walk, by_sequence(walk, it.hidden), it.weight, (Matrix){0},
                         by_sequence(walk, it.recalled));
        else
            EACH_ROW (walk, row, sequence) memset(row_of(it.recalled, sequence), 0, size * sizeof(float[4]));
        EACH_ROW (walk, row, sequence) {
            const float *projected = row_of(it.projected, row);
            const float *next =
                row_of(it.projected, it.reverse ? MAX(row - 1, 0) : MIN(row + 1, it.output.rows - 1));
            float *recalled = row_of(it.recalled, sequence), *state = row_of(it.cell, sequence);
            EACH_VECTOR (at, left, size) {
                UNROLLED (gate, 4) __builtin_prefetch(next + gate * size + at, 0, 2);
                Gates x = load_gates(projected + at, size, left), h = load_gates(recalled + at, size, left);
                Gates g = gates_at(cell, (Gates){x.i + h.i, x.j + h.j, x.f + h.f, x.o + h.o});
                store(state + at, left, load(state + at, left) * g.f + g.i * g.j);
                store(recalled + at, left, g.o);
            }
            float *hidden = row_of(it.hidden, sequence), *output = row_of(it.output, row);
            EACH_VECTOR (at, left, size) {
                Vec shown =
                    activation_at(cell.activation, load(state + at, left)) * load(recalled + at, left);
                store(hidden + at, left, shown), store(output + at, left, shown);
            }
        }
    }
}

static void predict_walk(const void *job, int direction, Walk *walk) {
    const LstmPredictor *it = job;
    if (it->cell.gate != SIGMOID || it->cell.activation != TANH)
        predict_steps(it->directions[direction], it->cell, walk);
    else predict_steps(it->directions[direction], (LstmCell){SIGMOID, TANH, it->cell.forget_bias}, walk);
}

static bool is_zero(Matrix m) {
    bool has_other = false;
    for (Index row = 0; row < m.rows; row++)
        for (Index at = 0; at < m.columns; at++) has_other |= row_of(m, row)[at] != 0;
    return !has_other;
}

ENTRY(lstm_predict, 5) {
    Level level = level_of(args[0]);
    LstmPredictor job = {{activation_of(args[2]), activation_of(args[3]), (float)number(args[4])}};
    int count = direction_count(args[1]);
    Index size = 0;
    for (int d = 0; d < count; d++) {
        Argument fields = item(args[1], d);
        LstmPrediction *it = &job.directions[d];
        bool is_listed = item(fields, 2)->kind != NOTHING;
        it->reverse = flag(item(fields, 0));
        it->hidden = matrix(item(fields, 4), level.count, ANY, WRITE);
        size = it->hidden.columns, it->starts_at_zero = is_zero(it->hidden);
        it->projected = matrix(item(fields, 1), is_listed ? ANY : level.total, 4 * size, READ);
        if (is_listed) it->projected.index = ids(item(fields, 2), level.total, it->projected.rows, READ).at;
        it->weight = packed(item(fields, 3), size, 4 * size);
        it->cell = shaped_like(item(fields, 5), it->hidden, WRITE);
        it->output = matrix(item(fields, 6), level.total, size, WRITE);
        it->recalled =
            (Matrix){scratch(level.count * sizeof(float[4]) * size), level.count, 4 * size, 4 * size};
    }
    run_walk(plan_walk(count, level, 4 * size * size), predict_walk, &job);
}
