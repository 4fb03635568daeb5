/* What a model or a run owns: its threads and its scratch memory. It runs one call at a time. */
typedef enum { FINE, WRONG_TYPE, WRONG_VALUE, OUT_OF_MEMORY } Failure;

typedef struct {
    void *data;
    size_t size;
} Memory;

typedef struct {
    Pool pool;
    Format format; /* of its products */
    Memory *scratch;
    Index scratch_count, scratch_used;
    Failure failure; /* the call's first */
    char message[160];
    struct Staging *staging; /* set while entry points only check their arguments; see stages.c */
} Context;

/* The context of the call that this thread is making. Like errno, it spares each check an argument. */
static _Thread_local Context *context;

/* Room to grow would hide overruns from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define KEEPS_SCRATCH false
#else
#define KEEPS_SCRATCH true
#endif

static Context *open_context(Index threads, Format format) {
    Context *made = aligned_alloc(_Alignof(Context), sizeof(Context));
    if (made) *made = (Context){.format = format}, open_pool(&made->pool, threads);
    return made;
}

static void close_context(Context *closed) {
    close_pool(&closed->pool);
    for (Index i = 0; i < closed->scratch_count; i++) free(closed->scratch[i].data);
    free(closed->scratch);
    free(closed);
}

static void enter_context(Context *entered) {
    context = entered;
    entered->failure = FINE, entered->scratch_used = 0;
}

static bool failed(void) { return context->failure != FINE; }

__attribute__((format(printf, 2, 3))) static void fail(Failure failure, const char *format, ...) {
    if (failed()) return;
    va_list details;
    va_start(details, format);
    vsnprintf(context->message, sizeof context->message, format, details);
    va_end(details);
    context->failure = failure;
}

static bool require(bool condition, const char *message) {
    if (!condition) fail(WRONG_VALUE, "%s", message);
    return !failed();
}

/* Memory on a cache line, until the instruction ends. NULL after a failure. It is kept for the next call,
 * since malloc would hand large blocks back to the system and fault them in again. */
static void *scratch(size_t size) {
    if (failed()) return NULL;
    if (context->scratch_used == context->scratch_count) {
        Memory *longer = realloc(context->scratch, (context->scratch_count + 1) * sizeof(Memory));
        if (!longer) return fail(OUT_OF_MEMORY, "out of memory"), NULL;
        context->scratch = longer, longer[context->scratch_count++] = (Memory){0};
    }
    Memory *memory = &context->scratch[context->scratch_used++];
    if (!memory->data || memory->size < size || !KEEPS_SCRATCH) {
        free(memory->data);
        memory->size = KEEPS_SCRATCH ? size + size / 8 + 64 : MAX(size, 1);
        if (posix_memalign(&memory->data, 64, memory->size))
            *memory = (Memory){0}, fail(OUT_OF_MEMORY, "out of memory");
    }
    return memory->data;
}

static int threads_for(Index wanted) { return start_threads(&context->pool, wanted); }

/* Run task(job, share, shares) for each share. `shares` comes from threads_for. */
static void parallel(Task *task, const void *job, int shares) {
    run_shares(&context->pool, task, job, shares);
}

typedef void RangeTask(const void *job, Index begin, Index end);
typedef struct {
    RangeTask *task;
    const void *job;
    Index count;
} RangeJob;

static void run_range(const void *job, int share, int shares) {
    const RangeJob *range = job;
    range->task(range->job, range->count * share / shares, range->count * (share + 1) / shares);
}

/* Divide `count` items among as many threads as touching `floats` floats in all is worth.
 * After a failure it does nothing, so an entry point may end with it. */
static void parallel_range(RangeTask *task, const void *job, Index count, Index floats) {
    if (failed()) return;
    parallel(run_range, &(RangeJob){task, job, count}, threads_for(MIN(count, floats / FLOATS_PER_THREAD)));
}
