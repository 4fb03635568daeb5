/* Reductions over each sequence's rows. `winners` holds int32 positions, moved about as if they were floats.
 */
typedef enum { POOL_SUM, POOL_AVERAGE, POOL_SQRT, POOL_FIRST, POOL_LAST } Pooling;

typedef struct {
    Level level;
    Matrix rows, pooled, winners;
    Pooling pooling;
} PoolJob;

/* Every pooling but the maximum is a factor times the sum of a span of the sequence's rows. */
typedef struct {
    Index begin, end;
    float factor;
} PoolSpan;

static PoolSpan pool_span(const PoolJob *job, Index sequence) {
    PoolSpan span = {job->level.offsets[sequence], job->level.offsets[sequence + 1], 1};
    if (span.begin == span.end) return span;
    if (job->pooling == POOL_AVERAGE) span.factor = 1.0 / (span.end - span.begin);
    if (job->pooling == POOL_SQRT) span.factor = 1 / sqrt(span.end - span.begin);
    if (job->pooling == POOL_FIRST) span.end = span.begin + 1;
    if (job->pooling == POOL_LAST) span.begin = span.end - 1;
    return span;
}

static void pool_range(const void *job, Index begin, Index end) {
    const PoolJob it = *(const PoolJob *)job;
    for (Index sequence = begin; sequence < end; sequence++) {
        PoolSpan span = pool_span(&it, sequence);
        EACH_VECTOR (at, left, it.rows.columns) {
            Vec sum = {0};
            for (Index row = span.begin; row < span.end; row++) sum += load(row_of(it.rows, row) + at, left);
            store(row_of(it.pooled, sequence) + at, left, sum * span.factor);
        }
    }
}

static void pool_backward_range(const void *job, Index begin, Index end) {
    const PoolJob it = *(const PoolJob *)job;
    for (Index sequence = begin; sequence < end; sequence++) {
        PoolSpan span = pool_span(&it, sequence);
        for (Index row = it.level.offsets[sequence]; row < it.level.offsets[sequence + 1]; row++) {
            const float *gradient = row_of(it.pooled, sequence);
            float *out = row_of(it.rows, row);
            bool in_span = span.begin <= row && row < span.end;
            EACH_VECTOR (at, left, it.rows.columns)
                store(out + at, left, in_span ? load(gradient + at, left) * span.factor : splat(0));
        }
    }
}

static void add_repeated_range(const void *job, Index begin, Index end) {
    const PoolJob it = *(const PoolJob *)job;
    for (Index sequence = begin; sequence < end; sequence++)
        for (Index row = it.level.offsets[sequence]; row < it.level.offsets[sequence + 1]; row++)
            EACH_VECTOR (at, left, it.rows.columns)
                add_to(row_of(it.rows, row) + at, left, load(row_of(it.pooled, sequence) + at, left));
}

static void pool_max_range(const void *job, Index begin, Index end) {
    const PoolJob it = *(const PoolJob *)job;
    for (Index sequence = begin; sequence < end; sequence++)
        EACH_VECTOR (at, left, it.rows.columns) {
            Index first = it.level.offsets[sequence], length = it.level.offsets[sequence + 1] - first;
            Vec best = length ? load(row_of(it.rows, first) + at, left) : splat(0), winner = {0};
            for (Index position = 1; position < length; position++) {
                Vec x = load(row_of(it.rows, first + position) + at, left);
                Mask better = (x > best) | (x != x); /* a NaN must show */
                best = choose(better, x, best);
                winner = choose(better, (Vec)((Mask){0} + (int32_t)position), winner);
            }
            store(row_of(it.pooled, sequence) + at, left, best);
            store(row_of(it.winners, sequence) + at, left, winner);
        }
}

static void pool_max_backward_range(const void *job, Index begin, Index end) {
    const PoolJob it = *(const PoolJob *)job;
    for (Index sequence = begin; sequence < end; sequence++)
        for (Index first = it.level.offsets[sequence], row = first; row < it.level.offsets[sequence + 1];
             row++)
            EACH_VECTOR (at, left, it.rows.columns) {
                Mask won = (Mask)load(row_of(it.winners, sequence) + at, left) == (int32_t)(row - first);
                store(row_of(it.rows, row) + at, left,
                      choose(won, load(row_of(it.pooled, sequence) + at, left), splat(0)));
            }
}

/* A kernel that reduces writes `pooled`, and any other writes `rows`. */
static PoolJob pool_job(bool reduces, Argument rows, Argument level, Argument pooled) {
    PoolJob job = {level_of(level)};
    job.rows = matrix(rows, job.level.total, ANY, reduces ? READ : WRITE);
    job.pooled = matrix(pooled, job.level.count, job.rows.columns, reduces ? WRITE : READ);
    return job;
}

static void finish_pool(RangeTask *task, PoolJob job) {
    parallel_range(task, &job, job.level.count, job.rows.rows * job.rows.columns);
}

ENTRY(pool, 4) {
    PoolJob job = pool_job(true, args[1], args[2], args[3]);
    job.pooling = integer(args[0], POOL_SUM, POOL_LAST);
    finish_pool(pool_range, job);
}

ENTRY(pool_backward, 4) {
    PoolJob job = pool_job(false, args[3], args[2], args[1]);
    job.pooling = integer(args[0], POOL_SUM, POOL_LAST);
    finish_pool(pool_backward_range, job);
}

ENTRY(add_repeated, 3) { finish_pool(add_repeated_range, pool_job(false, args[2], args[1], args[0])); }

ENTRY(pool_max, 4) {
    PoolJob job = pool_job(true, args[0], args[1], args[3]);
    job.winners = shaped_like(args[2], job.pooled, WRITE | AS_INT32);
    finish_pool(pool_max_range, job);
}

ENTRY(pool_max_backward, 4) {
    PoolJob job = pool_job(false, args[3], args[1], args[0]);
    job.winners = shaped_like(args[2], job.pooled, READ | AS_INT32);
    finish_pool(pool_max_backward_range, job);
}
