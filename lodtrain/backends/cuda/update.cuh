// Clipping and the optimiser's step, over all parameters, in one cooperative launch.
// Whoever includes this defines SEGMENTS, their count; BLOCKS, the most for a processor; and WIDTH, the entries
// that one load takes. The segments' ends and the buffers' starts are multiples of that.
#include "common.cuh"

// The columns of a segment: where it ends in the buffer, then Update of reference/update.py.
enum { END, RULE, RATE, L2, SHRINK, BETA1, BETA2, EPSILON, CORRECTION1, CORRECTION2, NUMBERS };
enum { SGD, MOMENTUM, ADAM };  // the twin of UpdateRule

struct __align__(WIDTH * sizeof(real)) Wide { real at[WIDTH]; };

// `mean` also holds momentum's velocity. A `clip_norm` of 0 means no clipping.
// `partials` has a row for each block: its sum of squares, and its first place that is not finite.
DENSE_KERNEL(clip_and_update, BLOCKS, Matrix values, gradient, mean, square, losses; double clip_norm; Index step;
             Indices fault; View<double> norm, partials; View<unsigned> counters; double segments[SEGMENTS][NUMBERS]) {
    const auto wide = [](const Matrix &buffer, Index at) -> Wide & { return (Wide &)buffer(WIDTH * at); };
    const auto lesser = [](double a, double b) { return a < b ? a : b; };
    const bool blocked = it.fault(0);  // read before the meeting, and written after it
    double squares = 0, place = it.gradient.rows;
    EACH_IN_GRID(at, it.gradient.rows / WIDTH) {
        const Wide entries = wide(it.gradient, at);
#pragma unroll
        for (int n = 0; n < WIDTH; n++) {
            squares += double(entries.at[n]) * entries.at[n];
            if (!isfinite(entries.at[n])) place = lesser(place, WIDTH * at + n);
        }
    }
    squares = block_sum(squares), place = block_reduce(place, lesser);
    if (threadIdx.x == 0) it.partials(blockIdx.x, 0) = squares, it.partials(blockIdx.x, 1) = place;
    meet(it.counters(0));

    squares = 0;
    EACH_IN_BLOCK(block, gridDim.x) {
        squares += fresh(it.partials(block, 0));
        place = lesser(place, fresh(it.partials(block, 1)));
    }
    squares = block_sum(squares), place = block_reduce(place, lesser);
    for (Index head = 0; head < it.losses.rows; head++)
        if (!isfinite(it.losses(head))) place = -1;
    if (blocked) return;
    const double norm = sqrt(squares);
    const bool reports = blockIdx.x == 0 && threadIdx.x == 0;
    if (reports) it.norm(0) = norm;
    if (place < it.gradient.rows) {
        if (reports) it.fault(0) = it.step, it.fault(1) = place;
        return;
    }

    const real scale = it.clip_norm && norm > it.clip_norm ? it.clip_norm / norm : 1;
    for (Index segment = 0, begin = 0; segment < SEGMENTS; begin = it.segments[segment++][END] / WIDTH) {
        const auto number = [&](int column) { return it.segments[segment][column]; };
        const int rule = number(RULE);
        const real rate = number(RATE), l2 = number(L2), shrink = number(SHRINK), epsilon = number(EPSILON);
        const real beta1 = number(BETA1), rest1 = 1 - number(BETA1), correction1 = number(CORRECTION1);
        const real beta2 = number(BETA2), rest2 = 1 - number(BETA2), correction2 = number(CORRECTION2);
        const Index count = Index(number(END)) / WIDTH - begin;
        EACH_IN_GRID(offset, count) {
            const Index at = begin + offset;
            const Wide gradient = wide(it.gradient, at);
            Wide values = wide(it.values, at), mean = {}, square = {};
            if (rule != SGD) mean = wide(it.mean, at);
            if (rule == ADAM) square = wide(it.square, at);
#pragma unroll
            for (int n = 0; n < WIDTH; n++) {
                real direction = gradient.at[n] * scale + l2 * values.at[n];
                if (rule == ADAM) {
                    mean.at[n] = beta1 * mean.at[n] + rest1 * direction;
                    square.at[n] = beta2 * square.at[n] + rest2 * direction * direction;
                    direction = mean.at[n] / correction1 / (sqrt(square.at[n] / correction2) + epsilon);
                } else if (rule == MOMENTUM) {
                    direction = mean.at[n] = beta1 * mean.at[n] + direction;
                }
                values.at[n] = values.at[n] * shrink - rate * direction;
            }
            wide(it.values, at) = values;
            if (rule != SGD) wide(it.mean, at) = mean;
            if (rule == ADAM) wide(it.square, at) = square;
        }
    }
}
