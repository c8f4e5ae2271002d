#include "debugger/triage/bundle.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/listing.h"
#include "debugger/support/atomic_file.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { BUNDLE_FORMAT_VERSION = 1, BLOCK = 512, MEMBERS_LIMIT = 100000, DEPTH_LIMIT = 16, LINES_AROUND = 5 };
enum { GIGABYTES_LIMIT = 16, COMPRESSION_LEVEL = 6 };

bool bundle_is_at(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    bool is_gzip = file != NULL && fgetc(file) == 0x1f && fgetc(file) == 0x8b;
    return file != NULL && fclose(file) == 0 && is_gzip;
}

bool bundle_starts(StringView head) {
    return head.length >= BLOCK && memcmp(head.start, BUNDLE_MANIFEST, sizeof BUNDLE_MANIFEST) == 0 &&
           view_starts(view_from(head, 257), "ustar");
}

/* ---- Writing ---- */

static int add_member(PyObject *archive, PyObject *name, PyObject *content) {
    OWNED file = PyBytes_Check(content) ? call_python("io", "BytesIO", "O", content)
                                        : call_python("io", "open", "Os", content, "rb");
    OWNED size = file ? PyObject_CallMethod(file, "seek", "ii", 0, SEEK_END) : NULL;
    OWNED start = size ? PyObject_CallMethod(file, "seek", "i", 0) : NULL;
    OWNED header = start ? call_python("tarfile", "TarInfo", "O", name) : NULL;
    OWNED mode = header ? PyLong_FromLong(S_IRUSR | S_IWUSR) : NULL;
    OWNED now = mode ? PyLong_FromLongLong(time(NULL)) : NULL;
    bool is_ready = now != NULL && PyObject_SetAttrString(header, "size", size) == 0 &&
                    PyObject_SetAttrString(header, "mtime", now) == 0 &&
                    PyObject_SetAttrString(header, "mode", mode) == 0;
    OWNED added = is_ready ? PyObject_CallMethod(archive, "addfile", "OO", header, file) : NULL;
    PyObject *pending = PyErr_GetRaisedException();
    Py_XDECREF(file ? PyObject_CallMethod(file, "close", NULL) : NULL);
    PyErr_SetRaisedException(pending);
    return added ? 0 : -1;
}

static int write_archive(PyObject *file, PyObject *manifest, PyObject *members) {
    OWNED versioned = Py_BuildValue("{si}", "format", BUNDLE_FORMAT_VERSION);
    OWNED text = versioned && PyDict_Update(versioned, manifest) == 0 ? json_text(versioned, JSON_INDENTED) : NULL;
    OWNED packed = text ? call_python("gzip", "GzipFile", "ssiO", "", "wb", COMPRESSION_LEVEL, file) : NULL;
    OWNED archive = packed ? call_python("tarfile", "TarFile", "OsON", Py_None, "w", packed,
                                         python_attribute("tarfile", "USTAR_FORMAT"))
                           : NULL;
    OWNED pairs = archive ? PyDict_Items(members) : NULL;
    OWNED first = pairs ? Py_BuildValue("(sN)", BUNDLE_MANIFEST, PyUnicode_AsASCIIString(text)) : NULL;
    int status = first ? PyList_Insert(pairs, 0, first) : -1;
    FOR_EACH(pair, pairs) {
        status = status < 0 ? -1 : add_member(archive, item_at(pair, 0), item_at(pair, 1));
    }
    /* Each layer is closed even after a failure, or it would write when it is released. */
    PyObject *failure = PyErr_GetRaisedException(), *layers[] = {status < 0 ? NULL : archive, packed, file};
    for (size_t index = 0; index < COUNT_OF(layers); index++) {
        Py_XDECREF(layers[index] ? PyObject_CallMethod(layers[index], "close", NULL) : NULL);
        failure = failure ? failure : PyErr_GetRaisedException();
        PyErr_Clear();
    }
    PyErr_SetRaisedException(failure);
    return failure ? -1 : 0;
}

int bundle_write(const char *path, PyObject *manifest, PyObject *members) {
    AtomicFile atomic_file;
    if (atomic_file_begin_private(&atomic_file, path) < 0) {
        return -1;
    }
    OWNED file =
        call_python("io", "open", "isiOOOO", fileno(atomic_file.file), "wb", -1, Py_None, Py_None, Py_None, Py_False);
    if (file != NULL && write_archive(file, manifest, members) == 0) {
        return atomic_file_finish(&atomic_file);
    }
    atomic_file_abandon(&atomic_file);
    return PyErr_ExceptionMatches(PyExc_Exception) ? fail("cannot write %s: %s", path, take_error()) : -1;
}

/* ---- Reading. `tarfile` decodes each header, but its own loop would read a header of any size into memory. ---- */

typedef struct {
    char *name;
    long size;
    char type;
} Member;

/* Reads the next member's header. Returns 1, 0 at the end, or -1 with an error set. The caller frees the name. */
static int next_member(Input *input, const char *path, Member *member) {
    static const char zeros[BLOCK];
    StringView block;
    if (input_peek(input, BLOCK, &block) < 0) {
        return -1;
    }
    if (block.length == BLOCK && memcmp(block.start, zeros, BLOCK) == 0) {
        return 0;
    }
    OWNED class = python_attribute("tarfile", "TarInfo");
    OWNED header = class ? PyObject_CallMethod(class, "frombuf", "y#ss", block.start, (Py_ssize_t)block.length, "utf-8",
                                               "surrogateescape")
                         : NULL;
    OWNED name = header ? PyObject_GetAttrString(header, "name") : NULL;
    OWNED size = name ? PyObject_GetAttrString(header, "size") : NULL;
    if (number_of(size) < 0) {
        return fail(input->size == (long long)(input->end - input->start) ? "%s is not a bundle"
                                                                          : "%s is damaged or cut off",
                    path);
    }
    *member = (Member){text_copy(bytes_of(name)), number_of(size), block.start[156]};
    input_skip(input, BLOCK);
    return 1;
}

/* Consumes a member's bytes and padding. The bytes go to `file` unless that is NULL. */
static int copy_member(Input *input, const char *path, long size, FILE *file) {
    for (long left = (size + BLOCK - 1) / BLOCK * BLOCK; left > 0;) {
        StringView bytes;
        if (input_peek(input, Py_MIN(left, LINE_LIMIT / 16), &bytes) < 0 || bytes.length == 0) {
            return PyErr_Occurred() ? -1 : fail("%s is damaged or cut off", path);
        }
        size_t wanted = Py_MIN((size_t)size, bytes.length);
        if (file != NULL && fwrite(bytes.start, 1, wanted, file) != wanted) {
            return fail("cannot unpack %s: %s", path, strerror(errno));
        }
        input_skip(input, bytes.length);
        left -= (long)bytes.length;
        size -= (long)wanted;
    }
    return 0;
}

static PyObject *checked_manifest(PyObject *manifest, const char *path) {
    if (manifest == NULL || json_check_format(manifest, path, "a bundle", BUNDLE_FORMAT_VERSION) < 0) {
        return NULL;
    }
    if (!cause_data_is_valid(field(manifest, "cause"))) {
        set_error("%s: its manifest has no \"cause\" with a known event and a reason", path);
        return NULL;
    }
    return Py_NewRef(manifest);
}

PyObject *bundle_manifest(Input *input, const char *path) {
    Member member = {0};
    StringView text;
    int status = next_member(input, path, &member);
    free(member.name);
    if (status < 0 || input_peek(input, Py_MIN(member.size, LINE_LIMIT), &text) < 0) {
        return NULL;
    }
    OWNED manifest = json_parse(text, text_format("%s: " BUNDLE_MANIFEST, path));
    return checked_manifest(manifest, path);
}

static bool stays_inside(const char *name) {
    int depth = 0;
    for (const char *slash = name; (slash = strchr(slash + 1, '/')) != NULL;) {
        depth++;
    }
    return name[0] != '/' && strstr(text_format("/%s/", name), "/../") == NULL && depth < DEPTH_LIMIT;
}

/* Only files and folders are ever made beneath `folder`, so no name can lead out of it. */
static int unpack_file(Input *input, const char *path, const char *folder, const Member *member) {
    OWNED_TEXT target = text_copy(text_format("%s/%s", folder, member->name));
    for (char *slash = target + strlen(folder); (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        (void)mkdir(target, 0700);
    }
    int descriptor = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (file == NULL) {
        return fail("cannot unpack %s from %s: %s", member->name, path, strerror(errno));
    }
    int status = copy_member(input, path, member->size, file);
    return fclose(file) == 0 || status < 0 ? status : fail("cannot unpack %s: %s", path, strerror(errno));
}

static int unpack_member(Input *input, const char *path, const char *folder, const Member *member) {
    struct statvfs disk;
    if (member->size > ((long long)GIGABYTES_LIMIT << 30) - input->size) {
        return fail("%s: a bundle may hold %d GB", path, GIGABYTES_LIMIT);
    }
    if (member->type == '5' || member->type == 'x' || member->type == 'g') { /* A folder, or notes of tar's own. */
        return copy_member(input, path, member->type == '5' ? 0 : member->size, NULL);
    }
    if (member->type != '0' && member->type != '\0') {
        return fail("%s is not safe to unpack: %s is not a plain file", path, member->name);
    }
    if (member->name[0] == '\0' || !stays_inside(member->name)) {
        return fail("%s is not safe to unpack: %s leads out of it, or too deep", path, member->name);
    }
    if (statvfs(folder, &disk) == 0 && (unsigned long)member->size / Py_MAX(disk.f_frsize, 1) > disk.f_bavail) {
        return fail("cannot unpack %s: there is no room for %s; TMPDIR names another place", path, member->name);
    }
    return unpack_file(input, path, folder, member);
}

static int unpack(Input *input, const char *path, const char *folder) {
    for (long count = 0; count <= MEMBERS_LIMIT; count++) {
        Member member;
        int status = next_member(input, path, &member);
        if (status <= 0) {
            return status;
        }
        status = unpack_member(input, path, folder, &member);
        free(member.name);
        if (status < 0) {
            return -1;
        }
    }
    return fail("%s: a bundle may hold %d files", path, MEMBERS_LIMIT);
}

static int describe(PyObject *bundle, const char *path, const char *folder) {
    const char *file = text_format("%s/" BUNDLE_MANIFEST, folder);
    if (access(file, F_OK) < 0) {
        return fail("%s is not a bundle: it has no " BUNDLE_MANIFEST, path);
    }
    OWNED read = json_file_read(file, path, "a bundle", BUNDLE_FORMAT_VERSION);
    OWNED manifest = checked_manifest(read, path);
    OWNED_AS(Cause) cause = manifest ? cause_from_data(field(manifest, "cause")) : NULL;
    if (cause == NULL ||
        set_member(&cause->signature, string_from(field_text(field(manifest, "cause"), "signature"))) < 0) {
        return -1;
    }
    PyObject *given = field(manifest, "position");
    const char *recording = text_format("%s/" BUNDLE_RECORDING, folder);
    OWNED found = Py_BuildValue(
        "{sNsNsOsO}", "recording", string_from(access(recording, F_OK) == 0 ? recording : NULL), "position",
        given ? Py_BuildValue("{slsl}", "instruction", Py_MAX(field_number(given, "instruction"), 0), "event",
                              Py_MAX(field_number(given, "event"), 0))
              : Py_NewRef(Py_None),
        "cause", cause, "manifest", manifest);
    return found ? PyDict_Update(bundle, found) : -1;
}

PyObject *bundle_open(const char *path) {
    Input input;
    OWNED_TEXT name = text_copy(path);
    OWNED made = input_open(&input, name) < 0 ? NULL : call_python("tempfile", "mkdtemp", "ss", "", "sotdb-bundle-");
    OWNED bundle = made ? Py_BuildValue("{sO}", "folder", made) : NULL;
    const char *folder = bytes_of(made);
    int status = bundle == NULL || unpack(&input, name, folder) < 0 ? -1 : describe(bundle, name, folder);
    input_close(&input);
    if (status < 0) {
        bundle_close(bundle);
        return NULL;
    }
    return Py_NewRef(bundle);
}

void bundle_close(PyObject *bundle) {
    PyObject *pending = PyErr_GetRaisedException();
    Py_XDECREF(field(bundle, "folder") ? call_python("shutil", "rmtree", "OO", field(bundle, "folder"), Py_True)
                                       : NULL);
    PyErr_SetRaisedException(pending);
}

static void show_source(PyObject *bundle) {
    const char *name = bytes_of(field(field(bundle, "manifest"), "source"));
    long wanted = AS(Cause, field(bundle, "cause"))->event->line, number = 0;
    if (name[0] == '\0' || !stays_inside(name) || wanted < 1) {
        return;
    }
    Input input;
    int status = input_open(&input, text_format("%s/%s", bytes_of(field(bundle, "folder")), name));
    say("\n");
    for (StringView lines; status == 0 && number < wanted + LINES_AROUND && input_take_lines(&input, &lines) > 0;) {
        while (lines.length > 0) {
            StringView line = view_take_line(&lines);
            if (labs(++number - wanted) <= LINES_AROUND) {
                say_styled(STYLE_MARK, "%s", number == wanted ? "=>" : "  ");
                say_styled(STYLE_FAINT, "%5ld |", number);
                say("%s%s\n", line.length > 0 ? " " : "", text_cut(view_text(line), 400));
            }
        }
    }
    input_close(&input);
    PyErr_Clear();
}

void bundle_show(PyObject *bundle) {
    PyObject *manifest = field(bundle, "manifest");
    listing_show_cause(AS(Cause, field(bundle, "cause")));
    show_source(bundle);
    say("\nThe bundle has:\n");
    FOR_EACH(entry, field(manifest, "contents")) {
        say("  %-28s %s\n", field_text(entry, "name"), field_text(entry, "what"));
    }
    FOR_EACH(entry, field(manifest, "missing")) {
        say("It lacks %s: %s\n", field_text(entry, "what"), field_text(entry, "why"));
    }
}
