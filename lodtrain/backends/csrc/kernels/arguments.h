/* The boundary: values become pointers only here, once dtype, shape, strides and ids are checked.
 * After a failure every reader returns something empty, so an entry point reads all its arguments and then
 * looks at failed() once. */
enum { ANY = -1 };
enum {
    READ = 0,
    WRITE = 1,
    OPTIONAL = 2,
    TRANSPOSABLE = 4,
    VECTOR = 8,
    ROWS = 16, /* the kernel reaches it only through row_of, so a loop may pick its rows */
    AS_INT32 = 32,
    AS_INT64 = 64,
    AS_FLOAT64 = 128,
};

typedef struct {
    float *data; /* NULL if absent */
    Index rows, columns, stride;
    bool transposed;      /* then `stride` leads from column to column, and rows are adjacent */
    const int64_t *index; /* if set, row i is row index[i] of the data */
} Matrix;

INLINE float *row_of(Matrix m, Index i) { return m.data + (m.index ? m.index[i] : i) * m.stride; }
INLINE int64_t *id_of(Matrix m, Index i) { return (int64_t *)(void *)row_of(m, i); }

INLINE Matrix columns_of(Matrix m, Index start, Index count) {
    if (m.data) m.data += start;
    m.columns = count;
    return m;
}

typedef struct {
    const int64_t *offsets;
    Index count, total;
} Level;

/* While it is set, an entry point leaves its work in `stage` rather than doing it. In a loop over `level`,
 * `rows` and `sequences` will list one thread's part of each step. */
typedef struct Staging {
    struct Stage *stage;
    Level level;
    const int64_t *rows, *sequences;
} Staging;

static Dtype dtype_for(int flags) {
    return flags & AS_INT64 ? INT64 : flags & AS_INT32 ? INT32 : flags & AS_FLOAT64 ? FLOAT64 : FLOAT32;
}

static bool is_array(Argument value, int rank, int flags) {
    static const char *const names[] = {"float32", "float64", "int32", "int64"};
    Dtype dtype = dtype_for(flags);
    if (value->kind != ARRAY || value->dtype != dtype)
        fail(WRONG_TYPE, "a kernel expected an array of %s", names[dtype]);
    require(value->rank == rank, "a kernel got an array of the wrong rank");
    require(value->writable || !(flags & WRITE), "a kernel got a read-only array to write to");
    return require(((uintptr_t)value->data | value->strides[0] | value->strides[1]) % size_of(dtype) == 0,
                   "a kernel got a misaligned array");
}

/* To a kernel in a loop, whatever the loop picks rows of has a row for each row of the batch. */
static Matrix checked_rows(Argument value, Matrix m, Index rows, Index columns, int flags) {
    if (value->picks != EVERY_ROW) {
        const Staging *loop = context->staging;
        if (!require(loop && loop->rows && flags & ROWS && !m.transposed, "a step's rows are out of place"))
            return (Matrix){0};
        bool by_row = value->picks == STEP_ROWS;
        require(m.rows == (by_row ? loop->level.total : loop->level.count),
                "a loop got too few or many rows");
        m.rows = loop->level.total, m.index = by_row ? loop->rows : loop->sequences;
    }
    if ((rows != ANY && rows != m.rows) || (columns != ANY && columns != m.columns))
        fail(WRONG_VALUE, "a kernel expected the shape (%td, %td), and got (%td, %td)", rows, columns, m.rows,
             m.columns);
    return failed() ? (Matrix){0} : m;
}

/* A 2-D array with adjacent columns. With VECTOR, a 1-D array instead, as a matrix of one row. */
static Matrix matrix(Argument value, Index rows, Index columns, int flags) {
    int last = flags & VECTOR ? 0 : 1;
    if ((value->kind == NOTHING && flags & OPTIONAL) || !is_array(value, last + 1, flags)) return (Matrix){0};
    Index entry = size_of(value->dtype), down = last ? value->strides[0] : 0, across = value->strides[last];
    Matrix m = {(float *)(void *)value->data, last ? value->shape[0] : 1, value->shape[last]};
    m.transposed = across != entry && m.columns > 1 && m.rows > 0;
    m.stride = (m.transposed ? across : down) / (Index)sizeof(float);
    require(!m.transposed || (flags & TRANSPOSABLE && (down == entry || m.rows == 1)),
            "a kernel got an array whose columns are not adjacent");
    return checked_rows(value, m, rows, columns, last ? flags : flags & ~ROWS);
}

static Matrix vector(Argument value, Index length, int flags) {
    return matrix(value, 1, length, flags | VECTOR);
}

static Matrix shaped_like(Argument value, Matrix other, int flags) {
    return matrix(value, other.rows, other.columns, flags);
}

/* A 1-D array with an entry for each row, as a matrix of one column. */
static Matrix column(Argument value, Index rows, int flags) {
    if (!is_array(value, 1, flags)) return (Matrix){0};
    Matrix m = {(float *)(void *)value->data, value->shape[0], 1, value->strides[0] / (Index)sizeof(float)};
    require(m.rows < 2 || m.stride * (Index)sizeof(float) == size_of(value->dtype),
            "a kernel got an array whose entries are not adjacent");
    return checked_rows(value, m, rows, 1, flags | ROWS);
}

/* 0 for what is no array. */
static int rank_of(Argument value) { return value->kind == ARRAY ? value->rank : 0; }

typedef struct {
    const int64_t *at;
    Index count;
} Ids;

/* int64 values from 0 to limit - 1; any values if limit is ANY. */
static Ids ids(Argument value, Index count, Index limit, int flags) {
    Matrix m = vector(value, count, flags | AS_INT64);
    Ids found = {id_of(m, 0), m.columns};
    for (Index i = 0; limit != ANY && i < found.count; i++)
        if (found.at[i] < 0 || found.at[i] >= limit)
            return fail(WRONG_VALUE, "ids must lie between 0 and %td", limit - 1), (Ids){0};
    return found;
}

/* A lodtrain.lod.Level comes as its offsets. */
static Level level_of(Argument value) {
    Ids offsets = ids(value, ANY, ANY, READ);
    bool valid = offsets.count > 0 && offsets.at[0] == 0;
    for (Index i = 1; valid && i < offsets.count; i++) valid = offsets.at[i - 1] <= offsets.at[i];
    if (!require(valid, "offsets must start at 0 and never fall")) return (Level){0};
    return (Level){offsets.at, offsets.count - 1, offsets.at[offsets.count - 1]};
}

static double number(Argument value) {
    if (value->kind != NUMBER) fail(WRONG_TYPE, "a kernel expected a number");
    return failed() ? 0 : value->number;
}

static bool flag(Argument value) { return number(value) != 0; }

static Index integer(Argument value, Index low, Index high) {
    double given = number(value);
    bool fits = low <= given && given <= high && fabs(given) < 0x1p53 && given == (Index)given;
    return require(fits, "a kernel got a number out of range") ? (Index)given : low;
}

static Activation activation_of(Argument value) { return (Activation)integer(value, IDENTITY, RELU); }

/* The length of a tuple, and one of its items. */
static Index length_of(Argument items) {
    return require(items->kind == TUPLE, "a kernel expected a tuple or list") ? items->count : 0;
}

static Argument item(Argument items, Index place) {
    static const Value nothing = {NOTHING};
    if (!require(place < length_of(items), "a kernel got too few items")) return &nothing;
    return items->items[place]->resolved ? items->items[place]->resolved : items->items[place];
}
