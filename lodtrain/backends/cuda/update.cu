// Clipping and the optimiser's step, over all parameters, in one cooperative launch.
#include "common.cuh"

// The columns of a segment: where it ends in the buffer, then Update of reference/update.py.
enum { END, RULE, RATE, L2, SHRINK, BETA1, BETA2, EPSILON, CORRECTION1, CORRECTION2 };
enum { SGD, MOMENTUM, ADAM };  // the twin of UpdateRule

// `mean` also holds momentum's velocity. A `clip_norm` of 0 means no clipping.
// `partials` has a row for each block: its sum of squares, and its first place that is not finite.
KERNEL(clip_and_update, Matrix values, gradient, mean, square, losses; View<double> segments;
       double clip_norm; Index step; Indices fault; View<double> norm, partials; View<unsigned> arrivals) {
    const auto lesser = [](double a, double b) { return a < b ? a : b; };
    const bool blocked = it.fault(0);  // read before the meeting, and written after it
    double squares = 0, place = it.gradient.rows;
    EACH_IN_GRID(at, it.gradient.rows) {
        const real entry = it.gradient(at);
        squares += double(entry) * entry;
        if (!isfinite(entry)) place = lesser(place, at);
    }
    squares = block_sum(squares), place = block_reduce(place, lesser);
    if (threadIdx.x == 0) it.partials(blockIdx.x, 0) = squares, it.partials(blockIdx.x, 1) = place;
    Meeting{&it.arrivals(0), gridDim.x, 0}.wait();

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
    for (Index segment = 0, begin = 0; segment < it.segments.rows; begin = it.segments(segment++, END)) {
        const auto number = [&](int column) { return it.segments(segment, column); };
        const int rule = number(RULE);
        const real rate = number(RATE), l2 = number(L2), shrink = number(SHRINK), epsilon = number(EPSILON);
        const real beta1 = number(BETA1), rest1 = 1 - number(BETA1), correction1 = number(CORRECTION1);
        const real beta2 = number(BETA2), rest2 = 1 - number(BETA2), correction2 = number(CORRECTION2);
        const Index count = Index(number(END)) - begin;
        EACH_IN_GRID(offset, count) {
            const Index at = begin + offset;
            const real value = it.values(at);
            real direction = it.gradient(at) * scale + l2 * value;
            if (rule == ADAM) {
                const real mean = beta1 * it.mean(at) + rest1 * direction;
                const real square = beta2 * it.square(at) + rest2 * direction * direction;
                it.mean(at) = mean, it.square(at) = square;
                direction = mean / correction1 / (sqrt(square / correction2) + epsilon);
            } else if (rule == MOMENTUM) {
                direction = it.mean(at) = beta1 * it.mean(at) + direction;
            }
            it.values(at) = value * shrink - rate * direction;
        }
    }
}
