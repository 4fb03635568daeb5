// What every kernel shares. `real` is float or double, by a compiler option.
//
// A kernel's arguments are one struct of 8-byte words, which device.py packs in the order they are listed.
// Floats are never added atomically, so every sum has a fixed order and a run repeats bit for bit.
#pragma once

#ifdef __CUDACC__  // elsewhere, whoever includes this says what these three mean
#define DENSE_KERNEL(name, blocks, ...) \
    struct name##_arguments { __VA_ARGS__; }; \
    extern "C" __global__ void __launch_bounds__(256, blocks) name(const __grid_constant__ name##_arguments it)
#define CHECK(condition)
extern __shared__ __align__(16) char shared_memory[];
#endif

// A dense kernel uses few enough registers for so many blocks to share a processor.
#define KERNEL(name, ...) DENSE_KERNEL(name, 1, __VA_ARGS__)
#define INLINE __device__ __forceinline__

typedef long long Index;

enum { SCRATCH = 128 };  // bytes at the start of shared memory, for two numbers from each warp

struct __align__(16) Four { real at[4]; };  // one wide load

// One row of an array. A row of one entry has no step, and so gives that entry for every column.
template <class T> struct Row {
    T *data;
    int width;
    Index step;

    INLINE T &operator[](int column) const {
        CHECK(0 <= column && (column < width || width == 1));
        return data[column * step];
    }
};
typedef Row<real> Reals;
typedef Row<Index> Ids;

// Any view of one or two dimensions; a vector is one column. An array that is absent has no data.
template <class T> struct View {
    char *data;
    Index rows, columns, row_bytes, column_bytes;

    INLINE T &operator()(Index row, Index column = 0) const {
        CHECK(0 <= row && row < rows && 0 <= column && column < columns);
        return *(T *)(data + row * row_bytes + column * column_bytes);
    }

    // An array of one row gives it for every number.
    INLINE Row<T> row(Index number) const {
        CHECK(0 <= number && (number < rows || rows == 1));
        return {(T *)(data + (rows == 1 ? 0 : number) * row_bytes), int(columns), columns == 1 ? 0 : column_bytes / Index(sizeof(T))};
    }
};
typedef View<real> Matrix;
typedef View<Index> Indices;

// A Level, as device.py tabulates it. Sequences are ranked longest first, so the first ranks run the longest.
struct Level {
    Indices table;

    INLINE Index count() const { return table.rows - 1; }
    INLINE Index operator()(Index sequence) const { return table(sequence, 0); }  // its offset
    INLINE Index ranked(Index rank) const { return table(rank, 1); }

    INLINE Index owner(Index row) const {
        Index low = 0;
        for (Index high = count(); high - low > 1;) {
            const Index middle = (low + high) / 2;
            if ((*this)(middle) <= row) low = middle;
            else high = middle;
        }
        return low;
    }
};

// One sequence's way through its rows. A rank past the last has no steps.
struct Walk {
    Index sequence = 0, first = 0;
    int length = 0, stride;

    INLINE Walk(const Level &level, Index rank, bool reverse) : stride(reverse ? -1 : 1) {
        if (rank >= level.count()) return;
        sequence = level.ranked(rank), first = level(sequence), length = level(sequence + 1) - first;
        if (reverse) first += length - 1;
    }

    INLINE Index row(int step) const { return first + step * stride; }
};

// Share out 0 up to count: among all threads, among the blocks, or among a block's threads.
#define EACH_IN_GRID(at, count) \
    for (Index at = Index(blockIdx.x) * blockDim.x + threadIdx.x; at < (count); at += Index(gridDim.x) * blockDim.x)
#define EACH_BLOCK(at, count) for (Index at = blockIdx.x; at < (count); at += gridDim.x)
#define EACH_IN_BLOCK(at, count) for (int at = threadIdx.x; at < (count); at += blockDim.x)
#define EACH_ENTRY(row, column, matrix) \
    EACH_IN_GRID(entry, (matrix).rows * (matrix).columns) \
    if (const Index row = entry / (matrix).columns, column = entry - row * (matrix).columns; true)

INLINE real infinity() { return __int_as_float(0x7f800000); }

// The greater of two, or NaN if either is.
template <class T> INLINE T greater(T a, T b) { return a > b || a != a ? a : b; }

template <class T> INLINE T from_lane(T value, int distance) { return __shfl_xor_sync(~0u, value, distance); }

// These combine one value from each thread of a warp or a block, and give all of them the result.
template <class T, class Join> INLINE T warp_reduce(T value, Join join) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) value = join(value, from_lane(value, distance));
    return value;
}

template <class T, class Join> INLINE T block_reduce(T value, Join join) {
    T *values = (T *)shared_memory;
    value = warp_reduce(value, join);
    if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = value;
    __syncthreads();
    value = values[0];
    for (unsigned warp = 1; warp < blockDim.x / 32; warp++) value = join(value, values[warp]);
    __syncthreads();
    return value;
}

template <class T> INLINE T warp_sum(T value) {
    return warp_reduce(value, [](T a, T b) { return a + b; });
}

template <class T> INLINE T block_sum(T value) {
    return block_reduce(value, [](T a, T b) { return a + b; });
}

// A barrier for the blocks along x, after which each sees what the others wrote. It takes a cooperative launch,
// which is what guarantees that they run at the same time.
// Together they add 2^31 to `counter`. So the last to come turns its top bit, and it never needs clearing.
INLINE void meet(unsigned &counter) {
    __syncthreads();
    if (gridDim.x == 1) return;
    if (threadIdx.x == 0) {
        __threadfence();
        const unsigned before = atomicAdd(&counter, blockIdx.x ? 1u : 0x80000000u - (gridDim.x - 1));
        while ((atomicAdd(&counter, 0u) ^ before) < 0x80000000u) {}
        __threadfence();
    }
    __syncthreads();
}

// Reads what another block wrote, past this processor's own cache.
template <class T> INLINE T fresh(const T &value) { return *(const volatile T *)&value; }

// The twin of Activation in reference/rowwise.py.
struct Activation {
    enum { identity, sigmoid, hyperbolic, relu };
    Index kind;

    INLINE real at(real x) const {
        if (kind == sigmoid) return real(0.5) * tanh(real(0.5) * x) + real(0.5);
        if (kind == hyperbolic) return tanh(x);
        return kind == relu && x < 0 ? 0 : x;
    }

    INLINE real slope(real y) const {
        if (kind == sigmoid) return y * (1 - y);
        if (kind == hyperbolic) return 1 - y * y;
        return kind == identity || y > 0;
    }
};
