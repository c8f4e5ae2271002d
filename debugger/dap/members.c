#include "debugger/dap/members.h"

#include "debugger/support/errors.h"
#include "debugger/support/json.h"
#include "debugger/support/pydata.h"

static bool is_number(PyObject *value, long minimum) {
    int overflow = 0;
    long number = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflow) : LONG_MAX;
    return overflow == 0 && number >= minimum && number <= INT_MAX;
}

static bool is_text(PyObject *value) {
    return PyUnicode_Check(value) && PyUnicode_FindChar(value, 0, 0, PY_SSIZE_T_MAX, 1) == -1;
}

static bool is_object(PyObject *value) {
    return PyDict_Check(value);
}

static bool is_list_of(PyObject *value, bool (*fits)(PyObject *)) {
    FOR_EACH(item, value) {
        if (!fits(item)) {
            return false;
        }
    }
    return PyList_Check(value);
}

static bool is_settings(PyObject *value) {
    PyObject *name, *setting;
    for (Py_ssize_t position = 0; PyDict_Check(value) && PyDict_Next(value, &position, &name, &setting);) {
        if (!is_text(name) || (setting != Py_None && !is_text(setting))) {
            return false;
        }
    }
    return PyDict_Check(value);
}

/* What `value` should have been, for an error; or NULL if it has the right type. */
static const char *expectation(PyObject *value, MemberType type) {
    switch (type) {
    case MEMBER_NUMBER:
        return is_number(value, INT_MIN) ? NULL : "a whole number of 32 bits";
    case MEMBER_COUNT:
        return is_number(value, 0) ? NULL : "a whole number from 0 to 2147483647";
    case MEMBER_TEXT:
        return is_text(value) ? NULL : "a string with no NUL";
    case MEMBER_FLAG:
        return PyBool_Check(value) ? NULL : "true or false";
    case MEMBER_TEXTS:
        return is_text(value) || is_list_of(value, is_text) ? NULL : "a list of strings";
    case MEMBER_SETTINGS:
        return is_settings(value) ? NULL : "an object of strings";
    case MEMBER_OBJECT:
        return is_object(value) ? NULL : "an object";
    default:
        return is_list_of(value, is_object) ? NULL : "a list of objects";
    }
}

static int check_member(PyObject *value, const Member *member) {
    if (value == NULL) {
        return member->required ? fail("'%s' is missing", member->name) : 0;
    }
    const char *expected = expectation(value, member->type);
    if (expected != NULL) {
        OWNED written = json_text(value, JSON_LINE);
        return fail("'%s' must be %s, not %s", member->name, expected, text_cut(text_of(written), 80));
    }
    if (member->type != MEMBER_OBJECTS) {
        return members_check(value, member->members);
    }
    for (Py_ssize_t index = 0; index < length_of(value); index++) {
        if (members_check(item_at(value, index), member->members) < 0) {
            const char *cause = take_error();
            return fail("%s[%zd]: %s", member->name, index, cause);
        }
    }
    return 0;
}

int members_check(PyObject *object, const Member *members) {
    for (; members != NULL && members->name != NULL; members++) {
        if (check_member(field(object, members->name), members) < 0) {
            return -1;
        }
    }
    return 0;
}

const char *member_text(PyObject *object, const char *name) {
    const char *text = bytes_of(field(object, name));
    return text[0] != '\0' ? text : NULL;
}

long member_number(PyObject *object, const char *name, long fallback) {
    return field(object, name) ? field_number(object, name) : fallback;
}
