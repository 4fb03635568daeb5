/* Additive attention: each query row attends to its own sequence of keys and values.
 * Backward computes the scores again, so nothing is kept for a pair of a query and a key. */
typedef struct {
    Level level;
    const int64_t *sequences; /* in a loop, the sequence of each row of the step */
    Matrix keys, values, query, score, log_sums, out;
    Matrix d_out, hidden, d_keys, d_values, d_query, d_scores;
} Attention;

INLINE float dot(const float *x, const float *y, Index count) {
    Vec sums = {0};
    EACH_VECTOR (at, left, count) sums += load(x + at, left) * load(y + at, left);
    return lane_sum(sums);
}

/* tanh(key + query) @ score. `hidden` receives the tanh, if it is given. */
INLINE float attention_score(const Attention *it, const float *key, const float *query, float *hidden) {
    Vec sums = {0};
    EACH_VECTOR (at, left, it->keys.columns) {
        Vec activated = activation_at(TANH, load(key + at, left) + load(query + at, left));
        if (hidden) store(hidden + at, left, activated);
        sums += activated * load(it->score.data + at, left);
    }
    return lane_sum(sums);
}

/* The softmax is taken as the rows come: what is summed so far shrinks when a higher score turns up. */
static void attend_rows(const void *job, Index begin, Index end) {
    const Attention it = *(const Attention *)job;
    for (Index row = begin; row < end; row++) {
        const int64_t *span = it.level.offsets + (it.sequences ? it.sequences[row] : row);
        float *out = row_of(it.out, row), peak = -FLT_MAX, sum = 0;
        EACH_VECTOR (at, left, it.out.columns) store(out + at, left, splat(0));
        for (Index source = span[0]; source < span[1]; source++) {
            float score = attention_score(&it, row_of(it.keys, source), row_of(it.query, row), NULL);
            float lesser = exponential(splat(-fabsf(score - peak)))[0];
            float kept = score > peak ? lesser : 1, weight = score > peak ? 1 : lesser;
            const float *value = row_of(it.values, source);
            EACH_VECTOR (at, left, it.out.columns)
                store(out + at, left, load(out + at, left) * kept + load(value + at, left) * weight);
            sum = sum * kept + weight, peak = MAX(peak, score);
        }
        float scale = span[0] < span[1] ? 1 / sum : 0;
        EACH_VECTOR (at, left, it.out.columns) store(out + at, left, load(out + at, left) * scale);
        *row_of(it.log_sums, row) = span[0] < span[1] ? peak + logf(sum) : 0;
    }
}

static void attend_rows_backward(const void *job, Index begin, Index end) {
    const Attention it = *(const Attention *)job;
    for (Index row = begin; row < end; row++) {
        const int64_t *span = it.level.offsets + (it.sequences ? it.sequences[row] : row);
        float *hidden = row_of(it.hidden, row), *d_query = row_of(it.d_query, row);
        float *d_scores = row_of(it.d_scores, row), *d_out = row_of(it.d_out, row);
        float mean = dot(d_out, row_of(it.out, row), it.out.columns);
        EACH_VECTOR (at, left, it.keys.columns)
            store(d_query + at, left, splat(0)), store(d_scores + at, left, splat(0));
        for (Index source = span[0]; source < span[1]; source++) {
            float score = attention_score(&it, row_of(it.keys, source), row_of(it.query, row), hidden);
            float weight = exponential(splat(score - *row_of(it.log_sums, row)))[0];
            float d_score = weight * (dot(d_out, row_of(it.values, source), it.out.columns) - mean);
            float *d_key = row_of(it.d_keys, source), *d_value = row_of(it.d_values, source);
            EACH_VECTOR (at, left, it.out.columns)
                add_to(d_value + at, left, load(d_out + at, left) * weight);
            EACH_VECTOR (at, left, it.keys.columns) {
                Vec activated = load(hidden + at, left);
                Vec d_sum = d_score * load(it.score.data + at, left) * activation_slope(TANH, activated);
                add_to(d_key + at, left, d_sum), add_to(d_query + at, left, d_sum);
                add_to(d_scores + at, left, d_score * activated);
            }
        }
    }
}

static Attention attention_of(const Argument *args, int results) {
    Attention job = {level_of(args[0])};
    const Staging *loop = context->staging && context->staging->rows ? context->staging : NULL;
    require(!loop || loop->level.count == job.level.count,
            "a step attends to a sequence for each of its own");
    job.sequences = loop ? loop->sequences : NULL;
    job.keys = matrix(args[1], job.level.total, ANY, READ);
    job.values = matrix(args[2], job.level.total, ANY, READ);
    job.query = matrix(args[3], loop ? loop->level.total : job.level.count, job.keys.columns, ROWS);
    job.score = vector(args[4], job.keys.columns, READ);
    job.log_sums = column(args[5], job.query.rows, results);
    job.out = matrix(args[6], job.query.rows, job.values.columns, results | ROWS);
    return job;
}

ROWWISE_ENTRY(attend, 7) {
    Attention job = attention_of(args, WRITE);
    finish_rows(attend_rows, job, job.query.rows, 4 * job.keys.rows * job.keys.columns);
}

ROWWISE_ENTRY(attend_backward, 13) {
    Attention job = attention_of(args, READ);
    job.d_out = shaped_like(args[7], job.out, ROWS);
    job.hidden = shaped_like(args[8], job.query, WRITE | ROWS);
    job.d_keys = shaped_like(args[9], job.keys, WRITE);
    job.d_values = shaped_like(args[10], job.values, WRITE);
    job.d_query = shaped_like(args[11], job.query, WRITE | ROWS);
    job.d_scores = shaped_like(args[12], job.query, WRITE | ROWS);
    finish_rows(attend_rows_backward, job, job.query.rows, 8 * job.keys.rows * job.keys.columns);
}
