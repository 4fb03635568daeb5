/* The two passes of softmax with cross-entropy. The probabilities are never stored. */
typedef struct {
    Matrix logits, log_sums, labels, gradient, out;
    float smoothing;
} Softmax;

INLINE float log_sum_exp_of(const float *logits, Index count) {
    Vec peaks = splat(-INFINITY), sums = {0};
    EACH_VECTOR (at, left, count) peaks = at_least(peaks, padded(load(logits + at, left), left, -INFINITY));
    float peak = lane_max(peaks);
    EACH_VECTOR (at, left, count) sums += padded(exponential(load(logits + at, left) - peak), left, 0);
    return peak + logf(lane_sum(sums));
}

static void log_sum_exp_rows(const void *job, Index begin, Index end) {
    const Softmax it = *(const Softmax *)job;
    for (Index row = begin; row < end; row++)
        *row_of(it.log_sums, row) = log_sum_exp_of(row_of(it.logits, row), it.logits.columns);
}

static void cross_entropy_rows(const void *job, Index begin, Index end) {
    const Softmax it = *(const Softmax *)job;
    Index classes = it.logits.columns;
    for (Index row = begin; row < end; row++) {
        const float *logits = row_of(it.logits, row);
        int64_t label = *id_of(it.labels, row);
        bool is_known = 0 <= label && label < classes;
        float loss = *row_of(it.log_sums, row) = log_sum_exp_of(logits, classes);
        loss -= (1 - it.smoothing) * logits[is_known ? label : 0];
        if (it.smoothing) loss -= it.smoothing * sum_of(logits, classes) / classes;
        *row_of(it.out, row) = loss * is_known;
    }
}

/* scale * (softmax - even): all of a row's gradient but its label's part. */
INLINE void fill_softmax_gradient(const float *logits, Index count, float log_sum, float scale, float even,
                                  float *out) {
    EACH_VECTOR (at, left, count)
        store(out + at, left, exponential(load(logits + at, left) - log_sum) * scale - even * scale);
}

static void cross_entropy_rows_backward(const void *job, Index begin, Index end) {
    const Softmax it = *(const Softmax *)job;
    Index classes = it.logits.columns;
    for (Index row = begin; row < end; row++) {
        int64_t label = *id_of(it.labels, row);
        bool is_known = 0 <= label && label < classes;
        float *out = row_of(it.out, row), scale = *row_of(it.gradient, row) * is_known;
        fill_softmax_gradient(row_of(it.logits, row), classes, *row_of(it.log_sums, row), scale,
                              it.smoothing / classes, out);
        if (is_known) out[label] -= (1 - it.smoothing) * scale;
    }
}

ROWWISE_ENTRY(log_sum_exp, 2) {
    Matrix logits = matrix(args[0], ANY, ANY, ROWS);
    Softmax job = {logits, column(args[1], logits.rows, WRITE)};
    finish_rows(log_sum_exp_rows, job, logits.rows, logits.rows * logits.columns);
}

static Softmax softmax_of(const Argument *args, int log_sums) {
    Matrix logits = matrix(args[0], ANY, ANY, ROWS);
    require(logits.columns > 0, "a softmax needs at least one class");
    return (Softmax){logits, column(args[3], logits.rows, log_sums), column(args[1], logits.rows, AS_INT64),
                     .smoothing = (float)number(args[2])};
}

ROWWISE_ENTRY(cross_entropy, 5) {
    Softmax job = softmax_of(args, WRITE);
    job.out = matrix(args[4], job.logits.rows, 1, WRITE | ROWS);
    finish_rows(cross_entropy_rows, job, job.logits.rows, job.logits.rows * job.logits.columns);
}

ROWWISE_ENTRY(cross_entropy_backward, 6) {
    Softmax job = softmax_of(args, READ);
    job.gradient = matrix(args[4], job.logits.rows, 1, ROWS);
    job.out = shaped_like(args[5], job.logits, WRITE | ROWS);
    finish_rows(cross_entropy_rows_backward, job, job.logits.rows, job.logits.rows * job.logits.columns);
}
