/* Matrix products. They are ours rather than BLAS's so that one pool owns the cores (BLAS workers spin
 * after a call), and so that a time loop can multiply scattered rows by a weight that is packed once.
 *
 * This file cuts a product into blocks that suit the caches, and shares them out among the threads. */
enum {
    DEPTH_BLOCK = 256,                  /* words that a tile runs down before its sums go to memory */
    L1_DEPTH = LANES == 16 ? 128 : 256, /* so much of a panel stays in the L1 cache */
    FEW_ROWS = 96,                      /* for these that matters more than the sums' traffic */
    ROW_BLOCK = LANES == 16 ? 480 : 240,
    WORKSPACE = ROW_BLOCK * (DEPTH_BLOCK + LANES), /* words; so much of the left side stays in the L2 cache */
    PANEL_BLOCK = 256 / PANEL,                     /* and with it so much of the result */
    CACHED_WEIGHTS = 3 << 16, /* words; more do not stay in a core's cache between uses */
    FLOPS_PER_THREAD = 1 << 19,
    FEWEST_AMX_ROWS = 5,
    MAX_PRODUCTS = 32,
};

typedef struct {
    Matrix left, right, addend, out; /* right.data is NULL if it comes packed */
    Packed packed;                   /* it has the format in either case */
    bool backwards;                  /* the panels are taken last to first */
    Index lane, row_blocks, column_blocks;
    _Alignas(64) atomic_long claimed, done; /* blocks */
} Product;

static Ahead panel_ahead(const Product *p, Index word, Index words, Index panel) {
    const Matrix right = p->right;
    Index group = group_of(p->packed.format), start = panel * PANEL, lines = ceil_div(PANEL, LINE);
    if (start < 0 || start >= p->out.columns) return (Ahead){0};
    if (right.transposed) {
        lines = ceil_div(group * words, LINE);
        return (Ahead){right.data + start * right.stride + word * group, right.stride, lines, lines};
    }
    if (right.data)
        return (Ahead){right.data + word * group * right.stride + start, group * right.stride, group * lines,
                       lines, right.stride};
    if (packed_size(p->packed) <= CACHED_WEIGHTS) return (Ahead){0};
    return (Ahead){p->packed.panels + panel * panel_size(p->packed) + word * PANEL, PANEL, lines, lines};
}

/* The words that are summed in one go. */
static Index depth_step(Format format, Index rows, Index words) {
    if (is_quantized(format) || !words) return MAX(words, 1); /* integer sums cannot be left in `out` */
    if (format == AMX_BFLOATS)
        return DEPTH_BLOCK; /* each step's sum starts from 0, so the cuts must not vary */
    return ceil_div(words, ceil_div(words, rows <= FEW_ROWS ? L1_DEPTH : DEPTH_BLOCK));
}

/* Rows begin to end, and panels first to last, over the words of depth from `top` to `bottom`. */
static void multiply_slab(const Product *p, Index begin, Index end, Index first, Index last, Index top,
                          Index bottom, float *workspace) {
    _Alignas(64) float fresh[DEPTH_BLOCK * PANEL];
    const Format format = p->packed.format;
    Index group = group_of(format), depth = p->left.columns, rows = end - begin, words = bottom - top;
    Matrix left = block_of(p->left, begin, rows, top * group, MIN(bottom * group, depth) - top * group);
    if (format != FLOATS || left.transposed) {
        Index stride = (words / LANES + 1) * LANES;
        if (is_quantized(format)) quantize_rows(format, left, workspace, stride);
        else copy_block(format, true, left, workspace, stride);
        left = (Matrix){workspace, rows, words, stride};
    }
    Index step = depth_step(format, rows, words);
    /* Integer sums are the same by any instruction, and a few rows are quicker in vectors. */
    bool by_amx = format == AMX_BFLOATS || (format == AMX_BYTES && rows >= FEWEST_AMX_ROWS);
    if (by_amx) open_amx();
    Index turn = p->backwards ? -1 : 1, opening = p->backwards ? last - 1 : first;
    for (Index panel = opening; first <= panel && panel < last; panel += turn) {
        Index start = panel * PANEL, width = MIN(PANEL, p->out.columns - start);
        Matrix out = block_of(p->out, begin, rows, start, width);
        bool is_last = panel + turn < first || panel + turn == last;
        for (Index k = top; k < MAX(bottom, 1); k += step) {
            Index span = MIN(step, bottom - k);
            const float *right = fresh;
            if (p->packed.panels) right = p->packed.panels + panel * panel_size(p->packed) + k * PANEL;
            else {
                Index deep = MIN(span * group, depth - k * group);
                copy_block(format, false, block_of(p->right, k * group, deep, start, width), fresh, PANEL);
            }
            Matrix part = columns_of(left, k - top, span),
                   addend = k ? out : block_of(p->addend, begin, rows, start, width);
            if (by_amx) {
                multiply_panel_by_amx(format, part, right, addend, out);
                continue;
            }
            Ahead ahead = k + span < bottom        ? panel_ahead(p, k + span, step, panel)
                          : !is_last               ? panel_ahead(p, top, step, panel + turn)
                          : bottom * group < depth ? panel_ahead(p, bottom, step, opening)
                                                   : panel_ahead(p, 0, step, panel + turn);
            multiply_panel(format, part, right, addend, out, ahead);
        }
    }
    if (by_amx) close_amx();
}

/* Rows begin to end, and panels first to last, in slabs whose left side fits the WORKSPACE. */
static void multiply_block(const Product *p, Index begin, Index end, Index first, Index last,
                           float *workspace) {
    if (begin == end || first == last) return;
    const Format format = p->packed.format;
    Index words = words_for(format, p->left.columns), unit = format == AMX_BFLOATS ? DEPTH_BLOCK : LANES;
    Index height = is_amx(format) ? AMX_SIDE : 1; /* rows are read so many at a time */
    Index room = WORKSPACE / (ceil_div(end - begin, height) * height) - LANES;
    Index deepest = MAX(DEPTH_BLOCK, room - room % unit);
    Index slabs = is_quantized(format) ? 1 : MAX(1, ceil_div(words, deepest));
    Index slab = MIN(words, ceil_div(ceil_div(words, slabs), unit) * unit);
    Index tallest = WORKSPACE / ((slab / LANES + 1) * LANES) / height * height;
    for (; begin < end; begin += tallest)
        for (Index top = 0; top < MAX(words, 1); top += MAX(slab, 1))
            multiply_slab(p, begin, MIN(begin + tallest, end), first, last, top, MIN(top + slab, words),
                          workspace);
}

static float *workspaces_for(int threads) { return scratch(threads * sizeof(float[WORKSPACE])); }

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
static void multiply_blocks(Product *p, float *workspace) {
    Index rows = p->out.rows, panels = ceil_div(p->out.columns, PANEL), across = p->column_blocks;
    for (Index block; (block = p->claimed++) < p->row_blocks * across; p->done++) {
        Index i = block / across, j = block % across;
        multiply_block(p, rows * i / p->row_blocks, rows * (i + 1) / p->row_blocks, panels * j / across,
                       panels * (j + 1) / across, workspace);
    }
}

/* Read a matrix, packed or not, and return its number of columns. */
static Index right_side(Product *p, Argument right, Index columns) {
    if (right->kind == TUPLE) return (p->packed = packed(right, p->left.columns, columns)).columns;
    p->packed.format = is_quantized(context->format) ? FLOATS : context->format;
    return (p->right = matrix(right, p->left.columns, columns, TRANSPOSABLE)).columns;
}

static Product product_of(Argument left, Argument right, Argument addend, Argument out) {
    Product p = {.left = matrix(left, ANY, ANY, TRANSPOSABLE | ROWS)};
    p.out = matrix(out, p.left.rows, ANY, WRITE | ROWS);
    right_side(&p, right, p.out.columns);
    require(!p.left.transposed || !is_quantized(p.packed.format),
            "a transposed matrix has no rows to quantize");
    p.addend = rank_of(addend) == 1 ? vector(addend, p.out.columns, READ)
                                    : shaped_like(addend, p.out, OPTIONAL | ROWS);
    return p;
}

typedef struct {
    Product *products;
    Index count, lanes;
    float *workspaces;
} Products;

/* A thread begins with the lane of its direction in a time loop, and then helps with the others. */
static void multiply_lanes(const void *job, int share, int shares) {
    const Products *it = job;
    for (Index turn = 0; turn < it->lanes; turn++)
        for (Product *p = it->products; p < it->products + it->count; p++) {
            if (p->lane != (share * it->lanes / shares + turn) % it->lanes) continue;
            if (p > it->products && p[-1].lane == p->lane && p[-1].out.data == p->addend.data)
                for (unsigned spins = 1; p[-1].done < p[-1].row_blocks * p[-1].column_blocks; spins++)
                    spin(spins, PATIENT_SPINS);
            multiply_blocks(p, it->workspaces + share * WORKSPACE);
        }
}

static void run_products(Product *products, Index count, Index lanes) {
    if (failed()) return;
    Index flops = 0; /* few rows are bound by reading the right side, and cost as much as a full tile */
    for (const Product *p = products; p < products + count; p++)
        flops += 2 * MAX(p->out.rows, TILE_ROWS) * p->out.columns * p->left.columns;
    int threads = threads_for(flops / FLOPS_PER_THREAD);
    for (Product *p = products; p < products + count; p++) cut_into_blocks(p, ceil_div(threads, lanes));
    float *workspaces = workspaces_for(threads);
    if (workspaces) parallel(multiply_lanes, &(Products){products, count, lanes, workspaces}, threads);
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
