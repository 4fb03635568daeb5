/* The list of kernels, and how an entry point hands over its work. */
enum { MAX_KERNELS = 64, MAX_ARGUMENTS = 16, JOB_BYTES = 768 };

typedef struct {
    const char *name;
    int arity;
    bool rowwise; /* it ends with finish_rows, so it can be a stage of a loop or of a fused run */
    void (*entry)(const Argument *args);
} Kernel;

/* Each ENTRY adds its own, as the library is loaded. */
static Kernel kernels[MAX_KERNELS];
static int kernel_count;

#define KERNEL(name, arity, rowwise)                                             \
    static void name##_entry(const Argument *args);                              \
    __attribute__((constructor)) static void name##_list(void) {                 \
        kernels[kernel_count++] = (Kernel){#name, arity, rowwise, name##_entry}; \
    }                                                                            \
    static void name##_entry(const Argument *args)

/* Defines the kernel `name`, whose body follows and sees `args`. */
#define ENTRY(name, arity) KERNEL(name, arity, false)
#define ROWWISE_ENTRY(name, arity) KERNEL(name, arity, true)

static void run_instruction(Argument instruction) {
    const Kernel *kernel = &kernels[integer(item(instruction, 0), 0, kernel_count - 1)];
    if (length_of(instruction) != 1 + kernel->arity)
        fail(WRONG_TYPE, "%s takes %d arguments", kernel->name, kernel->arity);
    if (!require(kernel->rowwise || !context->staging, "only a rowwise kernel can be a stage")) return;
    Argument args[MAX_ARGUMENTS];
    for (int i = 0; i < kernel->arity; i++) args[i] = item(instruction, 1 + i);
    kernel->entry(args);
}

/* A kernel whose arguments are checked, ready to run on any range of its rows. A product has no `task`. */
typedef struct Stage {
    RangeTask *task;
    Index rows, floats;
    _Alignas(64) char job[JOB_BYTES];
} Stage;

static void finish_job(RangeTask *task, const void *job, size_t size, Index rows, Index floats) {
    if (!context->staging) return parallel_range(task, job, rows, floats);
    Stage *stage = context->staging->stage;
    stage->task = task, stage->rows = rows, stage->floats = floats;
    memcpy(stage->job, job, size);
}

/* How a rowwise entry point ends. It touches about `floats` floats in all. */
#define finish_rows(task, job, rows, floats)                                \
    do {                                                                    \
        _Static_assert(sizeof(job) <= JOB_BYTES, "a job must fit a Stage"); \
        finish_job(task, &(job), sizeof(job), rows, floats);                \
    } while (0)
