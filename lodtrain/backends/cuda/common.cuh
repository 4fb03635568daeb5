// What every kernel shares. `real` is float or double, by a compiler option.
//
// A kernel's arguments are one struct of 8-byte words, which device.py packs in the order they are listed.
// Floats are never added atomically, so every sum has a fixed order and a run repeats bit for bit.
#pragma once

#ifdef __CUDACC__  // elsewhere, whoever includes this says what these three mean
#define KERNEL(name, ...) \
    struct name##_arguments { __VA_ARGS__; }; \
    extern "C" __global__ void __launch_bounds__(256, 1) name(const __grid_constant__ name##_arguments it)
#define CHECK(condition)
extern __shared__ __align__(16) char shared_memory[];
#endif

#define INLINE __device__ __forceinline__

typedef long long Index;

// Any view of one or two dimensions; a vector is one column. An array that is absent has no data.
template <class T> struct View {
    char *data;
    Index rows, columns, row_bytes, column_bytes;

    INLINE T &operator()(Index row, Index column = 0) const {
        CHECK(0 <= row && row < rows && 0 <= column && column < columns);
        return *(T *)(data + row * row_bytes + column * column_bytes);
    }
};
typedef View<real> Matrix;
typedef View<Index> Indices;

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

// Combines one value from each thread and gives all of them the result.
// The block's size is a power of two, and it has 8 bytes of shared memory a thread.
template <class T, class Join> INLINE T block_reduce(T value, Join join) {
    T *values = (T *)shared_memory;
    values[threadIdx.x] = value;
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) values[threadIdx.x] = join(values[threadIdx.x], values[threadIdx.x + half]);
        __syncthreads();
    }
    value = values[0];
    __syncthreads();
    return value;
}

template <class T> INLINE T block_sum(T value) {
    return block_reduce(value, [](T a, T b) { return a + b; });
}

// A barrier for several blocks, after which each sees what the others wrote. `arrivals` starts at zero.
// It takes a cooperative launch, which is what guarantees that the blocks run at the same time.
struct Meeting {
    unsigned *arrivals;
    unsigned blocks, goal;

    INLINE void wait() {
        __syncthreads();
        if (blocks == 1) return;
        goal += blocks;
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(arrivals, 1u);
            while (atomicAdd(arrivals, 0u) < goal) {}
            __threadfence();
        }
        __syncthreads();
    }
};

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
