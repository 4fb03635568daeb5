/* Instructions that hold other instructions: a fused run, and a loop over time. Their arguments are checked
 * once, and then each stage is run on a few rows at a time. */
enum {
    FUSED_FLOATS = 1 << 13
}; /* that a block of rows touches in all stages, so that it stays in the cache */

static void stage_all(Argument instructions, Staging staging) {
    context->staging = &staging;
    for (Index i = 0; i < length_of(instructions) && !failed(); i++, staging.stage++)
        run_instruction(item(instructions, i));
    context->staging = NULL;
}

typedef struct {
    const Stage *stages;
    Index count, block;
} Fused;

static void fused_rows(const void *job, Index begin, Index end) {
    const Fused *fused = job;
    for (; begin < end; begin += fused->block)
        for (const Stage *stage = fused->stages; stage < fused->stages + fused->count; stage++)
            stage->task(stage->job, begin, MIN(begin + fused->block, end));
}

/* fused(instructions): rowwise kernels over the same rows. */
ENTRY(fused, 1) {
    Index count = length_of(args[0]), floats = 1;
    Stage *stages = scratch(count * sizeof(Stage));
    stage_all(args[0], (Staging){stages});
    for (Index i = 0; i < count && !failed(); i++) {
        require(stages[i].task && stages[i].rows == stages[0].rows, "fused kernels share their rows");
        floats += stages[i].floats;
    }
    if (failed() || !count) return;
    Index rows = stages[0].rows;
    parallel_range(fused_rows, &(Fused){stages, count, 1 + FUSED_FLOATS * rows / floats}, rows, floats);
}

typedef struct {
    const Stage *stages; /* `count` for each member, since each lists its own rows */
    Index count;
    bool reverse, backward;
} Loop;

static void loop_walk(const void *job, int direction, Walk *walk) {
    const Loop *loop = job;
    const Stage *stages = loop->stages + walk->member * loop->count;
    for (Index turn = 0; turn < walk->steps; turn++) {
        go_to_step(walk, loop->backward ? walk->steps - 1 - turn : turn, loop->reverse);
        for (const Stage *stage = stages; stage < stages + loop->count; stage++) {
            const Product *p = (const Product *)(const void *)stage->job;
            if (stage->task) stage->task(stage->job, 0, walk->count);
            else step_product(walk, p->left, p->packed, p->addend, p->out);
        }
    }
}

/* loop(level, reverse, backward, weights, instructions): the instructions at every time step, or from the
 * last step to the first. `weights` counts the floats that a step multiplies by. */
ENTRY(loop, 5) {
    Level level = level_of(args[0]);
    Index count = length_of(args[4]);
    WalkJob job = plan_walk(1, level, integer(args[3], 0, PTRDIFF_MAX));
    Stage *stages = scratch(job.shares * count * sizeof(Stage));
    for (int member = 0; member < job.shares && !failed(); member++) {
        Walk walk = walk_of(&job, member);
        stage_all(args[4], (Staging){stages + member * count, level, walk.rows, walk.sequences});
    }
    for (Index i = 0; i < count && !failed(); i++)
        require(stages[i].rows == level.total, "a step's kernel has a row for each row");
    run_walk(job, loop_walk, &(Loop){stages, count, flag(args[1]), flag(args[2])});
}
