// What one hidden unit of one sequence does in an LSTM or GRU, forward and backward.
// Whoever includes this defines GATE, ACTIVATION and RESET_AFTER.
//
// A cell is a thread's registers: it takes its states in `open`, and gives them back in `close`. A step is
// `start`, a product by a recurrent weight, and `finish`. The GRU that resets before its product has a second
// one, with `middle` between them. `start` and `middle` write the next product's left side, and `middle` and
// `finish` get the last product's result, as this unit's entry in each block of H columns.
//
// `fetch` reads a row's Inputs, which may be a step ahead. What a step writes over them it changes in both
// places, so they can be fetched again between any two of its parts.
// The arrays are those of LstmDirection and GruDirection in reference/, in the same order, and then the biases.
#pragma once
#include "common.cuh"

INLINE Activation gate() { return {GATE}; }
INLINE Activation activation() { return {ACTIVATION}; }

struct Place {
    Index sequence, row;
    int unit, size;
    real *left;  // this sequence's row of the next product's left side
    int spacing;  // of that row's entries

    INLINE real &state(const Matrix &states) const { return states(sequence, unit); }
    INLINE real &of(const Matrix &rows, int block = 0) const { return rows(row, block * size + unit); }
    INLINE real kept(const Matrix &mask) const { return mask.data ? state(mask) : 1; }
    INLINE real bias(const Matrix &biases, int block = 0) const { return biases.data ? biases(block * size + unit) : 0; }
    INLINE void feed(real value, int block = 0) const { left[(block * size + unit) * spacing] = value; }
};

struct Inputs { real gates[4], output, before, reset; };

struct Lstm {
    struct Arrays {
        Index reverse;
        Matrix gates, weight, mask, hidden, cell, output, fed, cell_before, biases[2];
    };
    enum { PRODUCTS = 1, FIRST_BLOCKS = 1 };
    real hidden, cell, kept, biases[4];

    INLINE void open(const Arrays &it, const Place &at, real forget_bias) {
        hidden = at.state(it.hidden), cell = at.state(it.cell), kept = at.kept(it.mask);
#pragma unroll
        for (int block = 0; block < 4; block++) biases[block] = at.bias(it.biases[0], block);
        biases[2] += forget_bias;
    }

    INLINE void middle(const Arrays &, const Place &, Inputs &, const real *) {}
    INLINE void close(const Arrays &it, const Place &at) const { at.state(it.hidden) = hidden, at.state(it.cell) = cell; }
};

struct LstmForward : Lstm {
    enum { LAST_BLOCKS = 4 };

    INLINE static Inputs fetch(const Arrays &it, const Place &at) {
        return {{at.of(it.gates, 0), at.of(it.gates, 1), at.of(it.gates, 2), at.of(it.gates, 3)}};
    }

    INLINE void start(const Arrays &it, const Place &at, Inputs &) {
        at.feed(at.of(it.fed) = hidden * kept);
        at.of(it.cell_before) = cell;
    }

    INLINE void finish(const Arrays &it, const Place &at, Inputs &row, const real *sums) {
        const auto input = [&](int block) { return row.gates[block] + biases[block] + sums[block]; };
        const real i = gate().at(input(0)), j = activation().at(input(1)), f = gate().at(input(2)), o = gate().at(input(3));
        at.of(it.gates, 0) = i, at.of(it.gates, 1) = j, at.of(it.gates, 2) = f, at.of(it.gates, 3) = o;
        cell = cell * f + i * j;
        at.of(it.output) = hidden = activation().at(cell) * o;
    }
};

struct LstmBackward : Lstm {
    enum { LAST_BLOCKS = 1 };

    INLINE static Inputs fetch(const Arrays &it, const Place &at) {
        Inputs row = LstmForward::fetch(it, at);
        row.output = at.of(it.output), row.before = at.of(it.cell_before);
        return row;
    }

    INLINE void start(const Arrays &it, const Place &at, Inputs &row) {
        const real i = row.gates[0], j = row.gates[1], f = row.gates[2], o = row.gates[3];
        const real shown = activation().at(row.before * f + i * j), d_hidden = hidden + row.output;
        const real d_cell = cell + d_hidden * o * activation().slope(shown);
        at.feed(at.of(it.gates, 0) = d_cell * j * gate().slope(i), 0);
        at.feed(at.of(it.gates, 1) = d_cell * i * activation().slope(j), 1);
        at.feed(at.of(it.gates, 2) = d_cell * row.before * gate().slope(f), 2);
        at.feed(at.of(it.gates, 3) = d_hidden * shown * gate().slope(o), 3);
        cell = d_cell * f;
    }

    INLINE void finish(const Arrays &, const Place &, Inputs &, const real *sums) { hidden = sums[0] * kept; }
};

// With RESET_AFTER, the one product is by both weights: side by side, or going backward one above the other.
struct Gru {
    struct Arrays {
        Index reverse;
        Matrix gates, gate_weight, candidate_weight, mask, hidden, output, before, fed, reset, biases[2];
    };
    enum { PRODUCTS = RESET_AFTER ? 1 : 2 };
    real hidden, kept, biases[3];

    INLINE void open(const Arrays &it, const Place &at, real) {
        hidden = at.state(it.hidden), kept = at.kept(it.mask);
        biases[0] = at.bias(it.biases[0], 0), biases[1] = at.bias(it.biases[0], 1), biases[2] = at.bias(it.biases[1]);
    }

    INLINE void close(const Arrays &it, const Place &at) const { at.state(it.hidden) = hidden; }
};

struct GruForward : Gru {
    enum { FIRST_BLOCKS = 2, LAST_BLOCKS = RESET_AFTER ? 3 : 1 };

    INLINE static Inputs fetch(const Arrays &it, const Place &at) {
        return {{at.of(it.gates, 0), at.of(it.gates, 1), at.of(it.gates, 2)}, 0, 0, RESET_AFTER ? at.of(it.reset) : 0};
    }

    INLINE void start(const Arrays &it, const Place &at, Inputs &) {
        at.of(it.before) = hidden;
        at.feed(at.of(it.fed) = hidden * kept);
    }

    INLINE real open_gates(const Arrays &it, const Place &at, Inputs &row, const real *sums) const {
        at.of(it.gates, 1) = row.gates[1] = gate().at(row.gates[1] + biases[1] + sums[1]);
        return at.of(it.gates, 0) = row.gates[0] = gate().at(row.gates[0] + biases[0] + sums[0]);
    }

    INLINE void middle(const Arrays &it, const Place &at, Inputs &row, const real *sums) {
        at.feed(at.of(it.reset) = open_gates(it, at, row, sums) * (hidden * kept));
    }

    INLINE void finish(const Arrays &it, const Place &at, Inputs &row, const real *sums) {
        const real recalled = RESET_AFTER ? open_gates(it, at, row, sums) * (at.of(it.reset) = row.reset + sums[2]) : sums[0];
        const real u = row.gates[1], n = activation().at(row.gates[2] + biases[2] + recalled);
        at.of(it.gates, 2) = n;
        at.of(it.output) = hidden = u * hidden + (1 - u) * n;
    }
};

struct GruBackward : Gru {
    enum { FIRST_BLOCKS = 1, LAST_BLOCKS = 1 };

    // Without RESET_AFTER, `reset` holds the masked state.
    INLINE static Inputs fetch(const Arrays &it, const Place &at) {
        Inputs row = GruForward::fetch(it, at);
        if (!RESET_AFTER) row.reset = at.of(it.fed);
        row.output = at.of(it.output), row.before = at.of(it.before);
        return row;
    }

    INLINE void start(const Arrays &it, const Place &at, Inputs &row) {
        const real r = row.gates[0], u = row.gates[1], n = row.gates[2], d_hidden = hidden + row.output;
        const real d_n = d_hidden * (1 - u) * activation().slope(n), d_u = d_hidden * (row.before - n) * gate().slope(u);
        at.of(it.gates, 1) = row.gates[1] = d_u, at.of(it.gates, 2) = d_n;
        hidden = d_hidden * u;
        if (RESET_AFTER) {
            at.feed(at.of(it.gates, 0) = d_n * row.reset * gate().slope(r), 0);
            at.feed(d_u, 1);
            at.feed(at.of(it.reset) = d_n * r, 2);
        } else {
            at.feed(d_n);
        }
    }

    INLINE void middle(const Arrays &it, const Place &at, Inputs &row, const real *sums) {
        const real r = row.gates[0], d_reset = sums[0];
        at.feed(at.of(it.gates, 0) = d_reset * row.reset * gate().slope(r), 0);
        at.feed(row.gates[1], 1);
        hidden += d_reset * r * kept;
    }

    INLINE void finish(const Arrays &, const Place &, Inputs &, const real *sums) { hidden += sums[0] * kept; }
};
