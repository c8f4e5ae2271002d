#include "debugger/triage/store.h"

#include "debugger/triage/input.h"

#include <sqlite3.h>

enum { SCHEMA_VERSION = 1, APPLICATION_ID = 0x736F7464 /* "sotd" */, WAIT_MILLISECONDS = 10, WAIT_SECONDS = 600 };
enum { PREPARED_KEPT = 8 };

static const char schema[] =
    "CREATE TABLE texts (id INTEGER PRIMARY KEY, hash TEXT NOT NULL, size INTEGER NOT NULL, is_cut INTEGER NOT NULL,"
    " content TEXT NOT NULL, UNIQUE (hash, size));"
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, origin TEXT);"
    "CREATE INDEX runs_by_origin ON runs (origin);"
    "CREATE TABLE inputs (id INTEGER PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs, path TEXT NOT NULL,"
    " hash TEXT NOT NULL, size INTEGER NOT NULL, rank INTEGER, kinds TEXT NOT NULL);"
    "CREATE INDEX inputs_by_hash ON inputs (hash);"
    "CREATE INDEX inputs_by_path ON inputs (path);"
    "CREATE TABLE ranks (input INTEGER NOT NULL REFERENCES inputs ON DELETE CASCADE, rank INTEGER NOT NULL,"
    " PRIMARY KEY (input, rank));"
    "CREATE TABLE sightings (input INTEGER NOT NULL REFERENCES inputs ON DELETE CASCADE,"
    " cause INTEGER NOT NULL REFERENCES texts, rank INTEGER, count INTEGER NOT NULL, first_seen TEXT, last_seen TEXT,"
    " line INTEGER, excerpt INTEGER REFERENCES texts, steps TEXT);"
    "CREATE INDEX sightings_by_input ON sightings (input);"
    "CREATE TABLE campaigns (id INTEGER PRIMARY KEY, seed INTEGER NOT NULL UNIQUE,"
    " library TEXT NOT NULL, first INTEGER NOT NULL,"
    " generator TEXT NOT NULL);"
    "CREATE TABLE trials (seed INTEGER NOT NULL REFERENCES campaigns (seed), number INTEGER NOT NULL,"
    " program INTEGER NOT NULL REFERENCES texts, verdict TEXT NOT NULL, detail TEXT, reduced INTEGER REFERENCES texts,"
    " translations INTEGER NOT NULL, replays INTEGER NOT NULL, breaks INTEGER NOT NULL, PRIMARY KEY (seed, number));";

struct Store {
    sqlite3 *database;
    char *path;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[PREPARED_KEPT]; /* The latest, by the address of their text. */
    size_t next_prepared;
};

static int store_error(const Store *store) {
    if (PyErr_Occurred()) {
        return -1;
    }
    int code = sqlite3_errcode(store->database), cause = sqlite3_system_errno(store->database);
    if (code == SQLITE_NOTADB) {
        return fail("%s is not a store of sotdb's", store->path);
    }
    bool has_cause = cause != 0 && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR);
    return fail("cannot use the store %s: %s", store->path,
                has_cause ? strerror(cause) : sqlite3_errmsg(store->database));
}

static int execute(Store *store, const char *sql) {
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : store_error(store);
}

/* SQLite's own timeout would not heed Ctrl-C. */
static int wait_for_lock(void *context, int attempts) {
    sqlite3_sleep(WAIT_MILLISECONDS);
    return attempts < WAIT_SECONDS * 1000 / WAIT_MILLISECONDS && !PyErr_Occurred() && PyErr_CheckSignals() == 0;
}

static int bind(sqlite3_stmt *statement, int position, PyObject *value) {
    return value == Py_None      ? sqlite3_bind_null(statement, position)
           : PyLong_Check(value) ? sqlite3_bind_int64(statement, position, number_of(value))
                                 : sqlite3_bind_text(statement, position, bytes_of(value), -1, SQLITE_TRANSIENT);
}

static PyObject *current_row(sqlite3_stmt *statement) {
    OWNED row = PyTuple_New(sqlite3_column_count(statement));
    for (int column = 0; column < length_of(row); column++) {
        PyObject *value = sqlite3_column_type(statement, column) == SQLITE_INTEGER
                              ? PyLong_FromLongLong(sqlite3_column_int64(statement, column))
                              : string_from((const char *)sqlite3_column_text(statement, column));
        if (value == NULL) {
            return NULL;
        }
        PyTuple_SET_ITEM(row, column, value);
    }
    return Py_XNewRef(row);
}

static int prepare(Store *store, const char *sql, sqlite3_stmt **statement) {
    for (size_t index = 0; index < PREPARED_KEPT; index++) {
        if (store->prepared[index].sql == sql) {
            *statement = store->prepared[index].statement;
            return SQLITE_OK;
        }
    }
    int code = sqlite3_prepare_v2(store->database, sql, -1, statement, NULL);
    if (code == SQLITE_OK) {
        size_t index = store->next_prepared++ % PREPARED_KEPT;
        sqlite3_finalize(store->prepared[index].statement);
        store->prepared[index].sql = sql;
        store->prepared[index].statement = *statement;
    }
    return code;
}

static PyObject *run(Store *store, const char *sql, const char *format, va_list values) {
    OWNED parameters = Py_VaBuildValue(text_format("(%s)", format), values);
    OWNED rows = parameters && !PyErr_Occurred() ? PyList_New(0) : NULL;
    sqlite3_stmt *statement = NULL;
    int code = rows ? prepare(store, sql, &statement) : SQLITE_NOMEM;
    for (int index = 0; code == SQLITE_OK && index < length_of(parameters); index++) {
        code = bind(statement, index + 1, item_at(parameters, index));
    }
    while ((code == SQLITE_OK || code == SQLITE_ROW) && (code = sqlite3_step(statement)) == SQLITE_ROW &&
           list_add(rows, current_row(statement)) == 0) {
    }
    int status = code == SQLITE_DONE ? 0 : store_error(store);
    sqlite3_reset(statement);
    return status < 0 ? NULL : Py_NewRef(rows);
}

#define RUN_INTO(rows)                                                                                                 \
    va_list values;                                                                                                    \
    va_start(values, format);                                                                                          \
    OWNED rows = run(store, sql, format, values);                                                                      \
    va_end(values)

PyObject *store_query(Store *store, const char *sql, const char *format, ...) {
    RUN_INTO(rows);
    return Py_XNewRef(rows);
}

int store_change(Store *store, const char *sql, const char *format, ...) {
    RUN_INTO(rows);
    return rows ? 0 : -1;
}

long store_number(Store *store, const char *sql, const char *format, ...) {
    RUN_INTO(rows);
    return number_of(item_at(item_at(rows, 0), 0));
}

int store_begin(Store *store, bool writes) {
    return execute(store, writes ? "BEGIN IMMEDIATE" : "BEGIN");
}

int store_end(Store *store, int status) {
    if (status == 0 && !PyErr_Occurred() && execute(store, "COMMIT") == 0) {
        return 0;
    }
    (void)sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

static int check_schema(Store *store, bool for_writing) {
    long owner = store_number(store, "PRAGMA application_id", ""),
         version = store_number(store, "PRAGMA user_version", "");
    long tables = store_number(store, "SELECT count(*) FROM sqlite_master", "");
    if (PyErr_Occurred()) {
        return -1;
    }
    if (tables == 0 && owner == 0 && version == 0) {
        return !for_writing ? fail("the store %s is empty; 'sotdb triage import PATH' fills it", store->path)
                            : execute(store, text_format("%s PRAGMA application_id = %d; PRAGMA user_version = %d",
                                                         schema, APPLICATION_ID, SCHEMA_VERSION));
    }
    if (owner != APPLICATION_ID) {
        return fail("%s is a database, but not a store of sotdb's", store->path);
    }
    return version <= SCHEMA_VERSION
               ? 0
               : fail("%s is a store of version %ld, and this sotdb reads up to version %d; upgrade sotdb", store->path,
                      version, SCHEMA_VERSION);
}

Store *store_open(const char *path, bool for_writing) {
    if (!for_writing && access(path, F_OK) < 0) {
        set_error("there is no store at %s; 'sotdb triage import PATH' makes one, and --db names another", path);
        return NULL;
    }
    Store *store = allocate(1, sizeof *store);
    store->path = text_copy(path);
    /* A reader too may have to undo what a killed writer began. The prefix keeps ":memory:" and "file:" mere names. */
    int code = sqlite3_open_v2(text_format("%s%s", path[0] == '/' ? "" : "./", path), &store->database,
                               SQLITE_OPEN_READWRITE | (for_writing ? SQLITE_OPEN_CREATE : 0), NULL);
    if (code == SQLITE_OK) {
        sqlite3_busy_handler(store->database, wait_for_lock, NULL);
        sqlite3_db_config(store->database, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
        sqlite3_db_config(store->database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
        sqlite3_db_config(store->database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    }
    if ((code != SQLITE_OK ? store_error(store) : store_begin(store, for_writing)) < 0 ||
        store_end(store, check_schema(store, for_writing)) < 0) {
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(Store *store) {
    if (store != NULL) {
        for (size_t index = 0; index < PREPARED_KEPT; index++) {
            sqlite3_finalize(store->prepared[index].statement);
        }
        sqlite3_close(store->database);
        free(store->path);
        free(store);
    }
}

long store_text(Store *store, PyObject *text, long size) {
    if (text == NULL) {
        return -1;
    }
    Slice bytes = slice_of(bytes_of(text));
    OWNED hash = digest_of(bytes);
    size = Py_MAX(size, (long)bytes.length);
    long id = hash ? store_number(store, "SELECT id FROM texts WHERE hash = ? AND size = ?", "Ol", hash, size) : -1;
    return id >= 0 || PyErr_Occurred()
               ? id
               : store_number(store, "INSERT INTO texts (hash, size, is_cut, content) VALUES (?, ?, ?, ?) RETURNING id",
                              "OliO", hash, size, size > (long)bytes.length, text);
}
