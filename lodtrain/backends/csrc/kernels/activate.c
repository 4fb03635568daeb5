/* Activations. */
typedef struct {
    Activation activation;
    Matrix x, gradient, out;
} ActivateJob;

static void activate_rows(const void *job, Index begin, Index end) {
    const ActivateJob it = *(const ActivateJob *)job;
    for (Index row = begin; row < end; row++)
        EACH_VECTOR (at, left, it.x.columns) {
            Vec x = load(row_of(it.x, row) + at, left);
            float *out = row_of(it.out, row) + at;
            if (it.gradient.data)
                store(out, left,
                      load(row_of(it.gradient, row) + at, left) * activation_slope(it.activation, x));
            else store(out, left, activation_at(it.activation, x));
        }
}

ROWWISE_ENTRY(activate, 3) {
    Matrix x = matrix(args[1], ANY, ANY, ROWS);
    ActivateJob job = {activation_of(args[0]), x, .out = shaped_like(args[2], x, WRITE | ROWS)};
    finish_rows(activate_rows, job, x.rows, x.rows * x.columns);
}

ROWWISE_ENTRY(activate_backward, 4) {
    Matrix y = matrix(args[1], ANY, ANY, ROWS);
    ActivateJob job = {activation_of(args[0]), y, shaped_like(args[2], y, ROWS),
                       shaped_like(args[3], y, WRITE | ROWS)};
    finish_rows(activate_rows, job, y.rows, y.rows * y.columns);
}
