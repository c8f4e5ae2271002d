"""What the standard library's native functions write, and how a trial gets round that."""

import _random
import _thread
import collections
import functools
import io
import os
import sys
import types
from collections.abc import Iterator
from typing import Any, NoReturn

from sotdb._core import Kernel
from sotdb._debugger.attributes import class_member
from sotdb._libraries import LIBRARIES, library_of
from sotdb._libraries.writes import IN_PLACE_OPERATORS, writable
from sotdb._trial.call import NativeCall
from sotdb._trial.journal import Journal


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Modules in which a function or method writes to nothing, unless it is among WRITERS or NEVER.
COMPUTING_MODULES = _names(
    """_abc _ast _bisect _blake2 _codecs _collections _contextvars _datetime _decimal _functools _hashlib _heapq _json
    _md5 _operator _sha1 _sha2 _sha256 _sha512 _sre _statistics _string _struct _typing _weakref array ast binascii
    builtins cmath collections datetime decimal functools itertools math operator re types typing unicodedata weakref"""
)

# In other modules: the functions and methods that only read, and the classes whose new instances may be used freely.
READERS = {
    "_io": _names(
        "BytesIO StringIO TextIOWrapper fileno getvalue isatty readable seekable tell text_encoding writable"
    ),
    "io": _names("text_encoding"),
    "_locale": _names("getencoding localeconv nl_langinfo"),
    "_random": _names("Random __new__"),
    "_stat": _names("S_IFMT S_IMODE S_ISDIR S_ISLNK S_ISREG"),
    "_thread": _names("RLock __new__ _is_owned _local allocate_lock get_ident get_native_id lock locked"),
    "gc": _names("get_count get_referents is_tracked isenabled"),
    "posix": _names(
        """_path_normpath _path_splitroot_ex access cpu_count fspath fstat get_terminal_size getcwd getpid getppid
        getuid listdir lstat readlink sched_getaffinity stat uname urandom"""
    ),
    "sys": _names(
        """_getframe _getframemodulename audit exc_info exception getdefaultencoding getfilesystemencoding
        getrecursionlimit getrefcount getsizeof intern is_finalizing"""
    ),
    "time": _names(
        """ctime gmtime localtime mktime monotonic monotonic_ns perf_counter perf_counter_ns process_time sleep strftime
        time time_ns"""
    ),
    "tokenizers": _names(
        "decode encode encode_batch get_added_tokens_decoder get_vocab get_vocab_size id_to_token token_to_id"
    ),
    "zlib": _names("adler32 crc32"),
}

# These change their first argument.
WRITERS = _names(
    """__delitem__ __init__ __missing__ __setitem__ __setstate__ _count_elements _heapify_max _heappop_max
    _heapreplace_max add append appendleft byteswap clear difference_update discard extend extendleft frombytes fromlist
    fromunicode heapify heapify_max heappop heappop_max heappush heappush_max heappushpop heappushpop_max heapreplace
    heapreplace_max insert insort_left insort_right intersection_update move_to_end pop popitem popleft release remove
    resize reverse rotate setdefault sort symmetric_difference_update take_bytes update"""
) | frozenset(IN_PLACE_OPERATORS.values())

NEVER = _names(
    """__delete__ __set__ _abc_register _reset_caches _reset_registry breakpoint cache_clear clear_flags clear_traps
    extend_baseline fromfile input main methodcaller pack_into record_to register register_error reset setcontext tofile
    unregister"""
)

# These keep or inspect their arguments, and neither iterate over them nor call them.
INSPECTORS = _names(
    """__contains__ __delattr__ __delitem__ __get__ __getattribute__ __getitem__ __setattr__ __setitem__ add append
    appendleft ascii callable dir fileno format get getrefcount getsizeof getvalue hash id insert is_ is_not isatty
    isinstance issubclass len partial pop print ref repr setdefault str tell type"""
)

# These call what they are given: a keyword such as `key`, and the argument at this position.
CALLERS = {
    **dict.fromkeys(_names("bisect_left bisect_right insort_left insort_right max min sort sorted")),
    **dict.fromkeys(_names("cmp_to_key dropwhile filter filterfalse frompyfunc iter map reduce starmap takewhile"), 0),
    **dict.fromkeys(_names("accumulate apply_ groupby sub subn"), 1),
}

EXPRESSION_FILE = "<expression>"
LOCKS = (_thread.LockType, _thread.RLock)
OPENING_FLAGS = "wax+"


class Untouchable(Iterator[Any]):
    """The substitute for an iterator that cannot be copied."""

    def __init__(self, journal: Journal, kind: str) -> None:
        self.journal, self.kind = journal, kind

    def __next__(self) -> NoReturn:
        self.journal.refuse(f"that would use up the program's {self.kind}")


def iterable(journal: Journal, value: Any) -> Any:
    """What the trial may iterate over in place of a value. An iterator that is written in Python is traced instead."""
    value = journal.current(value)
    kind = type(value)
    is_native_iterator = type(class_member(kind, "__next__")) is types.WrapperDescriptorType
    is_awaitable = kind in (types.CoroutineType, types.AsyncGeneratorType)
    if not (is_native_iterator or is_awaitable) or id(value) in journal.made:
        return value
    can_be_copied = kind.__module__ in ("builtins", "collections", "_collections") or kind.__name__ == "count"
    if not can_be_copied or class_member(kind, "__reduce__") is object.__reduce__:
        return Untouchable(journal, kind.__name__)
    make, parts, *state = value.__reduce__()
    copied = make(*(iterable(journal, part) for part in parts))
    if state and state[0] is not None:
        copied.__setstate__(state[0])
    return journal.substitute_for(value, copied)


def _prepare_lock(journal: Journal, call: NativeCall) -> None:
    """A lock is really taken, to read what it guards whole. Its holder may be stopped, so there is no wait."""
    lock = call.arguments[0]
    if call.name in ("acquire", "__enter__"):
        if lock.acquire(blocking=False):
            journal.locks.append(lock)
            call.hold_back(True)
        elif call.name == "acquire" and not [*call.arguments[1:2], call.keywords.get("blocking", True)][0]:
            call.hold_back(False)
        else:
            journal.refuse("that would wait for a lock that the program holds")
    elif call.name in ("release", "__exit__") and lock in journal.locks:
        journal.locks.remove(lock)
    elif call.name not in READERS["_thread"]:
        journal.refuse("that would change one of the program's locks")


def _prepare_opening(journal: Journal, call: NativeCall) -> None:
    given = dict(zip(("file", "mode"), call.arguments)) | call.keywords
    flags, is_descriptor = set(str(given.get("mode", ""))) & set(OPENING_FLAGS), isinstance(given.get("file"), int)
    if journal.mirrors_call and flags in ({"w"}, {"a"}) and call.arguments and not is_descriptor:
        call.arguments[0], journal.has_dropped_output = os.devnull, True
    elif flags or is_descriptor:
        journal.refuse("that would write to a file")
    elif journal.has_dropped_output:
        journal.refuse("that would read a file after writing to one")


def _is_output(journal: Journal, file: Any) -> bool:
    """Whether writes to this can be dropped with no effect on the rest of the trial."""
    if _is_console(file):
        return True
    is_dropped = journal.mirrors_call and type(file) in (io.TextIOWrapper, io.BufferedWriter) and not file.readable()
    journal.has_dropped_output |= is_dropped
    return is_dropped


def _is_console(file: object) -> bool:
    return any(file is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))


def _prepare_print(journal: Journal, call: NativeCall) -> None:
    """A `print()` that the user has typed is output that the user wants. One in the program's code is dropped."""
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back
    file = call.keywords.get("file")
    is_typed = caller.f_code.co_filename == EXPRESSION_FILE and file is None and type(sys.stdout) is io.TextIOWrapper
    if is_typed or id(file) in journal.made:
        return
    if file is not None and not _is_output(journal, file):
        journal.refuse("that would write to a file")
    call.hold_back()


def _prepare_write(journal: Journal, call: NativeCall) -> None:
    target = call.arguments[0]
    is_plain_dict = issubclass(type(target), dict) and not issubclass(type(target), collections.OrderedDict)
    if is_plain_dict and call.name in ("__setitem__", "setdefault") and len(call.arguments) > 1:
        journal.save_item(target, call.arguments[1])
    else:
        call.arguments[0] = journal.writable(target)


def _prepare_own_function(journal: Journal, call: NativeCall) -> None:
    if type(call.function) is Kernel:
        call.replace(lambda value: writable(journal, value) if library_of(value) else value)


def _save_attribute(journal: Journal, owner: object, name: str, is_deleted: bool) -> None:
    library = library_of(owner)
    is_native = type(class_member(type(owner), name)) is types.GetSetDescriptorType
    if library is not None and name in library.element_attributes:
        writable(journal, owner)
    elif library is not None and is_native and name not in library.restorable_attributes:
        journal.refuse(f"that would set an array's {name}, which could not be undone")
    else:
        journal.save_attribute(owner, name, is_deleted)


def prepare(journal: Journal, call: NativeCall) -> None:
    """Saves what the call will write, or replaces it with a substitute, or refuses the call."""
    package, name = call.module.partition(".")[0], call.name
    receiver: Any = call.arguments[0] if call.is_method and call.arguments else None
    is_own = receiver is not None and id(receiver) in journal.made
    if name in ("__setattr__", "__delattr__") and len(call.arguments) > 1:
        _save_attribute(journal, receiver, call.arguments[1], name == "__delattr__")
    elif package in LIBRARIES:
        if not LIBRARIES[package].prepare_call(journal, call):
            _refuse_call(journal, call)
    elif type(receiver) in LOCKS and not is_own:
        _prepare_lock(journal, call)
    elif issubclass(type(receiver), _random.Random) and call.module == "_random":
        if not is_own:
            read, write = _random.Random.getstate, _random.Random.setstate
            journal.save_stream(receiver, functools.partial(read, receiver), functools.partial(write, receiver))
    elif name == "open" and package in ("io", "_io"):
        _prepare_opening(journal, call)
    elif package == "_warnings" or (
        name in ("write", "flush") and receiver is not None and _is_output(journal, receiver)
    ):
        call.hold_back()
    elif name == "print" and package == "builtins":
        _prepare_print(journal, call)
    elif name in NEVER and package != "_contextvars":
        _refuse_call(journal, call)
    elif package == "sotdb":
        _prepare_own_function(journal, call)
    elif package in COMPUTING_MODULES:
        is_operator = package == "_operator" or call.function is object.__init__
        if name in WRITERS and call.arguments and not is_operator and not issubclass(type(receiver), type):
            _prepare_write(journal, call)
        call.only_reads = name not in WRITERS
    elif package not in READERS or not (is_own or name in READERS[package]):
        _refuse_call(journal, call)


def _refuse_call(journal: Journal, call: NativeCall) -> NoReturn:
    journal.refuse(f"that would call {call.title}(), whose effects could not be undone")


def protect_operands(journal: Journal, call: NativeCall) -> None:
    """Keeps a call from using up an iterator, or from filling a defaultdict, that it is given."""
    if call.name in INSPECTORS or call.is_held_back:
        return
    for operand in call.arguments[call.is_method :]:
        if issubclass(type(operand), collections.defaultdict) and call.name in (
            "format_map",
            "itemgetter",
            "translate",
        ):
            journal.writable(operand)
    call.replace(lambda operand: iterable(journal, operand))
    if call.is_method and call.arguments and type(call.arguments[0]) is Untouchable:
        next(call.arguments[0])
    if call.name == "from_iterable" and call.arguments:
        call.arguments[0] = (iterable(journal, part) for part in call.arguments[0])
