// Enough of CUDA to compile the real kernel source for the host. host.cpp runs it.
// It includes nothing, since the tests compile some hundred generated kernels.
struct Triple { unsigned x, y, z; };
extern Triple threadIdx, blockIdx, blockDim, gridDim;
extern char *shared_memory;

[[noreturn]] void fail(const char *why);
void __syncthreads();
const double *exchange(double own);  // gives what each thread of the warp brought
// For whole numbers only, so that a kernel that adds floats atomically does not compile. Adding 0 is polling.
unsigned atomicAdd(unsigned *place, unsigned amount);

#define DENSE_KERNEL(name, blocks, ...) \
    struct name##_arguments { __VA_ARGS__; }; \
    static void name##_body(const name##_arguments &it); \
    extern "C" void name(const void *it) { name##_body(*(const name##_arguments *)it); } \
    extern "C" const int name##_bytes = sizeof(name##_arguments), name##_blocks = blocks; \
    static void name##_body(const name##_arguments &it)
#define CHECK(condition) \
    if (!(condition)) fail("out of bounds: " #condition)
#define __device__
#define __forceinline__ inline
#define __align__(bytes) alignas(bytes)
#define __popc __builtin_popcount
#define isfinite __builtin_isfinite

#define MATH(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
namespace {
MATH(erfc) MATH(exp) MATH(fabs) MATH(log) MATH(log1p) MATH(sqrt) MATH(tanh)
}

inline void __threadfence() {}
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

template <class T> T __shfl_xor_sync(unsigned, T value, int distance) { return exchange(value)[threadIdx.x % 32 ^ distance]; }

inline unsigned __ballot_sync(unsigned, bool vote) {
    const double *votes = exchange(vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= unsigned(votes[lane]) << lane;
    return bits;
}
