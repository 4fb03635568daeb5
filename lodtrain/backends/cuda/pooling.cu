// Reductions over each sequence's rows: a thread for each column of each sequence. An empty one gives zeros.
#include "common.cuh"

// The twin of Pooling in reference/pooling.py: a factor times the sum of a span of the sequence's rows.
struct Span {
    enum { sum, average, root, first, last };
    Index begin, end;
    real factor;

    INLINE Span(const Level &offsets, Index sequence, Index kind)
        : begin(offsets(sequence)), end(offsets(sequence + 1)) {
        const real length = end > begin ? end - begin : 1;
        factor = kind == average ? 1 / length : kind == root ? 1 / sqrt(length) : 1;
        if (kind == first && end > begin) end = begin + 1;
        if (kind == last && end > begin) begin = end - 1;
    }
};

KERNEL(pool, Matrix x; Level offsets; Index kind; Matrix out) {
    EACH_ENTRY(sequence, column, it.out) {
        const Span span(it.offsets, sequence, it.kind);
        real sum = 0;
        for (Index row = span.begin; row < span.end; row++) sum += it.x(row, column);
        it.out(sequence, column) = sum * span.factor;
    }
}

KERNEL(pool_backward, Matrix gradient; Level offsets; Index kind; Matrix out) {
    EACH_ENTRY(sequence, column, it.gradient) {
        const Span span(it.offsets, sequence, it.kind);
        const real share = it.gradient(sequence, column) * span.factor;
        for (Index row = it.offsets(sequence), end = it.offsets(sequence + 1); row < end; row++)
            it.out(row, column) = row >= span.begin && row < span.end ? share : 0;
    }
}

KERNEL(add_repeated, Matrix rows; Level level; Matrix out) {
    EACH_ENTRY(row, column, it.out) it.out(row, column) += it.rows(it.level.owner(row), column);
}

KERNEL(pool_max, Matrix x; Level offsets; View<int> winners; Matrix out) {
    EACH_ENTRY(sequence, column, it.out) {
        const Index begin = it.offsets(sequence), length = it.offsets(sequence + 1) - begin;
        real best = 0;
        int winner = 0;
        for (int at = 0; at < length; at++) {
            const real value = it.x(begin + at, column);
            if (at == 0 || value > best || (value != value && best == best)) best = value, winner = at;
        }
        it.winners(sequence, column) = winner;
        it.out(sequence, column) = best;
    }
}

KERNEL(pool_max_backward, Matrix gradient; Level offsets; View<int> winners; Matrix out) {
    EACH_ENTRY(sequence, column, it.gradient) {
        const Index begin = it.offsets(sequence), length = it.offsets(sequence + 1) - begin;
        const int winner = it.winners(sequence, column);
        const real gradient = it.gradient(sequence, column);
        for (int at = 0; at < length; at++) it.out(begin + at, column) = at == winner ? gradient : 0;
    }
}
