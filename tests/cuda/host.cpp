// Runs kernels that were compiled with host.h. Each GPU thread is a fiber.
//
// The order is chosen to show a missing barrier: a thread runs until it must wait, as do a warp and a block,
// and they take their turns upwards in one launch and downwards in the next. Shared memory starts as NaN.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include <deque>
#include <vector>

#include "host.h"

Triple threadIdx, blockIdx, blockDim, gridDim;
char *shared_memory;

namespace host {
enum State { NEW, READY, AT_BARRIER, EXCHANGING, POLLING, DONE };
struct Fiber { jmp_buf home, place; State state; unsigned exchanges; };
struct Block { Triple index; size_t first; std::vector<char> shared; bool done; };

static std::deque<Fiber> fibers;
static Fiber *current;
static jmp_buf scheduler;
static void (*kernel)(const void *);
static const void *arguments;
static const char *failure;
static long progress;
static bool downwards;
static double brought[2][32];  // used in turn, since a thread may bring its next value before others have read
enum { STACK = 32 * 1024 + 320, GUARD = 256 };

static void pause(State state) {
    current->state = state;
    if (!_setjmp(current->place)) _longjmp(scheduler, 1);
}

static void live() {
    if (_setjmp(current->home)) kernel(arguments);
    current->state = DONE;
    _longjmp(scheduler, 1);
}

// Only a fiber's first entry uses ucontext, whose every switch is a system call.
static void __attribute__((noinline)) add_fiber() {
    ucontext_t context;
    current = &fibers.emplace_back();
    getcontext(&context);
    context.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&context, live, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

static void __attribute__((noinline)) resume(Fiber &fiber) {
    current = &fiber;
    if (!_setjmp(scheduler)) _longjmp(fiber.state == NEW ? fiber.home : fiber.place, 1);
}

// Until each of its threads is at a barrier, has ended, or waits for another block.
static void advance_warp(const Block &block, unsigned warp, unsigned *counts) {
    for (unsigned exchanging = 32; exchanging && !failure;) {
        exchanging = 0;
        for (unsigned turn = 0; turn < 32 && !failure; turn++) {
            threadIdx.x = 32 * warp + (downwards ? 31 - turn : turn);
            Fiber &fiber = fibers[block.first + threadIdx.x];
            if (fiber.state != AT_BARRIER && fiber.state != DONE) resume(fiber);
            (fiber.state == EXCHANGING ? exchanging : counts[fiber.state])++;
        }
        if (exchanging % 32 && !failure) failure = "some threads skipped a shuffle";
    }
}

// Until the block ends, or waits for another.
static void advance(Block &block) {
    blockIdx = block.index, shared_memory = block.shared.data();
    for (;; progress++) {
        unsigned counts[DONE + 1] = {};
        for (unsigned turn = 0, warps = blockDim.x / 32; turn < warps; turn++)
            advance_warp(block, downwards ? warps - 1 - turn : turn, counts);
        if (failure || counts[POLLING]) return;
        if ((block.done = counts[DONE] == blockDim.x)) break;
        if (counts[DONE]) failure = "some threads skipped a barrier";
        for (unsigned thread = 0; thread < blockDim.x; thread++) fibers[block.first + thread].state = READY;
    }
    progress++;
    for (size_t at = block.shared.size() - GUARD; at < block.shared.size(); at++)
        if (block.shared[at] != char(-1)) failure = "a write went past the shared memory";
}

static void run_together(unsigned first, unsigned count, size_t shared) {
    while (fibers.size() < count * blockDim.x) add_fiber();
    for (size_t at = 0; at < count * blockDim.x; at++) fibers[at].state = NEW, fibers[at].exchanges = 0;
    std::vector<Block> blocks;
    for (unsigned turn = first; turn < first + count; turn++) {
        const unsigned n = downwards ? gridDim.x * gridDim.y * gridDim.z - 1 - turn : turn;
        const Triple index = {n % gridDim.x, n / gridDim.x % gridDim.y, n / gridDim.x / gridDim.y};
        blocks.push_back({index, blocks.size() * blockDim.x, std::vector<char>(shared + GUARD, -1), false});
    }
    for (bool busy = true; busy && !failure;) {
        const long before = progress;
        busy = false;
        for (Block &block : blocks)
            if (!block.done) advance(block), busy |= !block.done;
        if (progress == before && !failure) failure = "blocks wait for one that never comes";
    }
}
}  // namespace host

// Returns what went wrong, or null.
extern "C" const char *launch(void (*kernel)(const void *), const void *arguments, unsigned x, unsigned y, unsigned z,
                              unsigned threads, unsigned shared, bool together) {
    host::kernel = kernel, host::arguments = arguments, host::failure = nullptr, host::downwards ^= true;
    gridDim = {x, y, z}, blockDim = {threads, 1, 1};
    const unsigned count = x * y * z, at_once = together ? count : 1;
    for (unsigned first = 0; first < count && !host::failure; first += at_once) host::run_together(first, at_once, shared);
    return host::failure;
}

void fail(const char *why) { host::failure = why, _longjmp(host::scheduler, 1); }
void __syncthreads() { host::pause(host::AT_BARRIER); }

const double *exchange(double own) {
    double *values = host::brought[host::current->exchanges++ % 2];
    values[threadIdx.x % 32] = own;
    host::pause(host::EXCHANGING);
    return values;
}

unsigned atomicAdd(unsigned *place, unsigned amount) {
    if (amount) host::progress++;
    else host::pause(host::POLLING);
    return (*place += amount) - amount;
}
