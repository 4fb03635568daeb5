/* Layer normalisation, before its gain and bias. */

/* Returns 1 / deviation. */
static float normalize_row(const float *x, Index width, float epsilon, float *out) {
    Vec sums = {0}, squares = {0};
    EACH_VECTOR (at, left, width) sums += load(x + at, left);
    float mean = lane_sum(sums) / width;
    EACH_VECTOR (at, left, width) {
        Vec centred = padded(load(x + at, left) - mean, left, 0);
        squares += centred * centred;
    }
    float scale = 1 / sqrtf(lane_sum(squares) / width + epsilon);
    EACH_VECTOR (at, left, width) store(out + at, left, (load(x + at, left) - mean) * scale);
    return scale;
}

INLINE void normalize_row_backward(const float *y, float scale, const float *gradient, Index width,
                                   float *out) {
    Vec sums = {0}, products = {0};
    EACH_VECTOR (at, left, width)
        sums += load(gradient + at, left), products += load(gradient + at, left) * load(y + at, left);
    float mean = lane_sum(sums) / width, along = lane_sum(products) / width;
    EACH_VECTOR (at, left, width) {
        Vec d_x = scale * (load(gradient + at, left) - mean - load(y + at, left) * along);
        store(out + at, left, d_x);
    }
}

typedef struct {
    Matrix x, scale, out, gradient;
    float epsilon;
} Normalization;

static void normalize_rows(const void *job, Index begin, Index end) {
    const Normalization it = *(const Normalization *)job;
    for (Index row = begin; row < end; row++) {
        float *x = row_of(it.x, row), *scale = row_of(it.scale, row), *out = row_of(it.out, row);
        if (it.gradient.data) normalize_row_backward(x, *scale, row_of(it.gradient, row), it.x.columns, out);
        else *scale = normalize_row(x, it.x.columns, it.epsilon, out);
    }
}

ROWWISE_ENTRY(normalize, 4) {
    Matrix x = matrix(args[0], ANY, ANY, ROWS);
    Normalization job = {x, matrix(args[2], x.rows, 1, WRITE | ROWS), shaped_like(args[3], x, WRITE | ROWS),
                         .epsilon = (float)number(args[1])};
    finish_rows(normalize_rows, job, x.rows, x.rows * x.columns);
}

ROWWISE_ENTRY(normalize_backward, 4) {
    Matrix y = matrix(args[0], ANY, ANY, ROWS);
    Normalization job = {y, matrix(args[1], y.rows, 1, ROWS), shaped_like(args[3], y, WRITE | ROWS),
                         shaped_like(args[2], y, ROWS)};
    finish_rows(normalize_rows, job, y.rows, y.rows * y.columns);
}
