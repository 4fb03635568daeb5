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
    /* The current step: the sequences that take part in this member's products, and their rows. */
    Index step, count;
    int64_t *sequences, *rows;
} Walk;

/* Loop over this member's part of the current step. */
#define EACH_ROW(walk, row, sequence)                                                            \
    for (Index i_ = (walk)->barrier ? (walk)->member : 0, row, sequence;                         \
         i_ < (walk)->count && (row = (walk)->rows[i_], sequence = (walk)->sequences[i_], true); \
         i_ += (walk)->barrier ? (walk)->members : 1)

static void go_to_step(Walk *walk, Index step, bool reverse) {
    Index first = walk->barrier ? 0 : walk->member, stride = walk->barrier ? 1 : walk->members;
    walk->step = step, walk->count = 0;
    for (Index i = first; i < walk->level.count && walk->slots[i].length > step; i += stride) {
        Slot slot = walk->slots[i];
        walk->sequences[walk->count] = slot.sequence;
        walk->rows[walk->count++] =
            walk->level.offsets[slot.sequence] + (reverse ? slot.length - 1 - step : step);
    }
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
    /* Every other step takes the panels last to first, and so begins with those still in the cache. */
    for (Index i = 0; i < last - first; i++) {
        Index panel = walk->step % 2 ? last - 1 - i : first + i;
        multiply_block(&product, 0, walk->count, panel, panel + 1, NULL);
    }
    if (walk->barrier) meet(walk->barrier, walk->members);
}

typedef void Walker(const void *job, int direction, Walk *walk);

typedef struct {
    Walker *walker;
    const void *job;
    int directions;
    Walk walk;
    Barrier *barriers;
} WalkJob;

static void walk_share(const void *job, int share, int shares) {
    const WalkJob *it = job;
    Walk walk = it->walk;
    int teams = shares / walk.members;
    walk.member = share % walk.members;
    walk.sequences += 2 * share * (walk.level.count + 8); /* a cache line apart from the next thread's */
    walk.rows = walk.sequences + walk.level.count;
    for (int direction = share / walk.members; direction < it->directions; direction += teams) {
        walk.barrier = it->barriers ? &it->barriers[direction] : NULL;
        it->walker(it->job, direction, &walk);
    }
}

static int longest_first(const void *a, const void *b) {
    const Slot *x = a, *y = b;
    return x->length != y->length ? (x->length < y->length) - (x->length > y->length)
                                  : (x->sequence > y->sequence) - (x->sequence < y->sequence);
}

/* How an entry point with a time loop ends. `weights` counts the floats that a step multiplies by. */
static PyObject *finish_walk(Walker *walker, const void *job, int directions, Level level, Index weights) {
    if (PyErr_Occurred()) return NULL;
    int threads = threads_for(2 * directions * level.total * weights / FLOPS_PER_THREAD);
    int teams = MIN(directions, threads), members = threads / teams;
    bool share_columns = members > 1 && weights > CACHED_WEIGHTS;
    if (!share_columns) members = (int)MAX(1, MIN(members, level.count));

    Memory memory = acquire(level.count * sizeof(Slot) + 2 * threads * (level.count + 8) * sizeof(int64_t));
    if (!memory.data) return NULL;
    Slot *slots = memory.data;
    for (Index i = 0; i < level.count; i++) slots[i] = (Slot){level.offsets[i + 1] - level.offsets[i], i};
    qsort(slots, level.count, sizeof(Slot), longest_first);

    Barrier barriers[MAX_DIRECTIONS] = {0};
    Walk walk = {level, slots, level.count ? slots[0].length : 0, .members = members,
                 .sequences = (int64_t *)(slots + level.count)};
    parallel(walk_share, &(WalkJob){walker, job, directions, walk, share_columns ? barriers : NULL},
             teams * members);
    release(memory);
    Py_RETURN_NONE;
}

static int direction_count(PyObject *directions) {
    Index count = length_of(directions);
    return require(1 <= count && count <= MAX_DIRECTIONS, "a layer has one or two directions") ? (int)count
                                                                                               : 0;
}

/* Part of a sequence's recurrent dropout mask, or ones if there is none. */
INLINE Vec mask_at(Matrix mask, Index sequence, Index at, Index left) {
    if (!mask.data) return splat(1);
    return load(row_of(mask, sequence) + at, left);
}
