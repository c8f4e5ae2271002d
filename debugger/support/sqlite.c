#include "debugger/support/sqlite.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

enum { WAIT_MILLISECONDS = 10, WAIT_SECONDS = 600 };

struct Database {
    sqlite3 *connection;
    char *path;
    const DatabaseWords *words;
};

/* Sets the error for what SQLite has just refused, unless one is pending, as after Ctrl-C. */
static int refuse(const Database *database) {
    if (PyErr_Occurred()) {
        return -1;
    }
    int code = sqlite3_errcode(database->connection), cause = sqlite3_system_errno(database->connection);
    if (code == SQLITE_NOTADB && database->words->stranger != NULL) {
        return fail("%s %s", database->path, database->words->stranger);
    }
    bool has_cause = cause != 0 && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR);
    return fail("%s %s: %s", database->words->cannot, database->path,
                has_cause ? strerror(cause) : sqlite3_errmsg(database->connection));
}

/* SQLite's own timeout would not heed Ctrl-C. */
static int wait_for_lock(void *context, int attempts) {
    sqlite3_sleep(WAIT_MILLISECONDS);
    return attempts < WAIT_SECONDS * 1000 / WAIT_MILLISECONDS && !PyErr_Occurred() && PyErr_CheckSignals() == 0;
}

Database *database_open(const char *path, bool creates, const DatabaseWords *words) {
    Database *database = allocate(1, sizeof *database);
    *database = (Database){.path = text_copy(path ? path : "in memory"), .words = words};
    /* A reader too may have to undo what a killed writer began. The prefix keeps ":memory:" and "file:" mere names. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (creates ? SQLITE_OPEN_CREATE : 0);
    const char *name = path ? text_format("%s%s", path[0] == '/' ? "" : "./", path) : ":memory:";
    if (sqlite3_open_v2(name, &database->connection, flags, NULL) != SQLITE_OK) {
        (void)refuse(database);
        database_close(database);
        return NULL;
    }
    sqlite3_busy_handler(database->connection, wait_for_lock, NULL);
    /* The file may be anyone's, so nothing in its schema gets to run. */
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    return database;
}

void database_close(Database *database) {
    if (database == NULL) {
        return;
    }
    for (sqlite3_stmt *statement;
         database->connection && (statement = sqlite3_next_stmt(database->connection, NULL));) {
        sqlite3_finalize(statement);
    }
    sqlite3_close(database->connection);
    free(database->path);
    free(database);
}

int database_execute(Database *database, const char *sql) {
    return sqlite3_exec(database->connection, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : refuse(database);
}

int database_begin(Database *database, bool writes) {
    return database_execute(database, writes ? "BEGIN IMMEDIATE" : "BEGIN");
}

int database_end(Database *database, int status) {
    if (status == 0 && !PyErr_Occurred() && database_execute(database, "COMMIT") == 0) {
        return 0;
    }
    (void)sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

int database_read_stamp(Database *database, DatabaseStamp *stamp) {
    stamp->application = database_number(database, "PRAGMA application_id", "");
    stamp->version = database_number(database, "PRAGMA user_version", "");
    stamp->objects = database_number(database, "SELECT count(*) FROM sqlite_master", "");
    return PyErr_Occurred() ? -1 : 0;
}

int database_write_stamp(Database *database, int application, int version) {
    return database_execute(database,
                            text_format("PRAGMA application_id = %d; PRAGMA user_version = %d", application, version));
}

sqlite3_stmt *database_prepare(Database *database, const char *sql) {
    sqlite3_stmt *statement = NULL;
    while ((statement = sqlite3_next_stmt(database->connection, statement)) != NULL) {
        if (strcmp(sqlite3_sql(statement), sql) == 0) {
            return statement;
        }
    }
    if (sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL) != SQLITE_OK) {
        (void)refuse(database);
    }
    return statement;
}

int database_bind(sqlite3_stmt *statement, int position, PyObject *value) {
    TEXT_SCOPE;
    value = or_none(value);
    if (PyUnicode_Check(value)) {
        return sqlite3_bind_text(statement, position, bytes_of(value), -1, SQLITE_TRANSIENT);
    }
    if (PyBytes_Check(value)) {
        return sqlite3_bind_text64(statement, position, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value),
                                   SQLITE_TRANSIENT, SQLITE_UTF8);
    }
    if (PyFloat_Check(value)) {
        return sqlite3_bind_double(statement, position, PyFloat_AS_DOUBLE(value));
    }
    return PyLong_Check(value) ? sqlite3_bind_int64(statement, position, number_of(value))
                               : sqlite3_bind_null(statement, position);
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

/* Runs a statement to its end, and adds its rows to `rows` unless that is NULL. */
static int run_into(Database *database, sqlite3_stmt *statement, PyObject *rows) {
    int code;
    do {
        code = sqlite3_step(statement);
    } while (code == SQLITE_ROW && (rows == NULL || list_add(rows, current_row(statement)) == 0));
    int status = code == SQLITE_DONE ? 0 : refuse(database);
    sqlite3_reset(statement);
    return status;
}

int database_run(Database *database, sqlite3_stmt *statement) {
    return run_into(database, statement, NULL);
}

static PyObject *query(Database *database, const char *sql, const char *format, va_list values) {
    TEXT_SCOPE;
    OWNED parameters = Py_VaBuildValue(text_format("(%s)", format), values);
    OWNED rows = parameters && !PyErr_Occurred() ? PyList_New(0) : NULL;
    sqlite3_stmt *statement = rows ? database_prepare(database, sql) : NULL;
    for (int index = 0; statement != NULL && index < length_of(parameters); index++) {
        if (database_bind(statement, index + 1, item_at(parameters, index)) != SQLITE_OK) {
            (void)refuse(database);
            return NULL;
        }
    }
    return statement == NULL || run_into(database, statement, rows) < 0 ? NULL : Py_NewRef(rows);
}

#define QUERY_INTO(rows)                                                                                               \
    va_list values;                                                                                                    \
    va_start(values, format);                                                                                          \
    OWNED rows = query(database, sql, format, values);                                                                 \
    va_end(values)

PyObject *database_query(Database *database, const char *sql, const char *format, ...) {
    QUERY_INTO(rows);
    return Py_XNewRef(rows);
}

int database_change(Database *database, const char *sql, const char *format, ...) {
    QUERY_INTO(rows);
    return rows ? 0 : -1;
}

long database_number(Database *database, const char *sql, const char *format, ...) {
    QUERY_INTO(rows);
    return number_of(item_at(item_at(rows, 0), 0));
}
