/* The native kernels: one translation unit, compiled once for each vector width (see setup.py).
 *
 * Each kernel has the name and arguments of its NumPy twin in ../reference, and takes float32 only.
 * Its file holds the loop, then the entry point that checks every argument. The order of every sum is
 * fixed, so no result depends on the thread count, or on which other rows are in the batch.
 * Kernels keep the GIL, which is what guards the thread pool and the memory pool. */
#include <Python.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "vectors.h"
#include "threads.h"
#include "memory.h"
#include "arguments.h"

#include "matmul.c"
#include "lattice.h"
#include "walk.h"

#include "activate.c"
#include "combine.c"
#include "crf.c"
#include "ctc.c"
#include "dropout.c"
#include "gru.c"
#include "lstm.c"
#include "normalize.c"
#include "pooling.c"
#include "rows.c"
#include "softmax.c"
#include "tape.c"
#include "update.c"

ENTRY(cpu_supports, 1) {
    bool supported = false;
#ifdef __x86_64__
    if (PyUnicode_Check(args[0]) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        supported = !PyUnicode_CompareWithASCIIString(args[0], "avx2") || __builtin_cpu_supports("avx512f");
#endif
    return PyBool_FromLong(supported);
}

ENTRY(set_threads, 1) {
    Index count = integer(args[0], 1, PTRDIFF_MAX);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(pool.threads = MIN(count, MAX_THREADS));
}

ENTRY(block, 1) { return block_new(args[0]); }

#define QUOTE(name) #name
#define NAME_OF(module) QUOTE(module)
#define PASTE(first, second) first##second
#define INIT_OF(module) PASTE(PyInit_, module)

PyMODINIT_FUNC INIT_OF(MODULE)(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, NAME_OF(MODULE), NULL, -1};
    pthread_atfork(NULL, NULL, forget_workers);
    block_type = PyType_FromSpec(&block_spec);
    PyObject *module = block_type ? PyModule_Create(&definition) : NULL;
    for (Export *export = exports; module && export; export = export->next)
        if (PyModule_AddFunctions(module, export->methods)) Py_CLEAR(module);
    return module;
}
