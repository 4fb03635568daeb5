/* What instructions are made of. An instruction is a tuple of a kernel's number and its arguments. */
typedef enum { NOTHING, NUMBER, ARRAY, TUPLE, REFERENCE } Kind;
typedef enum { FLOAT32, FLOAT64, INT32, INT64, OTHER_DTYPE } Dtype;

/* Inside a loop, which of an array's rows a step sees: those it has reached, or those of its sequences. */
typedef enum { EVERY_ROW, STEP_ROWS, STEP_SEQUENCES } Picks;

/* factor * a program's input + base, or just the base if `input` is negative. */
typedef struct {
    int64_t input, factor, base;
} Size;

/* A part of a program that each run resolves: a view of a storage, in entries, or else an input as it is. */
typedef struct {
    int64_t storage, input; /* one of them is negative */
    int64_t dtype, rank, picks;
    Size offset, shape[2], strides[2];
} Reference;

typedef struct Value {
    Kind kind;
    double number;
    float single; /* the number again, for a kernel to point at */
    struct Value **items;
    Index count;
    char *data;
    Dtype dtype;
    int rank;
    bool writable;
    Picks picks;
    Index shape[2], strides[2]; /* strides in bytes */
    Index bytes;                /* of a contiguous array, and else -1 */
    Reference reference;
    struct Value *resolved; /* for a reference to an input */
} Value;

typedef const Value *Argument;

INLINE Index size_of(Dtype dtype) { return dtype == FLOAT64 || dtype == INT64 ? 8 : 4; }
