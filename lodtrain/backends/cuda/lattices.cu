// Sums and maxima over paths, for the CRF and CTC: a block for each sequence, a thread for each tag or state.
// Path scores are logs in double, since they grow with the length. Only their differences are rounded to `real`.
#include "common.cuh"

typedef View<double> Logs;

// log(sum(exp(term(n)))) for n below count. The terms may all be -inf.
template <class Term> INLINE double log_sum(int count, Term term) {
    double peak = -infinity();
    for (int n = 0; n < count; n++) peak = greater(peak, term(n));
    if (peak == -infinity()) return peak;
    real sum = 0;
    for (int n = 0; n < count; n++) sum += exp(real(term(n) - peak));
    return peak + log(sum);
}

// Whether the block's ids from `begin` to `end` are all below `count`. If not, `refused` receives that.
INLINE bool accepted(const Indices &ids, Index begin, Index end, Index count, const Indices &refused) {
    int wrong = 0;
    EACH_IN_BLOCK(at, end - begin) wrong += ids(begin + at) < 0 || ids(begin + at) >= count;
    if (wrong) refused(0) = count;
    return !block_sum(wrong);
}

// Rows 0 and 1 of `transition` start and end a path. `alpha` sums the paths up to and with a row's tag, and
// `beta` those after it. Without `d_scores` there are no gradients, and no `beta`.
KERNEL(crf_loss, Matrix scores; Level offsets; Matrix transition; Indices tags; Logs alpha, beta;
       Matrix d_scores, d_transitions, out; Indices refused) {
    const int count = it.scores.columns;
    EACH_BLOCK(sequence, it.out.rows) {
        const Index begin = it.offsets(sequence), last = it.offsets(sequence + 1) - 1;
        if (!accepted(it.tags, begin, last + 1, count, it.refused) || last < begin) {
            if (threadIdx.x == 0) it.out(sequence) = 0;
            EACH_IN_BLOCK(entry, it.d_transitions.columns) it.d_transitions(sequence, entry) = 0;
            continue;
        }
        for (Index row = begin; row <= last; row++) {
            EACH_IN_BLOCK(to, count) {
                const auto through = [&](int from) { return it.alpha(row - 1, from) + it.transition(2 + from, to); };
                it.alpha(row, to) = it.scores(row, to) + (row == begin ? it.transition(0, to) : log_sum(count, through));
            }
            __syncthreads();
        }
        const double log_z = log_sum(count, [&](int tag) { return it.alpha(last, tag) + it.transition(1, tag); });
        double own = 0;
        EACH_IN_BLOCK(at, last + 1 - begin) {
            const Index row = begin + at, tag = it.tags(row);
            own += double(it.scores(row, tag)) + it.transition(at ? 2 + it.tags(row - 1) : 0, tag);
        }
        own = block_sum(own) + it.transition(1, it.tags(last));
        if (threadIdx.x == 0) it.out(sequence) = log_z - own;
        if (!it.d_scores.data) continue;

        for (Index row = last; row >= begin; row--) {
            EACH_IN_BLOCK(from, count) {
                const auto through = [&](int to) { return it.beta(row + 1, to) + it.scores(row + 1, to) + it.transition(2 + from, to); };
                const double beta = it.beta(row, from) = row == last ? it.transition(1, from) : log_sum(count, through);
                it.d_scores(row, from) = exp(real(it.alpha(row, from) + beta - log_z)) - (it.tags(row) == from);
            }
            __syncthreads();
        }
        EACH_IN_BLOCK(entry, (count + 2) * count) {
            const int from = entry / count - 2, to = entry % count;
            double sum = from >= 0 ? 0 : it.d_scores(from == -2 ? begin : last, to);
            for (Index row = begin + 1; row <= last && from >= 0; row++) {
                const double path = it.alpha(row - 1, from) + it.transition(2 + from, to) + it.scores(row, to) + it.beta(row, to);
                sum += exp(real(path - log_z)) - (it.tags(row - 1) == from && it.tags(row) == to);
            }
            it.d_transitions(sequence, entry) = sum;
        }
    }
}

// The first n below count with the greatest term(n).
template <class Term> INLINE int first_best(int count, Term term) {
    int winner = 0;
    real best = term(0);
    for (int n = 1; n < count; n++)
        if (const real value = term(n); value > best) best = value, winner = n;
    return winner;
}

// Rounds as its twin does, so that near ties fall the same way.
KERNEL(crf_decode, Matrix scores; Level offsets; Matrix transition, best; View<int> sources; Indices out) {
    const int count = it.scores.columns;
    EACH_BLOCK(sequence, it.offsets.count()) {
        const Index begin = it.offsets(sequence), last = it.offsets(sequence + 1) - 1;
        if (last < begin) continue;
        EACH_IN_BLOCK(to, count) it.best(begin, to) = it.transition(0, to) + it.scores(begin, to);
        __syncthreads();
        for (Index row = begin + 1; row <= last; row++) {
            EACH_IN_BLOCK(to, count) {
                const auto before = [&](int from) { return it.best(row - 1, from); };
                const real peak = before(first_best(count, before)), shift = peak == -infinity() ? 0 : peak;
                const auto through = [&](int from) { return before(from) - shift + it.transition(2 + from, to); };
                it.best(row, to) = through(it.sources(row, to) = first_best(count, through)) + it.scores(row, to);
            }
            __syncthreads();
        }
        if (threadIdx.x > 0) continue;
        it.out(last) = first_best(count, [&](int tag) { return it.best(last, tag) + it.transition(1, tag); });
        for (Index row = last; row > begin; row--) it.out(row - 1) = it.sources(row, it.out(row));
    }
}

// The states are the labels with a blank before, between and after them. `alpha` sums the paths up to and with a
// frame's state, and then becomes that state's probability. `beta` has two rows a sequence, used in turn, for
// the paths from a frame's state on.
KERNEL(ctc_loss, Matrix logits, log_sums; Level frames; Indices labels; Level offsets; Index blank; Logs alpha, beta;
       Matrix d_logits, out; Indices refused) {
    const int classes = it.logits.columns;
    const double never = -infinity();
    EACH_BLOCK(sequence, it.out.rows) {
        const Index begin = it.frames(sequence), last = it.frames(sequence + 1) - 1, first = it.offsets(sequence);
        const int states = 2 * (it.offsets(sequence + 1) - first) + 1;
        if (!accepted(it.labels, first, it.offsets(sequence + 1), classes, it.refused) || last < begin) {
            if (threadIdx.x == 0) it.out(sequence) = states == 1 ? 0 : infinity();
            continue;
        }
        const auto label = [&](int state) { return state % 2 ? it.labels(first + state / 2) : it.blank; };
        const auto emitted = [&](Index row, Index kind) { return double(it.logits(row, kind)) - it.log_sums(row); };
        // How many states, from `state` on in a direction, are one move away. A jump needs unlike labels.
        const auto reach = [&](int state, int way) {
            const int room = way > 0 ? states - state : state + 1;
            return room < 3 ? room : 2 + (label(state) != label(state + 2 * way));
        };
        for (Index row = begin; row <= last; row++) {
            EACH_IN_BLOCK(state, states) {
                const auto before = [&](int back) { return it.alpha(row - 1, state - back); };
                const double entered = row > begin ? log_sum(reach(state, -1), before) : state < 2 ? 0 : never;
                it.alpha(row, state) = entered + emitted(row, label(state));
            }
            __syncthreads();
        }
        const double total = log_sum(states > 1 ? 2 : 1, [&](int back) { return it.alpha(last, states - 1 - back); });
        if (threadIdx.x == 0) it.out(sequence) = 0 - total;
        if (!it.d_logits.data) continue;

        for (Index row = last; row >= begin; row--) {
            __syncthreads();
            EACH_IN_BLOCK(kind, classes) it.d_logits(row, kind) = total == never ? 0 : exp(real(emitted(row, kind)));
            EACH_IN_BLOCK(state, states) {
                const auto after = [&](int on) { return it.beta(2 * sequence + (row + 1) % 2, state + on); };
                const double rest = row < last ? log_sum(reach(state, 1), after) : state + 2 >= states ? 0 : never;
                it.beta(2 * sequence + row % 2, state) = rest + emitted(row, label(state));
                it.alpha(row, state) = total == never ? 0 : exp(real(it.alpha(row, state) + rest - total));
            }
        }
        __syncthreads();
        EACH_IN_BLOCK(at, last + 1 - begin)  // a thread for each frame, since states may share a label
            for (int state = 0; state < states; state++) it.d_logits(begin + at, label(state)) -= it.alpha(begin + at, state);
    }
}
