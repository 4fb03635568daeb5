// What one hidden unit of one sequence does in one step of an LSTM or GRU, forward and backward.
//
// A step is `start`, a product by a recurrent weight, and `finish`. The GRU that resets before its product has
// a second one, with `middle` between them. `start` and `middle` write the next product's left side, and
// `middle` and `finish` get the last product's result, as this unit's entry in each block of H columns.
// The arrays are those of LstmDirection and GruDirection in reference/, in the same order.
#pragma once
#include "common.cuh"

struct Rule {
    Activation gate, activation;
    double forget_bias;
    Index reset_after;
};

struct Place {
    Index sequence, row;
    int unit, size;
    real *left;  // this sequence's row of the next product's left side

    INLINE real &state(const Matrix &states) const { return states(sequence, unit); }
    INLINE real &of(const Matrix &rows, int block = 0) const { return rows(row, block * size + unit); }
    INLINE real kept(const Matrix &mask) const { return mask.data ? state(mask) : 1; }
    INLINE void feed(real value, int block = 0) const { left[block * size + unit] = value; }
};

struct Lstm {
    Index reverse;
    Matrix gates, weight, mask, hidden, cell, output, fed, cell_before;

    INLINE void middle(const Rule &, const Place &, const real *) const {}
};

struct LstmForward : Lstm {
    INLINE void start(const Rule &, const Place &at) const {
        const real masked = at.state(hidden) * at.kept(mask), before = at.state(cell);
        at.feed(at.of(fed) = masked);
        at.of(cell_before) = before;
    }

    INLINE void finish(const Rule &rule, const Place &at, const real *sums) const {
        const real i = rule.gate.at(at.of(gates, 0) + sums[0]), j = rule.activation.at(at.of(gates, 1) + sums[1]);
        const real f = rule.gate.at(at.of(gates, 2) + sums[2] + real(rule.forget_bias));
        const real o = rule.gate.at(at.of(gates, 3) + sums[3]), after = at.state(cell) * f + i * j;
        at.of(gates, 0) = i, at.of(gates, 1) = j, at.of(gates, 2) = f, at.of(gates, 3) = o;
        at.state(cell) = after;
        at.state(hidden) = at.of(output) = rule.activation.at(after) * o;
    }
};

struct LstmBackward : Lstm {
    INLINE void start(const Rule &rule, const Place &at) const {
        const real i = at.of(gates, 0), j = at.of(gates, 1), f = at.of(gates, 2), o = at.of(gates, 3);
        const real before = at.of(cell_before), shown = rule.activation.at(before * f + i * j);
        const real d_hidden = at.state(hidden) + at.of(output);
        const real d_cell = at.state(cell) + d_hidden * o * rule.activation.slope(shown);
        at.feed(at.of(gates, 0) = d_cell * j * rule.gate.slope(i), 0);
        at.feed(at.of(gates, 1) = d_cell * i * rule.activation.slope(j), 1);
        at.feed(at.of(gates, 2) = d_cell * before * rule.gate.slope(f), 2);
        at.feed(at.of(gates, 3) = d_hidden * shown * rule.gate.slope(o), 3);
        at.state(cell) = d_cell * f;
    }

    INLINE void finish(const Rule &, const Place &at, const real *sums) const {
        at.state(hidden) = sums[0] * at.kept(mask);
    }
};

// With reset_after, the one product is by both weights: side by side, or going backward one above the other.
struct Gru {
    Index reverse;
    Matrix gates, gate_weight, candidate_weight, mask, hidden, output, before, fed, reset;
};

struct GruForward : Gru {
    INLINE void start(const Rule &, const Place &at) const {
        const real state = at.state(hidden), masked = state * at.kept(mask);
        at.of(before) = state;
        at.feed(at.of(fed) = masked);
    }

    INLINE real open_gates(const Rule &rule, const Place &at, const real *sums) const {
        const real r = rule.gate.at(at.of(gates, 0) + sums[0]), u = rule.gate.at(at.of(gates, 1) + sums[1]);
        at.of(gates, 1) = u;
        return at.of(gates, 0) = r;
    }

    INLINE void middle(const Rule &rule, const Place &at, const real *sums) const {
        at.feed(at.of(reset) = open_gates(rule, at, sums) * at.of(fed));
    }

    INLINE void finish(const Rule &rule, const Place &at, const real *sums) const {
        const real recalled = rule.reset_after ? open_gates(rule, at, sums) * (at.of(reset) += sums[2]) : sums[0];
        const real u = at.of(gates, 1), n = rule.activation.at(at.of(gates, 2) + recalled), state = at.of(before);
        at.of(gates, 2) = n;
        at.state(hidden) = at.of(output) = u * state + (1 - u) * n;
    }
};

struct GruBackward : Gru {
    INLINE void start(const Rule &rule, const Place &at) const {
        const real r = at.of(gates, 0), u = at.of(gates, 1), n = at.of(gates, 2);
        const real d_hidden = at.state(hidden) + at.of(output);
        const real d_n = d_hidden * (1 - u) * rule.activation.slope(n);
        const real d_u = d_hidden * (at.of(before) - n) * rule.gate.slope(u);
        at.of(gates, 1) = d_u, at.of(gates, 2) = d_n;
        at.state(hidden) = d_hidden * u;
        if (!rule.reset_after) return at.feed(d_n);
        at.feed(at.of(gates, 0) = d_n * at.of(reset) * rule.gate.slope(r), 0);
        at.feed(d_u, 1);
        at.feed(at.of(reset) = d_n * r, 2);
    }

    INLINE void middle(const Rule &rule, const Place &at, const real *sums) const {
        const real r = at.of(gates, 0), d_reset = sums[0];
        at.feed(at.of(gates, 0) = d_reset * at.of(fed) * rule.gate.slope(r), 0);
        at.feed(at.of(gates, 1), 1);
        at.state(hidden) += d_reset * r * at.kept(mask);
    }

    INLINE void finish(const Rule &, const Place &at, const real *sums) const {
        at.state(hidden) += sums[0] * at.kept(mask);
    }
};
