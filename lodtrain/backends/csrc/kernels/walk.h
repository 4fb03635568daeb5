/* Walking a batch of sequences step by step, on all cores. Rows stay in LoD order: a step lists its own.
 *
 * Each direction gets a team of threads, and each member takes every n-th sequence, longest first. Members
 * never wait for each other, unless the weights overflow a core's cache. Then each member multiplies all the
 * step's rows by its own share of the columns, and the team meets before and after. */
enum { MAX_DIRECTIONS = 2 };

typedef struct {
    int64_t length, sequence;
} Slot;

typedef struct {
    Level level;
    const Slot *slots; /* longest first */
    Index steps;
    int member, members;
    Barrier *barrier; /* set if the team shares out columns */
    /* The current step: the sequences that take part in this member's products, and their rows.
     * The first `own` of them are this member's to work on between the products. */
    Index step, count, own;
    int64_t *sequences, *rows;
    float *workspace;
} Walk;

/* Loop over this member's part of the current step. */
#define EACH_ROW(walk, row, sequence) \
    for (Index i_ = 0, row, sequence; \
         i_ < (walk)->own && (row = (walk)->rows[i_], sequence = (walk)->sequences[i_], true); i_++)

static void list_rows(Walk *walk, int member, bool reverse) {
    for (Index i = member; i < walk->level.count && walk->slots[i].length > walk->step; i += walk->members) {
        Slot slot = walk->slots[i];
        walk->sequences[walk->count] = slot.sequence;
        walk->rows[walk->count++] =
            walk->level.offsets[slot.sequence] + (reverse ? slot.length - 1 - walk->step : walk->step);
    }
}

static void go_to_step(Walk *walk, Index step, bool reverse) {
    walk->step = step, walk->count = 0;
    list_rows(walk, walk->member, reverse);
    walk->own = walk->count;
    for (int other = 0; walk->barrier && other < walk->members; other++)
        if (other != walk->member) list_rows(walk, other, reverse);
}

/* The current step's part of a matrix that has a row for each row, or for each sequence. */
INLINE Matrix by_row(const Walk *walk, Matrix m) { return m.index = walk->rows, m; }
INLINE Matrix by_sequence(const Walk *walk, Matrix m) { return m.index = walk->sequences, m; }

/* out = left @ right + addend, for the current step. */
static void step_product(const Walk *walk, Matrix left, Packed right, Matrix addend, Matrix out) {
    Product product = {.left = left, .addend = addend, .out = out, .packed = right};
    Index first = 0, last = ceil_div(right.columns, PANEL);
    if (walk->barrier) {
        first = last * walk->member / walk->members, last = last * (walk->member + 1) / walk->members;
        meet(walk->barrier, walk->members);
    }
    product.backwards = walk->step % 2; /* so that it begins with the panels that are still in the cache */
    multiply_block(&product, 0, walk->count, first, last, walk->workspace);
    if (walk->barrier) meet(walk->barrier, walk->members);
}

typedef void Walker(const void *job, int direction, Walk *walk);

typedef struct {
    int directions, shares;
    bool share_columns;
    Walk walk;
    Walker *walker;
    const void *job;
    Barrier *barriers;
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
    for (int direction = share / walk.members; direction < it->directions;
         direction += shares / walk.members) {
        walk.barrier = it->share_columns ? &it->barriers[direction] : NULL;
        it->walker(it->job, direction, &walk);
    }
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
    int teams = MIN(directions, threads), members = threads / teams;
    bool share_columns = members > 1 && words_for(context->format, weights) > CACHED_WEIGHTS;
    if (!share_columns) members = (int)MAX(1, MIN(members, level.count));

    Slot *slots = scratch(level.count * sizeof(Slot));
    int64_t *lists = scratch(2 * threads * (level.count + 8) * sizeof(int64_t));
    float *workspaces = workspaces_for(threads);
    if (failed()) return (WalkJob){0};
    for (Index i = 0; i < level.count; i++) slots[i] = (Slot){level.offsets[i + 1] - level.offsets[i], i};
    qsort(slots, level.count, sizeof(Slot), longest_first);
    Walk walk = {level, slots, level.count ? slots[0].length : 0, .members = members, .sequences = lists};
    walk.workspace = workspaces;
    return (WalkJob){directions, teams * members, share_columns, walk};
}

/* How an entry point with a time loop ends. */
static void run_walk(WalkJob plan, Walker *walker, const void *job) {
    Barrier barriers[MAX_DIRECTIONS] = {0};
    plan.walker = walker, plan.job = job, plan.barriers = barriers;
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
