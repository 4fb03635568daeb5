// What a block does to one row, for each kernel that works row by row. Generated kernels are made of these.
//
// Each takes its twin's arguments, with a Row for those that the twin marks as rows, after the number `n`: that
// of the row, or in a loop that of the sequence. The caller puts a barrier after each.
#pragma once
#include "common.cuh"

// The twin of FUNCTIONS in reference/rowwise.py.
INLINE real apply(Index function, real x, real y) {
    enum { COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, GREATER,
           NEGATIVE, ABSOLUTE, SIGN, SQRT, EXP, LOG, LOG1P, TANH, LOGADDEXP };
    switch (function) {
        case COPY: return x;
        case ADD: return x + y;
        case SUBTRACT: return x - y;
        case MULTIPLY: return x * y;
        case DIVIDE: return x / y;
        case MAXIMUM: return greater(x, y);
        case MINIMUM: return x < y || x != x ? x : y;
        case GREATER: return x > y;
        case NEGATIVE: return -x;
        case ABSOLUTE: return fabs(x);
        case SIGN: return x != x ? x : (x > 0) - (x < 0);
        case SQRT: return sqrt(x);
        case EXP: return exp(x);
        case LOG: return log(x);
        case LOG1P: return log1p(x);
        case TANH: return tanh(x);
    }
    return greater(x, y) + log1p(exp(x == y ? real(0) : -fabs(x - y)));  // equal infinities have no difference
}

INLINE real entry(const Reals &row, int column) { return row[column]; }
INLINE real entry(double number, int) { return number; }

// Draws the same bits as dropout's twin, so a mask does not depend on the device.
struct Mask {
    unsigned seed;
    Index threshold;

    INLINE static unsigned mix(unsigned bits) {
        bits = (bits ^ bits >> 16) * 0x7FEB352Du;
        bits = (bits ^ bits >> 15) * 0x846CA68Bu;
        return bits ^ bits >> 16;
    }

    INLINE Mask(Index key, Index salt, double probability)
        : seed(mix(mix(unsigned(key >> 32) ^ unsigned(salt)) + unsigned(key))), threshold(probability * 4294967296.0) {}

    INLINE bool keeps(int column) const { return mix(seed + unsigned(column) * 0x9E3779B9u) >= threshold; }
};

template <class Term> INLINE real row_sum(int width, Term term) {
    real sum = 0;
    EACH_IN_BLOCK(at, width) sum += term(at);
    return block_sum(sum);
}

INLINE real row_log_sum_exp(const Reals &logits) {
    real peak = -infinity();
    EACH_IN_BLOCK(at, logits.width) peak = greater(peak, logits[at]);
    peak = block_reduce(peak, [](real a, real b) { return greater(a, b); });
    return peak + log(row_sum(logits.width, [&](int at) { return exp(logits[at] - peak); }));
}

namespace one_row {

template <class X, class Y> INLINE void elementwise(Index, Index function, X x, Y y, Reals out) {
    EACH_IN_BLOCK(at, out.width) out[at] = apply(function, entry(x, at), entry(y, at));
}

INLINE void activate(Index, Index kind, Reals x, Reals out) {
    EACH_IN_BLOCK(at, out.width) out[at] = Activation{kind}.at(x[at]);
}

INLINE void activate_backward(Index, Index kind, Reals y, Reals gradient, Reals out) {
    EACH_IN_BLOCK(at, out.width) out[at] = gradient[at] * Activation{kind}.slope(y[at]);
}

INLINE void normal_cdf(Index, Reals x, Reals out) {
    EACH_IN_BLOCK(at, out.width) out[at] = erfc(x[at] * real(-0.7071067811865476)) / 2;
}

// An id outside the table gives NaN, and puts the table's size in `refused`.
INLINE void take_rows(Index, const Matrix &table, Ids ids, Reals out, const Indices &refused) {
    const Index id = ids[0];
    const bool known = id >= 0 && id < table.rows;
    if (!known) refused(0) = table.rows;
    EACH_IN_BLOCK(at, out.width) out[at] = known ? table(id, at) : infinity() - infinity();
}

INLINE void row_keys(Index n, const Indices &keys, const Level &level, Index by_position, Ids out) {
    if (threadIdx.x) return;
    const Index sequence = level.owner(n);
    out[0] = keys(sequence) * 0x2545F4914F6CDD1Dull + by_position * (n - level(sequence));
}

INLINE void dropout(Index, Reals x, Ids keys, Index salt, double probability, Reals out) {
    const Mask mask(keys[0], salt, probability);
    const real scale = 1 / (1 - probability);
    EACH_IN_BLOCK(at, out.width) out[at] = mask.keeps(at) ? x[at] * scale : 0;
}

INLINE void drop_ids(Index, Ids ids, Ids keys, Index salt, double probability, Ids out) {
    const Mask mask(keys[0], salt, probability);
    EACH_IN_BLOCK(at, out.width) out[at] = mask.keeps(at) ? ids[at] : 0;
}

INLINE void row_sums(Index, Reals x, Reals out) {
    const real sum = row_sum(x.width, [&](int at) { return x[at]; });
    if (threadIdx.x == 0) out[0] = sum;
}

INLINE void normalize(Index, Reals x, double epsilon, Reals scales, Reals out) {
    const real mean = row_sum(x.width, [&](int at) { return x[at]; }) / x.width;
    const real spread = row_sum(x.width, [&](int at) { return (x[at] - mean) * (x[at] - mean); });
    const real scale = 1 / sqrt(spread / x.width + real(epsilon));
    if (threadIdx.x == 0) scales[0] = scale;
    EACH_IN_BLOCK(at, x.width) out[at] = (x[at] - mean) * scale;
}

INLINE void normalize_backward(Index, Reals y, Reals scales, Reals gradient, Reals out) {
    const real mean = row_sum(y.width, [&](int at) { return gradient[at]; }) / y.width;
    const real along = row_sum(y.width, [&](int at) { return gradient[at] * y[at]; }) / y.width;
    EACH_IN_BLOCK(at, y.width) out[at] = scales[0] * (gradient[at] - mean - y[at] * along);
}

INLINE void log_sum_exp(Index, Reals logits, Reals out) {
    const real log_sum = row_log_sum_exp(logits);
    if (threadIdx.x == 0) out[0] = log_sum;
}

INLINE void cross_entropy(Index, Reals logits, Ids labels, real smoothing, Reals log_sums, Reals out) {
    const int classes = logits.width;
    const real log_sum = row_log_sum_exp(logits);
    const real mean = smoothing ? row_sum(classes, [&](int at) { return logits[at]; }) / classes : 0;
    if (threadIdx.x) return;
    const bool known = labels[0] >= 0 && labels[0] < classes;
    log_sums[0] = log_sum;
    out[0] = (log_sum - (1 - smoothing) * logits[known ? labels[0] : 0] - smoothing * mean) * known;
}

INLINE void cross_entropy_backward(Index, Reals logits, Ids labels, real smoothing, Reals log_sums, Reals gradient, Reals out) {
    const Index label = labels[0];
    const real scale = gradient[0] * (label >= 0 && label < logits.width);
    EACH_IN_BLOCK(at, logits.width) {
        const real target = (at == label) * (1 - smoothing) + smoothing / logits.width;
        out[at] = (exp(logits[at] - log_sums[0]) - target) * scale;
    }
}

INLINE void lstm_step(Index, Reals inputs, Reals before, real forget_bias, Reals gates, Reals cell, Reals hidden) {
    const Activation gate = {Activation::sigmoid};
    const int size = before.width;
    EACH_IN_BLOCK(at, size) {
        const real i = gate.at(inputs[at]), f = gate.at(inputs[size + at] + forget_bias);
        const real o = gate.at(inputs[2 * size + at]), j = tanh(inputs[3 * size + at]), after = before[at] * f + i * j;
        gates[at] = i, gates[size + at] = f, gates[2 * size + at] = o, gates[3 * size + at] = j;
        cell[at] = after, hidden[at] = tanh(after) * o;
    }
}

INLINE void lstm_step_backward(Index, Reals gates, Reals before, Reals d_hidden, Reals d_cell, Reals d_inputs, Reals d_before) {
    const int size = before.width;
    EACH_IN_BLOCK(at, size) {
        const real i = gates[at], f = gates[size + at], o = gates[2 * size + at], j = gates[3 * size + at];
        const real shown = tanh(before[at] * f + i * j), d = d_cell[at] + d_hidden[at] * o * (1 - shown * shown);
        d_inputs[at] = d * j * i * (1 - i);
        d_inputs[size + at] = d * before[at] * f * (1 - f);
        d_inputs[2 * size + at] = d_hidden[at] * shown * o * (1 - o);
        d_inputs[3 * size + at] = d * i * (1 - j * j);
        d_before[at] = d * f;
    }
}

// Attention takes its source's rows some at a time. Each warp scores one, and all threads then weigh them.
INLINE real attention_score(const Matrix &keys, Index row, const Reals &query, const Matrix &score) {
    real sum = 0;
    for (int at = threadIdx.x % 32; at < query.width; at += 32) sum += tanh(keys(row, at) + query[at]) * score(at);
    return warp_sum(sum);
}

INLINE void attend(Index n, const Level &level, const Matrix &keys, const Matrix &values, Reals query,
                   const Matrix &score, Reals log_sums, Reals out) {
    real *scores = (real *)shared_memory, peak = -infinity(), total = 0;
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    EACH_IN_BLOCK(at, out.width) out[at] = 0;
    for (Index first = level(n), end = level(n + 1); first < end; first += warps) {
        const int count = end - first < warps ? end - first : warps;
        if (warp < count) scores[warp] = attention_score(keys, first + warp, query, score);
        __syncthreads();
        const real before = peak;
        for (int place = 0; place < count; place++) peak = greater(peak, scores[place]);
        const real shrink = exp(before - peak);  // what was summed under a lower peak
        total *= shrink;
        for (int place = 0; place < count; place++) total += exp(scores[place] - peak);
        EACH_IN_BLOCK(at, out.width) {
            real sum = out[at] * shrink;
            for (int place = 0; place < count; place++) sum += exp(scores[place] - peak) * values(first + place, at);
            out[at] = sum;
        }
        __syncthreads();
    }
    if (total) EACH_IN_BLOCK(at, out.width) out[at] /= total;
    if (threadIdx.x == 0) log_sums[0] = total ? peak + log(total) : 0;
}

INLINE void attend_backward(Index n, const Level &level, const Matrix &keys, const Matrix &values, Reals query,
                            const Matrix &score, Reals log_sums, Reals out, Reals d_out, Reals,
                            const Matrix &d_keys, const Matrix &d_values, Reals d_query, Reals d_scores) {
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    real *weights = (real *)shared_memory, *d_logits = weights + warps;
    EACH_IN_BLOCK(at, query.width) d_query[at] = d_scores[at] = 0;
    for (Index first = level(n), end = level(n + 1); first < end; first += warps) {
        const int count = end - first < warps ? end - first : warps;
        if (warp < count) {
            real along = 0;
            for (int at = threadIdx.x % 32; at < out.width; at += 32) along += d_out[at] * (values(first + warp, at) - out[at]);
            const real weight = exp(attention_score(keys, first + warp, query, score) - log_sums[0]);
            weights[warp] = weight, d_logits[warp] = weight * warp_sum(along);
        }
        __syncthreads();
        for (int place = 0; place < count; place++) {
            EACH_IN_BLOCK(at, out.width) d_values(first + place, at) += weights[place] * d_out[at];
            EACH_IN_BLOCK(at, query.width) {
                const real hidden = tanh(keys(first + place, at) + query[at]);
                const real d_sum = d_logits[place] * score(at) * (1 - hidden * hidden);
                d_keys(first + place, at) += d_sum, d_query[at] += d_sum, d_scores[at] += d_logits[place] * hidden;
            }
        }
        __syncthreads();
    }
}

}  // namespace one_row
