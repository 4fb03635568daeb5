// Putting rows in their places.
#include "common.cuh"

// out[ids[n]] += rows[n], as a sum over each id's segment: in order of n, with no sort and no atomic float.
// A block owns the ids that equal its number modulo the grid. It reads all ids, one a thread at a time, and lists
// the rows of each of its own. A thread then adds up a column of those in a register, so their loads overlap.
KERNEL(add_rows, Matrix rows; Indices ids; Matrix out) {
    unsigned *marks = (unsigned *)shared_memory, *listed = (unsigned *)(shared_memory + SCRATCH);
    // Gives each thread that is `chosen` its place among them, and lists them. Returns their count.
    const auto list = [&](bool chosen) {
        const unsigned own = __ballot_sync(~0u, chosen), warp = threadIdx.x / 32;
        if (threadIdx.x % 32 == 0) marks[warp] = own;
        __syncthreads();
        int count = 0, place = __popc(own & ((1u << threadIdx.x % 32) - 1));
        for (unsigned other = 0; other < blockDim.x / 32; other++) {
            place += other < warp ? __popc(marks[other]) : 0;
            count += __popc(marks[other]);
        }
        if (chosen) listed[place] = threadIdx.x;
        __syncthreads();
        return count;
    };
    for (Index first = 0; first < it.rows.rows; first += blockDim.x) {
        Index own = first + threadIdx.x < it.rows.rows ? it.ids(first + threadIdx.x) : -1;
        if (own >= it.out.rows || own % gridDim.x != blockIdx.x) own = -1;
        while (list(own >= 0)) {
            const Index id = it.ids(first + listed[0]);
            const int count = list(own == id);
            if (own == id) own = -1;
            EACH_IN_BLOCK(column, it.out.columns) {
                real sum = it.out(id, column);
#pragma unroll 16
                for (int place = 0; place < count; place++) sum += it.rows(first + listed[place], column);
                it.out(id, column) = sum;
            }
        }
    }
}

// out[places] = the rows of `first`, then those of `second`.
KERNEL(merge_rows, Matrix first, second; Indices places; Matrix out) {
    EACH_ENTRY(row, column, it.out)
        it.out(it.places(row), column) = row < it.first.rows ? it.first(row, column) : it.second(row - it.first.rows, column);
}
