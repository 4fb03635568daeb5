/* The GRU's time loop. GruDirection in ../../reference/gru.py describes the arrays. */
typedef struct {
    bool reverse;
    Matrix gates, mask, hidden, output, before, fed, reset;
    Matrix d_fed; /* (B, H), scratch for backward */
    Packed gate_weight, candidate_weight;
} GruDirection;

typedef struct {
    Activation gate, activation;
    bool reset_after;
    GruDirection directions[MAX_DIRECTIONS];
} Gru;

static void gru_walk(const void *job, int direction, Walk *walk) {
    const Gru gru = *(const Gru *)job;
    const GruDirection it = gru.directions[direction];
    Index size = it.hidden.columns;
    Matrix gates = by_row(walk, columns_of(it.gates, 0, 2 * size)), reset = by_row(walk, it.reset);
    Matrix candidate = by_row(walk, columns_of(it.gates, 2 * size, size));
    for (Index step = 0; step < walk->steps; step++) {
        go_to_step(walk, step, it.reverse);
        EACH_ROW (walk, row, sequence)
            EACH_VECTOR (at, left, size) {
                Vec before = load(row_of(it.hidden, sequence) + at, left);
                store(row_of(it.before, row) + at, left, before);
                store(row_of(it.fed, row) + at, left, before * mask_at(it.mask, sequence, at, left));
            }
        step_product(walk, by_row(walk, it.fed), it.gate_weight, gates, gates);
        if (gru.reset_after) step_product(walk, by_row(walk, it.fed), it.candidate_weight, reset, reset);
        EACH_ROW (walk, row, sequence)
            EACH_VECTOR (at, left, size) {
                float *g = row_of(it.gates, row) + at, *kept = row_of(it.reset, row) + at;
                Vec r = activation_at(gru.gate, load(g, left)),
                    u = activation_at(gru.gate, load(g + size, left));
                store(g, left, r), store(g + size, left, u);
                if (gru.reset_after) add_to(g + 2 * size, left, r * load(kept, left));
                else store(kept, left, r * load(row_of(it.fed, row) + at, left));
            }
        if (!gru.reset_after) step_product(walk, reset, it.candidate_weight, candidate, candidate);
        EACH_ROW (walk, row, sequence)
            EACH_VECTOR (at, left, size) {
                float *g = row_of(it.gates, row) + at, *state = row_of(it.hidden, sequence) + at;
                Vec u = load(g + size, left), n = activation_at(gru.activation, load(g + 2 * size, left));
                Vec hidden = u * load(state, left) + (1 - u) * n;
                store(g + 2 * size, left, n), store(state, left, hidden),
                    store(row_of(it.output, row) + at, left, hidden);
            }
    }
}

static void gru_walk_back(const void *job, int direction, Walk *walk) {
    const Gru gru = *(const Gru *)job;
    const GruDirection it = gru.directions[direction];
    Index size = it.hidden.columns;
    Matrix d_fed = by_sequence(walk, it.d_fed);
    Matrix d_recalled = by_row(walk, gru.reset_after ? it.reset : columns_of(it.gates, 2 * size, size));
    for (Index step = walk->steps; step--;) {
        go_to_step(walk, step, it.reverse);
        EACH_ROW (walk, row, sequence)
            EACH_VECTOR (at, left, size) {
                float *g = row_of(it.gates, row) + at, *state = row_of(it.hidden, sequence) + at;
                Vec u = load(g + size, left), n = load(g + 2 * size, left);
                Vec d_hidden = load(state, left) + load(row_of(it.output, row) + at, left);
                Vec d_n = d_hidden * (1 - u) * activation_slope(gru.activation, n);
                store(g + size, left,
                      d_hidden * (load(row_of(it.before, row) + at, left) - n) *
                          activation_slope(gru.gate, u));
                store(g + 2 * size, left, d_n), store(state, left, d_hidden * u);
                if (gru.reset_after) {
                    float *kept = row_of(it.reset, row) + at;
                    Vec r = load(g, left);
                    store(g, left, d_n * load(kept, left) * activation_slope(gru.gate, r)),
                        store(kept, left, d_n * r);
                }
            }
        step_product(walk, d_recalled, it.candidate_weight, (Matrix){0}, d_fed);
        if (!gru.reset_after)
            EACH_ROW (walk, row, sequence)
                EACH_VECTOR (at, left, size) {
                    float *g = row_of(it.gates, row) + at, *d = row_of(it.d_fed, sequence) + at;
                    Vec r = load(g, left), d_reset = load(d, left);
                    store(g, left,
                          d_reset * load(row_of(it.fed, row) + at, left) * activation_slope(gru.gate, r));
                    store(d, left, d_reset * r);
                }
        step_product(walk, by_row(walk, columns_of(it.gates, 0, 2 * size)), it.gate_weight, d_fed, d_fed);
        EACH_ROW (walk, row, sequence)
            EACH_VECTOR (at, left, size)
                add_to(row_of(it.hidden, sequence) + at, left,
                       load(row_of(it.d_fed, sequence) + at, left) * mask_at(it.mask, sequence, at, left));
    }
}

static void run_gru(const Argument *args, bool forward) {
    Level level = level_of(args[0]);
    Gru job = {activation_of(args[2]), activation_of(args[3]), flag(args[4])};
    int count = direction_count(args[1]);
    Index size = 0;
    for (int d = 0; d < count; d++) {
        Argument fields = item(args[1], d);
        GruDirection *it = &job.directions[d];
        it->reverse = flag(item(fields, 0));
        it->hidden = matrix(item(fields, 5), level.count, ANY, WRITE);
        size = it->hidden.columns;
        it->gates = matrix(item(fields, 1), level.total, 3 * size, WRITE);
        it->gate_weight = packed(item(fields, 2), forward ? size : 2 * size, forward ? 2 * size : size);
        it->candidate_weight = packed(item(fields, 3), size, size);
        it->mask = shaped_like(item(fields, 4), it->hidden, OPTIONAL);
        it->output = matrix(item(fields, 6), level.total, size, forward ? WRITE : READ);
        it->before = shaped_like(item(fields, 7), it->output, WRITE);
        it->fed = shaped_like(item(fields, 8), it->output, WRITE);
        it->reset = shaped_like(item(fields, 9), it->output, WRITE);
        if (!forward)
            it->d_fed = (Matrix){scratch(level.count * size * sizeof(float)), level.count, size, size};
    }
    run_walk(plan_walk(count, level, 3 * size * size), forward ? gru_walk : gru_walk_back, &job);
}

ENTRY(gru_forward, 5) { run_gru(args, true); }
ENTRY(gru_backward, 5) { run_gru(args, false); }
