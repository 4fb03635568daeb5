/* Copying and adding up rows. Threads share out the columns of a sum, which keeps its order. */
typedef struct {
    Matrix from, to;
} Transfer;

static void copy_rows(const void *job, Index begin, Index end) {
    const Transfer it = *(const Transfer *)job;
    for (Index row = begin; row < end; row++) {
        const float *from = row_of(it.from, row);
        float *to = row_of(it.to, row);
        EACH_VECTOR (at, left, it.to.columns) store(to + at, left, load(from + at, left));
    }
}

static void add_vectors(const void *job, Index begin, Index end) {
    const Transfer it = *(const Transfer *)job;
    for (Index row = 0; row < it.from.rows; row++) {
        const float *from = row_of(it.from, row) + begin * LANES;
        float *to = row_of(it.to, row) + begin * LANES;
        EACH_VECTOR (at, left, MIN(end * LANES, it.to.columns) - begin * LANES)
            add_to(to + at, left, load(from + at, left));
    }
}

INLINE float sum_of(const float *entries, Index count) {
    Vec sums = {0};
    EACH_VECTOR (at, left, count) sums += load(entries + at, left);
    return lane_sum(sums);
}

static void sum_each_row(const void *job, Index begin, Index end) {
    const Transfer it = *(const Transfer *)job;
    for (Index row = begin; row < end; row++)
        *row_of(it.to, row) = sum_of(row_of(it.from, row), it.from.columns);
}

static void finish_sum(Transfer job) {
    parallel_range(add_vectors, &job, ceil_div(job.to.columns, LANES), job.from.rows * job.from.columns / 2);
}

ENTRY(take_rows, 3) {
    Matrix table = matrix(args[0], ANY, ANY, READ), out = matrix(args[2], ANY, table.columns, WRITE);
    table.index = ids(args[1], out.rows, table.rows, READ).at;
    parallel_range(copy_rows, &(Transfer){table, out}, out.rows, out.rows * out.columns);
}

ENTRY(add_rows, 3) {
    Matrix rows = matrix(args[0], ANY, ANY, READ), out = matrix(args[2], ANY, rows.columns, WRITE);
    out.index = ids(args[1], rows.rows, out.rows, READ).at;
    finish_sum((Transfer){rows, out});
}

ROWWISE_ENTRY(row_sums, 2) {
    Matrix rows = matrix(args[0], ANY, ANY, ROWS);
    Transfer job = {rows, matrix(args[1], rows.rows, 1, WRITE | ROWS)};
    finish_rows(sum_each_row, job, rows.rows, rows.rows * rows.columns);
}

ENTRY(column_sums, 2) {
    Matrix rows = matrix(args[0], ANY, ANY, READ), out = vector(args[1], rows.columns, WRITE);
    if (rows.columns == 1 && !failed()) { /* often a batch's losses, which may be very many */
        double sum = 0;
        for (Index row = 0; row < rows.rows; row++) sum += *row_of(rows, row);
        *out.data = (float)sum;
        return;
    }
    if (out.data) memset(out.data, 0, out.columns * sizeof(float));
    finish_sum((Transfer){rows, out}); /* a vector's stride is 0, so every row adds to it */
}
