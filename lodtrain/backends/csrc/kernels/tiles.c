/* The innermost loops of a product. A tile of TILE_ROWS x PANEL sums stays in registers while it runs down a
 * panel; packing.c describes panels. */
enum {
    TILE_ROWS = 6,
    TILE_VECTORS = LANES == 16 ? 4 : 2, /* 24 of 32 registers, or 12 of 16 */
    PANEL = TILE_VECTORS * LANES,
    LINE = 16, /* floats in a cache line */
};

/* Where the next panel lies: for each word of depth, `lines` cache lines, and then `stride` floats on. Each
 * tile fetches one line a word while it multiplies, so that the next panel does not wait on memory.
 * After every `run` adjacent lines, the next lie `jump` floats from the first. */
typedef struct {
    const float *data;
    Index stride, lines, run, jump;
} Ahead;

typedef struct {
    float *left[TILE_ROWS], *addend[TILE_ROWS], *out[TILE_ROWS]; /* addend[0] is NULL if there is none */
    const float *next[TILE_ROWS];                                /* the next tile's rows of `out` */
    const float *panel, *ahead;
    Index words, width, ahead_stride;
} Tile;

INLINE void multiply_tile(Format format, int rows, int vectors, const Tile *tile) {
    const float *panel = tile->panel, *ahead = tile->ahead;
    Index words = tile->words, last = tile->width - (vectors - 1) * LANES;
    bool adds = tile->addend[0];
    Vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED (i, rows)
        UNROLLED (j, vectors)
            if (is_quantized(format)) sums[i][j] = load(panel + (words + 1) * PANEL + j * LANES, LANES);
            else if (adds) sums[i][j] = load(tile->addend[i] + j * LANES, j < vectors - 1 ? LANES : last);
            else sums[i][j] = splat(0);
/* The next tile's rows are fetched one at a time, since all at once they would stall this one. */
#pragma GCC unroll 1
    for (Index k = 0, part = 0; part < TILE_ROWS; part++) {
        UNROLLED (line, ceil_div(vectors * LANES, LINE))
            __builtin_prefetch(tile->next[part] + line * LINE, 1);
        for (Index end = part < TILE_ROWS - 1 ? k + words / 8 : words; k < end; k++) {
            __builtin_prefetch(ahead, 0, 2);
            Vec right[TILE_VECTORS];
            UNROLLED (j, vectors) right[j] = load(panel + j * LANES, LANES);
            UNROLLED (i, rows)
                UNROLLED (j, vectors) sums[i][j] = add_dots(format, sums[i][j], tile->left[i] + k, right[j]);
            panel += PANEL, ahead += tile->ahead_stride;
        }
    }
    UNROLLED (i, rows) {
        float *out = tile->out[i], scale = is_quantized(format) ? tile->left[i][words] : 1;
        UNROLLED (j, vectors) {
            Index left = j < vectors - 1 ? LANES : last;
            Vec result = sums[i][j];
            if (is_quantized(format))
                result = dequantized(result, panel + j * LANES, scale,
                                     adds ? load(tile->addend[i] + j * LANES, left) : splat(0));
            store(out + j * LANES, left, result);
        }
    }
}

/* A function for each size of tile: inlined into their caller, the largest would run out of registers. */
// clang-format off
#if LANES == 16
#define EACH_WIDTH(X, format, rows) X(format, rows, 1) X(format, rows, 2) X(format, rows, 3) X(format, rows, 4)
#else
#define EACH_WIDTH(X, format, rows) X(format, rows, 1) X(format, rows, 2)
#endif
#define EACH_SIZE(X, format)                                                   \
    EACH_WIDTH(X, format, 1) EACH_WIDTH(X, format, 2) EACH_WIDTH(X, format, 3) \
    EACH_WIDTH(X, format, 4) EACH_WIDTH(X, format, 5) EACH_WIDTH(X, format, 6)
#if defined(WITH_BFLOAT_PAIRS)
#define EACH_TILE(X) EACH_SIZE(X, FLOATS) EACH_SIZE(X, SHORT_PAIRS) EACH_SIZE(X, BYTE_QUADS) EACH_SIZE(X, BFLOAT_PAIRS)
#elif defined(DOT_BYTES)
#define EACH_TILE(X) EACH_SIZE(X, FLOATS) EACH_SIZE(X, SHORT_PAIRS) EACH_SIZE(X, BYTE_QUADS)
#else
#define EACH_TILE(X) EACH_SIZE(X, FLOATS) EACH_SIZE(X, SHORT_PAIRS)
#endif
#define DEFINE_TILE(format, rows, vectors) \
    static void tile_##format##_##rows##vectors(const Tile *tile) { multiply_tile(format, rows, vectors, tile); }
#define LIST_TILE(format, rows, vectors) [format][rows - 1][vectors - 1] = tile_##format##_##rows##vectors,
EACH_TILE(DEFINE_TILE)
static void (*const tiles[FORMAT_COUNT][TILE_ROWS][TILE_VECTORS])(const Tile *) = {EACH_TILE(LIST_TILE)};
// clang-format on

/* out = left @ panel + addend. The columns of `left` are words. */
static void multiply_panel(Format format, Matrix left, const float *panel, Matrix addend, Matrix out,
                           Ahead ahead) {
    format = format == ROUNDED_FLOATS ? FLOATS : format == AMX_BYTES ? BYTE_QUADS : format;
    Index vectors = ceil_div(out.columns, LANES), line = 0, begin = 0, end = out.rows;
    Tile tile;
    tile.panel = panel, tile.words = left.columns, tile.width = out.columns, tile.addend[0] = NULL;
    for (Index count = ceil_div(end - begin, TILE_ROWS); count; count--) {
        /* Tiles of one or two rows wait on memory, so the last few rows are shared out evenly. */
        int rows = count > 3 ? TILE_ROWS : (int)ceil_div(end - begin, count);
        for (int i = 0; i < rows; i++, begin++) {
            tile.left[i] = row_of(left, begin), tile.out[i] = row_of(out, begin);
            if (addend.data) tile.addend[i] = row_of(addend, begin);
        }
        for (int i = 0; i < TILE_ROWS; i++) tile.next[i] = row_of(out, MIN(begin + i, end - 1));
        if (ahead.lines-- > 0) {
            if (line == ahead.run) ahead.data += ahead.jump, line = 0;
            tile.ahead = ahead.data + line++ * LINE, tile.ahead_stride = ahead.stride;
        } else tile.ahead = panel, tile.ahead_stride = 0;
        tiles[format][rows - 1][vectors - 1](&tile);
    }
}
