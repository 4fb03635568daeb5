/* A pool of threads. Kernels follow each other within microseconds, so a worker spins for a while
 * before it sleeps. A spinning thread yields its core, in case another process wants it. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { MAX_THREADS = 64, SPINS_BEFORE_SLEEP = 1 << 15, FLOATS_PER_THREAD = 1 << 14 };

typedef void Task(const void *job, int share, int shares);
typedef enum { IDLE, POSTED, RUNNING, DISMISSED } WorkerState;

typedef struct {
    _Alignas(64) atomic_int state;
    struct Pool *pool;
    pthread_t thread;
} Worker;

typedef struct Pool {
    int threads, started; /* both count the calling thread */
    unsigned forks;       /* as counted when the workers were started */
    Task *task;
    const void *job;
    int shares;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int sleepers;
    Worker workers[MAX_THREADS];
} Pool;

/* A forked child has none of its parent's threads, and tells so by this count. */
static unsigned forks;
static void count_fork(void) { forks++; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

/* Yielding may cost the rest of a time slice, so a thread is patient where the wait should be short. */
enum { IDLE_SPINS = 256, PATIENT_SPINS = 4096 };

INLINE void spin(unsigned count, unsigned per_yield) {
    if (count % per_yield) relax();
    else sched_yield();
}

static void run_if_posted(Pool *pool, int share) {
    int expected = POSTED;
    if (!atomic_compare_exchange_strong(&pool->workers[share].state, &expected, RUNNING)) return;
    pool->task(pool->job, share, pool->shares);
    atomic_store(&pool->workers[share].state, IDLE);
}

static void *work(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    flush_denormals();
    for (;;) {
        for (unsigned spins = 1; spins < SPINS_BEFORE_SLEEP; spins++) {
            if (worker->state == DISMISSED) return NULL;
            if (worker->state == POSTED) run_if_posted(pool, (int)(worker - pool->workers)), spins = 0;
            else spin(spins, IDLE_SPINS);
        }
        pthread_mutex_lock(&pool->lock);
        pool->sleepers++;
        while (worker->state != POSTED && worker->state != DISMISSED)
            pthread_cond_wait(&pool->wake, &pool->lock);
        pool->sleepers--;
        pthread_mutex_unlock(&pool->lock);
    }
}

static void wake_workers(Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->lock);
}

static void open_pool(Pool *pool, Index threads) {
    *pool = (Pool){(int)MAX(1, MIN(threads, MAX_THREADS)), 1, forks, .lock = PTHREAD_MUTEX_INITIALIZER,
                   .wake = PTHREAD_COND_INITIALIZER};
}

static void close_pool(Pool *pool) {
    if (pool->forks != forks) return;
    for (int share = 1; share < pool->started; share++) pool->workers[share].state = DISMISSED;
    wake_workers(pool);
    for (int share = 1; share < pool->started; share++) pthread_join(pool->workers[share].thread, NULL);
}

/* How many of the `wanted` threads there are, starting those that are missing. */
static int start_threads(Pool *pool, Index wanted) {
    if (pool->forks != forks) open_pool(pool, pool->threads);
    int count = (int)MAX(1, MIN(wanted, pool->threads));
    while (pool->started < count) {
        Worker *worker = &pool->workers[pool->started];
        sigset_t all, before; /* signals are Python's business */
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        worker->pool = pool;
        if (pthread_create(&worker->thread, NULL, work, worker)) count = pool->started;
        else pool->started++;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    return count;
}

static void run_shares(Pool *pool, Task *task, const void *job, int shares) {
    unsigned mode = flush_denormals();
    pool->task = task, pool->job = job, pool->shares = shares;
    for (int share = 1; share < shares; share++) pool->workers[share].state = POSTED;
    if (shares > 1 && pool->sleepers) wake_workers(pool);
    task(job, 0, shares);
    for (int share = 1; share < shares; share++) {
        run_if_posted(pool, share); /* rather than wait for a worker that has not even begun */
        for (unsigned spins = 1; pool->workers[share].state != IDLE; spins++) spin(spins, PATIENT_SPINS);
    }
    restore_denormals(mode);
}
