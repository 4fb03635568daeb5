// Kernels that treat each row alone. Those that sum along a row give it a block.
#include "common.cuh"

KERNEL(activate, Activation activation; Matrix x, out) {
    EACH_ENTRY(row, column, it.out) it.out(row, column) = it.activation.at(it.x(row, column));
}

KERNEL(activate_backward, Activation activation; Matrix y, gradient, out) {
    EACH_ENTRY(row, column, it.out)
        it.out(row, column) = it.gradient(row, column) * it.activation.slope(it.y(row, column));
}

KERNEL(normal_cdf, Matrix x, out) {
    EACH_ENTRY(row, column, it.out) it.out(row, column) = erfc(it.x(row, column) * real(-0.7071067811865476)) / 2;
}

INLINE unsigned mix(unsigned bits) {
    bits = (bits ^ bits >> 16) * 0x7FEB352Du;
    bits = (bits ^ bits >> 15) * 0x846CA68Bu;
    return bits ^ bits >> 16;
}

// Draws the same bits as its twin, so a mask does not depend on the device.
KERNEL(dropout, Matrix x; Indices keys; Index salt, threshold; double scale; Matrix out) {
    EACH_ENTRY(row, column, it.out) {
        const Index key = it.keys(row);
        const unsigned seed = mix(mix(unsigned(key >> 32) ^ unsigned(it.salt)) + unsigned(key));
        const bool kept = mix(seed + unsigned(column) * 0x9E3779B9u) >= it.threshold;
        it.out(row, column) = kept ? it.x(row, column) * real(it.scale) : 0;
    }
}

template <class Term> INLINE real row_sum(Index columns, Term term) {
    real sum = 0;
    EACH_IN_BLOCK(column, columns) sum += term(column);
    return block_sum(sum);
}

KERNEL(normalize, Matrix x; double epsilon; Matrix scale, out) {
    const Index width = it.x.columns;
    EACH_BLOCK(row, it.x.rows) {
        const real mean = row_sum(width, [&](int at) { return it.x(row, at); }) / width;
        const real spread = row_sum(width, [&](int at) { return (it.x(row, at) - mean) * (it.x(row, at) - mean); });
        const real scale = 1 / sqrt(spread / width + real(it.epsilon));
        if (threadIdx.x == 0) it.scale(row) = scale;
        EACH_IN_BLOCK(at, width) it.out(row, at) = (it.x(row, at) - mean) * scale;
    }
}

KERNEL(normalize_backward, Matrix y, scale, gradient, out) {
    const Index width = it.y.columns;
    EACH_BLOCK(row, it.y.rows) {
        const real mean = row_sum(width, [&](int at) { return it.gradient(row, at); }) / width;
        const real along = row_sum(width, [&](int at) { return it.gradient(row, at) * it.y(row, at); }) / width;
        EACH_IN_BLOCK(at, width) it.out(row, at) = it.scale(row) * (it.gradient(row, at) - mean - it.y(row, at) * along);
    }
}

INLINE real row_log_sum_exp(const Matrix &logits, Index row) {
    real peak = -infinity();
    EACH_IN_BLOCK(at, logits.columns) peak = greater(peak, logits(row, at));
    peak = block_reduce(peak, [](real a, real b) { return greater(a, b); });
    return peak + log(row_sum(logits.columns, [&](int at) { return exp(logits(row, at) - peak); }));
}

KERNEL(log_sum_exp, Matrix logits, out) {
    EACH_BLOCK(row, it.logits.rows) {
        const real log_sum = row_log_sum_exp(it.logits, row);
        if (threadIdx.x == 0) it.out(row) = log_sum;
    }
}

// A label that is no class has a loss and a gradient of 0.
KERNEL(cross_entropy, Matrix logits; Indices labels; double smoothing; Matrix log_sums, out) {
    const Index classes = it.logits.columns;
    const real smoothing = it.smoothing;
    EACH_BLOCK(row, it.logits.rows) {
        const real log_sum = row_log_sum_exp(it.logits, row);
        const real mean = smoothing ? row_sum(classes, [&](int at) { return it.logits(row, at); }) / classes : 0;
        if (threadIdx.x > 0) continue;
        const Index label = it.labels(row);
        const bool known = label >= 0 && label < classes;
        it.log_sums(row) = log_sum;
        it.out(row) = (log_sum - (1 - smoothing) * it.logits(row, known ? label : 0) - smoothing * mean) * known;
    }
}

KERNEL(cross_entropy_backward, Matrix logits; Indices labels; double smoothing; Matrix log_sums, gradient, out) {
    const Index classes = it.logits.columns;
    const real smoothing = it.smoothing;
    EACH_ENTRY(row, at, it.out) {
        const Index label = it.labels(row);
        const real scale = it.gradient(row) * (label >= 0 && label < classes);
        const real target = (at == label) * (1 - smoothing) + smoothing / classes;
        it.out(row, at) = (exp(it.logits(row, at) - it.log_sums(row)) - target) * scale;
    }
}
