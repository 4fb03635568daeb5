/* Connectionist temporal classification. L labels make 2L + 1 states, with a blank on both sides of each
 * label.
 *
 * A row of alpha holds the log of each state's summed paths, lowered so that its largest is 0. Rows have a
 * margin on their left, so the states one and two before a vector of states are plain loads.
 * Backward, each state's probability flows to the three that led to it, which needs no second table.
 * Without a gradient, two rows of alpha take turns. */
static const float UNREACHED = -FLT_MAX / 4; /* finite, so that differences of it are no NaN */

typedef struct {
    Level frames, label_level;
    Matrix logits, log_sums, d_logits, out;
    Ids labels;
    Index blank;
} Ctc;

typedef struct {
    Vec peak, stay, step, jump, sum;
} Entries;

/* The ways into a vector of states, as multiples of exp(peak). `bar` is UNREACHED where no jump is allowed.
 */
INLINE Entries ctc_entries(const float *alpha, const float *bar) {
    Vec stay = *(LooseVec *)alpha, step = *(LooseVec *)(alpha - 1),
        jump = *(LooseVec *)(alpha - 2) + *(LooseVec *)bar;
    Vec peak = at_least(at_least(stay, step), jump);
    Entries in = {peak, exponential(stay - peak), exponential(step - peak), exponential(jump - peak)};
    in.sum = in.stay + in.step + in.jump;
    return in;
}

enum { CTC_MARGIN = 2, CTC_SCRATCH_ROWS = 4 };

INLINE Index ctc_width(Index labels) { return whole_vectors(2 * labels + 1) + CTC_MARGIN; }

static void ctc_sequence(const void *job, Index sequence, float *scratch) {
    const Ctc *it = job;
    Index first = it->frames.offsets[sequence], length = length_in(it->frames, sequence),
          classes = it->logits.columns;
    Index count = length_in(it->label_level, sequence), states = 2 * count + 1, width = ctc_width(count),
          needed = count;
    const int64_t *labels = it->labels.at + it->label_level.offsets[sequence];
    for (Index i = 1; i < count; i++) needed += labels[i] == labels[i - 1];
    if (needed > length) {
        it->out.data[sequence] = INFINITY;
        for (Index row = first; it->d_logits.data && row < first + length; row++)
            memset(row_of(it->d_logits, row), 0, classes * sizeof(float));
        return;
    }

    float *bar = scratch, *chances = bar + width, *steps = chances + width, *jumps = steps + width;
    float *alpha = jumps + width + CTC_MARGIN;
    memset(chances, 0, 3 * width * sizeof(float));
    for (Index state = 0; state < width; state++) {
        bool jump = state % 2 && 1 < state && state < states && labels[state / 2] != labels[state / 2 - 1];
        bar[state] = jump ? 0 : UNREACHED;
        alpha[state - CTC_MARGIN] = state == CTC_MARGIN ? 0 : UNREACHED;
    }
    double log_probability = 0;
    Index stride = width;
    for (Index row = first; row < first + length; row++) {
        const float *logits = row_of(it->logits, row);
        float *next = alpha + stride, log_sum = it->log_sums.data[row];
        next[-2] = next[-1] = UNREACHED;
        for (Index state = 0; state < states; state++)
            next[state] = logits[state % 2 ? labels[state / 2] : it->blank] - log_sum;
        EACH_VECTOR (at, left, states) {
            Entries in = ctc_entries(alpha + at, bar + at);
            Vec logs = in.peak + logarithm(in.sum) + load(next + at, left);
            *(LooseVec *)(next + at) = padded(at_least(splat(UNREACHED), logs), left, UNREACHED);
        }
        log_probability += lower_to_zero(next, states);
        alpha = next;
        if (!it->d_logits.data) stride = -stride;
    }
    float in_blank = alpha[states - 1], in_label = alpha[states - 2];
    it->out.data[sequence] =
        0 - (log_probability + MAX(in_blank, in_label) + log1p(exp(-fabs(in_blank - in_label))));
    if (!it->d_logits.data) return;

    chances[states - 1] = 1; /* after the last frame, where one more step would gather both endings */
    for (Index row = first + length - 1; row >= first; row--, alpha -= width) {
        EACH_VECTOR (at, left, states) {
            Entries in = ctc_entries(alpha + at, bar + at);
            Vec rate = *(LooseVec *)(chances + at) / in.sum;
            *(LooseVec *)(chances + at) = in.stay * rate;
            *(LooseVec *)(steps + at) = in.step * rate;
            *(LooseVec *)(jumps + at) = in.jump * rate;
        }
        EACH_VECTOR (at, left, states)
            *(LooseVec *)(chances + at) += *(LooseVec *)(steps + at + 1) + *(LooseVec *)(jumps + at + 2);
        float *gradient = row_of(it->d_logits, row);
        EACH_VECTOR (at, left, classes)
            store(gradient + at, left,
                  exponential(load(row_of(it->logits, row) + at, left) - it->log_sums.data[row]));
        for (Index state = 0; state < states; state++)
            gradient[state % 2 ? labels[state / 2] : it->blank] -= chances[state];
    }
}

ENTRY(ctc_loss, 8) {
    Ctc job = {level_of(args[2]), level_of(args[4])};
    require(job.frames.count == job.label_level.count, "CTC needs as many sequences of labels as of frames");
    job.logits = matrix(args[0], job.frames.total, ANY, READ);
    job.log_sums = vector(args[1], job.frames.total, READ);
    job.labels = ids(args[3], job.label_level.total, job.logits.columns, READ);
    job.blank = integer(args[5], 0, job.logits.columns - 1);
    job.d_logits = shaped_like(args[6], job.logits, WRITE | OPTIONAL);
    job.out = vector(args[7], job.frames.count, WRITE);
    Index floats = 0, work = 0;
    for (Index sequence = 0; !failed() && sequence < job.frames.count; sequence++) {
        Index frames = length_in(job.frames, sequence);
        Index width = ctc_width(length_in(job.label_level, sequence));
        floats = MAX(floats, (CTC_SCRATCH_ROWS + 1 + (job.d_logits.data ? frames : 1)) * width);
        /* A state costs about as much as touching 8 floats. */
        work += 8 * (CTC_SCRATCH_ROWS + 1 + frames) * width;
    }
    finish_sequences(ctc_sequence, &job, job.frames.count, floats, work);
}
