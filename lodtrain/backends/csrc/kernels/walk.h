/* Walking a batch of sequences step by step, on all cores. Rows stay in LoD order: a step lists its own.
 *
 * Each direction gets a team of threads, and each member takes every n-th sequence, longest first. Members
 * never wait for each other. Where a few rows meet weights that overflow a core's cache, one thread walks
 * instead, and shares out the columns of each product. It takes over the share of any thread that is late, so
 * no step waits for a core that another process holds. */
enum { MAX_DIRECTIONS = 2, ROWS_FOR_ANY_WEIGHTS = 24 /* so many hide the time that reading them takes */ };

typedef struct {
    int64_t length, sequence;
} Slot;

typedef struct {
    Level level;
    const Slot *slots; /* longest first */
    Index steps;
    int member, members;
    int column_shares;
    Index step, count; /* the current step, and how many of this member's sequences take part */
    int64_t *sequences, *rows;
    float *workspace;
} Walk;

/* Loop over this member's part of the current step. */
#define EACH_ROW(walk, row, sequence) \
    for (Index i_ = 0, row, sequence; \
         i_ < (walk)->count && (row = (walk)->rows[i_], sequence = (walk)->sequences[i_], true); i_++)

static void go_to_step(Walk *walk, Index step, bool reverse) {
    walk->step = step, walk->count = 0;
    for (Index i = walk->member; i < walk->level.count && walk->slots[i].length > step; i += walk->members) {
        Slot slot = walk->slots[i];
        walk->sequences[walk->count] = slot.sequence;
        walk->rows[walk->count++] =
            walk->level.offsets[slot.sequence] + (reverse ? slot.length - 1 - step : step);
    }
}

/* The current step's part of a matrix that has a row for each row, or for each sequence. */
INLINE Matrix by_row(const Walk *walk, Matrix m) { return m.index = walk->rows, m; }
INLINE Matrix by_sequence(const Walk *walk, Matrix m) { return m.index = walk->sequences, m; }

typedef struct {
    Product product;
    const Walk *walk;
} StepProduct;

static void multiply_columns(const void *job, int share, int shares) {
    const StepProduct *it = job;
    Index panels = ceil_div(it->product.packed.columns, PANEL);
    multiply_block(&it->product, 0, it->walk->count, panels * share / shares, panels * (share + 1) / shares,
                   it->walk->workspace + share * WORKSPACE);
}

/* out = left @ right + addend, for the current step. */
static void step_product(const Walk *walk, Matrix left, Packed right, Matrix addend, Matrix out) {
    StepProduct job = {{.left = left, .addend = addend, .out = out, .packed = right}, walk};
    /* So that it begins with the panels that are still in the cache. */
    job.product.backwards = walk->step % 2;
    if (walk->column_shares > 1) parallel(multiply_columns, &job, walk->column_shares);
    else multiply_columns(&job, 0, 1);
}

typedef void Walker(const void *job, int direction, Walk *walk);

typedef struct {
    int directions, shares;
    Walk walk;
    Walker *walker;
    const void *job;
} WalkJob;

static Walk walk_of(const WalkJob *job, int share) {
    Walk walk = job->walk;
    walk.member = share % walk.members;
    walk.sequences += 2 * share * (walk.level.count + 8); /* a cache line apart from the next thread's */
    walk.rows = walk.sequences + walk.level.count;
    walk.workspace += share * WORKSPACE;
    return walk;
}

static void walk_share(const void *job, int share, int shares) {
    const WalkJob *it = job;
    Walk walk = walk_of(it, share);
    for (int direction = share / walk.members; direction < it->directions; direction += shares / walk.members)
        it->walker(it->job, direction, &walk);
}

static int longest_first(const void *a, const void *b) {
    const Slot *x = a, *y = b;
    return x->length != y->length ? (x->length < y->length) - (x->length > y->length)
                                  : (x->sequence > y->sequence) - (x->sequence < y->sequence);
}

/* Who walks which sequences. `weights` counts the floats that a step multiplies by. */
static WalkJob plan_walk(int directions, Level level, Index weights) {
    if (failed()) return (WalkJob){0};
    int threads = threads_for(MIN(MAX_THREADS, 2.0 * directions * level.total * weights / FLOPS_PER_THREAD));
    Slot *slots = scratch(level.count * sizeof(Slot));
    int64_t *lists = scratch(2 * threads * (level.count + 8) * sizeof(int64_t));
    float *workspaces = workspaces_for(threads);
    if (failed()) return (WalkJob){0};
    for (Index i = 0; i < level.count; i++) slots[i] = (Slot){level.offsets[i + 1] - level.offsets[i], i};
    qsort(slots, level.count, sizeof(Slot), longest_first);
    Walk walk = {level, slots, level.count ? slots[0].length : 0, .sequences = lists,
                 .workspace = workspaces};

    int teams = MIN(directions, threads), members = threads / teams;
    Index overflow = words_for(context->format, weights) / CACHED_WEIGHTS;
    if (members > 1 && level.total < walk.steps * members * MIN(4 * overflow, ROWS_FOR_ANY_WEIGHTS))
        walk.column_shares = threads, teams = members = 1;
    walk.members = (int)MAX(1, MIN(members, level.count));
    return (WalkJob){directions, teams * walk.members, walk};
}

/* How an entry point with a time loop ends. */
static void run_walk(WalkJob plan, Walker *walker, const void *job) {
    plan.walker = walker, plan.job = job;
    if (!failed()) parallel(walk_share, &plan, plan.shares);
}

static int direction_count(Argument directions) {
    Index count = length_of(directions);
    return require(1 <= count && count <= MAX_DIRECTIONS, "a layer has one or two directions") ? (int)count
                                                                                               : 0;
}

/* Part of a sequence's recurrent dropout mask, or ones if there is none. */
INLINE Vec mask_at(Matrix mask, Index sequence, Index at, Index left) {
    if (!mask.data) return splat(1);
    return load(row_of(mask, sequence) + at, left);
}
