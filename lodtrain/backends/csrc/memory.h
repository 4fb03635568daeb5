/* Memory for arrays, aligned to cache lines and reused. malloc would hand large blocks back to the system
 * after every step and fault them in again in the next. */
enum { MAX_SPARES = 128, SPARE_LIFETIME = 2048 /* in allocations */ };

/* Reuse and room to grow would hide overruns from AddressSanitizer. */
#ifdef __SANITIZE_ADDRESS__
#define POOLED false
#else
#define POOLED true
#endif

typedef struct {
    void *data;
    size_t size, released;
} Memory;

static Memory spares[MAX_SPARES];
static size_t spare_count, allocations;

static Memory remove_spare(size_t place) {
    Memory spare = spares[place];
    memmove(&spares[place], &spares[place + 1], (--spare_count - place) * sizeof spare);
    return spare;
}

/* On failure, data is NULL and MemoryError is set. */
static Memory acquire(size_t size) {
    allocations++;
    if (spare_count && allocations - spares[0].released > SPARE_LIFETIME) free(remove_spare(0).data);
    /* The latest to be released is the likeliest to be in the cache. */
    for (size_t i = spare_count; i--;)
        if (size <= spares[i].size && spares[i].size <= 2 * size + 64) return remove_spare(i);
    /* Batches vary in size: give up a spare that was a little too small, and leave room to grow. */
    for (size_t i = 0; i < spare_count; i++)
        if (spares[i].size < size && spares[i].size > size / 2) {
            free(remove_spare(i).data);
            break;
        }
    Memory fresh = {NULL, POOLED ? size + size / 8 + 64 : MAX(size, 1), 0};
    if (posix_memalign(&fresh.data, 64, fresh.size)) fresh.data = PyErr_NoMemory();
    return fresh;
}

static void release(Memory memory) {
    if (!memory.data) return;
    if (spare_count == MAX_SPARES) free(remove_spare(0).data);
    memory.released = allocations;
    if (POOLED) spares[spare_count++] = memory;
    else free(memory.data);
}

/* block(size): a buffer for np.ndarray, which returns its memory when the last view of it is gone. */
typedef struct {
    PyObject_HEAD Memory memory;
    Py_ssize_t size;
} Block;

static PyObject *block_type;

static PyObject *block_new(PyObject *argument) {
    Py_ssize_t size = PyLong_AsSsize_t(argument);
    if (size < 0) return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    Block *block = (Block *)PyType_GenericAlloc((PyTypeObject *)block_type, 0);
    if (!block) return NULL;
    block->memory = acquire(block->size = size);
    if (!block->memory.data) Py_CLEAR(block);
    return (PyObject *)block;
}

static int block_buffer(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, ((Block *)self)->memory.data, ((Block *)self)->size, 0, flags);
}

static void block_free(PyObject *self) {
    release(((Block *)self)->memory);
    PyObject_Free(self);
    Py_DECREF(block_type);
}

static PyType_Spec block_spec = {
    "lodtrain.backends.Block",
    sizeof(Block),
    0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    (PyType_Slot[]){{Py_bf_getbuffer, block_buffer}, {Py_tp_dealloc, block_free}, {0, NULL}},
};
