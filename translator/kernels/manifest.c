#include "translator/kernels/manifest.h"

#include "vm/json.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#define AS_DESCRIPTION(id, name, kind, bytes, ffi, ctype) {name, kind, bytes, ctype},
const KernelTypeDescription kernel_types[KERNEL_TYPE_COUNT] = {KERNEL_TYPES(AS_DESCRIPTION)};

const char *const argument_role_names[] = {"in", "inout", "out", "scalar", "size"};

PyObject *kernel_error(void) {
    static PyObject *error;
    if (error == NULL) {
        error = PyErr_NewExceptionWithDoc("sotdb.KernelError", "A manifest or its library cannot be used.",
                                          PyExc_ValueError, NULL);
    }
    return error;
}

/* Where the reader is, for its errors. */
typedef struct {
    PyObject *path;
    int kernel, argument; /* From 0, or -1. */
} Reader;

/* Raises a KernelError that names the reader's place, and returns -1. The format is PyUnicode_FromFormat's. */
static int refuse(const Reader *reader, const char *format, ...) {
    char place[64] = "";
    if (reader->kernel >= 0) {
        (void)snprintf(place, sizeof place,
                       reader->argument < 0 ? "kernels[%d]: " : "kernels[%d].arguments[%d]: ", reader->kernel,
                       reader->argument);
    }
    va_list arguments;
    va_start(arguments, format);
    OWNED problem = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (problem != NULL) {
        PyErr_Format(kernel_error(), "%U: %s%U", reader->path, place, problem);
    }
    return -1;
}

/* Like refuse(), for a `format` with one %R, which shows `word`, a text from the file. */
static int refuse_word(const Reader *reader, const char *format, PyObject *word) {
    OWNED shown = PyUnicode_Substring(word, 0, 80);
    return shown == NULL ? -1 : refuse(reader, format, shown);
}

static bool is_string(PyObject *member) {
    return member != NULL && PyUnicode_Check(member);
}

static bool is_word(PyObject *member, const char *word) {
    return is_string(member) && PyUnicode_CompareWithASCIIString(member, word) == 0;
}

/* Puts each member of `object` at its key's place in `members`. `keys` ends with NULL. */
static int take_members(const Reader *reader, PyObject *object, const char *const *keys, PyObject **members) {
    if (!json_is_object(object)) {
        return refuse(reader, "expected an object");
    }
    FOR_EACH(pair, object) {
        PyObject *key = item_at(pair, 0), *value = item_at(pair, 1);
        int i = 0;
        while (keys[i] != NULL && !is_word(key, keys[i])) {
            i++;
        }
        if (keys[i] == NULL || members[i] != NULL) {
            return refuse_word(reader, keys[i] == NULL ? "unknown key %R" : "the key %R is given twice", key);
        }
        members[i] = value == Py_None ? NULL : value;
    }
    return 0;
}

static int require_string(const Reader *reader, PyObject *member, const char *key) {
    return is_string(member) ? 0
                             : refuse(reader, member == NULL ? "\"%s\" is missing" : "\"%s\" must be a string", key);
}

static int read_name(const Reader *reader, PyObject *member, const char *key, PyObject **name) {
    if (require_string(reader, member, key) < 0) {
        return -1;
    }
    if (!PyUnicode_IS_ASCII(member) || !PyUnicode_IsIdentifier(member)) {
        return refuse_word(reader, "%R is not a C identifier", member);
    }
    if (PyUnicode_GET_LENGTH(member) > LONGEST_KERNEL_NAME) {
        return refuse(reader, "\"%s\" is longer than %d characters", key, LONGEST_KERNEL_NAME);
    }
    return (*name = PyUnicode_InternFromString(PyUnicode_DATA(member))) == NULL ? -1 : 0;
}

static int read_type(const Reader *reader, PyObject *member, const char *key, bool by_value, KernelType *type) {
    if (require_string(reader, member, key) < 0) {
        return -1;
    }
    char format[256] = "%R is not one of";
    for (*type = 0; *type < KERNEL_TYPE_COUNT; ++*type) {
        const KernelTypeDescription *known = &kernel_types[*type];
        if (by_value && known->ctype == NULL) {
            continue;
        }
        if (is_word(member, known->name)) {
            return 0;
        }
        (void)snprintf(format + strlen(format), sizeof format - strlen(format), " %s", known->name);
    }
    return refuse_word(reader, format, member);
}

/* -1 for anything but a whole number that is not negative. */
static Py_ssize_t count_in(PyObject *member) {
    double number = member != NULL && PyFloat_Check(member) ? PyFloat_AS_DOUBLE(member) : -1;
    return number >= 0 && number < 0x1p53 && number == (double)(Py_ssize_t)number ? (Py_ssize_t)number : -1;
}

static int read_direction(const Reader *reader, PyObject *member, ArgumentRole *role) {
    if (require_string(reader, member, "direction") < 0) {
        return -1;
    }
    for (*role = 0; is_array_role(*role); ++*role) {
        if (is_word(member, argument_role_names[*role])) {
            return 0;
        }
    }
    return refuse_word(reader, "the direction %R is not one of in, inout and out", member);
}

/* Leaves the shape for later, since it may name sizes that follow. */
static int read_argument(const Reader *reader, PyObject *object, KernelArgument *argument, PyObject **shape) {
    enum { NAME, ARRAY, SCALAR, SIZE, DIRECTION, SHAPE, DESCRIPTION, KEY_COUNT };
    static const char *const keys[] = {"name", "array", "scalar", "size", "direction", "shape", "description", NULL};
    PyObject *members[KEY_COUNT] = {0};
    if (take_members(reader, object, keys, members) < 0 ||
        read_name(reader, members[NAME], "name", &argument->name) < 0) {
        return -1;
    }
    if ((members[ARRAY] != NULL) + (members[SCALAR] != NULL) + (members[SIZE] != NULL) != 1) {
        return refuse(reader, "give exactly one of \"array\", \"scalar\" and \"size\", with its type");
    }
    int key = members[ARRAY] != NULL ? ARRAY : members[SCALAR] != NULL ? SCALAR : SIZE;
    if (read_type(reader, members[key], keys[key], key != ARRAY, &argument->type) < 0) {
        return -1;
    }
    *shape = members[SHAPE];
    if (key == ARRAY) {
        return read_direction(reader, members[DIRECTION], &argument->role);
    }
    argument->role = key == SCALAR ? ARGUMENT_SCALAR : ARGUMENT_SIZE;
    if (members[DIRECTION] != NULL || members[SHAPE] != NULL) {
        return refuse(reader, "only an array has a \"direction\" or a \"shape\"");
    }
    bool is_integer = strchr("iu", kernel_types[argument->type].kind) != NULL;
    return key == SIZE && !is_integer ? refuse(reader, "a size must have an integer type") : 0;
}

static int read_length(const Reader *reader, PyObject *member, KernelSignature *kernel, Py_ssize_t *length) {
    *length = count_in(member);
    if (*length >= 0) {
        return 0;
    }
    if (!is_string(member)) {
        return refuse(reader, member == NULL ? "\"shape\" is missing"
                                             : "a length must be a whole number or the name of a size");
    }
    for (int i = 0; i < kernel->count; i++) {
        KernelArgument *size = &kernel->arguments[i];
        if (size->role == ARGUMENT_SIZE && PyUnicode_Compare(size->name, member) == 0) {
            size->inferred |= kernel->arguments[reader->argument].role != ARGUMENT_OUT;
            *length = ~i;
            return 0;
        }
    }
    return refuse_word(reader, "no size is named %R", member);
}

static int read_shape(const Reader *reader, PyObject *shape, KernelSignature *kernel) {
    KernelArgument *argument = &kernel->arguments[reader->argument];
    if (!json_is_array(shape)) {
        argument->rank = -1;
        return read_length(reader, shape, kernel, &argument->shape[0]);
    }
    FOR_EACH(length, shape) {
        if (argument->rank == MOST_KERNEL_DIMENSIONS) {
            return refuse(reader, "a shape may have at most %d dimensions", MOST_KERNEL_DIMENSIONS);
        }
        if (read_length(reader, length, kernel, &argument->shape[argument->rank++]) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Zeroed room for the items of the list `member`, or NULL with an error set. */
static void *room_for(const Reader *reader, PyObject *member, const char *key, int limit, size_t size) {
    if (!json_is_array(member)) {
        refuse(reader, member == NULL ? "\"%s\" is missing" : "\"%s\" must be a list", key);
        return NULL;
    }
    if (length_of(member) > limit) {
        refuse(reader, "there may be at most %d %s", limit, key);
        return NULL;
    }
    void *room = PyMem_Calloc(length_of(member) + 1, size);
    return room != NULL ? room : PyErr_NoMemory();
}

static int read_arguments(Reader reader, PyObject *list, KernelSignature *kernel) {
    PyObject *shapes[MOST_KERNEL_ARGUMENTS] = {0};
    kernel->arguments = room_for(&reader, list, "arguments", MOST_KERNEL_ARGUMENTS, sizeof(KernelArgument));
    if (kernel->arguments == NULL) {
        return -1;
    }
    FOR_EACH(object, list) {
        KernelArgument *argument = &kernel->arguments[reader.argument = kernel->count++];
        if (read_argument(&reader, object, argument, &shapes[reader.argument]) < 0) {
            return -1;
        }
        for (const KernelArgument *earlier = kernel->arguments; earlier < argument; earlier++) {
            if (earlier->name == argument->name) {
                return refuse(&reader, "two arguments are named %R", argument->name);
            }
        }
    }
    for (reader.argument = 0; reader.argument < kernel->count; reader.argument++) {
        if (is_array_role(kernel->arguments[reader.argument].role) &&
            read_shape(&reader, shapes[reader.argument], kernel) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_kernel(const Reader *reader, PyObject *object, KernelSignature *kernel) {
    enum { NAME, SYMBOL, RETURNS, ARGUMENTS, DESCRIPTION, KEY_COUNT };
    static const char *const keys[] = {"name", "symbol", "returns", "arguments", "description", NULL};
    PyObject *members[KEY_COUNT] = {0};
    if (take_members(reader, object, keys, members) < 0 ||
        read_name(reader, members[NAME], "name", &kernel->name) < 0 ||
        read_name(reader, members[members[SYMBOL] != NULL ? SYMBOL : NAME], "symbol", &kernel->symbol) < 0) {
        return -1;
    }
    kernel->returns = KERNEL_VOID;
    if (members[RETURNS] != NULL && !is_word(members[RETURNS], "void") &&
        read_type(reader, members[RETURNS], "returns", true, &kernel->returns) < 0) {
        return -1;
    }
    if (is_string(members[DESCRIPTION])) {
        OWNED printable = PyUnicode_AsEncodedString(members[DESCRIPTION], "utf-8", "replace");
        if (printable == NULL || (kernel->description = PyUnicode_FromString(PyBytes_AS_STRING(printable))) == NULL) {
            return -1;
        }
    }
    return read_arguments(*reader, members[ARGUMENTS], kernel);
}

static int read_kernels(Reader reader, PyObject *list, Manifest *manifest) {
    OWNED names = PySet_New(NULL);
    manifest->kernels = names ? room_for(&reader, list, "kernels", MOST_KERNELS, sizeof(KernelSignature)) : NULL;
    if (manifest->kernels == NULL) {
        return -1;
    }
    FOR_EACH(object, list) {
        KernelSignature *kernel = &manifest->kernels[reader.kernel = manifest->count++];
        if (read_kernel(&reader, object, kernel) < 0 || PySet_Add(names, kernel->name) < 0) {
            return -1;
        }
        if (PySet_GET_SIZE(names) < manifest->count) {
            return refuse(&reader, "two kernels are named %R", kernel->name);
        }
    }
    return 0;
}

static bool leaves_its_folder(const char *path) {
    for (const char *part = path; *part != '\0'; part += strcspn(part, "/"), part += strspn(part, "/")) {
        if (strcspn(part, "/") == 2 && strncmp(part, "..", 2) == 0) {
            return true;
        }
    }
    return path[0] == '/';
}

static int locate(const Reader *reader, PyObject *member, Manifest *manifest) {
    if (require_string(reader, member, "library") < 0) {
        return -1;
    }
    OWNED encoded = PyUnicode_EncodeFSDefault(member);
    PyErr_Clear();
    const char *library = encoded ? PyBytes_AS_STRING(encoded) : "";
    if (library[0] == '\0' || leaves_its_folder(library)) {
        return refuse_word(reader, "the library %R must be a file in the manifest's folder, or beneath it", member);
    }
    OWNED paths = PyImport_ImportModule("os.path");
    manifest->path = paths ? PyObject_CallMethod(paths, "abspath", "O", reader->path) : NULL;
    OWNED parts = manifest->path ? PyObject_CallMethod(paths, "split", "O", manifest->path) : NULL;
    manifest->name = parts ? PyObject_CallMethod(item_at(parts, 1), "removesuffix", "s", ".json") : NULL;
    manifest->library = manifest->name ? PyObject_CallMethod(paths, "join", "OO", item_at(parts, 0), member) : NULL;
    return manifest->library == NULL ? -1 : 0;
}

static Py_ssize_t format_of(PyObject *document) {
    FOR_EACH(pair, document) {
        if (is_word(item_at(pair, 0), "format")) {
            return count_in(item_at(pair, 1));
        }
    }
    return -1;
}

static int read_document(const Reader *reader, PyObject *document, Manifest *manifest) {
    enum { FORMAT, LIBRARY, KERNELS, DESCRIPTION, KEY_COUNT };
    static const char *const keys[] = {"format", "library", "kernels", "description", NULL};
    PyObject *members[KEY_COUNT] = {0};
    /* A newer format may have other keys, so this comes first. */
    Py_ssize_t format = json_is_object(document) ? format_of(document) : MANIFEST_FORMAT;
    if (format > MANIFEST_FORMAT) {
        return refuse(reader, "it has format %zd, and this sotdb reads only format %d; upgrade sotdb", format,
                      MANIFEST_FORMAT);
    }
    if (format != MANIFEST_FORMAT) {
        return refuse(reader, "a manifest must have \"format\": %d", MANIFEST_FORMAT);
    }
    if (take_members(reader, document, keys, members) < 0 || locate(reader, members[LIBRARY], manifest) < 0) {
        return -1;
    }
    return read_kernels(*reader, members[KERNELS], manifest);
}

static int parse(const Reader *reader, Manifest *manifest) {
    static const char *const problems[] = {
        [JSON_INVALID] = "invalid JSON (which has no comments, and no comma before a closing bracket)",
        [JSON_ENDS_TOO_SOON] = "the JSON ends too soon",
        [JSON_HAS_NUL] = "a NUL character; a manifest is JSON in UTF-8",
    };
    JsonFault fault = {0};
    OWNED text = PyUnicode_FromEncodedObject(manifest->text, "utf-8-sig", "surrogateescape");
    OWNED document = json_document(text, &fault);
    if (document == NULL) {
        return PyErr_Occurred() ? -1 : refuse(reader, "line %d: %s", fault.line, problems[fault.kind]);
    }
    return read_document(reader, document, manifest);
}

static PyObject *read_regular_file(const Reader *reader, int file) {
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0) {
        return PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, reader->path);
    }
    if (!S_ISREG(status.st_mode) || status.st_size > MOST_MANIFEST_BYTES) {
        refuse(reader, S_ISREG(status.st_mode) ? "a manifest may have at most %d MB" : "it is not a regular file",
               MOST_MANIFEST_BYTES >> 20);
        return NULL;
    }
    OWNED stream = PyFile_FromFd(file, NULL, "rb", -1, NULL, NULL, NULL, false);
    return stream == NULL ? NULL : PyObject_CallMethod(stream, "read", "n", (Py_ssize_t)status.st_size);
}

int announce_reading(PyObject *path) {
    return PySys_Audit("open", "OOi", path, Py_None, O_RDONLY);
}

int manifest_read(PyObject *path, Manifest *manifest) {
    Reader reader = {path, -1, -1};
    *manifest = (Manifest){0};
    OWNED encoded = NULL;
    if (!PyUnicode_FSConverter(path, &encoded) || announce_reading(path) < 0) {
        return -1;
    }
    /* A pipe must not make the call wait. */
    int file = open(PyBytes_AS_STRING(encoded), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    manifest->text = read_regular_file(&reader, file);
    if (file >= 0) {
        close(file);
    }
    if (manifest->text == NULL || parse(&reader, manifest) < 0) {
        manifest_clear(manifest);
        return -1;
    }
    return 0;
}

void manifest_clear(Manifest *manifest) {
    for (int i = 0; i < manifest->count; i++) {
        KernelSignature *kernel = &manifest->kernels[i];
        for (int j = 0; j < kernel->count; j++) {
            Py_XDECREF(kernel->arguments[j].name);
        }
        PyMem_Free(kernel->arguments);
        Py_XDECREF(kernel->name);
        Py_XDECREF(kernel->symbol);
        Py_XDECREF(kernel->description);
    }
    PyMem_Free(manifest->kernels);
    Py_XDECREF(manifest->path);
    Py_XDECREF(manifest->library);
    Py_XDECREF(manifest->name);
    Py_XDECREF(manifest->text);
    *manifest = (Manifest){0};
}
