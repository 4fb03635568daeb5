/* The optimiser's step: clipping, decay and the update in one pass. ../reference/update.py names the numbers.
 */
enum { CHUNK = 1024 }; /* floats that go to one thread, and that are summed before a double takes over */

typedef struct {
    Matrix values;
    double *sums;
} Squares;

static double chunk_squares(const float *values, Index count) {
    Vec sums = {0};
    EACH_VECTOR (at, left, count) {
        Vec x = load(values + at, left);
        sums += x * x;
    }
    float sum = lane_sum(sums);
    if (isfinite(sum)) return sum;
    /* A float's square may overflow, but never a double, so the rare chunk is summed again the slow way. */
    double wide = 0;
    for (Index at = 0; at < count; at++) wide += (double)values[at] * values[at];
    return wide;
}

static void square_chunks(const void *job, Index begin, Index end) {
    const Squares it = *(const Squares *)job;
    for (Index chunk = begin; chunk < end; chunk++)
        it.sums[chunk] =
            chunk_squares(it.values.data + chunk * CHUNK, MIN(CHUNK, it.values.columns - chunk * CHUNK));
}

ENTRY(sum_squares, 1) {
    Matrix values = vector(args[0], ANY, READ);
    Index chunks = ceil_div(values.columns, CHUNK);
    Memory sums = PyErr_Occurred() ? (Memory){0} : acquire(chunks * sizeof(double));
    if (!sums.data) return NULL;
    parallel_range(square_chunks, &(Squares){values, sums.data}, chunks, values.columns);
    double total = 0;
    for (Index chunk = 0; chunk < chunks; chunk++) total += ((double *)sums.data)[chunk];
    release(sums);
    return PyFloat_FromDouble(total);
}

typedef enum { SGD, MOMENTUM, ADAM } UpdateRule;
static const Index SLOT_COUNTS[] = {[SGD] = 0, [MOMENTUM] = 1, [ADAM] = 2};

typedef struct {
    Matrix values, gradient, slots[2];
    Ids ids;
    UpdateRule rule;
    float rate, gradient_scale, l2, shrink, beta1, beta2, rest1, rest2, epsilon;
} Update;

/* `count` floats, from column `start` of a row. A NULL gradient is zero. */
INLINE void update_span(const Update *it, Index row, Index start, Index count, const float *gradient) {
    float *values = row_of(it->values, row) + start;
    float *first = it->slots[0].data ? row_of(it->slots[0], row) + start : NULL;
    float *second = it->slots[1].data ? row_of(it->slots[1], row) + start : NULL;
    EACH_VECTOR (at, left, count) {
        Vec value = load(values + at, left), direction = it->l2 * value;
        if (gradient) direction += load(gradient + at, left) * it->gradient_scale;
        if (it->rule == ADAM) {
            Vec mean = it->beta1 * load(first + at, left) + it->rest1 * direction;
            Vec square = it->beta2 * load(second + at, left) + it->rest2 * direction * direction;
            store(first + at, left, mean), store(second + at, left, square);
            direction = mean / (square_root(square) + it->epsilon);
        } else if (it->rule == MOMENTUM) {
            store(first + at, left, direction += it->beta1 * load(first + at, left));
        }
        store(values + at, left, value * it->shrink - it->rate * direction);
    }
}

static void update_chunks(const void *job, Index begin, Index end) {
    const Update it = *(const Update *)job;
    update_span(&it, 0, begin * CHUNK, MIN(end * CHUNK, it.values.columns) - begin * CHUNK,
                it.gradient.data + begin * CHUNK);
}

static void update_rows(const void *job, Index begin, Index end) {
    const Update it = *(const Update *)job;
    bool all_move = it.rule != SGD || it.l2 != 0 || it.shrink != 1;
    Index next = 0;
    for (Index row = begin; row < end; row++) {
        while (next < it.ids.count && it.ids.at[next] < row) next++;
        bool listed = next < it.ids.count && it.ids.at[next] == row;
        if (listed || all_move)
            update_span(&it, row, 0, it.values.columns, listed ? row_of(it.gradient, next) : NULL);
    }
}

ENTRY(update, 6) {
    enum { RULE, RATE, L2, SHRINK, BETA1, BETA2, EPSILON, CORRECTION1, CORRECTION2, FIELDS };
    int form = args[2] == Py_None ? VECTOR : 0;
    Update job = {.values = matrix(args[0], ANY, ANY, WRITE | form)};
    job.rule = integer(item(args[5], RULE), SGD, ADAM);
    job.gradient = matrix(args[1], ANY, job.values.columns, form);
    job.ids = ids(args[2], job.gradient.rows, job.values.rows, OPTIONAL);
    for (Index i = 1; i < job.ids.count; i++)
        require(job.ids.at[i - 1] < job.ids.at[i], "the ids of a gradient's rows must rise");
    require(length_of(args[3]) == SLOT_COUNTS[job.rule], "an update got another rule's slots");
    for (Index i = 0; i < SLOT_COUNTS[job.rule]; i++)
        job.slots[i] = shaped_like(item(args[3], i), job.values, WRITE | form);

    double n[FIELDS];
    for (int i = RATE; i < FIELDS; i++) n[i] = number(item(args[5], i));
    /* Adam's two corrections move into the rate and epsilon, which leaves one division an entry. */
    job.rate = job.rule == ADAM ? n[RATE] * sqrt(n[CORRECTION2]) / n[CORRECTION1] : n[RATE];
    job.epsilon = n[EPSILON] * sqrt(n[CORRECTION2]);
    job.gradient_scale = number(args[4]), job.l2 = n[L2], job.shrink = n[SHRINK];
    job.beta1 = n[BETA1], job.rest1 = 1 - n[BETA1], job.beta2 = n[BETA2], job.rest2 = 1 - n[BETA2];
    Index floats = job.values.rows * job.values.columns;
    return form ? finish_range(update_chunks, &job, ceil_div(floats, CHUNK), floats)
                : finish_range(update_rows, &job, job.values.rows, floats);
}
