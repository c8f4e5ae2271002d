#include "debugger/triage/store.h"

#include "debugger/support/errors.h"
#include "debugger/support/input.h"

enum { SCHEMA_VERSION = 1, APPLICATION_ID = 0x736F7464 /* "sotd" */ };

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

static int check_schema(Database *store, const char *path, bool for_writing) {
    DatabaseStamp stamp;
    if (database_read_stamp(store, &stamp) < 0) {
        return -1;
    }
    if (stamp.objects == 0 && stamp.application == 0 && stamp.version == 0) {
        if (!for_writing) {
            return fail("the store %s is empty; 'sotdb triage import PATH' fills it", path);
        }
        return database_execute(store, schema) < 0 ? -1 : database_write_stamp(store, APPLICATION_ID, SCHEMA_VERSION);
    }
    if (stamp.application != APPLICATION_ID) {
        return fail("%s is a database, but not a store of sotdb's", path);
    }
    if (stamp.version > SCHEMA_VERSION) {
        return fail("%s is a store of version %ld, and this sotdb reads up to version %d; upgrade sotdb", path,
                    stamp.version, SCHEMA_VERSION);
    }
    return 0;
}

Database *store_open(const char *path, bool for_writing) {
    static const DatabaseWords words = {"cannot use the store", "is not a store of sotdb's"};
    if (!for_writing && access(path, F_OK) < 0) {
        set_error("there is no store at %s; 'sotdb triage import PATH' makes one, and --db names another", path);
        return NULL;
    }
    Database *store = database_open(path, for_writing, &words);
    if (store == NULL || database_execute(store, "PRAGMA foreign_keys = ON") < 0 ||
        database_begin(store, for_writing) < 0 || database_end(store, check_schema(store, path, for_writing)) < 0) {
        database_close(store);
        return NULL;
    }
    return store;
}

long store_text(Database *store, PyObject *text, long size) {
    if (text == NULL) {
        return -1;
    }
    StringView bytes = view_of(bytes_of(text));
    OWNED hash = digest_of(bytes);
    size = Py_MAX(size, (long)bytes.length);
    long id = hash ? database_number(store, "SELECT id FROM texts WHERE hash = ? AND size = ?", "Ol", hash, size) : -1;
    if (id >= 0 || PyErr_Occurred()) {
        return id;
    }
    return database_number(store, "INSERT INTO texts (hash, size, is_cut, content) VALUES (?, ?, ?, ?) RETURNING id",
                           "OliO", hash, size, size > (long)bytes.length, text);
}
