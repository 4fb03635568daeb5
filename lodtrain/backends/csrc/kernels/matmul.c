/* Matrix products. They are ours rather than BLAS's so that one pool owns the cores (BLAS workers spin
 * after a call), and so that a time loop can multiply scattered rows by a weight that is packed once.
 *
 * The right side is packed into panels of PANEL columns, each stored row after row and filled up with zeros.
 * A tile of TILE_ROWS x PANEL results stays in registers while it runs down a panel. */
enum {
    TILE_ROWS = 6,
    TILE_VECTORS = LANES == 16 ? 4 : 2, /* 24 of 32 registers, or 12 of 16 */
    PANEL = TILE_VECTORS * LANES,
    DEPTH_BLOCK = LANES == 16 ? 128 : 256, /* so much of a panel stays in the L1 cache */
    ROW_BLOCK = LANES == 16 ? 480 : 240,   /* so much of the left side stays in the L2 cache */
    PANEL_BLOCK = 256 / PANEL,             /* and with it so much of the result */
    CACHED_WEIGHTS = 3 << 16,              /* floats; more do not stay in a core's cache between uses */
    FLOPS_PER_THREAD = 1 << 19,
    MAX_PRODUCTS = 32,
};

typedef struct {
    const float *panels;
    Index rows, columns;
} Packed;

/* Where the next panel lies: `lines` adjacent cache lines, every `stride` floats. Each tile fetches one
 * column of those lines while it multiplies, so that the next panel does not wait on memory. */
typedef struct {
    const float *data;
    Index stride, lines;
} Ahead;

INLINE void multiply_tile(int rows, int vectors, float *const left[], const float *panel, Index depth,
                          float *const addend[], float *const out[], Index width, Ahead ahead) {
    Vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED (i, rows)
        UNROLLED (j, vectors)
            if (addend) sums[i][j] = load(addend[i] + j * LANES, j < vectors - 1 ? LANES : width - j * LANES);
            else sums[i][j] = splat(0);
    for (Index k = 0; k < depth; k++, panel += PANEL, ahead.data += ahead.stride) {
        __builtin_prefetch(ahead.data, 0, 2);
        Vec right[TILE_VECTORS];
        UNROLLED (j, vectors) right[j] = load(panel + j * LANES, LANES);
        UNROLLED (i, rows)
            UNROLLED (j, vectors) sums[i][j] += left[i][k] * right[j];
    }
    UNROLLED (i, rows)
        UNROLLED (j, vectors)
            store(out[i] + j * LANES, j < vectors - 1 ? LANES : width - j * LANES, sums[i][j]);
}

/* A function for each size of tile: inlined into their caller, the largest would run out of registers. */
#define TILE_PARAMETERS                                                                              \
    float *const left[], const float *panel, Index depth, float *const addend[], float *const out[], \
        Index width, Ahead ahead
#define TILE(r, v)                                                                             \
    static void tile_##r##v(TILE_PARAMETERS) {                                                 \
        multiply_tile(r, MIN(v, TILE_VECTORS), left, panel, depth, addend, out, width, ahead); \
    }
#define TILES(r) TILE(r, 1) TILE(r, 2) TILE(r, 3) TILE(r, 4)
#define TILE_NAMES(r) {tile_##r##1, tile_##r##2, tile_##r##3, tile_##r##4}
// clang-format off
TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6)
static void (*const tiles_by_size[TILE_ROWS][4])(TILE_PARAMETERS) = {
    TILE_NAMES(1), TILE_NAMES(2), TILE_NAMES(3), TILE_NAMES(4), TILE_NAMES(5), TILE_NAMES(6)};
// clang-format on

/* Rows begin to end of: out = left @ panel + addend. */
static void multiply_panel(Matrix left, const float *panel, Matrix addend, Matrix out, Index begin, Index end,
                           Ahead ahead) {
    Index vectors = ceil_div(out.columns, LANES);
    for (Index tiles = ceil_div(end - begin, TILE_ROWS); tiles; tiles--) {
        /* Tiles of one or two rows wait on memory, so the last few rows are shared out evenly. */
        int rows = tiles > 3 ? TILE_ROWS : (int)ceil_div(end - begin, tiles);
        float *lefts[TILE_ROWS], *addends[TILE_ROWS], *outs[TILE_ROWS];
        for (int i = 0; i < rows; i++, begin++) {
            lefts[i] = row_of(left, begin), outs[i] = row_of(out, begin);
            if (addend.data) addends[i] = row_of(addend, begin);
        }
        for (Index i = begin; i < MIN(begin + TILE_ROWS, end); i++)
            for (Index at = 0; at < out.columns; at += 16) __builtin_prefetch(row_of(out, i) + at, 1);
        if (ahead.lines-- <= 0) ahead = (Ahead){panel};
        tiles_by_size[rows - 1][vectors - 1](lefts, panel, left.columns, addend.data ? addends : NULL, outs,
                                             out.columns, ahead);
        ahead.data += 16;
    }
}

/* Copy a block of m to `to`, row after row. Each row is filled up with zeros to a whole vector. */
static void copy_block(Matrix m, Index top, Index rows, Index start, Index columns, float *to, Index stride) {
    if (!m.transposed) {
        for (Index i = 0; i < rows; i++)
            EACH_VECTOR (at, left, columns)
                store(to + i * stride + at, LANES, load(row_of(m, top + i) + start + at, left));
        return;
    }
    EACH_VECTOR (column, columns_left, columns)
        EACH_VECTOR (row, rows_left, rows) {
            const float *from = m.data + (start + column) * m.stride + top + row;
            Vec square[LANES];
            UNROLLED (i, LANES)
                if (i < columns_left) square[i] = load(from + i * m.stride, rows_left);
                else square[i] = splat(0);
            transpose_square(square);
            UNROLLED (i, LANES)
                if (i < rows_left) store(to + (row + i) * stride + column, LANES, square[i]);
        }
}

typedef struct {
    Matrix left, right, addend, out; /* right.data is NULL if it comes packed */
    Packed packed;
    Index lane, row_blocks, column_blocks;
    _Alignas(64) atomic_long claimed, done; /* blocks */
} Product;

static Ahead panel_ahead(const Product *p, Index k, Index start) {
    const Matrix right = p->right;
    if (start >= p->out.columns) return (Ahead){0};
    if (right.transposed)
        return (Ahead){right.data + start * right.stride + k, right.stride, DEPTH_BLOCK / 16};
    if (right.data) return (Ahead){right.data + k * right.stride + start, right.stride, ceil_div(PANEL, 16)};
    if (p->packed.rows * p->packed.columns <= CACHED_WEIGHTS) return (Ahead){0};
    return (Ahead){p->packed.panels + start * p->packed.rows + k * PANEL, PANEL, ceil_div(PANEL, 16)};
}

/* Rows begin to end, and panels first to last, of a product. */
static void multiply_block(const Product *p, Index begin, Index end, Index first, Index last,
                           float *scratch) {
    _Alignas(64) float fresh[DEPTH_BLOCK * PANEL];
    Index depth = p->left.columns;
    for (Index k = 0; k < MAX(depth, 1); k += DEPTH_BLOCK) {
        Index span = MIN(DEPTH_BLOCK, depth - k);
        Matrix left = columns_of(p->left, k, span);
        if (left.transposed) {
            copy_block(p->left, begin, end - begin, k, span, scratch, DEPTH_BLOCK);
            left = (Matrix){scratch - begin * DEPTH_BLOCK, end, span, DEPTH_BLOCK};
        }
        for (Index start = first * PANEL; start < last * PANEL; start += PANEL) {
            Index width = MIN(PANEL, p->out.columns - start);
            if (p->right.data) copy_block(p->right, k, span, start, width, fresh, PANEL);
            const float *panel = p->right.data ? fresh : p->packed.panels + start * depth + k * PANEL;
            Matrix out = columns_of(p->out, start, width);
            Ahead ahead = start + PANEL < last * PANEL ? panel_ahead(p, k, start + PANEL)
                          : k + span < depth           ? panel_ahead(p, k + span, first * PANEL)
                                                       : panel_ahead(p, 0, last * PANEL);
            multiply_panel(left, panel, k ? out : columns_of(p->addend, start, width), out, begin, end,
                           ahead);
        }
    }
}

/* Into blocks that suit the cache, and at least one for each thread. Two each, if they stay tall enough to
 * pay for packing the right side again. */
static void cut_into_blocks(Product *p, Index threads) {
    Index rows = p->out.rows, panels = ceil_div(p->out.columns, PANEL);
    Index across = MAX(1, ceil_div(panels, PANEL_BLOCK)), down = MAX(1, ceil_div(rows, ROW_BLOCK));
    if (across * down < 2 * threads && rows >= 2 * threads * ROW_BLOCK / 3) down = 2 * threads;
    else if (across * down < threads && rows >= p->out.columns) down = threads;
    p->row_blocks = down;
    p->column_blocks = MAX(across, MIN(ceil_div(threads, down), panels));
}

/* Threads claim blocks as they go, since cores are seldom equally fast. */
static void multiply_blocks(Product *p, float *scratch) {
    Index rows = p->out.rows, panels = ceil_div(p->out.columns, PANEL), across = p->column_blocks;
    for (Index block; (block = p->claimed++) < p->row_blocks * across; p->done++) {
        Index i = block / across, j = block % across;
        multiply_block(p, rows * i / p->row_blocks, rows * (i + 1) / p->row_blocks, panels * j / across,
                       panels * (j + 1) / across, scratch);
    }
}

static Index packed_size(Index rows, Index columns) { return rows * ceil_div(columns, PANEL) * PANEL; }

/* A native.Panels: ((rows, columns), floats). */
static Packed packed(Argument value, Index rows, Index columns) {
    Argument shape = item(value, 0);
    Packed p = {NULL, integer(item(shape, 0), 0, INT32_MAX), integer(item(shape, 1), 0, INT32_MAX)};
    require(p.rows == rows && p.columns == columns, "a kernel got a packed matrix of the wrong shape");
    Matrix floats = vector(item(value, 1), ANY, READ);
    require(floats.columns >= packed_size(p.rows, p.columns), "a packed matrix is too short");
    p.panels = floats.data;
    return p;
}

static Product product_of(Argument left, Argument right, Argument addend, Argument out) {
    Product p = {.left = matrix(left, ANY, ANY, TRANSPOSABLE | ROWS)};
    p.out = matrix(out, p.left.rows, ANY, WRITE | ROWS);
    if (right->kind == TUPLE) p.packed = packed(right, p.left.columns, p.out.columns);
    else p.right = matrix(right, p.left.columns, p.out.columns, TRANSPOSABLE);
    p.addend = rank_of(addend) == 1 ? vector(addend, p.out.columns, READ)
                                    : shaped_like(addend, p.out, OPTIONAL | ROWS);
    return p;
}

typedef struct {
    Product *products;
    Index count, lanes;
    float *scratch; /* a block for each thread, for a transposed left side */
} Products;

/* A thread begins with the lane of its direction in a time loop, and then helps with the others. */
static void multiply_lanes(const void *job, int share, int shares) {
    const Products *it = job;
    for (Index turn = 0; turn < it->lanes; turn++)
        for (Product *p = it->products; p < it->products + it->count; p++) {
            if (p->lane != (share * it->lanes / shares + turn) % it->lanes) continue;
            if (p > it->products && p[-1].lane == p->lane && p[-1].out.data == p->addend.data)
                for (unsigned spins = 1; p[-1].done < p[-1].row_blocks * p[-1].column_blocks; spins++)
                    spin(spins);
            multiply_blocks(p, it->scratch + share * ROW_BLOCK * DEPTH_BLOCK);
        }
}

static void run_products(Product *products, Index count, Index lanes) {
    if (failed()) return;
    Index flops = 0; /* few rows are bound by reading the right side, and cost as much as a full tile */
    for (const Product *p = products; p < products + count; p++)
        flops += 2 * MAX(p->out.rows, TILE_ROWS) * p->out.columns * p->left.columns;
    int threads = threads_for(flops / FLOPS_PER_THREAD);
    for (Product *p = products; p < products + count; p++) cut_into_blocks(p, ceil_div(threads, lanes));
    float *blocks = scratch(threads * sizeof(float[ROW_BLOCK * DEPTH_BLOCK]));
    if (blocks) parallel(multiply_lanes, &(Products){products, count, lanes, blocks}, threads);
}

ROWWISE_ENTRY(matmul, 4) {
    Product product = product_of(args[0], args[1], args[2], args[3]);
    if (!context->staging) return run_products(&product, 1, 1);
    require(product.packed.panels && !product.left.transposed,
            "a step multiplies its rows by a packed matrix");
    finish_rows(NULL, product, product.out.rows, 0);
}

ENTRY(matmul_lanes, 1) {
    Product products[MAX_PRODUCTS];
    Index count = 0, lanes = length_of(args[0]);
    for (Index lane = 0; lane < lanes; lane++)
        for (Index i = 0; i < length_of(item(args[0], lane)); i++) {
            if (!require(count < MAX_PRODUCTS, "too many products for one call")) return;
            Argument it = item(item(args[0], lane), i);
            products[count] = product_of(item(it, 0), item(it, 1), item(it, 2), item(it, 3));
            products[count++].lane = lane;
        }
    run_products(products, count, lanes);
}

static void pack_range(const void *job, Index first, Index last) {
    const Product *p = job;
    for (Index start = first * PANEL; start < last * PANEL; start += PANEL)
        copy_block(p->right, 0, p->right.rows, start, MIN(PANEL, p->right.columns - start),
                   p->out.data + start * p->right.rows, PANEL);
}

/* pack_panels(matrix, floats) */
ENTRY(pack_panels, 2) {
    Product p = {.right = matrix(args[0], ANY, ANY, TRANSPOSABLE), .out = vector(args[1], ANY, WRITE)};
    require(p.out.columns >= packed_size(p.right.rows, p.right.columns), "too little room to pack a matrix");
    parallel_range(pack_range, &p, ceil_div(p.right.columns, PANEL), p.out.columns);
}
