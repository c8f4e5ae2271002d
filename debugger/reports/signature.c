#include "debugger/reports/signature.h"

#include "debugger/reports/normalize.h"
#include "debugger/support/input.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

enum { SIGNATURE_LENGTH = 16, FOLDERS_LIMIT = 32 };

/* The *traits* of a cause, which are worked out once: a tuple of these. An alias is the key that the same cause would
 * have had if less were known of it. */
enum { TRAIT_KEY, TRAIT_PRECISION, TRAIT_HAS_TWINS, TRAIT_LINE_ALIAS, TRAIT_VAGUE_ALIAS };

static PyObject *normalized(PyObject *text) {
    Buffer plain = {0};
    normalize_text(&plain, view_of(bytes_of(text)));
    return string_from(buffer_temporary(&plain));
}

static PyObject *last_components(PyObject *file, int count) {
    StringView path = view_of(bytes_of(file));
    size_t start = path.length;
    while (start > 0 && (path.start[start - 1] != '/' || --count > 0)) {
        start--;
    }
    return view_string(view_from(path, start));
}

/* The function that a cause is in. Before Python 3.12 a comprehension is a function of its own, which is skipped. */
static PyObject *function_of(const EventRecord *event) {
    PyObject *name = event->function;
    for (int level = 1; text_ends(bytes_of(name), "comp>") && level < length_of(event->stack); level++) {
        name = AS(Location, item_at(event->stack, level))->function;
    }
    return or_none(name);
}

Precision cause_precision(const Cause *cause) {
    const EventRecord *event = cause->event;
    Grouping grouping = cause_grouping(text_of(event->reason));
    if (cause->identity != NULL || grouping != GROUP_BY_LINE) {
        return grouping == GROUP_BY_CHANGE && length_of(event->stack) == 0 ? PRECISION_VAGUE : PRECISION_EXACT;
    }
    if (event->at_function || event->line < 0) {
        return PRECISION_VAGUE;
    }
    return cause->statement == NULL ? PRECISION_LINE : PRECISION_EXACT;
}

static PyObject *traits_of_place(const Cause *cause, PyObject *kind, Precision precision) {
    const EventRecord *event = cause->event;
    PyObject *said = event->detail ? event->detail : event->message;
    OWNED error = event_is_error(event->kind) ? normalized(said) : Py_NewRef(Py_None);
    OWNED subject = normalized(event->source ? event->source : said);
    OWNED name = last_components(event->file, 1);
    if (error == NULL || subject == NULL || name == NULL) {
        return NULL;
    }
    OWNED by_line = Py_BuildValue("(OOON)", kind, name, error, number_or_none(event->line));
    OWNED by_function = PyTuple_Pack(4, kind, name, function_of(event), subject);
    OWNED by_statement = PyTuple_Pack(5, kind, name, error, function_of(event), or_none(cause->statement));
    PyObject *keys[] = {[PRECISION_EXACT] = by_statement, [PRECISION_LINE] = by_line, [PRECISION_VAGUE] = by_function};
    return Py_BuildValue("(OiOOO)", keys[precision], precision, Py_True, by_line, by_function);
}

Location *recompiled_function(const EventRecord *event) {
    Location *outermost = AS(Location, item_at(event->stack, length_of(event->stack) - 1));
    return outermost ? RETAIN(outermost) : event_location(event);
}

/* A log does not give the class of a module, so its key is the alias of a cause that has one. */
static PyObject *traits_of_read(const EventRecord *event, PyObject *kind, Precision precision) {
    OWNED_AS(Location) place = recompiled_function(event);
    OWNED read = Py_BuildValue("(ONOON)", kind, last_components(or_none(place->file), 1), or_none(place->function),
                               or_none(event->source), number_or_none(event->dimension));
    return Py_BuildValue("((OO)iOOO)", read, or_none(place->module_class), precision, Py_False, Py_None, read);
}

static PyObject *traits_of(const Cause *cause) {
    TEXT_SCOPE;
    const EventRecord *event = cause->event;
    Precision precision = cause_precision(cause);
    OWNED kind = Py_BuildValue("(OsO)", or_none(event->translator), event_names[event->kind], event->reason);
    Grouping grouping = cause_grouping(text_of(event->reason));
    if (kind == NULL) {
        return NULL;
    }
    if (cause->identity != NULL) { /* A stack dump's place is only one of its callers. */
        return Py_BuildValue("((OO)iNOO)", kind, cause->identity, precision, PyBool_FromLong(event->detail == NULL),
                             Py_None, Py_None);
    }
    if (grouping == GROUP_BY_SETTING) {
        return Py_BuildValue("((ON)iOOO)", kind, string_from(text_trim(bytes_of(event->source))), precision, Py_False,
                             Py_None, Py_None);
    }
    if (grouping == GROUP_BY_CHANGE) {
        return traits_of_read(event, kind, precision);
    }
    return traits_of_place(cause, kind, precision);
}

/* ---- Twins: causes that have one key and are known to be in different places ---- */

/* Whether `file` and an earlier one under the same key are different files. A log may drop a path's first folders. */
static bool clashes(PyObject *seen, PyObject *key, PyObject *file) {
    TEXT_SCOPE;
    OWNED owned_key = key;
    PyObject *other = key && file ? PyDict_SetDefault(seen, key, file) : NULL;
    return other != NULL && other != file && !text_ends(bytes_of(other), text_format("/%s", bytes_of(file))) &&
           !text_ends(bytes_of(file), text_format("/%s", bytes_of(other))) &&
           strcmp(bytes_of(file), bytes_of(other)) != 0;
}

/* How many last components of their paths tell the twins' files apart. Two paths may be one file on two machines,
 * unless one process has both, or both are installed. */
static int components_needed(PyObject *twins) {
    for (int count = 1; count < FOLDERS_LIMIT; count++) {
        OWNED seen = PyDict_New();
        bool clash = false;
        FOR_EACH_AS(Sighting, sighting, twins) {
            PyObject *file = or_none(sighting->cause->event->file);
            OWNED tail = seen && !clash ? last_components(file, count) : NULL;
            OWNED installed = tail ? view_string(path_within_installation(view_of(bytes_of(file)))) : NULL;
            clash |= installed != NULL &&
                     (clashes(seen, Py_BuildValue("(Oll)", tail, sighting->input, sighting->rank), file) ||
                      (installed != Py_None && clashes(seen, Py_NewRef(tail), installed)));
        }
        if (!clash) {
            return count;
        }
    }
    return FOLDERS_LIMIT;
}

typedef struct {
    int components;
    PyObject *lines;   /* scope -> the set of its lines. A scope is one file in one run, so its lines have not moved. */
    PyObject *known;   /* (tail, line) -> its occurrence, where the source was read. */
    PyObject *fullest; /* (tail, line) -> the largest set that has it. */
    PyObject *numbers; /* scope -> {line: occurrence} */
} Twins;

static PyObject *scope_of(const Twins *twins, const Sighting *sighting) {
    TEXT_SCOPE;
    PyObject *file = or_none(sighting->cause->event->file);
    return Py_BuildValue("(NOO)", last_components(file, twins->components), file, or_none(sighting->run));
}

static PyObject *line_of(const Sighting *sighting) {
    return PyLong_FromLong(sighting->cause->event->line);
}

static int survey(Twins *twins, PyObject *sightings) {
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_AS(Sighting, sighting, sightings) {
            OWNED scope = scope_of(twins, sighting);
            OWNED line = scope ? line_of(sighting) : NULL;
            OWNED site = line ? PyTuple_Pack(2, item_at(scope, 0), line) : NULL;
            PyObject *lines = site ? table_entry(twins->lines, scope, new_set) : NULL;
            PyObject *fullest = lines ? PyDict_GetItem(twins->fullest, site) : NULL;
            OWNED occurrence = lines ? number_or_none(sighting->cause->occurrence) : NULL;
            if (occurrence == NULL || PySet_Add(lines, line) < 0 ||
                (occurrence != Py_None && PyDict_SetItem(twins->known, site, occurrence) < 0) ||
                (pass == 1 && (fullest == NULL || PySet_GET_SIZE(lines) > PySet_GET_SIZE(fullest)) &&
                 PyDict_SetItem(twins->fullest, site, lines) < 0)) {
                return -1;
            }
        }
    }
    return 0;
}

/* Numbers a scope's lines as the source does if that is known, or else in order, among all that another run saw. */
static PyObject *number_lines(const Twins *twins, PyObject *scope) {
    PyObject *own = PyDict_GetItem(twins->lines, scope), *tail = item_at(scope, 0);
    OWNED lines = sorted_list(own);
    OWNED numbers = lines ? PyDict_New() : NULL;
    FOR_EACH(line, lines) {
        OWNED site = numbers ? PyTuple_Pack(2, tail, line) : NULL;
        PyObject *known = site ? PyDict_GetItem(twins->known, site) : NULL;
        if (site == NULL || (known != NULL && PyDict_SetItem(numbers, line, known) < 0)) {
            return NULL;
        }
    }
    if (numbers == NULL || PyDict_GET_SIZE(numbers) == length_of(lines)) {
        return Py_XNewRef(numbers);
    }
    OWNED first = PyTuple_Pack(2, tail, item_at(lines, 0));
    PyObject *fullest = first ? PyDict_GetItem(twins->fullest, first) : NULL;
    OWNED all = fullest ? sorted_list(PyObject_RichCompareBool(own, fullest, Py_LE) > 0 ? fullest : own) : NULL;
    for (Py_ssize_t index = 0; index < length_of(all); index++) {
        OWNED number = PyLong_FromSsize_t(index);
        if (number == NULL || PyDict_SetItem(numbers, item_at(all, index), number) < 0) {
            return NULL;
        }
    }
    return all ? Py_NewRef(numbers) : NULL;
}

/* A new int: which occurrence of its statement a sighting is. */
static PyObject *occurrence_of(const Twins *twins, const Sighting *sighting, PyObject *scope) {
    if (sighting->cause->occurrence >= 0) {
        return PyLong_FromLong(sighting->cause->occurrence);
    }
    PyObject *numbers = PyDict_GetItem(twins->numbers, scope);
    OWNED fresh = numbers ? NULL : number_lines(twins, scope);
    numbers = fresh ? PyDict_SetDefault(twins->numbers, scope, fresh) : numbers;
    OWNED line = numbers ? line_of(sighting) : NULL;
    return line ? Py_XNewRef(PyDict_GetItem(numbers, line)) : NULL;
}

/* ---- Signing ---- */

/* Sets a sighting's signature from `key`, which is stolen. `signatures` caches those made so far. */
static int sign(Sighting *sighting, PyObject *key, PyObject *signatures) {
    TEXT_SCOPE;
    OWNED owned_key = key;
    PyObject *known = key ? PyDict_GetItem(signatures, key) : NULL;
    if (known == NULL) {
        OWNED text = key ? PyObject_ASCII(key) : NULL;
        OWNED digest = text ? digest_of(view_of(bytes_of(text))) : NULL;
        OWNED signature = digest ? PyUnicode_Substring(digest, 0, SIGNATURE_LENGTH) : NULL;
        known = signature ? PyDict_SetDefault(signatures, key, signature) : NULL;
    }
    return set_member(&sighting->signature, Py_XNewRef(known));
}

static int sign_group(PyObject *traits, PyObject *sightings) {
    OWNED signatures = PyDict_New();
    OWNED tables = Py_BuildValue("({}{}{}{})");
    bool has_twins = item_at(traits, TRAIT_HAS_TWINS) == Py_True;
    Twins twins = {has_twins ? components_needed(sightings) : 1, item_at(tables, 0), item_at(tables, 1),
                   item_at(tables, 2), item_at(tables, 3)};
    if (PyErr_Occurred() || (has_twins && survey(&twins, sightings) < 0)) {
        return -1;
    }
    FOR_EACH_AS(Sighting, sighting, sightings) {
        OWNED scope = has_twins ? scope_of(&twins, sighting) : NULL;
        PyObject *key = item_at(traits, TRAIT_KEY);
        OWNED occurrence = scope ? occurrence_of(&twins, sighting, scope) : NULL;
        if (sign(sighting, has_twins ? Py_BuildValue("(OOO)", key, item_at(scope, 0), occurrence) : Py_NewRef(key),
                 signatures) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Lets a group of sightings adopt the signature of a more precise cause, if exactly one fits; and then offers the
 * group's own to less precise causes. `aliases` maps each alias to the signatures of the causes that have it. */
static int adopt_and_publish(PyObject *traits, PyObject *sightings, PyObject *aliases) {
    long precision = number_of(item_at(traits, TRAIT_PRECISION));
    PyObject *own_alias = item_at(traits, precision == PRECISION_LINE ? TRAIT_LINE_ALIAS : TRAIT_VAGUE_ALIAS);
    PyObject *better = precision == PRECISION_EXACT ? NULL : PyDict_GetItem(aliases, own_alias);
    OWNED choices = better ? PySequence_List(better) : NULL;
    PyObject *first = AS(Sighting, item_at(sightings, 0))->signature;
    bool adopts = length_of(choices) == 1;
    FOR_EACH_AS(Sighting, sighting, sightings) {
        adopts &= sighting->signature == first; /* Twins stay apart. */
    }
    FOR_EACH_AS(Sighting, sighting, sightings) {
        if (adopts && set_member(&sighting->signature, Py_NewRef(item_at(choices, 0))) < 0) {
            return -1;
        }
        for (long alias = TRAIT_LINE_ALIAS + precision; alias <= TRAIT_VAGUE_ALIAS; alias++) {
            PyObject *signatures = table_entry(aliases, item_at(sighting->traits, alias), new_set);
            if (signatures == NULL || PySet_Add(signatures, sighting->signature) < 0) {
                return -1;
            }
        }
    }
    return PyErr_Occurred() ? -1 : 0;
}

/* Borrowed: the cause that names a sighting. A log does not say which function called which, so there the first
 * function that a change recompiled names all that the same change did. `firsts` remembers those causes. */
static Cause *naming_cause(const Sighting *sighting, PyObject *firsts) {
    TEXT_SCOPE;
    const EventRecord *event = sighting->cause->event;
    if (cause_grouping(text_of(event->reason)) != GROUP_BY_CHANGE || event->old_value == NULL ||
        length_of(event->stack) > 0) {
        return sighting->cause;
    }
    OWNED change = Py_BuildValue("(llOOlOO)", sighting->input, sighting->rank, or_none(event->translator),
                                 event->reason, event->dimension, event->old_value, or_none(event->new_value));
    return change ? AS(Cause, PyDict_SetDefault(firsts, change, (PyObject *)sighting->cause)) : NULL;
}

/* A new list of lists of the sightings that have one key. Each sighting is given its `traits` on the way. */
static PyObject *group_by_key(PyObject *sightings) {
    OWNED groups = PyDict_New();
    OWNED by_cause = groups ? PyDict_New() : NULL;
    OWNED firsts = by_cause ? PyDict_New() : NULL;
    FOR_EACH_AS(Sighting, sighting, sightings) {
        Cause *cause = firsts ? naming_cause(sighting, firsts) : NULL;
        OWNED address = cause ? PyLong_FromVoidPtr(cause) : NULL;
        PyObject *traits = address ? PyDict_GetItem(by_cause, address) : NULL;
        OWNED fresh = address && traits == NULL ? traits_of(cause) : NULL;
        traits = fresh ? PyDict_SetDefault(by_cause, address, fresh) : traits;
        if (set_member(&sighting->traits, Py_XNewRef(traits)) < 0 ||
            list_add(table_entry(groups, item_at(traits, TRAIT_KEY), new_list), Py_NewRef(sighting)) < 0) {
            return NULL;
        }
    }
    return groups ? PyDict_Values(groups) : NULL;
}

int signatures_assign(PyObject *sightings) {
    OWNED groups = group_by_key(sightings);
    OWNED aliases = groups ? PyDict_New() : NULL;
    for (int precision = 0; aliases != NULL && precision < PRECISION_COUNT; precision++) {
        FOR_EACH(group, groups) {
            PyObject *traits = AS(Sighting, item_at(group, 0))->traits;
            if (number_of(item_at(traits, TRAIT_PRECISION)) == precision &&
                (sign_group(traits, group) < 0 || adopt_and_publish(traits, group, aliases) < 0)) {
                return -1;
            }
        }
    }
    FOR_EACH_AS(Sighting, sighting, sightings) {
        Py_CLEAR(sighting->traits);
    }
    return aliases ? 0 : -1;
}
