// The time loop of a cell of cells.cuh, two ways. Whoever includes this defines CELL, and what that file asks for.
//
// Every sequence starts at step 0, from its first or its last row, and stops at its own length. Rows stay in LoD
// order. blockIdx.y is the direction.
#include "cells.cuh"

struct Loop {
    CELL::Arrays sides[2];  // `reverse` is the way to walk, which backward turns round
    double forget_bias;
    Level level;
};

// The stepwise path. cuBLAS has multiplied `left` into `results`, which have a row for each direction and rank.
// A thread takes one unit of one sequence on, up to the next product. Step -1 has had none, and only starts step 0.
KERNEL(layer_stepwise, Loop loop; Matrix left, results; Index step, product, running) {
    const auto &arrays = it.loop.sides[blockIdx.y];
    const int size = arrays.hidden.columns, step = it.step;
    const bool is_last = it.product + 1 == CELL::PRODUCTS;
    EACH_IN_GRID(entry, it.running * size) {
        const Index rank = entry / size, line = blockIdx.y * it.loop.level.count() + rank;
        const Walk walk(it.loop.level, rank, arrays.reverse);
        Place at = {walk.sequence, walk.row(step), int(entry - rank * size), size, &it.left(line), 1};
        CELL cell;
        cell.open(arrays, at, it.loop.forget_bias);
        if (step >= 0) {
            real sums[4];
#pragma unroll
            for (int block = 0; block < 4; block++)
                sums[block] = block < (is_last ? int(CELL::LAST_BLOCKS) : int(CELL::FIRST_BLOCKS)) ? it.results(line, block * size + at.unit) : 0;
            Inputs row = cell.fetch(arrays, at);
            if (is_last) cell.finish(arrays, at, row, sums);
            else cell.middle(arrays, at, row, sums);
        }
        if (is_last && step + 1 < walk.length) {
            at.row = walk.row(step + 1);
            Inputs row = cell.fetch(arrays, at);
            cell.start(arrays, at, row);
        }
        cell.close(arrays, at);
    }
}

// The persistent path: the whole loop in one launch.
//
// A team of blocks (blockIdx.z) takes a tile of four sequences through all their steps, and then its next tile.
// Each of its blocks (blockIdx.x) keeps the weights' columns for some hidden units in shared memory. A unit has
// `parts` neighbouring threads, which share out the depth of a product, and add up their sums by shuffles. That
// leaves each of the first four with the result for one sequence, whose cell it holds.
template <int BLOCKS> struct Slice {
    real *own;  // this thread's weights, a block's threads apart
    int depth, parts;

    INLINE Slice(const Matrix &weight, int size, int unit, int parts, real *place) : own(place), depth(weight.rows), parts(parts) {
        for (int k = threadIdx.x % parts; k < depth; k += parts)
#pragma unroll
            for (int block = 0; block < BLOCKS; block++, place += 256) *place = unit < size ? weight(k, block * size + unit) : 0;
    }

    INLINE real *end() const { return own + (depth + parts - 1) / parts * BLOCKS * 256; }

    INLINE void multiply(const Four *tile, real (&out)[4]) const {
        real sums[BLOCKS][4] = {};
        const real *weights = own;
#pragma unroll 4
        for (int k = threadIdx.x % parts; k < depth; k += parts, weights += BLOCKS * 256) {
            const Four left = tile[k];
#pragma unroll
            for (int n = 0; n < 4 * BLOCKS; n++) sums[n / 4][n % 4] += weights[n / 4 * 256] * left.at[n % 4];
        }
        // A thread keeps one of two sums, and gives its neighbour the other.
        const auto halve = [](real first, real second, int distance) {
            const bool is_second = threadIdx.x & distance;
            return (is_second ? second : first) + from_lane(is_second ? first : second, distance);
        };
#pragma unroll
        for (int block = 0; block < BLOCKS; block++) {
            const real low = halve(sums[block][0], sums[block][1], 1), high = halve(sums[block][2], sums[block][3], 1);
            out[block] = halve(low, high, 2);
        }
        for (int distance = 4; distance < parts; distance *= 2)
#pragma unroll
            for (int block = 0; block < BLOCKS; block++) out[block] += from_lane(out[block], distance);
    }
};

// `weights` are each direction's for the first of two products, and then for the last or only one.
// `lefts` has a row for each team: two copies of a tile's left side, used in turn, so that one meeting a product
// is enough. Shared memory, which loops.py sizes, holds two such copies, and then the weights.
KERNEL(layer_persistent, Loop loop; Matrix weights[2][2], lefts; Index parts; View<unsigned> counters) {
    const auto &arrays = it.loop.sides[blockIdx.y];
    const Level &level = it.loop.level;
    const int size = arrays.hidden.columns, parts = it.parts, part = threadIdx.x % parts, deepest = it.lefts.columns / 8;
    const int unit = (blockIdx.x * 256 + threadIdx.x) / parts, team = blockIdx.y * gridDim.z + blockIdx.z;
    const bool alone = gridDim.x == 1;
    Four *tiles = (Four *)shared_memory, *lefts = alone ? tiles : (Four *)&it.lefts(team);
    const Slice<CELL::FIRST_BLOCKS> first(it.weights[0][blockIdx.y], size, unit, parts, (real *)(tiles + 2 * deepest) + threadIdx.x);
    const Slice<CELL::LAST_BLOCKS> last(it.weights[1][blockIdx.y], size, unit, parts, first.end());

    Place at = {0, 0, unit, size, &lefts->at[part % 4], 4};
    int copy = 0;  // where the one being written starts
    const auto multiply = [&](const auto &slice, real (&sums)[4]) {
        meet(it.counters(team));
        if (!alone) {
            EACH_IN_BLOCK(k, slice.depth) {
                const real *four = lefts[copy + k].at;
                tiles[copy + k] = {{fresh(four[0]), fresh(four[1]), fresh(four[2]), fresh(four[3])}};
            }
            __syncthreads();
        }
        slice.multiply(tiles + copy, sums);
        copy = deepest - copy, at.left = &lefts[copy].at[part % 4];
    };

    for (Index lead = 4 * blockIdx.z; lead < level.count(); lead += 4 * gridDim.z) {
        const Walk walk(level, part < 4 && unit < size ? lead + part : level.count(), arrays.reverse);
        const int steps = Walk(level, lead, false).length;
        CELL cell = {};
        Inputs next = {};
        at.sequence = walk.sequence, at.row = walk.row(0);
        if (walk.length) cell.open(arrays, at, it.loop.forget_bias), next = cell.fetch(arrays, at);
        for (int step = 0; step < steps; step++) {
            const bool running = step < walk.length;
            Inputs row = next;
            real sums[4] = {};
            at.row = walk.row(step + 1);
            if (step + 1 < walk.length) next = cell.fetch(arrays, at);  // arrives while the team meets
            at.row = walk.row(step);
            if (running) cell.start(arrays, at, row);
            if (CELL::PRODUCTS == 2) {
                multiply(first, sums);
                if (running) cell.middle(arrays, at, row, sums);
            }
            multiply(last, sums);
            if (running) cell.finish(arrays, at, row, sums);
        }
        if (walk.length) cell.close(arrays, at);
    }
}
