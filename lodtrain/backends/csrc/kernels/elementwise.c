/* NumPy's functions of one or two operands, entry by entry. ../../reference/rowwise.py lists them. */
#define FUNCTIONS(X)                                              \
    X(COPY, x)                                                    \
    X(ADD, x + y)                                                 \
    X(SUBTRACT, x - y)                                            \
    X(MULTIPLY, x *y)                                             \
    X(DIVIDE, x / y)                                              \
    X(MAXIMUM, choose((x > y) | (x != x), x, y))                  \
    X(MINIMUM, choose((x < y) | (x != x), x, y))                  \
    X(GREATER, choose(x > y, splat(1), splat(0)))                 \
    X(NEGATIVE, -x)                                               \
    X(ABSOLUTE, magnitude(x))                                     \
    X(SIGN, choose(x > 0, splat(1), choose(x < 0, splat(-1), x))) \
    X(SQRT, square_root(x))                                       \
    X(EXP, any_exponential(x))                                    \
    X(LOG, any_logarithm(x))                                      \
    X(LOG1P, logarithm_of_1_plus(x))                              \
    X(TANH_OF, activation_at(TANH, x))                            \
    X(LOGADDEXP, logarithm_of_sum(x, y))

INLINE Vec magnitude(Vec x) { return (Vec)((Bits)x & 0x7FFFFFFF); }

/* `exponential` stays finite and above 0, which suits the activations. Halving keeps it within its range. */
INLINE Vec any_exponential(Vec x) {
    Vec root = exponential(x * 0.5f);
    return root * root;
}

INLINE Vec any_logarithm(Vec x) {
    Vec other = choose(x == 0, splat(-INFINITY), choose(x > 0, x, splat(NAN)));
    return choose((x > 0) & (x < INFINITY), logarithm(x), other);
}

/* Scaling by x / (sum - 1) undoes the rounding of the sum. */
INLINE Vec logarithm_of_1_plus(Vec x) {
    Vec sum = 1 + x;
    return choose((sum == 1) | (x == INFINITY), x, any_logarithm(sum) * (x / (sum - 1)));
}

/* log(exp(x) + exp(y)). For u from 0 to 1, log(1 + u) = 2 atanh(u / (2 + u)), a series that needs no
 * reduction. */
INLINE Vec logarithm_of_sum(Vec x, Vec y) {
    Vec u = any_exponential(choose(x == y, splat(0), -magnitude(x - y))), z = u / (2 + u), zz = z * z;
    Vec tail = 2 / 7.f + zz * (2 / 9.f + zz * (2 / 11.f + zz * (2 / 13.f)));
    return at_least(x, y) + z * (2 + zz * (2 / 3.f + zz * (2 / 5.f + zz * tail)));
}

/* Abramowitz and Stegun's formula 26.2.17, which is within 1e-7. */
INLINE Vec normal_share_below(Vec x) {
    Vec t = 1 / (1 + 0.2316419f * magnitude(x));
    Vec series =
        0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
    Vec tail = 0.39894228f * any_exponential(-0.5f * x * x) * t * series;
    return choose(x > 0, 1 - tail, tail);
}

typedef struct {
    Matrix x, y, out;
} Elementwise;

INLINE Vec operand_at(const float *row, bool is_single, Index at, Index left) {
    return is_single ? splat(*row) : load(row + at, left);
}

#define ROWS_OF(name, result)                                                                \
    static void name##_rows(const void *job, Index begin, Index end) {                       \
        const Elementwise it = *(const Elementwise *)job;                                    \
        for (Index row = begin; row < end; row++) {                                          \
            const float *xs = row_of(it.x, row), *ys = row_of(it.y, row);                    \
            float *out = row_of(it.out, row);                                                \
            EACH_VECTOR (at, left, it.out.columns) {                                         \
                Vec x = operand_at(xs, it.x.columns == 1, at, left);                         \
                Vec y __attribute__((unused)) = operand_at(ys, it.y.columns == 1, at, left); \
                store(out + at, left, result);                                               \
            }                                                                                \
        }                                                                                    \
    }
#define TASK_OF(name, result) name##_rows,

FUNCTIONS(ROWS_OF)
ROWS_OF(normal_cdf, normal_share_below(x))
static RangeTask *const function_tasks[] = {FUNCTIONS(TASK_OF)};

/* A number, a vector, or a matrix that may have one row or one column. */
static Matrix broadcast(Argument value, Matrix out) {
    if (value->kind == NUMBER) return (Matrix){(float *)&value->single, 1, 1};
    Matrix m = rank_of(value) == 1 ? vector(value, ANY, READ) : matrix(value, ANY, ANY, ROWS);
    require((m.rows == out.rows || m.rows == 1) && (m.columns == out.columns || m.columns == 1),
            "a kernel got operands of different shapes");
    if (m.rows == 1 && !m.index) m.stride = 0;
    return m;
}

ROWWISE_ENTRY(elementwise, 4) {
    RangeTask *task = function_tasks[integer(args[0], 0, sizeof function_tasks / sizeof *function_tasks - 1)];
    Matrix out = matrix(args[3], ANY, ANY, WRITE | ROWS), x = broadcast(args[1], out);
    Elementwise job = {x, args[2]->kind == NOTHING ? x : broadcast(args[2], out), out};
    finish_rows(task, job, out.rows, out.rows * out.columns);
}

ROWWISE_ENTRY(normal_cdf, 2) {
    Matrix x = matrix(args[0], ANY, ANY, ROWS);
    Elementwise job = {x, x, shaped_like(args[1], x, WRITE | ROWS)};
    finish_rows(normal_cdf_rows, job, x.rows, x.rows * x.columns);
}
