// The time loop of any cell, two ways. cell_source.py writes the cell, and defines THREADS.
//
// A block takes one sequence. All values of its step lie side by side in one row of floats, the frame. A Cell has:
//   open, close   copy the sequence's states into the frame, and back
//   enter, leave  copy the step's rows into the frame, and those that it computed out
//   part          the instructions before a product, or after the last
//   each_product  visits each product, with its number
#pragma once
#include "rowwise.cuh"

struct Steps {
    Level level;
    Index reverse;
};

// frame[out:] = frame[left:] @ weight, or +=. The weight's rows start on whole Fours, and are padded to them.
struct Product {
    Matrix weight;
    int left, out, depth, columns;
    bool adds;
    int held, place;  // how many of the weight's rows are in shared memory, and where

    INLINE int quads() const { return (columns + 3) / 4; }
    INLINE const Four &four(int k, int quad) const { return (const Four &)weight(k, 4 * quad); }
};

// Unrolled, so that all of a step's loads are under way at once.
template <int WIDTH> INLINE void copy(const Reals &from, const Reals &to) {
#pragma unroll 8
    for (int first = 0; first < WIDTH; first += THREADS)
        if (first + threadIdx.x < WIDTH) to[first + threadIdx.x] = from[first + threadIdx.x];
}

// A thread sums four columns over its share of the depth, and then a thread for each column adds up the shares.
INLINE void multiply(const Product &it, real *frame, Four *partials, const Four *held) {
    const int quads = it.quads(), lanes = quads < 1 ? 1 : quads < THREADS ? quads : THREADS;
    const int shares = THREADS / lanes < 16 ? THREADS / lanes : 16, share = threadIdx.x / lanes;
    for (int first = 0; first < quads; first += lanes) {
        const int quad = first + threadIdx.x % lanes;
        Four sum = {};
        const auto add = [&](int k, const Four weights) {
#pragma unroll
            for (int n = 0; n < 4; n++) sum.at[n] += frame[it.left + k] * weights.at[n];
        };
        if (share < shares && quad < quads) {
#pragma unroll 8
            for (int k = share; k < it.held; k += shares) add(k, held[it.place + k * quads + quad]);
#pragma unroll 8
            for (int k = it.held + share; k < it.depth; k += shares) add(k, it.four(k, quad));
        }
        partials[threadIdx.x] = sum;
        __syncthreads();
        EACH_IN_BLOCK(at, 4 * lanes) {
            if (4 * first + at >= it.columns) break;
            real &out = frame[it.out + 4 * first + at], total = it.adds ? out : 0;
            for (int other = 0; other < shares; other++) total += ((const real *)(partials + other * lanes))[at];
            out = total;
        }
        __syncthreads();
    }
}

// The whole loop in one launch. Shared memory holds the frame, a Four for each thread, and what fits of the weights.
template <class Cell> INLINE void all_steps(const Cell &cell, const Steps &steps) {
    real *frame = (real *)(shared_memory + SCRATCH);
    Four *partials = (Four *)(frame + Cell::FRAME), *held = partials + THREADS;
    cell.each_product([&](int, const Product &it) {
        const int quads = it.quads();
        EACH_IN_BLOCK(at, it.held * quads) held[it.place + at] = it.four(at / quads, at % quads);
    });
    EACH_BLOCK(rank, steps.level.count()) {
        const Walk walk(steps.level, rank, steps.reverse);
        if (!walk.length) break;
        cell.open(frame, walk.sequence);
        for (int step = 0; step < walk.length; step++) {
            cell.enter(frame, walk.row(step));
            cell.each_product([&](int number, const Product &it) {
                cell.part(number, frame, walk.sequence);
                multiply(it, frame, partials, held);
            });
            cell.part(Cell::PRODUCTS, frame, walk.sequence);
            cell.leave(frame, walk.row(step));
        }
        cell.close(frame, walk.sequence);
    }
}

// All between two products, which cuBLAS makes in `frames`, a row for each rank. A step's last part goes on to the
// first of the next. Step -1 only starts step 0.
template <class Cell> INLINE void between_products(const Cell &cell, const Steps &steps, const Matrix &frames, int step, int part) {
    const Walk walk(steps.level, blockIdx.x, steps.reverse);
    real *frame = &frames(blockIdx.x);
    if (step < 0) cell.open(frame, walk.sequence);
    else if (part) cell.part(part, frame, walk.sequence);
    if (part < Cell::PRODUCTS) return;
    if (step >= 0) cell.leave(frame, walk.row(step));
    if (step + 1 == walk.length) return cell.close(frame, walk.sequence);
    cell.enter(frame, walk.row(step + 1));
    cell.part(0, frame, walk.sequence);
}
