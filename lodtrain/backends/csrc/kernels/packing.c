/* Turning a product's sides into words.
 *
 * The right side is packed into panels of PANEL columns, each stored word after word of depth and filled up
 * with zeros. A quantized panel ends with two more rows: each column's scale, and what its sums start from.
 * The left side becomes rows of words. A quantized row ends with its scale. */
enum { DEEPEST_QUANTIZED = 1 << 13 };   /* so that 16 rows fit a workspace. A deeper matrix stays in floats */
static const float LEAST_PEAK = 1e-30f; /* so that a scale has an inverse */

typedef struct {
    const float *panels;
    Index rows, columns;
    Format format;
} Packed;

static Packed packed_form(Index rows, Index columns) {
    bool too_deep = is_quantized(context->format) && rows > DEEPEST_QUANTIZED;
    return (Packed){NULL, rows, columns, too_deep ? FLOATS : context->format};
}

INLINE Index panel_size(Packed p) {
    return (words_for(p.format, p.rows) + 2 * is_quantized(p.format)) * PANEL;
}
INLINE Index packed_size(Packed p) { return panel_size(p) * ceil_div(p.columns, PANEL); }

/* A native.Panels: ((rows, columns), floats). */
static Packed packed(Argument value, Index rows, Index columns) {
    Argument shape = item(value, 0);
    Packed p = packed_form(integer(item(shape, 0), 0, INT32_MAX), integer(item(shape, 1), 0, INT32_MAX));
    require(p.rows == rows && (columns == ANY || p.columns == columns),
            "a kernel got a packed matrix of the wrong shape");
    Matrix floats = vector(item(value, 1), ANY, READ);
    require(floats.columns >= packed_size(p), "a packed matrix is too short");
    p.panels = floats.data;
    return p;
}

/* Part of a matrix as it lies in memory, with the depth either `along` its lines or across them. */
INLINE Vec words_at(Format format, bool along, Matrix lines, Index line, Index at) {
    Index group = group_of(format);
    if (along) return words_along(format, row_of(lines, line) + at * group, lines.columns - at * group);
    return words_across(format, lines.data + line * group * lines.stride + at, lines.columns - at,
                        lines.stride, lines.rows - line * group);
}

INLINE void copy_words(Format format, bool along, Matrix lines, float *to, Index stride) {
    Index count = along ? lines.rows : words_for(format, lines.rows);
    Index length = along ? words_for(format, lines.columns) : lines.columns;
    if (!lines.transposed) {
        for (Index line = 0; line < count; line++)
            for (Index at = 0; at < length; at += LANES)
                store(to + line * stride + at, LANES, words_at(format, along, lines, line, at));
        return;
    }
    EACH_VECTOR (line, lines_left, count)
        EACH_VECTOR (at, left, length) {
            Vec square[LANES];
            UNROLLED (i, LANES)
                square[i] = i < lines_left ? words_at(format, along, lines, line + i, at) : splat(0);
            transpose_square(square);
            UNROLLED (i, LANES)
                if (i < left) store(to + (at + i) * stride + line, LANES, square[i]);
        }
}

/* A block of the left or right side as rows of words, each filled up with zeros to a whole vector. */
static void copy_block(Format format, bool is_left, Matrix block, float *to, Index stride) {
    Matrix lines = block;
    if (block.transposed) lines.rows = block.columns, lines.columns = block.rows, lines.index = NULL;
    bool along = is_left != block.transposed;
    if (format == FLOATS) copy_words(FLOATS, true, lines, to, stride);
    else if (format == ROUNDED_FLOATS) copy_words(ROUNDED_FLOATS, true, lines, to, stride);
#ifdef WITH_BFLOAT_PAIRS
    else if (along) copy_words(BFLOAT_PAIRS, true, lines, to, stride);
    else copy_words(BFLOAT_PAIRS, false, lines, to, stride);
#endif
    (void)along;
    if (is_left || format != AMX_BFLOATS) return;
    Index filled = words_for(BFLOAT_PAIRS, block.rows);
    memset(to + filled * stride, 0, (words_for(format, block.rows) - filled) * stride * sizeof(float));
}

INLINE Matrix block_of(Matrix m, Index top, Index rows, Index start, Index columns) {
    if (m.index) m.index += top, top = 0;
    if (m.data) m.data += m.transposed ? start * m.stride + top : top * m.stride + start;
    m.rows = rows, m.columns = columns;
    return m;
}

/* The largest magnitude so far. As integers, infinity and NaN come after all numbers. */
INLINE Vec higher_peaks(Vec peaks, Vec x) {
    Mask magnitudes = (Mask)x & INT32_MAX;
    return choose(magnitudes > (Mask)peaks, (Vec)magnitudes, peaks);
}

INLINE Mask quantized(Vec x, Vec peaks) { return nearest_integers(x * (127 / peaks)); }
/* An entry that is not finite makes its scale NaN, and so all results that it enters. */
INLINE Vec scales_of(Vec peaks) { return peaks / 127 + (peaks - peaks); }

static void quantize_rows(Format format, Matrix rows, float *to, Index stride) {
    for (Index row = 0; row < rows.rows; row++, to += stride) {
        const float *from = row_of(rows, row);
        Vec peaks = splat(LEAST_PEAK);
        EACH_VECTOR (at, left, rows.columns) peaks = higher_peaks(peaks, load(from + at, left));
        UNROLLED (halving, __builtin_ctz(LANES))
            peaks = higher_peaks(INTERLEAVE(peaks, peaks, 0), INTERLEAVE(peaks, peaks, LANES / 2));
        EACH_VECTOR (at, left, rows.columns) {
            Mask entries = quantized(load(from + at, left), peaks);
            if (format == SHORT_PAIRS) ((Shorts *)to)[at / LANES] = __builtin_convertvector(entries, Shorts);
            else ((Bytes *)to)[at / LANES] = __builtin_convertvector(entries + BYTE_ZERO, Bytes);
        }
        to[words_for(format, rows.columns)] = scales_of(peaks)[0];
    }
}

static void quantize_panel(Format format, Matrix block, float *panel) {
    Index group = group_of(format), words = words_for(format, block.rows);
    memset(panel, 0, (words + 2) * PANEL * sizeof(float));
    EACH_VECTOR (at, left, block.columns) {
        _Alignas(64) float row[LANES];
        Vec peaks = splat(LEAST_PEAK);
        Bits totals = {0};
        for (int pass = 0; pass < 2; pass++)
            for (Index k = 0; k < block.rows; k++) {
                for (Index i = 0; i < LANES; i++)
                    row[i] = i < left ? *block_of(block, k, 1, at + i, 1).data : 0;
                if (!pass) {
                    peaks = higher_peaks(peaks, load(row, LANES));
                    continue;
                }
                Mask entries = quantized(load(row, LANES), peaks);
                float *word = panel + k / group * PANEL + at;
                totals += (Bits)entries;
                for (Index i = 0; i < LANES; i++)
                    if (group == 4) ((int8_t *)(word + i))[k % 4] = (int8_t)entries[i];
                    else memcpy((char *)(word + i) + k % 2 * 2, &(int16_t){(int16_t)entries[i]}, 2);
            }
        store(panel + words * PANEL + at, LANES, scales_of(peaks));
        if (group == 4) store(panel + (words + 1) * PANEL + at, LANES, (Vec)(-totals * BYTE_ZERO));
    }
}

typedef struct {
    Matrix matrix;
    Packed packed;
} Packing;

static void pack_range(const void *job, Index first, Index last) {
    const Matrix m = ((const Packing *)job)->matrix;
    const Packed p = ((const Packing *)job)->packed;
    for (Index panel = first; panel < last; panel++) {
        Matrix block = block_of(m, 0, m.rows, panel * PANEL, MIN(PANEL, m.columns - panel * PANEL));
        float *to = (float *)p.panels + panel * panel_size(p);
        if (is_quantized(p.format)) quantize_panel(p.format, block, to);
        else copy_block(p.format, false, block, to, PANEL);
    }
}

/* pack_panels(matrix, floats) */
ENTRY(pack_panels, 2) {
    Matrix m = matrix(args[0], ANY, ANY, TRANSPOSABLE), floats = vector(args[1], ANY, WRITE);
    Packing job = {m, packed_form(m.rows, m.columns)};
    job.packed.panels = floats.data;
    require(floats.columns >= packed_size(job.packed), "too little room to pack a matrix");
    parallel_range(pack_range, &job, ceil_div(m.columns, PANEL), m.rows * m.columns);
}
