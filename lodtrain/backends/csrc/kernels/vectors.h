/* Vectors of LANES floats, in the compiler's own vector types, and the functions that kernels apply to them.
 * Only this file and words.h know an instruction set. */
#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16
#define ZIP(n)                                                                                           \
    n, n + 16, n + 1, n + 17, n + 2, n + 18, n + 3, n + 19, n + 4, n + 20, n + 5, n + 21, n + 6, n + 22, \
        n + 7, n + 23
#define X86(name) _mm512_##name##_ps
#elif defined(__AVX2__)
#define LANES 8
#define ZIP(n) n, n + 8, n + 1, n + 9, n + 2, n + 10, n + 3, n + 11
#define X86(name) _mm256_##name##_ps
#else
#define LANES 4
#define ZIP(n) n, n + 4, n + 1, n + 5
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef ptrdiff_t Index;
typedef float Vec __attribute__((vector_size(4 * LANES)));
/* For memory only: GCC copies sums of this type from register to register, which costs a tenth of a product.
 */
typedef float LooseVec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Mask __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

/* Loop over `count` floats: `at` is where a vector starts, and `left` how many floats remain from there. */
#define EACH_VECTOR(at, left, count) for (Index at = 0, left = (count); left > 0; at += LANES, left -= LANES)

INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
INLINE Vec splat(float x) { return x - (Vec){0}; }
INLINE Vec choose(Mask mask, Vec yes, Vec no) { return (Vec)((mask & (Mask)yes) | (~mask & (Mask)no)); }

INLINE Mask lane_numbers(void) {
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const Mask *)numbers;
}

INLINE Mask first_lanes(Index count) { return lane_numbers() < (int32_t)MIN(count, LANES); }

/* x with `filler` in the lanes beyond the first `left`. */
INLINE Vec padded(Vec x, Index left, float filler) {
    if (__builtin_expect(left >= LANES, 1)) return x;
    return choose(first_lanes(left), x, splat(filler));
}

/* Neither touches more than `left` floats. The lanes beyond them load as zeros. */
INLINE Vec load(const float *from, Index left) {
    if (__builtin_expect(left >= LANES, 1)) return *(const LooseVec *)from;
#if LANES == 16
    return _mm512_maskz_loadu_ps((1u << left) - 1, from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)first_lanes(left));
#else
    return (Vec){from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0, 0};
#endif
}

INLINE void store(float *to, Index left, Vec x) {
    if (__builtin_expect(left >= LANES, 1)) {
        *(LooseVec *)to = x;
        return;
    }
#if LANES == 16
    _mm512_mask_storeu_ps(to, (1u << left) - 1, x);
#elif LANES == 8
    _mm256_maskstore_ps(to, (__m256i)first_lanes(left), x);
#else
    to[0] = x[0];
    if (left > 1) to[1] = x[1];
    if (left > 2) to[2] = x[2];
#endif
}

INLINE void add_to(float *to, Index left, Vec x) { store(to, left, load(to, left) + x); }

/* A NaN in x comes through both bounds, so that a diverging run is noticed. */
#ifdef X86
INLINE Vec at_least(Vec bound, Vec x) { return X86(max)(bound, x); }
INLINE Vec at_most(Vec bound, Vec x) { return X86(min)(bound, x); }
INLINE Vec square_root(Vec x) { return X86(sqrt)(x); }
#else
INLINE Vec at_least(Vec bound, Vec x) { return choose(x < bound, bound, x); }
INLINE Vec at_most(Vec bound, Vec x) { return choose(x > bound, bound, x); }
INLINE Vec square_root(Vec x) { return (Vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
#endif

#ifdef __clang__
#define INTERLEAVE(a, b, start) __builtin_shufflevector(a, b, ZIP(start))
#else
#define INTERLEAVE(a, b, start) __builtin_shuffle(a, b, (Mask){ZIP(start)})
#endif

INLINE float lane_sum(Vec x) {
    UNROLLED (halving, __builtin_ctz(LANES)) x = INTERLEAVE(x, x, 0) + INTERLEAVE(x, x, LANES / 2);
    return x[0];
}

INLINE float lane_max(Vec x) {
    UNROLLED (halving, __builtin_ctz(LANES)) x = at_least(INTERLEAVE(x, x, 0), INTERLEAVE(x, x, LANES / 2));
    return x[0];
}

/* Interleaving the upper half of the rows with the lower, log2(LANES) times, transposes a square. */
INLINE void transpose_square(Vec rows[LANES]) {
    UNROLLED (halving, __builtin_ctz(LANES)) {
        Vec next[LANES];
        UNROLLED (i, LANES / 2) {
            next[2 * i] = INTERLEAVE(rows[i], rows[i + LANES / 2], 0);
            next[2 * i + 1] = INTERLEAVE(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        UNROLLED (i, LANES) rows[i] = next[i];
    }
}

/* exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, where the series to r^6 is exact to about 2e-7. */
INLINE Vec exponential(Vec x) {
    const float rounder = 0x1.8p23f + 127; /* adding it leaves n + 127, a float's exponent, in the low bits */
    x = at_most(splat(88), at_least(splat(-87), x));
    Vec shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    Vec r =
        x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f; /* ln(2) in two parts, the first exact when multiplied */
    Vec series =
        1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    return series * (Vec)((Bits)shifted << 23);
}

/* For normal x > 0: log(2^n m) with m near 1, where log(m) = 2 atanh((m - 1) / (m + 1)). Exact to about 1e-7.
 */
INLINE Vec logarithm(Vec x) {
    Mask n = ((Mask)x - 0x3f3504f3) >> 23; /* the constant is sqrt(1/2) */
    Vec m = (Vec)((Bits)x - ((Bits)n << 23)), z = (m - 1) / (m + 1), zz = z * z;
    Vec series = 2 + zz * (2 / 3.f + zz * (2 / 5.f + zz * (2 / 7.f + zz * (2 / 9.f))));
    return __builtin_convertvector(n, Vec) * 0.693147181f + z * series + (x - x); /* a NaN must show */
}

typedef enum { IDENTITY, SIGMOID, TANH, RELU } Activation;

/* 1 / (1 + exp(factor x)), to about 2e-7. */
INLINE Vec falling_logistic(float factor, Vec x) {
#if LANES == 16
    /* A division would hold up the gates: an estimate and one step of Newton's method are quicker. */
    Vec power = at_most(splat(120), x * (factor * 1.44269504f));
    Vec f = _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF); /* the series is for 2^f, from 0 to 1 */
    Vec series = 1 + f * (0.693151312f +
                          f * (0.24016445f + f * (0.0557999141f + f * (0.00901702896f + f * 0.0018671307f))));
    Vec sum = 1 + _mm512_scalef_ps(series, power), estimate = _mm512_rcp14_ps(sum);
    return estimate + estimate * (1 - sum * estimate);
#else
    return 1 / (1 + exponential(factor * x));
#endif
}

INLINE Vec activation_at(Activation activation, Vec x) {
    if (activation == SIGMOID) return falling_logistic(-1, x);
    if (activation == TANH) return 1 - 2 * falling_logistic(2, x);
    if (activation == RELU) return at_least(splat(0), x);
    return x;
}

INLINE Vec activation_slope(Activation activation, Vec y) {
    if (activation == SIGMOID) return y - y * y;
    if (activation == TANH) return 1 - y * y;
    if (activation == RELU) return choose(y > 0, splat(1), splat(0));
    return splat(1);
}

INLINE void relax(void) {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Denormals, which fading gradients produce, are very slow on x86. The caller restores the mode. */
#ifdef __x86_64__
INLINE unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
INLINE void restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#else
INLINE unsigned flush_denormals(void) { return 0; }
INLINE void restore_denormals(unsigned mode) {}
#endif
