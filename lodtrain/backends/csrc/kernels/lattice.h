/* What the CRF and CTC share. One thread takes a whole sequence, and works in scratch memory of its own. */

/* Subtract the largest of some logs from them all, and return it. Floats are most exact near 0. */
INLINE float lower_to_zero(float *logs, Index count) {
    Vec peaks = splat(-FLT_MAX);
    EACH_VECTOR (at, left, count) peaks = at_least(peaks, padded(load(logs + at, left), left, -FLT_MAX));
    float peak = lane_max(peaks);
    EACH_VECTOR (at, left, count) store(logs + at, left, load(logs + at, left) - peak);
    return peak;
}

INLINE Index whole_vectors(Index count) { return ceil_div(count, LANES) * LANES; }
INLINE Index length_in(Level level, Index sequence) {
    return level.offsets[sequence + 1] - level.offsets[sequence];
}

typedef void SequenceTask(const void *job, Index sequence, float *scratch);
typedef struct {
    SequenceTask *task;
    const void *job;
    Index count, floats;
    float *scratch;
} SequenceJob;

static void run_sequences(const void *job, int share, int shares) {
    const SequenceJob it = *(const SequenceJob *)job;
    for (Index sequence = share; sequence < it.count; sequence += shares)
        it.task(it.job, sequence, it.scratch + share * it.floats);
}

/* How an entry point ends whose task needs `floats` of scratch, and touches `work` floats over all sequences.
 */
static void finish_sequences(SequenceTask *task, const void *job, Index count, Index floats, Index work) {
    int shares = threads_for(MIN(count, work / FLOATS_PER_THREAD));
    floats = ceil_div(floats, 16) * 16; /* no two threads share a cache line */
    float *room = scratch(shares * floats * sizeof(float));
    if (room) parallel(run_sequences, &(SequenceJob){task, job, count, floats, room}, shares);
}
