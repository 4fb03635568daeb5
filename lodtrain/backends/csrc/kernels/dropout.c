/* Dropout, with the same draws as its twin, bit for bit. */
typedef struct {
    Matrix x, out, keys;
    uint32_t salt, threshold;
    float scale;
} Dropout;

INLINE Bits mix(Bits bits) {
    bits = (bits ^ bits >> 16) * 0x7FEB352Du;
    bits = (bits ^ bits >> 15) * 0x846CA68Bu;
    return bits ^ bits >> 16;
}

static const uint32_t COLUMN_STEP = 0x9E3779B9u;

/* The counters of a row's first columns. */
INLINE Bits row_counters(const Dropout *it, Index row) {
    uint64_t key = *id_of(it->keys, row);
    return mix(mix((Bits){0} + ((uint32_t)(key >> 32) ^ it->salt)) + (uint32_t)key) +
           (Bits)lane_numbers() * COLUMN_STEP;
}

static void dropout_rows(const void *job, Index begin, Index end) {
    const Dropout it = *(const Dropout *)job;
    for (Index row = begin; row < end; row++) {
        Bits counters = row_counters(&it, row);
        EACH_VECTOR (at, left, it.x.columns) {
            Vec scaled = load(row_of(it.x, row) + at, left) * it.scale;
            store(row_of(it.out, row) + at, left, choose(mix(counters) >= it.threshold, scaled, splat(0)));
            counters += LANES * COLUMN_STEP;
        }
    }
}

static void drop_id_rows(const void *job, Index begin, Index end) {
    const Dropout it = *(const Dropout *)job;
    for (Index row = begin; row < end; row++) {
        Bits counters = row_counters(&it, row);
        for (Index at = 0; at < it.x.columns; at++, counters += COLUMN_STEP)
            id_of(it.out, row)[at] = mix(counters)[0] >= it.threshold ? id_of(it.x, row)[at] : 0;
    }
}

static Dropout dropout_of(const Argument *args, int dtype) {
    Matrix x = matrix(args[0], ANY, ANY, ROWS | dtype);
    double probability = number(args[3]);
    if (!require(0 <= probability && probability < 1, "a dropout probability lies from 0 to below 1"))
        return (Dropout){0};
    return (Dropout){x,
                     shaped_like(args[4], x, WRITE | ROWS | dtype),
                     column(args[1], x.rows, AS_INT64),
                     (uint32_t)integer(args[2], 0, UINT32_MAX),
                     (uint32_t)(probability * 0x1p32),
                     (float)(1 / (1 - probability))};
}

ROWWISE_ENTRY(dropout, 5) {
    Dropout job = dropout_of(args, READ);
    finish_rows(dropout_rows, job, job.x.rows, job.x.rows * job.x.columns);
}

ROWWISE_ENTRY(drop_ids, 5) {
    Dropout job = dropout_of(args, AS_INT64);
    finish_rows(drop_id_rows, job, job.x.rows, job.x.rows * job.x.columns);
}

ENTRY(row_keys, 4) {
    Level level = level_of(args[1]);
    Ids keys = ids(args[0], level.count, ANY, READ), out = ids(args[3], level.total, ANY, WRITE);
    bool by_position = flag(args[2]);
    for (Index sequence = 0; sequence < level.count && !failed(); sequence++)
        for (Index first = level.offsets[sequence], row = first; row < level.offsets[sequence + 1]; row++)
            ((int64_t *)out.at)[row] =
                (int64_t)((uint64_t)keys.at[sequence] * 0x2545F4914F6CDD1Du + by_position * (row - first));
}
