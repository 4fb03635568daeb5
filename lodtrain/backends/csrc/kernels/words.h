/* The formats that a product computes in. Each puts 1, 2 or 4 entries that follow one another along the depth
 * into a word of 32 bits, so that all share one layout and one tile. A word travels as a float.
 *
 * The newer instructions are written as assembly, and are used once the processor has shown that it has them.
 * So they need no build of their own. */
#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

/* ../../native.py has the same list. */
typedef enum {
    FLOATS,
    ROUNDED_FLOATS, /* bfloat16 without its instruction */
    BFLOAT_PAIRS,
    AMX_BFLOATS, /* BFLOAT_PAIRS for amx.c, with the depth filled up to a multiple of 16 words */
    SHORT_PAIRS, /* int8 without VNNI. The older instruction for bytes would saturate */
    BYTE_QUADS,  /* the left side's are unsigned, with BYTE_ZERO added */
    AMX_BYTES,   /* BYTE_QUADS for amx.c */
    FORMAT_COUNT,
} Format;

enum { BYTE_ZERO = 128 };

#define KNOWS_INSTRUCTIONS (__GNUC__ >= 11 || __clang_major__ >= 13)
#if LANES == 16 && KNOWS_INSTRUCTIONS
#define WITH_BFLOAT_PAIRS
#define DOT_BYTES "vpdpbusd"
#elif LANES == 8 && KNOWS_INSTRUCTIONS
#define DOT_BYTES "%{vex%} vpdpbusd"
#endif

typedef int32_t Word __attribute__((may_alias));
typedef int16_t Shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
typedef uint8_t Bytes __attribute__((vector_size(LANES), aligned(1), may_alias));

/* Linux lets a process use AMX once it has asked, since the registers enlarge the frames of its signals. */
INLINE bool may_use_amx(void) {
#if defined(__linux__) && defined(__x86_64__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return !syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA);
#else
    return false;
#endif
}

/* Whether this build can use a format on this processor. */
static bool is_usable(Format format) {
    if (format == FLOATS || format == ROUNDED_FLOATS || format == SHORT_PAIRS) return true;
#ifdef DOT_BYTES
    unsigned leaves = 0, features = 0, more_features = 0, later_features = 0, other;
    __get_cpuid_count(7, 0, &leaves, &other, &features, &more_features);
    if (leaves) __get_cpuid_count(7, 1, &later_features, &other, &other, &other);
    bool avx512_vnni = features >> 11 & 1, avx_vnni = later_features >> 4 & 1;
    bool avx512_bf16 = later_features >> 5 & 1;
    bool amx_bf16 = more_features >> 22 & 1, amx_int8 = more_features >> 25 & 1;
    if (format == BYTE_QUADS) return LANES == 16 ? avx512_vnni : avx_vnni;
    if (format == BFLOAT_PAIRS) return LANES == 16 && avx512_bf16;
    if (format == AMX_BFLOATS) return is_usable(BFLOAT_PAIRS) && amx_bf16 && may_use_amx();
    if (format == AMX_BYTES) return LANES == 16 && avx512_vnni && amx_int8 && may_use_amx();
#endif
    return false;
}

/* On Intel's processors the vector instruction for bfloat16 is slower than the two that it replaces. */
static bool is_bfloat_fast(void) {
#ifdef WITH_BFLOAT_PAIRS
    return is_usable(AMX_BFLOATS) || (is_usable(BFLOAT_PAIRS) && __builtin_cpu_is("amd"));
#else
    return false;
#endif
}

INLINE bool is_quantized(Format format) { return format >= SHORT_PAIRS; }
INLINE bool is_amx(Format format) { return format == AMX_BFLOATS || format == AMX_BYTES; }
INLINE Index group_of(Format format) { return format >= BYTE_QUADS ? 4 : format >= BFLOAT_PAIRS ? 2 : 1; }

INLINE Index words_for(Format format, Index depth) {
    Index words = ceil_div(depth, group_of(format));
    return is_amx(format) ? ceil_div(words, 16) * 16 : words;
}

/* Sums of integers as floats, by their columns' scales and their row's. The last step is fused by hand: the
 * compiler fuses it in some sizes of tile only, and then a row's bits would depend on its batch. */
INLINE Vec dequantized(Vec sums, const float *scales, float scale, Vec addend) {
    Vec x = __builtin_convertvector((Mask)sums, Vec) * load(scales, LANES);
#if LANES == 16
    return _mm512_fmadd_ps(x, splat(scale), addend);
#elif LANES == 8
    return _mm256_fmadd_ps(x, splat(scale), addend);
#elif defined(__x86_64__)
    return x * scale + addend; /* this build has no such instruction */
#else
    UNROLLED (i, LANES) x[i] = fmaf(x[i], scale, addend[i]);
    return x;
#endif
}

INLINE Bits dot_shorts(Mask a, Mask b) {
#if LANES == 16
    return (Bits)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif LANES == 8
    return (Bits)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (Bits)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    return (Bits)((a >> 16) * (b >> 16) + ((Mask)((Bits)a << 16) >> 16) * ((Mask)((Bits)b << 16) >> 16));
#endif
}

/* sums + the dot product of the word at `left` with each of right's. Quantized sums are integers. */
INLINE Vec add_dots(Format format, Vec sums, const float *left, Vec right) {
    if (format == FLOATS) return sums + *left * right;
    Mask words = *(const Word *)left + (Mask){0};
    if (format == SHORT_PAIRS) return (Vec)((Bits)sums + dot_shorts(words, (Mask)right));
#ifdef WITH_BFLOAT_PAIRS
    if (format == BFLOAT_PAIRS) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(words), "v"(right));
#endif
#ifdef DOT_BYTES
    if (format == BYTE_QUADS) __asm__(DOT_BYTES " %2, %1, %0" : "+v"(sums) : "v"(words), "v"(right));
#endif
    return sums;
}

/* To the nearest bfloat16, ties to even. The carry could turn a NaN into a number. */
INLINE Vec rounded_to_bfloat(Vec x) {
    return choose(x == x, (Vec)(((Bits)x + 0x7fff + ((Bits)x >> 16 & 1)) & 0xffff0000), x);
}

INLINE Mask nearest_integers(Vec x) {
#if LANES == 16
    return (Mask)_mm512_cvtps_epi32(x);
#elif LANES == 8
    return (Mask)_mm256_cvtps_epi32(x);
#elif defined(__x86_64__)
    return (Mask)_mm_cvtps_epi32(x);
#else
    return (Mask){lrintf(x[0]), lrintf(x[1]), lrintf(x[2]), lrintf(x[3])};
#endif
}

#ifdef WITH_BFLOAT_PAIRS
INLINE Vec bfloats_of(Vec first, Vec second) {
    Vec both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first), "v"(second));
    return both;
}
#endif

/* The next two make a vector of words, in a format that is not quantized, filled up with zeros.
 * Here the depth runs along the memory, and `left` floats of it remain. */
INLINE Vec words_along(Format format, const float *from, Index left) {
    Vec first = load(from, left);
#ifdef WITH_BFLOAT_PAIRS
    if (format == BFLOAT_PAIRS)
        return bfloats_of(first, left > LANES ? load(from + LANES, left - LANES) : splat(0));
#endif
    return format == FLOATS ? first : rounded_to_bfloat(first);
}

/* Here `stride` leads along the depth, of which `deep` entries remain. */
INLINE Vec words_across(Format format, const float *from, Index left, Index stride, Index deep) {
#ifdef WITH_BFLOAT_PAIRS
    static const int16_t zipped[2 * LANES] = {ZIP(0), ZIP(8)};
    if (format == BFLOAT_PAIRS) {
        Vec both = bfloats_of(load(from, left), deep > 1 ? load(from + stride, left) : splat(0));
        return (Vec)_mm512_permutexvar_epi16(_mm512_loadu_si512(zipped), (__m512i)both);
    }
#endif
    return words_along(format, from, left);
}
