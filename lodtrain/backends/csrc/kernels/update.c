/* The optimiser's step: clipping, decay and the update in one pass. ../../reference/update.py names the
 * numbers.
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

static double sum_squares(Matrix values) {
    Index chunks = ceil_div(values.columns, CHUNK);
    double *sums = scratch(chunks * sizeof(double)), total = 0;
    parallel_range(square_chunks, &(Squares){values, sums}, chunks, values.columns);
    for (Index chunk = 0; sums && chunk < chunks; chunk++) total += sums[chunk];
    return total;
}

typedef enum { SGD, MOMENTUM, ADAM } UpdateRule;
static const Index SLOT_COUNTS[] = {[SGD] = 0, [MOMENTUM] = 1, [ADAM] = 2};

typedef struct {
    Matrix values, gradient, slots[2];
    const int32_t *places; /* for a table: each row's place in the gradient, from 1, or 0 if it has none */
    Index start;           /* in the flat buffers */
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
    for (Index row = begin; row < end; row++)
        if (it.places[row] || all_move)
            update_span(&it, row, 0, it.values.columns,
                        it.places[row] ? row_of(it.gradient, it.places[row] - 1) : NULL);
}

INLINE Matrix flat(Matrix m) { return (Matrix){m.data, 1, m.rows * m.columns}; }

/* A table's gradient, with the rows of each id added up. */
static void merge_gradient(Update *update, Ids reached, Matrix rows) {
    int32_t *places = scratch(update->values.rows * sizeof(int32_t));
    int64_t *index = scratch(reached.count * sizeof(int64_t));
    Matrix merged = {scratch(rows.rows * rows.columns * sizeof(float)), 0, rows.columns, rows.columns};
    if (!require(reached.count < INT32_MAX, "a gradient has too many rows")) return;
    memset(places, 0, update->values.rows * sizeof(int32_t));
    for (Index i = 0; i < reached.count; i++) {
        if (!places[reached.at[i]]) places[reached.at[i]] = (int32_t)++merged.rows;
        index[i] = places[reached.at[i]] - 1;
    }
    memset(merged.data, 0, merged.rows * merged.columns * sizeof(float));
    update->places = places, update->gradient = merged;
    merged.index = index;
    finish_sum((Transfer){rows, merged});
}

static void read_numbers(Update *update, Argument numbers) {
    enum { RULE, RATE, L2, SHRINK, BETA1, BETA2, EPSILON, CORRECTION1, CORRECTION2, FIELDS };
    double n[FIELDS];
    for (int i = RATE; i < FIELDS; i++) n[i] = number(item(numbers, i));
    update->rule = integer(item(numbers, RULE), SGD, ADAM);
    /* Adam's two corrections move into the rate and epsilon, which leaves one division an entry. */
    update->rate = update->rule == ADAM ? n[RATE] * sqrt(n[CORRECTION2]) / n[CORRECTION1] : n[RATE];
    update->epsilon = n[EPSILON] * sqrt(n[CORRECTION2]), update->l2 = n[L2], update->shrink = n[SHRINK];
    update->beta1 = n[BETA1], update->rest1 = 1 - n[BETA1], update->beta2 = n[BETA2],
    update->rest2 = 1 - n[BETA2];
}

/* A Segment: (start, stop, numbers, ids, rows). */
static Update update_of(Argument segment, Matrix values, Matrix gradient, Argument slots) {
    bool is_table = item(segment, 4)->kind != NOTHING;
    Index stop =
        integer(item(segment, 1), 0, is_table ? values.columns : MIN(values.columns, gradient.columns));
    Update update = {.start = integer(item(segment, 0), 0, stop)};
    read_numbers(&update, item(segment, 2));
    Matrix rows = matrix(item(segment, 4), ANY, ANY, OPTIONAL);
    Index size = stop - update.start, width = is_table ? rows.columns : size;
    require(!is_table || (width && size % width == 0), "a table's rows do not fill its segment");
    if (!require(length_of(slots) == SLOT_COUNTS[update.rule], "an update got another rule's slots"))
        return update;
    update.values = (Matrix){values.data + update.start, is_table ? size / width : 1, width, width};
    for (Index i = 0; i < SLOT_COUNTS[update.rule]; i++) {
        update.slots[i] = update.values;
        update.slots[i].data =
            columns_of(vector(item(slots, i), values.columns, WRITE), update.start, size).data;
    }
    if (is_table) merge_gradient(&update, ids(item(segment, 3), rows.rows, update.values.rows, READ), rows);
    else update.gradient = columns_of(gradient, update.start, size);
    return update;
}

static Index first_not_finite(const Update *updates, Index count) {
    for (const Update *update = updates; update < updates + count; update++) {
        Matrix entries = flat(update->gradient);
        for (Index at = 0; at < entries.columns; at++)
            if (!isfinite(entries.data[at])) return update->start + (update->places ? 0 : at);
    }
    return 0;
}

static bool all_finite(Argument losses) {
    bool is_double = losses->dtype == FLOAT64, finite = true;
    Matrix sums = vector(losses, ANY, is_double ? AS_FLOAT64 : READ);
    for (Index i = 0; i < sums.columns; i++)
        finite &= is_double ? isfinite(((double *)(void *)sums.data)[i]) : isfinite(sums.data[i]);
    return finite;
}

ENTRY(clip_and_update, 9) {
    Matrix values = vector(args[0], ANY, WRITE), gradient = vector(args[1], ANY, READ);
    double limit = args[4]->kind == NOTHING ? 0 : number(args[4]);
    bool has_finite_losses = all_finite(args[5]);
    Index step = integer(args[6], 1, PTRDIFF_MAX), count = length_of(args[3]);
    int64_t *fault = (int64_t *)ids(args[7], 2, ANY, WRITE).at;
    double *norm = (double *)(void *)vector(args[8], 1, WRITE | AS_FLOAT64).data;
    Update *updates = scratch(count * sizeof(Update));
    for (Index i = 0; i < count && !failed(); i++)
        updates[i] = update_of(item(args[3], i), values, gradient, args[2]);
    if (failed() || fault[0]) return;

    double squares = sum_squares(gradient);
    for (Index i = 0; i < count; i++)
        if (updates[i].places) squares += sum_squares(flat(updates[i].gradient));
    double length = *norm = sqrt(squares);
    if (!has_finite_losses || !isfinite(length)) {
        fault[0] = step, fault[1] = has_finite_losses ? first_not_finite(updates, count) : -1;
        return;
    }
    for (Update *update = updates; update < updates + count; update++) {
        Index floats = update->values.rows * update->values.columns;
        update->gradient_scale = limit && length > limit ? limit / length : 1;
        if (update->places) parallel_range(update_rows, update, update->values.rows, floats);
        else parallel_range(update_chunks, update, ceil_div(floats, CHUNK), floats);
    }
}
