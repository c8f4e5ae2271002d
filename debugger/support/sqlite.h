/* debugger/support/sqlite.h: a SQLite file, as the store and the export of a recording both use one.
 *
 * A PyObject that is returned is new. NULL and -1 mean that an error is set, which names the file. A wait for another
 * writer ends at Ctrl-C. */
#pragma once

#include "debugger/support/text.h"

#include <sqlite3.h>

typedef struct Database Database;

/* How errors speak of one kind of file. */
typedef struct {
    const char *cannot;   /* The words before the path and the cause: "cannot export to". */
    const char *stranger; /* The words after the path of a file that is no database; NULL to give SQLite's own. */
} DatabaseWords;

/* `path` is only ever a file's name, even ":memory:"; NULL gives a database in memory. `words` must outlive it. */
Database *database_open(const char *path, bool creates, const DatabaseWords *words);

/* Undoes what has not been committed. `database` may be NULL. */
void database_close(Database *database);

/* The marks that tell whose file a database is. A new file has all three at 0. */
typedef struct {
    long application, version;
    long objects; /* Tables, indexes and the like. */
} DatabaseStamp;

int database_read_stamp(Database *database, DatabaseStamp *stamp);
int database_write_stamp(Database *database, int application, int version);

/* Begins a transaction. database_end() commits it if `status` is 0, and otherwise undoes it. */
int database_begin(Database *database, bool writes);
int database_end(Database *database, int status);

/* Runs statements that have no parameters. */
int database_execute(Database *database, const char *sql);

/* These run one statement, whose parameters `format` lists as Py_BuildValue does. database_query() returns a list of
 * tuples. Each distinct `sql` stays prepared until the database closes, so values belong in parameters. */
PyObject *database_query(Database *database, const char *sql, const char *format, ...);
int database_change(Database *database, const char *sql, const char *format, ...);

/* The first column of the first row, a number from 0 up; or -1, with no error set if there is no row. */
long database_number(Database *database, const char *sql, const char *format, ...);

/* For millions of rows: a statement that the database owns, which the caller binds and then runs, again and again. */
sqlite3_stmt *database_prepare(Database *database, const char *sql);
int database_run(Database *database, sqlite3_stmt *statement);

/* Binds an int, a float, a str as bytes_of() gives it, or bytes as text. Anything else, NULL included, is NULL. Returns
 * SQLite's code. */
int database_bind(sqlite3_stmt *statement, int position, PyObject *value);
