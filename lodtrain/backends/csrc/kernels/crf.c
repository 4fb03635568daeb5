/* A linear-chain CRF over K tags. `transition` holds the start scores, the end scores, then K rows of steps.
 *
 * alpha, the log of each tag's summed paths, is kept with its largest entry at 0. A step then is a product of
 * exp(alpha) with `factors`, exp(step - the largest step), and needs no exponential for each pair of tags.
 * Large scores can make a tag's sum too faint for that to be exact: that tag alone is redone in logs.
 * Backward, each tag's probability flows to the tags that led to it, so nothing there can overflow. */
static const float FAINT = 1e-20f;

typedef struct {
    Level level;
    Matrix scores, transition, d_scores, d_transitions, out;
    Matrix factors; /* rows are filled up to whole vectors with zeros, and so is all scratch */
    float top;      /* the largest step */
    Ids tags;
} Crf;

INLINE float *steps_from(Matrix transition, Index tag) { return row_of(transition, 2 + tag); }

INLINE void crf_arrivals(const Crf *it, const float *alpha, float *weights, float *sums) {
    Index count = it->scores.columns;
    EACH_VECTOR (at, left, count) *(LooseVec *)(weights + at) = exponential(load(alpha + at, left));
    EACH_VECTOR (at, left, count) {
        Vec sum = {0};
        for (Index from = 0; from < count; from++)
            sum += weights[from] * *(LooseVec *)(row_of(it->factors, from) + at);
        *(LooseVec *)(sums + at) = sum;
    }
}

/* log(sum(exp(terms))). The terms become their shares in that sum. */
static double crf_shares(float *terms, Index count) {
    float peak = lower_to_zero(terms, count), sum = 0;
    for (Index i = 0; i < count; i++) sum += terms[i] = expf(terms[i]);
    for (Index i = 0; sum > 0 && i < count; i++) terms[i] /= sum;
    return peak + log(sum);
}

static double crf_exact_arrival(const Crf *it, const float *alpha, Index tag, float *shares) {
    for (Index from = 0; from < it->scores.columns; from++)
        shares[from] = alpha[from] + steps_from(it->transition, from)[tag];
    return crf_shares(shares, it->scores.columns);
}

/* Going in, the rows of d_scores hold alpha, but the last, which holds its tags' probabilities. */
static void crf_backward(const Crf *it, Index first, Index last, Matrix d_transition, float *scratch) {
    Index count = it->scores.columns, width = it->factors.stride;
    float *weights = scratch, *sums = weights + width, *shares = sums + width, *alpha = shares + width,
          *rates = alpha + width;
    memcpy(row_of(d_transition, 1), row_of(it->d_scores, last), count * sizeof(float));
    for (Index row = last; row > first; row--) {
        float *chances = row_of(it->d_scores, row), *earlier = row_of(it->d_scores, row - 1);
        memcpy(alpha, earlier, count * sizeof(float));
        crf_arrivals(it, alpha, weights, sums);
        EACH_VECTOR (at, left, count) {
            Vec sum = *(LooseVec *)(sums + at);
            *(LooseVec *)(rates + at) = choose(sum < FAINT, splat(0), load(chances + at, left) / sum);
        }
        for (Index from = 0; from < count; from++) {
            Vec total = {0};
            EACH_VECTOR (at, left, count) {
                Vec pairs =
                    *(LooseVec *)(rates + at) * *(LooseVec *)(row_of(it->factors, from) + at) * weights[from];
                *(LooseVec *)(steps_from(d_transition, from) + at) += pairs;
                total += pairs;
            }
            earlier[from] = lane_sum(total);
        }
        for (Index tag = 0; tag < count; tag++) {
            if (!(sums[tag] < FAINT)) continue;
            crf_exact_arrival(it, alpha, tag, shares);
            for (Index from = 0; from < count; from++) {
                steps_from(d_transition, from)[tag] += shares[from] * chances[tag];
                earlier[from] += shares[from] * chances[tag];
            }
        }
    }
    memcpy(row_of(d_transition, 0), row_of(it->d_scores, first), count * sizeof(float));

    const int64_t *tags = it->tags.at;
    for (Index row = first; row <= last; row++) {
        row_of(it->d_scores, row)[tags[row]] -= 1;
        row_of(d_transition, row == first ? 0 : 2 + tags[row - 1])[tags[row]] -= 1;
    }
    row_of(d_transition, 1)[tags[last]] -= 1;
}

enum { CRF_SCRATCH_ROWS = 5 };

static void crf_sequence(const void *job, Index sequence, float *scratch) {
    const Crf *it = job;
    Index count = it->scores.columns, width = it->factors.stride;
    Index first = it->level.offsets[sequence], last = it->level.offsets[sequence + 1] - 1;
    float *weights = scratch, *sums = weights + width, *shares = sums + width, *alpha = shares + width,
          *next = alpha + width;
    const int64_t *tags = it->tags.at;
    double loss = 0;
    for (Index row = first; row <= last; row++) {
        const float *scores = row_of(it->scores, row);
        if (row == first) memcpy(next, row_of(it->transition, 0), count * sizeof(float));
        else {
            crf_arrivals(it, alpha, weights, sums);
            EACH_VECTOR (at, left, count)
                *(LooseVec *)(next + at) =
                    logarithm(at_least(splat(FAINT), *(LooseVec *)(sums + at))) + it->top;
            for (Index tag = 0; tag < count; tag++)
                if (sums[tag] < FAINT) next[tag] = crf_exact_arrival(it, alpha, tag, shares);
        }
        EACH_VECTOR (at, left, count)
            *(LooseVec *)(alpha + at) = load(next + at, left) + load(scores + at, left);
        loss += (double)lower_to_zero(alpha, count) - scores[tags[row]];
        loss -= row_of(it->transition, row == first ? 0 : 2 + tags[row - 1])[tags[row]];
        if (row == last) {
            for (Index tag = 0; tag < count; tag++) alpha[tag] += row_of(it->transition, 1)[tag];
            loss += crf_shares(alpha, count) - row_of(it->transition, 1)[tags[last]];
        }
        if (it->d_scores.data) memcpy(row_of(it->d_scores, row), alpha, count * sizeof(float));
    }
    it->out.data[sequence] = loss;
    if (!it->d_transitions.data) return;

    Matrix d_transition = {scratch + CRF_SCRATCH_ROWS * width, count + 2, count, width};
    memset(d_transition.data, 0, (count + 2) * width * sizeof(float));
    if (first <= last) crf_backward(it, first, last, d_transition, scratch);
    for (Index row = 0; row < count + 2; row++)
        memcpy(row_of(it->d_transitions, sequence) + row * count, row_of(d_transition, row),
               count * sizeof(float));
}

/* Scratch: two rows of best scores, then each later row's int32 sources, moved about as if they were floats.
 */
static void crf_decode_sequence(const void *job, Index sequence, float *scratch) {
    const Crf *it = job;
    Index count = it->scores.columns, width = whole_vectors(count);
    Index first = it->level.offsets[sequence], length = length_in(it->level, sequence);
    float *best = scratch, *next = best + width;
    if (!length) return;
    EACH_VECTOR (at, left, count)
        *(LooseVec *)(best + at) =
            load(row_of(it->transition, 0) + at, left) + load(row_of(it->scores, first) + at, left);
    for (Index position = 1; position < length; position++) {
        lower_to_zero(best, count);
        EACH_VECTOR (at, left, count) {
            Vec peak = splat(-INFINITY), source = {0};
            for (Index from = 0; from < count; from++) {
                Vec arrival = best[from] + load(steps_from(it->transition, from) + at, left);
                source = choose(arrival > peak, (Vec)((Mask){0} + (int32_t)from), source);
                peak = at_least(peak, arrival);
            }
            *(LooseVec *)(next + at) = peak + load(row_of(it->scores, first + position) + at, left);
            *(LooseVec *)(next + position * width + at) = source;
        }
        memcpy(best, next, width * sizeof(float));
    }
    int32_t tag = 0;
    const float *end = row_of(it->transition, 1);
    for (int32_t other = 1; other < count; other++)
        if (best[other] + end[other] > best[tag] + end[tag]) tag = other;
    for (Index position = length; position--;) {
        ((int64_t *)it->tags.at)[first + position] = tag;
        if (position) memcpy(&tag, next + position * width + tag, sizeof tag);
    }
}

static Crf crf_arguments(const Argument *args) {
    Crf job = {level_of(args[1])};
    job.scores = matrix(args[0], job.level.total, ANY, READ);
    require(job.scores.columns > 0, "a CRF needs at least one tag");
    job.transition = matrix(args[2], job.scores.columns + 2, job.scores.columns, READ);
    return job;
}

ENTRY(crf_loss, 7) {
    Crf job = crf_arguments(args);
    Index count = job.scores.columns, width = whole_vectors(count);
    job.tags = ids(args[3], job.level.total, count, READ);
    require((args[4]->kind == NOTHING) == (args[5]->kind == NOTHING),
            "a CRF gives both gradients or neither");
    job.d_scores = shaped_like(args[4], job.scores, WRITE | OPTIONAL);
    job.d_transitions = matrix(args[5], job.level.count, (count + 2) * count, WRITE | OPTIONAL);
    job.out = vector(args[6], job.level.count, WRITE);
    job.factors = (Matrix){scratch(count * width * sizeof(float)), count, count, width};
    if (failed()) return;

    job.top = -FLT_MAX;
    for (Index from = 0; from < count; from++)
        for (Index tag = 0; tag < count; tag++) job.top = MAX(steps_from(job.transition, from)[tag], job.top);
    for (Index from = 0; from < count; from++)
        EACH_VECTOR (at, left, count)
            *(LooseVec *)(row_of(job.factors, from) + at) =
                padded(exponential(load(steps_from(job.transition, from) + at, left) - job.top), left, 0);
    Index floats = (CRF_SCRATCH_ROWS + count + 2) * width;
    finish_sequences(crf_sequence, &job, job.level.count, floats, job.level.total * count * width);
}

ENTRY(crf_decode, 4) {
    Crf job = crf_arguments(args);
    Index count = job.scores.columns, width = whole_vectors(count), longest = 0;
    job.tags = ids(args[3], job.level.total, ANY, WRITE);
    for (Index sequence = 0; sequence < job.level.count; sequence++)
        longest = MAX(longest, length_in(job.level, sequence));
    finish_sequences(crf_decode_sequence, &job, job.level.count, (longest + 2) * width,
                     job.level.total * count * width);
}
