/* A projection onto many classes with its cross-entropy, in blocks of scores that stay in a core's cache.
 *
 * The rows go ROW_BLOCK at a time, and threads claim the blocks of classes. On the way back they claim whole
 * groups of blocks, each with a sum of its own for d_x, so that the order of that sum is fixed. */
enum { MOST_CLASS_GROUPS = 16, CLASS_BLOCK = PANEL_BLOCK * PANEL };

typedef struct {
    Product projection; /* its `out` is the kept scores, block after block, or has no data */
    Matrix labels, log_sums;
    float smoothing;
    Index groups, blocks;
    Index top, rows; /* the current ones */
    atomic_long claimed;
    float *workspaces, *spares, *partial;
    /* Only on the way back: */
    bool is_tied;
    Matrix gradient, x_transposed, d_x, d_weight, d_bias;
} WideSoftmax;

INLINE Matrix transposed(Matrix m) { return (Matrix){m.data, m.columns, m.rows, m.stride, !m.transposed}; }

static Index first_class(const WideSoftmax *it, Index block) {
    Index classes = it->projection.out.columns;
    return MIN(ceil_div(classes, PANEL) * block / it->blocks * PANEL, classes);
}

static Matrix spare_block(const WideSoftmax *it, int share, Index width) {
    return (Matrix){it->spares + share * it->rows * CLASS_BLOCK, it->rows, width, width};
}

static void multiply_whole(const WideSoftmax *it, int share, const Product *p) {
    multiply_block(p, 0, p->out.rows, 0, ceil_div(p->out.columns, PANEL), it->workspaces + share * WORKSPACE);
}

/* Unless `are_kept`, they are computed. */
static Matrix block_scores(const WideSoftmax *it, int share, Index start, Index width, bool are_kept) {
    const Product *whole = &it->projection;
    Product p = {block_of(whole->left, it->top, it->rows, 0, whole->left.columns),
                 block_of(whole->right, 0, whole->left.columns, start, width),
                 columns_of(whole->addend, start, width), spare_block(it, share, width), whole->packed};
    if (whole->out.data) p.out.data = row_of(whole->out, it->top) + start * it->rows;
    if (p.packed.panels) p.packed.panels += start / PANEL * panel_size(p.packed);
    if (!are_kept) multiply_whole(it, share, &p);
    return p.out;
}

/* For each row, `partial` gets each block's log-sum-exp, and then each block's part of the true score. */
static void score_blocks(const void *job, int share, int shares) {
    WideSoftmax *it = (WideSoftmax *)job;
    for (Index block; (block = it->claimed++) < it->blocks;) {
        Index start = first_class(it, block), width = first_class(it, block + 1) - start;
        Matrix scores = block_scores(it, share, start, width, false);
        for (Index i = 0; i < it->rows; i++) {
            float *own = row_of(scores, i), *partial = it->partial + 2 * i * it->blocks + block;
            int64_t label = *id_of(it->labels, it->top + i);
            float picked =
                start <= label && label < start + width ? (1 - it->smoothing) * own[label - start] : 0;
            if (it->smoothing) picked += it->smoothing * sum_of(own, width) / it->projection.out.columns;
            partial[0] = log_sum_exp_of(own, width), partial[it->blocks] = picked;
        }
    }
}

static void block_backward(const WideSoftmax *it, int share, Index block, Matrix d_x, bool adds) {
    const Product *whole = &it->projection;
    Index start = first_class(it, block), width = first_class(it, block + 1) - start,
          classes = whole->out.columns;
    Matrix scores = block_scores(it, share, start, width, whole->out.data), d = spare_block(it, share, width);
    float *d_bias = it->d_bias.data + start;
    if (!it->top) memset(d_bias, 0, width * sizeof(float));
    for (Index i = 0, row = it->top; i < it->rows; i++, row++) {
        int64_t label = *id_of(it->labels, row);
        float scale = *row_of(it->gradient, row) * (0 <= label && label < classes), *out = row_of(d, i);
        fill_softmax_gradient(row_of(scores, i), width, *row_of(it->log_sums, row), scale,
                              it->smoothing / classes, out);
        if (start <= label && label < start + width) out[label - start] -= (1 - it->smoothing) * scale;
        EACH_VECTOR (at, left, width) add_to(d_bias + at, left, load(out + at, left));
    }
    Index depth = whole->left.columns;
    Matrix none = {0}, weight = block_of(whole->right, 0, depth, start, width);
    multiply_whole(it, share, &(Product){d, transposed(weight), adds ? d_x : none, d_x, whole->packed});
    Product p = {it->x_transposed, d, .out = columns_of(it->d_weight, start, width), whole->packed};
    if (it->is_tied) {
        p.left = transposed(d), p.right = block_of(whole->left, it->top, it->rows, 0, depth);
        p.out = block_of(it->d_weight, start, width, 0, depth);
    }
    p.addend = it->top ? p.out : none;
    multiply_whole(it, share, &p);
}

static Matrix group_d_x(const WideSoftmax *it, Index group) {
    return (Matrix){it->partial + group * it->rows * it->d_x.columns, it->rows, it->d_x.columns,
                    it->d_x.columns};
}

static void groups_backward(const void *job, int share, int shares) {
    WideSoftmax *it = (WideSoftmax *)job;
    for (Index group, size = it->blocks / it->groups; (group = it->claimed++) < it->groups;)
        for (Index i = 0; i < size; i++) block_backward(it, share, group * size + i, group_d_x(it, group), i);
}

static void add_groups(const void *job, Index begin, Index end) {
    const WideSoftmax *it = job;
    for (Index i = begin; i < end; i++)
        EACH_VECTOR (at, left, it->d_x.columns) {
            Vec sum = {0};
            for (Index group = 0; group < it->groups; group++)
                sum += load(row_of(group_d_x(it, group), i) + at, left);
            store(row_of(it->d_x, it->top + i) + at, left, sum);
        }
}

/* The arguments that both ways begin with. Returns the number of threads. */
static int open_wide_softmax(WideSoftmax *it, const Argument *args, int access) {
    Product *p = &it->projection;
    p->left = matrix(args[0], ANY, ANY, READ);
    Index rows = p->left.rows, classes = right_side(p, args[1], ANY);
    p->addend = vector(args[2], classes, OPTIONAL);
    it->labels = column(args[3], rows, AS_INT64), it->smoothing = (float)number(args[4]);
    p->out = matrix(args[5], rows, classes, OPTIONAL | access);
    require(p->out.rows < 2 || p->out.stride == classes, "the kept scores are not contiguous");
    p->out.columns = classes;
    it->log_sums = column(args[6], rows, access);
    if (!require(classes > 0, "a softmax needs at least one class")) return 0;
    it->groups = MIN(MOST_CLASS_GROUPS, ceil_div(classes, CLASS_BLOCK));
    it->blocks = ceil_div(classes, CLASS_BLOCK * it->groups) * it->groups;
    int threads = threads_for(
        MIN(it->blocks, 2.0 * MAX(rows, TILE_ROWS) * classes * p->left.columns / FLOPS_PER_THREAD));
    it->workspaces = workspaces_for(threads);
    it->spares = scratch(threads * MIN(rows, ROW_BLOCK) * sizeof(float[CLASS_BLOCK]));
    return threads;
}

static bool next_rows(WideSoftmax *it) {
    it->top += it->rows, it->claimed = 0;
    it->rows = MIN(ROW_BLOCK, it->projection.left.rows - it->top);
    return it->rows && !failed();
}

ENTRY(wide_cross_entropy, 8) {
    WideSoftmax it = {0};
    int threads = open_wide_softmax(&it, args, WRITE);
    Matrix losses = matrix(args[7], it.labels.rows, 1, WRITE);
    it.partial = scratch(MIN(losses.rows, ROW_BLOCK) * it.blocks * sizeof(float[2]));
    while (next_rows(&it)) {
        parallel(score_blocks, &it, threads);
        for (Index i = 0, row = it.top; i < it.rows; i++, row++) {
            const float *partial = it.partial + 2 * i * it.blocks;
            int64_t label = *id_of(it.labels, row);
            float log_sum = *row_of(it.log_sums, row) = log_sum_exp_of(partial, it.blocks);
            bool is_known = 0 <= label && label < it.projection.out.columns;
            *row_of(losses, row) = (log_sum - sum_of(partial + it.blocks, it.blocks)) * is_known;
        }
    }
}

ENTRY(wide_cross_entropy_backward, 12) {
    WideSoftmax it = {.is_tied = flag(args[7])};
    int threads = open_wide_softmax(&it, args, READ);
    const Matrix x = it.projection.left;
    Index classes = it.projection.out.columns, tallest = MIN(x.rows, ROW_BLOCK);
    require(!it.projection.packed.panels, "the way back needs the weight unpacked");
    it.gradient = matrix(args[8], x.rows, 1, READ), it.d_x = shaped_like(args[9], x, WRITE);
    it.d_weight = it.is_tied ? matrix(args[10], classes, x.columns, WRITE)
                             : matrix(args[10], x.columns, classes, WRITE);
    it.d_bias = vector(args[11], classes, WRITE);
    it.partial = scratch(it.groups * tallest * x.columns * sizeof(float));
    Index stride = (tallest / LANES + 1) * LANES;
    float *columns = scratch(x.columns * stride * sizeof(float));
    if (!x.rows && !failed()) {
        memset(it.d_bias.data, 0, classes * sizeof(float));
        for (Index i = 0; i < it.d_weight.rows; i++)
            memset(row_of(it.d_weight, i), 0, it.d_weight.columns * sizeof(float));
    }
    while (next_rows(&it)) {
        it.x_transposed = (Matrix){columns, x.columns, it.rows, stride};
        if (!it.is_tied)
            copy_block(FLOATS, true, transposed(block_of(x, it.top, it.rows, 0, x.columns)), columns, stride);
        parallel(groups_backward, &it, threads);
        parallel_range(add_groups, &it, it.rows, it.groups * it.rows * x.columns);
    }
}
