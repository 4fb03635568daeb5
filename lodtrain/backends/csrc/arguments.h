/* The boundary: Python objects become pointers only here, once dtype, shape, strides and values are checked.
 * After a failure every reader returns something empty, so an entry point reads all its arguments and then
 * looks at PyErr_Occurred once. The arguments keep their arrays alive for the call. */

/* Every function of the module. Each ENTRY links its own in, as the library is loaded. */
typedef struct Export {
    PyMethodDef methods[2]; /* the function, and the zeros that end a list of them */
    struct Export *next;
} Export;
static Export *exports;

/* Defines and exports the function `name`, whose body follows and sees `args`. */
#define ENTRY(name, arity)                                                                         \
    static PyObject *name##_body(PyObject *const *args);                                           \
    static PyObject *name##_entry(PyObject *module, PyObject *const *args, Py_ssize_t count) {     \
        if (count == arity) return name##_body(args);                                              \
        return PyErr_Format(PyExc_TypeError, #name " takes %d arguments", arity);                  \
    }                                                                                              \
    __attribute__((constructor)) static void name##_export(void) {                                 \
        static Export own = {{{#name, (PyCFunction)(void (*)(void))name##_entry, METH_FASTCALL}}}; \
        own.next = exports, exports = &own;                                                        \
    }                                                                                              \
    static PyObject *name##_body(PyObject *const *args)

enum { ANY = -1 };
enum { READ = 0, WRITE = 1, OPTIONAL = 2, TRANSPOSABLE = 4, VECTOR = 8, INT32 = 16, INT64 = 32 };

typedef struct {
    float *data; /* NULL if absent */
    Index rows, columns, stride;
    bool transposed;      /* then `stride` leads from column to column, and rows are adjacent */
    const int64_t *index; /* if set, row i is row index[i] of the data */
} Matrix;

INLINE float *row_of(Matrix m, Index i) { return m.data + (m.index ? m.index[i] : i) * m.stride; }

INLINE Matrix columns_of(Matrix m, Index start, Index count) {
    if (m.data) m.data += start;
    m.columns = count;
    return m;
}

static bool require(bool condition, const char *message) {
    if (!condition && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, message);
    return !PyErr_Occurred();
}

static bool has_dtype(const Py_buffer *view, int flags) {
    const char *format = view->format + (view->format[0] == '<' && PY_LITTLE_ENDIAN);
    if (view->itemsize != (flags & INT64 ? 8 : 4) || !format[0] || format[1]) return false;
    return strchr(flags & (INT32 | INT64) ? "ilq" : "f", format[0]);
}

/* A 2-D array with adjacent columns. With VECTOR, a 1-D array instead, as a matrix of one row. */
static Matrix matrix(PyObject *object, Index rows, Index columns, int flags) {
    Matrix m = {0};
    Py_buffer view;
    if (PyErr_Occurred() || (object == Py_None && flags & OPTIONAL)) return m;
    if (PyObject_GetBuffer(object, &view, flags & WRITE ? PyBUF_RECORDS : PyBUF_RECORDS_RO)) return m;
    if (!has_dtype(&view, flags)) {
        const char *wanted = flags & INT64 ? "int64" : flags & INT32 ? "int32" : "float32";
        PyErr_Format(PyExc_TypeError, "a kernel expected %s, and got the format '%s'", wanted, view.format);
    } else if (require(view.ndim == (flags & VECTOR ? 1 : 2), "a kernel got an array of the wrong rank")) {
        Index down = flags & VECTOR ? 0 : view.strides[0], across = view.strides[view.ndim - 1];
        m = (Matrix){view.buf, flags & VECTOR ? 1 : view.shape[0], view.shape[view.ndim - 1]};
        m.transposed = across != view.itemsize && m.columns > 1 && m.rows > 0;
        m.stride = (m.transposed ? across : down) / view.itemsize;
        require(!m.transposed || (flags & TRANSPOSABLE && (down == view.itemsize || m.rows == 1)),
                "a kernel got an array whose columns are not adjacent");
        require(((uintptr_t)view.buf | down | across) % view.itemsize == 0,
                "a kernel got a misaligned array");
        if (!PyErr_Occurred() &&
            ((rows != ANY && rows != m.rows) || (columns != ANY && columns != m.columns)))
            PyErr_Format(PyExc_ValueError, "a kernel expected the shape (%zd, %zd), and got (%zd, %zd)", rows,
                         columns, m.rows, m.columns);
    }
    PyBuffer_Release(&view);
    return PyErr_Occurred() ? (Matrix){0} : m;
}

static Matrix vector(PyObject *object, Index length, int flags) {
    return matrix(object, 1, length, flags | VECTOR);
}
static Matrix shaped_like(PyObject *object, Matrix other, int flags) {
    return matrix(object, other.rows, other.columns, flags);
}

/* 0 for what is no array. */
static int rank_of(PyObject *object) {
    Py_buffer view;
    if (PyErr_Occurred() || !PyObject_CheckBuffer(object) || PyObject_GetBuffer(object, &view, PyBUF_STRIDES))
        return 0;
    int rank = view.ndim;
    PyBuffer_Release(&view);
    return rank;
}

typedef struct {
    const int64_t *at;
    Index count;
} Ids;

/* int64 values from 0 to limit - 1; any values if limit is ANY. */
static Ids ids(PyObject *object, Index count, Index limit, int flags) {
    Matrix m = vector(object, count, flags | INT64);
    Ids found = {(const int64_t *)(void *)m.data, m.columns};
    for (Index i = 0; limit != ANY && i < found.count; i++)
        if (found.at[i] < 0 || found.at[i] >= limit) {
            PyErr_Format(PyExc_ValueError, "ids must lie between 0 and %zd", limit - 1);
            return (Ids){0};
        }
    return found;
}

typedef struct {
    const int64_t *offsets;
    Index count, total;
} Level;

/* A lodtrain.lod.Level. */
static Level level_of(PyObject *object) {
    PyObject *array = PyErr_Occurred() ? NULL : PyObject_GetAttrString(object, "offsets");
    Ids offsets = ids(array, ANY, ANY, READ);
    bool valid = array && Py_REFCNT(array) > 1 && offsets.count > 0 && offsets.at[0] == 0;
    for (Index i = 1; valid && i < offsets.count; i++) valid = offsets.at[i - 1] <= offsets.at[i];
    valid = require(valid, "offsets must start at 0 and never fall");
    Py_XDECREF(array);
    return valid ? (Level){offsets.at, offsets.count - 1, offsets.at[offsets.count - 1]} : (Level){0};
}

static double number(PyObject *object) { return PyErr_Occurred() ? 0 : PyFloat_AsDouble(object); }
static bool flag(PyObject *object) { return !PyErr_Occurred() && PyObject_IsTrue(object) > 0; }

static Index integer(PyObject *object, Index low, Index high) {
    Index value = PyErr_Occurred() ? low : PyLong_AsSsize_t(object);
    return require(low <= value && value <= high, "a kernel got a number out of range") ? value : low;
}

static Activation activation_of(PyObject *object) { return (Activation)integer(object, IDENTITY, RELU); }

/* The length of a tuple or list, and one of its items. */
static Index length_of(PyObject *items) {
    if (PyErr_Occurred() ||
        !require(PyTuple_Check(items) || PyList_Check(items), "a kernel expected a tuple or list"))
        return 0;
    return PyTuple_Check(items) ? PyTuple_Size(items) : PyList_Size(items);
}

static PyObject *item(PyObject *items, Index place) {
    if (!require(place < length_of(items), "a kernel got too few items")) return Py_None;
    return PyTuple_Check(items) ? PyTuple_GetItem(items, place) : PyList_GetItem(items, place);
}

/* How an entry point that works through a range of rows or sequences ends. */
static PyObject *finish_range(RangeTask *task, const void *job, Index count, Index floats) {
    if (PyErr_Occurred()) return NULL;
    parallel_range(task, job, count, floats);
    Py_RETURN_NONE;
}
