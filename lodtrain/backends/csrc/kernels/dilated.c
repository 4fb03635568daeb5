/* Fixed dilated convolutions, pooled over time; the twin in reference/dilated.py gives the layout.
 * A lane holds a kernel, not a step, so the poolings are plain running sums at any length. */
enum { DILATED_TAPS = 9, DILATED_POOLINGS = 4, DILATED_MIX = 3 };

typedef struct {
    Level level;
    Matrix x, groups, kernels, out;
    Index width; /* a group's kernels */
} Dilated;

/* A group's one channel, between `margin` zeros on each side. */
static void dilated_signal(const Dilated *it, const float *group, Index sequence, Index margin,
                           float *padded) {
    Index length = length_in(it->level, sequence), stride = it->x.stride;
    const float *rows = row_of(it->x, it->level.offsets[sequence]);
    float *restrict signal = padded + margin;
    memset(padded, 0, (length + 2 * margin) * sizeof(float));
    for (Index channel = 0; channel < it->x.columns; channel++) {
        float weight = group[DILATED_MIX + channel];
        if (weight == 0) continue;
        for (Index step = 0; step < length; step++) signal[step] += weight * rows[step * stride + channel];
    }
    if (group[1] > 0.5f) {
        for (Index step = length - 1; step > 0; step--) signal[step] -= signal[step - 1];
        signal[0] = 0;
    }
}

/* One group on one sequence, so that a lone long series is shared among threads too. */
static void dilated_group(const void *job, Index task, float *padded) {
    const Dilated *it = job;
    Index sequence = task / it->groups.rows, place = task % it->groups.rows, width = it->width;
    Index length = length_in(it->level, sequence);
    const float *group = row_of(it->groups, place), *kernels = row_of(it->kernels, place);
    float *out = row_of(it->out, sequence) + place * DILATED_POOLINGS * width;
    if (!length || !(group[0] >= 0.5f)) {
        memset(out, 0, DILATED_POOLINGS * width * sizeof(float));
        return;
    }
    /* Any wider dilation reads the same zeros. */
    Index dilation = MIN(group[0] + 0.5, (double)length), margin = DILATED_TAPS / 2 * dilation;
    Index trim = group[2] > 0.5f ? MIN(margin, (length - 1) / 2) : 0, steps = length - 2 * trim;
    dilated_signal(it, group, sequence, margin, padded);
    const float share = 1.0f / steps;
    EACH_VECTOR (at, left, width) {
        Vec weights[DILATED_TAPS + 1], count = {0}, excess = {0}, places = {0}, run = {0}, longest = {0};
        UNROLLED (tap, DILATED_TAPS + 1) weights[tap] = load(kernels + tap * width + at, left);
        Vec place = splat(0.5f * (1 - steps));
        for (Index step = 0; step < steps; step++, place += 1) {
            const float *taps = padded + trim + step;
            Vec sums[3] = {weights[DILATED_TAPS], -(Vec){0}, -(Vec){0}}; /* one chain would stall */
            UNROLLED (tap, DILATED_TAPS) sums[tap % 3] += weights[tap] * taps[tap * dilation];
            Vec response = sums[0] + (sums[1] + sums[2]);
            Vec positive = at_least(splat(0), response), above = at_most(splat(1), positive);
            count += above, excess += positive, places += above * place;
            run = run * above + above, longest = at_least(longest, run);
        }
        store(out + at, left, count * share);
        store(out + width + at, left, excess / (count + 1));
        store(out + 2 * width + at, left, places * share / (count + 1));
        store(out + 3 * width + at, left, longest * share);
    }
}

ENTRY(dilated_features, 5) {
    Dilated job = {level_of(args[1])};
    job.x = matrix(args[0], job.level.total, ANY, READ);
    job.groups = matrix(args[2], ANY, DILATED_MIX + job.x.columns, READ);
    job.kernels = matrix(args[3], job.groups.rows, ANY, READ);
    job.width = job.kernels.columns / (DILATED_TAPS + 1);
    require(job.kernels.columns % (DILATED_TAPS + 1) == 0, "a kernel needs nine weights and a bias");
    job.out = matrix(args[4], job.level.count, job.groups.rows * DILATED_POOLINGS * job.width, WRITE);
    Index longest = 0;
    for (Index sequence = 0; sequence < job.level.count; sequence++)
        longest = MAX(longest, length_in(job.level, sequence));
    finish_sequences(dilated_group, &job, job.level.count * job.groups.rows, DILATED_TAPS * longest,
                     job.level.total * job.out.columns);
}
