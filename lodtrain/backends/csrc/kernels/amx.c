/* Products on Intel's matrix unit, AMX. Its eight registers each hold 16 rows of 16 words, and one
 * instruction multiplies two of them into a third. The panels of packing.c already have the layout that it
 * wants.
 *
 * Sums are made in squares of 2 x 2 registers, so that each register that is loaded is used twice. */
enum { AMX_SIDE = 16, SQUARE = 2 * AMX_SIDE };

#ifdef WITH_BFLOAT_PAIRS
#define LOAD_TMM(tmm, from, stride) \
    __asm__ volatile("tileloadd (%0,%1,4), %%tmm" #tmm : : "r"(from), "r"((Index)(stride)) : "memory")
#define STORE_TMM(tmm, to) \
    __asm__ volatile("tilestored %%tmm" #tmm ", (%0,%1,4)" : : "r"(to), "r"((Index)SQUARE) : "memory")
#define ADD_TMM_PRODUCT(format, sums, left, right)                                                   \
    if (is_quantized(format)) __asm__ volatile("tdpbusd %tmm" #right ", %tmm" #left ", %tmm" #sums); \
    else __asm__ volatile("tdpbf16ps %tmm" #right ", %tmm" #left ", %tmm" #sums)

static void open_amx(void) {
    static const _Alignas(64) struct {
        uint8_t palette, reserved[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } shapes = {1, .bytes = {[0 ... 7] = 4 * AMX_SIDE}, .rows = {[0 ... 7] = AMX_SIDE}};
    __asm__ volatile("ldtilecfg %0" : : "m"(shapes));
}

/* Or the system would save 8 KB of registers whenever it switches threads. */
static void close_amx(void) { __asm__ volatile("tilerelease"); }

/* `left` is read to a whole register's rows. Without `is_tall`, only the upper half of the sums is made. */
INLINE void multiply_square(Format format, bool is_tall, Matrix left, const float *panel, float *sums) {
    __asm__ volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
    for (Index k = 0; k < left.columns; k += AMX_SIDE, panel += AMX_SIDE * PANEL) {
        LOAD_TMM(4, left.data + k, left.stride);
        LOAD_TMM(6, panel, PANEL);
        ADD_TMM_PRODUCT(format, 0, 4, 6);
        LOAD_TMM(7, panel + AMX_SIDE, PANEL);
        ADD_TMM_PRODUCT(format, 1, 4, 7);
        if (!is_tall) continue;
        LOAD_TMM(5, left.data + AMX_SIDE * left.stride + k, left.stride);
        ADD_TMM_PRODUCT(format, 2, 5, 6);
        ADD_TMM_PRODUCT(format, 3, 5, 7);
    }
    STORE_TMM(0, sums);
    STORE_TMM(1, sums + AMX_SIDE);
    if (!is_tall) return;
    STORE_TMM(2, sums + AMX_SIDE * SQUARE);
    STORE_TMM(3, sums + AMX_SIDE * SQUARE + AMX_SIDE);
}

INLINE void multiply_squares(Format format, Matrix left, const float *panel, Matrix addend, Matrix out) {
    _Alignas(64) float sums[2][SQUARE * SQUARE];
    const float *ends = panel + left.columns * PANEL;
    for (Index top = 0; top < out.rows; top += SQUARE, left.data += SQUARE * left.stride) {
        Index rows = MIN(SQUARE, out.rows - top);
        for (Index start = 0; start < out.columns; start += SQUARE) {
            for (Index i = top; i < top + rows; i++)
                UNROLLED (j, 2) __builtin_prefetch(row_of(out, i) + start + j * LINE, 1);
            multiply_square(format, rows > AMX_SIDE, left, panel + start, sums[start / SQUARE]);
        }
        for (Index i = 0; i < rows; i++) {
            float *to = row_of(out, top + i), *added = addend.data ? row_of(addend, top + i) : NULL;
            UNROLLED (j, TILE_VECTORS) {
                Index at = j * LANES, remaining = out.columns - at;
                if (remaining <= 0) break;
                Vec x = load(sums[at / SQUARE] + i * SQUARE + at % SQUARE, LANES);
                Vec term = added ? load(added + at, remaining) : splat(0);
                if (is_quantized(format)) {
                    x = (Vec)((Bits)x + (Bits)load(ends + PANEL + at, LANES));
                    x = dequantized(x, ends + at, left.data[i * left.stride + left.columns], term);
                } else x += term;
                store(to + at, remaining, x);
            }
        }
    }
}

/* As multiply_panel, for a left side that lies in the workspace. */
static void multiply_panel_by_amx(Format format, Matrix left, const float *panel, Matrix addend, Matrix out) {
    if (is_quantized(format)) multiply_squares(BYTE_QUADS, left, panel, addend, out);
    else multiply_squares(BFLOAT_PAIRS, left, panel, addend, out);
}
#else
static void open_amx(void) {}
static void close_amx(void) {}
static void multiply_panel_by_amx(Format format, Matrix left, const float *panel, Matrix addend, Matrix out) {
}
#endif
