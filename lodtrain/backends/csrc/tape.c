/* A user's own step, as instructions that are carried out at every time step. ../tape.py describes them;
 * the twin is the Python loop in ../../ops/recurrent/loop.py. */
typedef enum { COPY, ADD, MULTIPLY, SCALE, ACTIVATE, PRODUCT, NORMALIZE, LSTM } Code;

typedef struct {
    Matrix value, gradient;
    bool per_sequence, add;
} Operand;
typedef struct {
    Code code;
    Operand out, a, b, c;
    Packed weight;
    float p, q;
} Instruction;
typedef struct {
    const Instruction *instructions;
    Index count;
    bool reverse;
} Tape;

INLINE Matrix in_step(const Walk *walk, const Operand *it, Matrix m) {
    return it->per_sequence ? by_sequence(walk, m) : by_row(walk, m);
}

INLINE float *place(const Operand *it, Matrix m, Index row, Index sequence) {
    return m.data ? row_of(m, it->per_sequence ? sequence : row) : NULL;
}

/* lstm_step's gates come as i, f, o, j. */
INLINE Gates load_unit_gates(const float *from, Index size, Index left) {
    Gates g = load_gates(from, size, left);
    return (Gates){g.i, g.o, g.j, g.f};
}

INLINE void store_unit_gates(float *to, Index size, Index left, Gates g) {
    store_gates(to, size, left, (Gates){g.i, g.f, g.o, g.j});
}

#define VALUE(name) place(&it->name, it->name.value, row, sequence)
#define GRADIENT(name) place(&it->name, it->name.gradient, row, sequence)

static void run_instruction(const Instruction *it, const Walk *walk) {
    Index size = it->out.value.columns;
    if (it->code == PRODUCT) {
        step_product(walk, in_step(walk, &it->a, it->a.value), it->weight, in_step(walk, &it->b, it->b.value),
                     in_step(walk, &it->out, it->out.value));
        return;
    }
    const float p = it->p, q = it->q;
    EACH_ROW (walk, row, sequence) {
        float *out = VALUE(out), *a = VALUE(a), *b = VALUE(b), *c = VALUE(c);
        switch (it->code) {
        case COPY:
            EACH_VECTOR (at, left, size) store(out + at, left, load(a + at, left));
            break;
        case ADD:
            EACH_VECTOR (at, left, size) store(out + at, left, load(a + at, left) + load(b + at, left));
            break;
        case MULTIPLY:
            EACH_VECTOR (at, left, size) store(out + at, left, load(a + at, left) * load(b + at, left));
            break;
        case SCALE:
            EACH_VECTOR (at, left, size) store(out + at, left, load(a + at, left) * p + q);
            break;
        case ACTIVATE:
            EACH_VECTOR (at, left, size)
                store(out + at, left, activation_at((Activation)p, load(a + at, left)));
            break;
        case NORMALIZE: *b = normalize_row(a, size, p, out); break;
        default:
            EACH_VECTOR (at, left, size) {
                Gates g = gates_at((LstmCell){SIGMOID, TANH, p}, load_unit_gates(a + at, size, left));
                store_unit_gates(a + at, size, left, g);
                store(c + at, left, load(b + at, left) * g.f + g.i * g.j);
            }
            EACH_VECTOR (at, left, size)
                store(out + at, left,
                      activation_at(TANH, load(c + at, left)) * load(a + 2 * size + at, left));
        }
    }
}

static void run_instruction_back(const Instruction *it, const Walk *walk) {
    Index size = it->out.value.columns;
    if (it->code == PRODUCT) {
        Matrix d_a = in_step(walk, &it->a, it->a.gradient);
        step_product(walk, in_step(walk, &it->out, it->out.gradient), it->weight,
                     it->a.add ? d_a : (Matrix){0}, d_a);
    }
    const float p = it->p;
    const bool add_a = it->a.add, add_b = it->b.add;
    EACH_ROW (walk, row, sequence) {
        float *out = VALUE(out), *a = VALUE(a), *b = VALUE(b), *d_out = GRADIENT(out), *d_a = GRADIENT(a),
              *d_b = GRADIENT(b);
        switch (it->code) {
        case COPY:
        case ADD:
        case PRODUCT:
            if (d_a && it->code != PRODUCT)
                EACH_VECTOR (at, left, size) put(d_a + at, left, add_a, load(d_out + at, left));
            if (d_b)
                EACH_VECTOR (at, left, size) put(d_b + at, left, add_b, load(d_out + at, left));
            break;
        case MULTIPLY:
            EACH_VECTOR (at, left, size)
                put(d_a + at, left, add_a, load(d_out + at, left) * load(b + at, left));
            EACH_VECTOR (at, left, size)
                put(d_b + at, left, add_b, load(d_out + at, left) * load(a + at, left));
            break;
        case SCALE:
            EACH_VECTOR (at, left, size) put(d_a + at, left, add_a, load(d_out + at, left) * p);
            break;
        case ACTIVATE:
            EACH_VECTOR (at, left, size)
                put(d_a + at, left, add_a,
                    load(d_out + at, left) * activation_slope((Activation)p, load(out + at, left)));
            break;
        case NORMALIZE: normalize_row_backward(out, *b, d_out, size, add_a, d_a); break;
        case LSTM:
            EACH_VECTOR (at, left, size) {
                Vec d_cell = load(GRADIENT(c) + at, left);
                Gates g = load_unit_gates(a + at, size, left);
                g = gates_backward((LstmCell){SIGMOID, TANH, p}, g, load(b + at, left),
                                   load(d_out + at, left), &d_cell);
                store_unit_gates(d_a + at, size, left, g);
                put(d_b + at, left, add_b, d_cell);
            }
        }
    }
}

static void tape_walk(const void *job, int direction, Walk *walk) {
    const Tape *tape = job;
    for (Index step = 0; step < walk->steps; step++) {
        go_to_step(walk, step, tape->reverse);
        for (Index i = 0; i < tape->count; i++) run_instruction(&tape->instructions[i], walk);
    }
}

static void tape_walk_back(const void *job, int direction, Walk *walk) {
    const Tape *tape = job;
    for (Index step = walk->steps; step--;) {
        go_to_step(walk, step, tape->reverse);
        for (Index i = 0; i < tape->count; i++) run_instruction_back(&tape->instructions[i], walk);
    }
}

/* `value` and `gradient` are the flags that each is read with. */
static Operand operand_of(PyObject *fields, Level level, Index columns, int value, int gradient) {
    Operand it = {.per_sequence = flag(item(fields, 1)), .add = flag(item(fields, 3))};
    it.value = matrix(item(fields, 0), it.per_sequence ? level.count : level.total, columns, value);
    it.gradient = shaped_like(item(fields, 2), it.value, gradient);
    return it;
}

static Instruction instruction_of(PyObject *fields, Level level, bool backward) {
    Code code = (Code)integer(item(fields, 0), COPY, LSTM);
    PyObject *operands = item(fields, 1), *numbers = item(fields, 3);
    Instruction it = {code, .p = (float)number(item(numbers, 0)), .q = (float)number(item(numbers, 1))};
    int read = backward ? READ : OPTIONAL, written = WRITE | read, summand = WRITE | OPTIONAL;
    it.out = operand_of(item(operands, 0), level, ANY, WRITE, read);
    Index size = it.out.value.columns, width = code == PRODUCT ? ANY : code == LSTM ? 4 * size : size;
    it.a = operand_of(item(operands, 1), level, width, code == LSTM ? WRITE : READ,
                      code == ADD ? summand : written);
    if (code == ADD || (code == PRODUCT && length_of(operands) > 2))
        it.b = operand_of(item(operands, 2), level, size, READ, summand);
    if (code == MULTIPLY || code == LSTM) it.b = operand_of(item(operands, 2), level, size, READ, written);
    if (code == NORMALIZE) it.b = operand_of(item(operands, 2), level, 1, WRITE, OPTIONAL);
    if (code == LSTM) it.c = operand_of(item(operands, 3), level, size, WRITE, read);
    if (code == ACTIVATE) require(IDENTITY <= it.p && it.p <= RELU, "no such activation");
    width = it.a.value.columns;
    if (code == PRODUCT)
        it.weight = packed(item(fields, 2), backward ? size : width, backward ? width : size);
    return it;
}

ENTRY(run_tape, 4) {
    Level level = level_of(args[0]);
    bool backward = flag(args[3]);
    Index count = length_of(args[1]), weights = 0;
    Memory memory = acquire(count * sizeof(Instruction));
    Instruction *instructions = memory.data;
    for (Index i = 0; i < count && !PyErr_Occurred(); i++) {
        instructions[i] = instruction_of(item(args[1], i), level, backward);
        weights += instructions[i].weight.rows * instructions[i].weight.columns;
    }
    PyObject *result = finish_walk(backward ? tape_walk_back : tape_walk,
                                   &(Tape){instructions, count, flag(args[2])}, 1, level, weights);
    release(memory);
    return result;
}
