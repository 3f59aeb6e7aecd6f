/* The Python module `_engine`. It keeps to the stable ABI of Python 3.10, which has no buffer
 * protocol, so it reads arrays through NumPy's `__array_struct__`. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include "engine.h"

/* The start of NumPy's PyArrayInterface, whose layout is a documented protocol. */
typedef struct {
    int two;
    int axes;
    char kind;
    int itemsize;
    int flags;
    Py_intptr_t *shape;
    Py_intptr_t *strides;
    void *data;
} ArrayInterface;

enum { NOT_SWAPPED = 0x200, WRITEABLE = 0x400 };

/* Describes a NumPy array, or sets an exception and returns false. */
static bool describe(PyObject *object, Array *array) {
    PyObject *capsule = PyObject_GetAttrString(object, "__array_struct__");
    if (!capsule) return false;
    const ArrayInterface *found = PyCapsule_GetPointer(capsule, NULL);
    bool is_usable = found && found->two == 2 && found->axes <= 3 && found->strides;
    if (is_usable) {
        *array = (Array){
            .data = found->data,
            .shape = {1, 1, 1},
            .kind = found->kind,
            .itemsize = found->itemsize,
            .is_swapped = !(found->flags & NOT_SWAPPED),
            .is_writable = (found->flags & WRITEABLE) != 0,
        };
        for (int axis = 0; axis < found->axes; axis++) {
            array->shape[axis] = found->shape[axis];
            array->strides[axis] = found->strides[axis];
        }
    } else {
        PyErr_SetString(PyExc_ValueError, "expected an array of one to three axes");
    }
    Py_DECREF(capsule);
    return is_usable;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *kernels;
    const char *job;
    PyObject *objects; /* a tuple, which keeps the arrays alive while other threads run */
    if (!PyArg_ParseTuple(arguments, "ssO!", &kernels, &job, &PyTuple_Type, &objects)) return NULL;
    Py_ssize_t count = PyTuple_Size(objects);
    if (count > MAX_ARRAYS) return PyErr_Format(PyExc_ValueError, "too many arrays");
    Array arrays[MAX_ARRAYS];
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!describe(PyTuple_GetItem(objects, i), &arrays[i])) return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    const char *error = elnas_run(kernels, job, arrays, (int)count);
    PyEval_RestoreThread(thread);
    return error ? PyErr_Format(PyExc_ValueError, "%s: %s", job, error) : Py_BuildValue("");
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const Kernels *found[MAX_KERNELS];
    int count = elnas_list_kernels(found);
    PyObject *sets = PyList_New(count);
    for (int i = 0; sets && i < count; i++) {
        PyObject *entry = Py_BuildValue("si", found[i]->name, found[i]->block);
        if (!entry || PyList_SetItem(sets, i, entry) < 0) Py_CLEAR(sets);
    }
    return sets;
}

static PyMethodDef methods[] = {
    {"run", run, METH_VARARGS,
     "run(instruction_set, job, arrays): see engine.h. It releases the GIL."},
    {"instruction_sets", instruction_sets, METH_NOARGS,
     "Return the name and the block size of each set that this CPU has, the fastest first."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_engine", .m_methods = methods};

PyMODINIT_FUNC PyInit__engine(void) { return PyModule_Create(&definition); }
