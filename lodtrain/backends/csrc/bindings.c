/* The Python module: the only C that knows Python.h. It is compiled once for each vector width (see
 * setup.py).
 *
 * It turns Python objects into the values of kernels/values.h, and lets go of the GIL while kernels run.
 * ../native.py makes the calls of one context take turns. */
#include <Python.h>

#include "kernels/kernels.h"

enum { MAX_NESTING = 8 };

/* A value, with the buffer that keeps its array alive. */
typedef struct {
    Value value;
    Py_buffer view;
} Held;

static void release_value(Value *value) {
    if (!value) return;
    for (Index i = 0; i < value->count; i++) release_value(value->items[i]);
    PyBuffer_Release(&((Held *)value)->view);
    free(value);
}

static Dtype dtype_of(const Py_buffer *view) {
    const char *format = view->format + (view->format[0] == '<' && PY_LITTLE_ENDIAN);
    if (!format[0] || format[1]) return OTHER_DTYPE;
    if (strchr("fd", format[0])) return view->itemsize == 4 ? FLOAT32 : FLOAT64;
    if (strchr("ilq", format[0])) return view->itemsize == 4 ? INT32 : INT64;
    return OTHER_DTYPE;
}

static void hold_array(Held *held, PyObject *object) {
    const Py_buffer *view = &held->view;
    if (PyObject_GetBuffer(object, &held->view, PyBUF_RECORDS_RO)) return;
    held->value = (Value){ARRAY,
                          .data = view->buf,
                          .dtype = dtype_of(view),
                          .rank = view->ndim,
                          .writable = !view->readonly,
                          .bytes = PyBuffer_IsContiguous(view, 'C') ? view->len : -1};
    for (int axis = 0; axis < MIN(view->ndim, 2); axis++)
        held->value.shape[axis] = view->shape[axis], held->value.strides[axis] = view->strides[axis];
}

/* None, a number, an array, a Level (as its offsets), the bytes of a Reference, or a tuple or list of these.
 * NULL if it is none of them, with an exception set. */
static Value *value_of(PyObject *object, int depth) {
    bool is_tuple = PyTuple_Check(object), has_items = is_tuple || PyList_Check(object);
    Index count = !has_items ? 0 : is_tuple ? PyTuple_Size(object) : PyList_Size(object);
    Held *held = calloc(1, sizeof(Held) + count * sizeof(Value *));
    if (!held) return (Value *)PyErr_NoMemory();
    Value *value = &held->value;
    if (depth > MAX_NESTING) PyErr_SetString(PyExc_ValueError, "a kernel's arguments are nested too deeply");
    else if (has_items) {
        *value = (Value){TUPLE, .items = (Value **)(held + 1)};
        for (Index i = 0; i < count && !PyErr_Occurred(); i++)
            value->items[value->count++] =
                value_of(is_tuple ? PyTuple_GetItem(object, i) : PyList_GetItem(object, i), depth + 1);
    } else if (PyBytes_Check(object) && PyBytes_Size(object) == sizeof(Reference)) {
        value->kind = REFERENCE;
        memcpy(&value->reference, PyBytes_AsString(object), sizeof(Reference));
    } else if (PyObject_CheckBuffer(object) && PySequence_Check(object)) hold_array(held, object);
    else if (PyNumber_Check(object)) {
        value->kind = NUMBER;
        value->single = value->number = PyFloat_AsDouble(object);
    } else if (object != Py_None) {
        PyObject *offsets = PyObject_GetAttrString(object, "offsets");
        if (offsets) hold_array(held, offsets);
        else PyErr_Format(PyExc_TypeError, "a kernel cannot take %R", Py_TYPE(object));
        Py_XDECREF(offsets);
    }
    if (!PyErr_Occurred()) return value;
    release_value(value);
    return NULL;
}

static void free_context(PyObject *capsule) { close_context(PyCapsule_GetPointer(capsule, "context")); }
static void free_value(PyObject *capsule) { release_value(PyCapsule_GetPointer(capsule, "value")); }

static PyObject *new_context(PyObject *module, PyObject *args) {
    Py_ssize_t threads;
    unsigned char format;
    if (!PyArg_ParseTuple(args, "nb", &threads, &format)) return NULL;
    if (!is_usable(format))
        return PyErr_Format(PyExc_ValueError, "this build or processor lacks the format %d", format);
    Context *made = open_context(threads, format);
    return made ? PyCapsule_New(made, "context", free_context) : PyErr_NoMemory();
}

static PyObject *keep(PyObject *module, PyObject *object) {
    Value *value = value_of(object, 0);
    return value ? PyCapsule_New(value, "value", free_value) : NULL;
}

static PyObject *raise_failure(const Context *failed) {
    if (failed->failure == OUT_OF_MEMORY) return PyErr_NoMemory();
    PyErr_SetString(failed->failure == WRONG_TYPE ? PyExc_TypeError : PyExc_ValueError, failed->message);
    return NULL;
}

static PyObject *call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "call takes a context and an instruction");
    Context *own = PyCapsule_GetPointer(args[0], "context");
    Value *instruction = own ? value_of(args[1], 0) : NULL;
    if (!instruction) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    enter_context(own);
    run_instruction(instruction);
    PyEval_RestoreThread(state);
    release_value(instruction);
    return own->failure ? raise_failure(own) : Py_NewRef(Py_None);
}

static PyObject *run(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "run takes a context, a kept program and its inputs");
    Context *own = PyCapsule_GetPointer(args[0], "context");
    Value *program = own ? PyCapsule_GetPointer(args[1], "value") : NULL;
    Value *inputs = program ? value_of(args[2], 0) : NULL;
    if (!inputs) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    enter_context(own);
    Index needed = run_program(program, inputs);
    PyEval_RestoreThread(state);
    release_value(inputs);
    return own->failure ? raise_failure(own) : PyLong_FromSsize_t(needed);
}

static PyObject *kernel_names(PyObject *module, PyObject *unused) {
    PyObject *names = PyList_New(kernel_count);
    for (int i = 0; names && i < kernel_count; i++)
        if (PyList_SetItem(names, i, PyUnicode_FromString(kernels[i].name))) Py_CLEAR(names);
    return names;
}

static PyObject *cpu_supports(PyObject *module, PyObject *build) {
    bool supported = false;
#ifdef __x86_64__
    if (PyUnicode_Check(build) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        supported = !PyUnicode_CompareWithASCIIString(build, "avx2") || __builtin_cpu_supports("avx512bw");
#endif
    return PyBool_FromLong(supported);
}

static PyObject *has_format(PyObject *module, PyObject *args) {
    unsigned char format;
    return PyArg_ParseTuple(args, "b", &format) ? PyBool_FromLong(is_usable(format)) : NULL;
}

static PyObject *has_fast_bfloat16(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(is_bfloat_fast());
}

#define FAST(function) (PyCFunction)(void (*)(void)) function, METH_FASTCALL

static PyMethodDef functions[] = {
    {"context", new_context, METH_VARARGS,
     "context(threads, format): threads and scratch memory for kernels."},
    {"call", FAST(call), "call(context, (a kernel's number, *arguments))"},
    {"keep", keep, METH_O, "keep(program): its C form, for `run`."},
    {"run", FAST(run), "run(context, program, inputs): see run_program in kernels/program.c."},
    {"kernel_names", kernel_names, METH_NOARGS, "The kernels, in the order of their numbers."},
    {"cpu_supports", cpu_supports, METH_O, "Whether this processor can run the build of that name."},
    {"has_format", has_format, METH_VARARGS, "Whether this build and processor can multiply in a format."},
    {"has_fast_bfloat16", has_fast_bfloat16, METH_NOARGS, "Whether bfloat16 is quicker than float32 here."},
    {NULL},
};

#define QUOTE(name) #name
#define NAME_OF(module) QUOTE(module)
#define PASTE(first, second) first##second
#define INIT_OF(module) PASTE(PyInit_, module)

PyMODINIT_FUNC INIT_OF(MODULE)(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, NAME_OF(MODULE), NULL, -1, functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntMacro(module, MAX_THREADS)) Py_CLEAR(module);
    return module;
}
