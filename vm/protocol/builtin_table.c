/* vm/protocol/builtin_table.c: what the executor knows about CPython's own C functions. */
#include "vm/protocol/builtins.h"

#define NUMBERS "builtins.int builtins.bool builtins.float builtins.complex"
#define STRINGS "builtins.str builtins.bytes"
#define SEQUENCES "builtins.list builtins.tuple"
#define SETS "builtins.set builtins.frozenset"
#define DICT "builtins.dict"
#define ORDERED "collections.OrderedDict"
#define DEQUE "collections.deque"
#define SET_VIEWS "prelude.Keys prelude.Items"
#define VIEWS SET_VIEWS " prelude.Values prelude.OrderedKeys prelude.OrderedItems prelude.OrderedValues"
#define ORDERINGS "__lt__ __le__ __gt__ __ge__"
#define EQUALITIES "__eq__ __ne__"
#define ARITHMETIC                                                                                                     \
    "__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ __floordiv__ __rfloordiv__ __mod__ "  \
    "__rmod__ __divmod__ __rdivmod__ __pow__ __rpow__ __and__ __rand__ __or__ __ror__ __xor__ __rxor__ __lshift__ "    \
    "__rlshift__ __rshift__ __rrshift__"
#define DATA REASON_ARRAY_DATA_READ

static const BuiltinRule rules[] = {
    /* Attributes and classes. */
    {"builtins", "getattr", .handler = builtin_getattr},
    {"builtins", "hasattr", .handler = builtin_hasattr},
    {"builtins", "setattr delattr", .handler = builtin_setattr},
    {"builtins", "vars", .handler = builtin_vars, .reason = REASON_FRAME_INSPECTION},
    {"builtins", "type", .handler = builtin_type, .reason = REASON_CLASS_DEFINITION},
    {"builtins", "__build_class__", .reason = REASON_CLASS_DEFINITION},
    {"builtins", "super", .handler = builtin_super},
    {"builtins", "callable", .handler = builtin_callable},
    {"builtins", "isinstance", NULL, "instance_check", builtin_isinstance},
    {"builtins", "issubclass", NULL, "subclass_check", builtin_issubclass},
    {"builtins", "id", .handler = builtin_id},
    {"builtins", "slice", "e"},
    {"builtins.type", "__call__", .handler = builtin_type_call},
    {"builtins.type", "__instancecheck__", .handler = builtin_type_instancecheck},
    {"builtins.type", "__subclasscheck__", .handler = builtin_type_subclasscheck},
    {"builtins.type", "__repr__ __or__ __ror__", "c"},
    {"types.GenericAlias prelude.UnionType", "__or__ __ror__", .handler = builtin_union},
    {"builtins.object", "__new__", .handler = builtin_new},
    {"builtins.object", "__init__ __lt__ __le__ __gt__ __ge__", "e:e"},
    {"builtins.object", "__eq__", .handler = builtin_object_equality},
    {"builtins.object", "__ne__", NULL, "object_not_equal"},
    {"builtins.object", "__reduce_ex__", NULL, "reduce_object"},
    {"builtins.object", "__getstate__", NULL, "object_state"},
    {"builtins.object", "__str__", NULL, "object_str"},
    {"builtins.object", "__format__", NULL, "object_format"},
    {"_abc", "_abc_instancecheck", NULL, "abstract_instance_check"},
    {"_abc", "_abc_subclasscheck", .handler = builtin_query},
    {"builtins.property builtins.staticmethod builtins.classmethod types.FunctionType types.MemberDescriptorType "
     "types.GetSetDescriptorType types.MethodDescriptorType types.WrapperDescriptorType",
     "__get__", .handler = builtin_descriptor_get},
    {"builtins.property types.MemberDescriptorType types.GetSetDescriptorType", "__set__ __delete__",
     .handler = builtin_descriptor_set},
    {"types", "MethodType CellType", "e"},
    {"types", "MappingProxyType", "e"},
    {"types", "SimpleNamespace", "m:e"},
    {"types.MethodType", EQUALITIES, NULL, "compare_methods"},
    {"types.BuiltinFunctionType", EQUALITIES, "c"},
    {"builtins.staticmethod", "__call__", NULL, "call_static_method"},

    /* Operators. The rest of `_operator` is added from vm_operators. */
    {"builtins", "abs", .handler = builtin_operator},
    {"builtins", "bool", .handler = builtin_bool},
    {"builtins", "len", .handler = builtin_len},
    {"builtins", "divmod", "v", "divide_with_remainder"},
    {"builtins", "pow", "v", "power"},
    {"builtins", "round", "v", "round_number"},
    {"_operator", "is_", .handler = builtin_is},
    {"_operator", "is_not", NULL, "is_not"},
    {"_operator", "setitem delitem", .handler = builtin_set_item},
    {"_operator", "contains", .handler = builtin_contains},
    {"_operator", "index", "v", "convert_number", .reason = DATA},
    {"_operator", "itemgetter attrgetter", "c"},
    {"_operator.itemgetter _operator.attrgetter", "__reduce__", .handler = builtin_query},
    {"_operator.itemgetter _operator.attrgetter", "__call__", NULL, "call_getter"},

    /* Numbers and text. */
    {"builtins", "int float", "v", "convert_number", .reason = DATA},
    {"builtins", "complex range bytes chr ord bin hex oct", "v", .reason = DATA},
    {"builtins", "hash", "v", "hash_object", builtin_hash, .reason = DATA},
    {"builtins", "str repr", "t", "text_of", .reason = DATA},
    {"builtins", "ascii", "t", .reason = DATA},
    {"builtins", "format", "tv", "format_object", .reason = DATA},
    {"math", "prod fsum", "v", "reduce_numbers"},
    {"math cmath", "*", "v", .reason = DATA},
    {NUMBERS, ARITHMETIC " " ORDERINGS " " EQUALITIES, "cn"},
    {STRINGS " builtins.range types.NoneType", ORDERINGS " " EQUALITIES, "cn"},
    {STRINGS, "__rmod__", "cn"},
    {STRINGS, "__mod__", "ct", .reason = DATA},
    {STRINGS, "join", "cj"},
    {"builtins.range", "__contains__", "v", .reason = DATA},
    {NUMBERS " " STRINGS " builtins.range types.NoneType", "__getattribute__", .handler = builtin_getattribute},
    {NUMBERS " " STRINGS " builtins.range types.NoneType", "* fromhex from_bytes maketrans", "cv", .reason = DATA},
    {"builtins.slice", "indices " EQUALITIES, "v"},

    /* Sequences. */
    {"builtins", "list tuple", "s"},
    {SEQUENCES " " DICT " " SETS " " DEQUE, "__len__", .handler = builtin_container_length},
    {SEQUENCES, "__getitem__", "ov", "subscript_by_index", builtin_sequence_item, DATA},
    {"builtins.tuple", "__iter__", "o"},
    {"builtins.list " DICT " " ORDERED " " SETS " " DEQUE " " VIEWS, "__iter__ __reversed__", "r"},
    {SEQUENCES, "__add__", "o", "fail_with"},
    {SEQUENCES, "__mul__ __rmul__", "ov", .reason = DATA},
    {SEQUENCES " " DEQUE, "__contains__ count index", "c", "search"},
    {SEQUENCES " " DICT " " ORDERED " " SETS " " DEQUE " " SET_VIEWS, EQUALITIES, "c", "compare_containers"},
    {SEQUENCES " " DEQUE, ORDERINGS, "v", "compare_containers"},
    {SEQUENCES " " DICT " " SETS, "__repr__", "t"},
    {"builtins.tuple builtins.frozenset", "__hash__", "v"},
    {"builtins.list " DEQUE, "append appendleft", "we"},
    {"builtins.list", "extend __iadd__", NULL, "extend_list", builtin_list_extend},
    {"builtins.list", "__init__", "us"},
    {"builtins.list " DEQUE, "pop popleft clear reverse rotate __delitem__ __imul__", "uv", .reason = DATA},
    {"builtins.list " DEQUE, "insert", "uve", .reason = DATA},
    {"builtins.list " DEQUE, "__setitem__", .handler = builtin_sequence_store, .reason = DATA},
    {"builtins.list " DEQUE, "remove", NULL, "remove_item"},
    {"builtins.list", "copy", "o"},
    {"builtins.list", "sort", NULL, "sort_list"},
    {"collections", "deque", "sv"},
    {DEQUE, "__init__", "usv"},
    {DEQUE, "extend extendleft __iadd__", "ws"},
    {DEQUE, "__getitem__", "rv"},
    {DEQUE, "copy", "!r"},

    /* Dictionaries. */
    {"builtins", "dict", "m:e", "new_dictionary"},
    {"collections", "OrderedDict", "m:e", "new_dictionary"},
    {"collections", "defaultdict", "em:e"},
    {DICT, "__getitem__", .handler = builtin_dictionary_item},
    {DICT, "get", .handler = builtin_dictionary_get},
    {DICT " " SETS, "__contains__", .handler = builtin_keyed_contains},
    {DICT " " ORDERED, "__setitem__", .handler = builtin_dictionary_store},
    {DICT " " ORDERED, "__delitem__ pop setdefault", NULL, "take_entry", builtin_dictionary_take},
    {DICT " " ORDERED, "keys values items", "r"},
    {DICT, "update __init__ __ior__", "um:e", "update_dictionary"},
    {ORDERED, "update __init__ __ior__", NULL, "update_dictionary"},
    {DICT " " ORDERED, "clear", "u"},
    {DICT, "popitem", "u"},
    {ORDERED, "popitem", "!uv"},
    {ORDERED, "move_to_end", "ukv"},
    {DICT, "copy", "!o", "copy_dictionary"},
    {ORDERED " collections.defaultdict", "copy", "!r"},
    {DICT, "__or__ __ror__", "m", "merge_dictionaries"},
    {DICT " " ORDERED, "fromkeys", "he"},
    {"collections.defaultdict", "__missing__", NULL, "fill_default"},
    {VIEWS, "__len__", "r"},
    {"prelude.Keys", "__contains__", "rk"},
    {"prelude.Items", "__contains__", "c", "contains_entry"},
    {"types.MappingProxyType", "__getitem__ __contains__ __len__ __iter__ __reversed__ get keys values items copy",
     NULL, "through_proxy"},

    /* Sets. */
    {"builtins", "set frozenset", "h"},
    {"builtins.set", "add discard", "wk"},
    {"builtins.set", "remove", "uk"},
    {"builtins.set", "pop clear", "u"},
    {"builtins.set", "__init__ update difference_update intersection_update symmetric_difference_update", "uh"},
    {"builtins.set", "__ior__ __iand__ __isub__ __ixor__", NULL, "update_set"},
    {SETS " " SET_VIEWS, "union intersection difference symmetric_difference issubset issuperset isdisjoint copy",
     "rh"},
    {SETS " " SET_VIEWS, "__or__ __ror__ __and__ __rand__ __sub__ __rsub__ __xor__ __rxor__ " ORDERINGS, "k"},

    /* Iteration. */
    {"builtins", "iter", NULL, "iterate_until", builtin_iter},
    {"builtins", "next", .handler = builtin_next},
    {"builtins", "any all", "v", "any_or_all"},
    {"builtins", "sum", "v", "add_up"},
    {"builtins", "min max", "v", "extreme"},
    {"builtins", "sorted", "v", "sort_items"},
    {"builtins", "enumerate", "iv", "enumerate_items"},
    {"builtins", "zip", "i", "zip_items"},
    {"builtins", "reversed", NULL, "reverse_items", builtin_reversed},
    {"builtins", "map", NULL, "map_items"},
    {"builtins", "filter", NULL, "filter_items"},
    {"types.GeneratorType", "send", .handler = builtin_generator_send},
    {"types.GeneratorType", "throw", .handler = builtin_generator_throw},
    {"types.GeneratorType", "close", NULL, "close_generator", builtin_generator_close},
    {"itertools", "chain", "i", "chain_items"},
    {"itertools.chain", "from_iterable", NULL, "chain_from_iterable"},
    {"itertools", "islice", "iv", "slice_items"},
    {"itertools", "accumulate", NULL, "accumulate_items"},
    {"itertools", "starmap", NULL, "starmap_items"},
    {"itertools", "zip_longest", "i:e", "on_iterators"},
    {"itertools", "cycle pairwise", "i", "on_iterators"},
    {"itertools", "product", "s"},
    {"itertools", "combinations combinations_with_replacement permutations", "sv"},
    {"itertools", "repeat", "ev"},
    {"itertools", "count", "v"},

    /* Functions. */
    {"_functools", "reduce", NULL, "reduce_items"},
    {"functools", "partial", .handler = builtin_partial},
    {"functools.partial", "__call__", NULL, "call_partial"},
    {"functools._lru_cache_wrapper", "__get__", "e"},
    {"functools._lru_cache_wrapper", "__call__", .handler = builtin_consult, .reason = REASON_UNKNOWN_FUNCTION},

    /* Exceptions. */
    {"sys", "exc_info exception", .handler = builtin_handled_exception},
    {"builtins.BaseException builtins.KeyError", "__str__ __repr__", NULL, "exception_text"},
    {"builtins.BaseException", "with_traceback", NULL, "with_traceback"},

    /* The interpreter's state. */
    {"sys", "getrecursionlimit getfilesystemencoding getdefaultencoding", .handler = builtin_query},
    {"sys", "intern", "v"},
    {"_random.Random", "random", .handler = builtin_draw},
    {"_weakref.ref", "__call__", .handler = builtin_dereference, .reason = REASON_UNSUPPORTED_OBJECT},
    {"_warnings", "warn", .handler = builtin_warn, .reason = REASON_FRAME_INSPECTION},
    {"_thread", "get_ident", .handler = builtin_query},
    {"posix", "getpid", .handler = builtin_query},
    {"_contextvars.ContextVar", "get", .handler = builtin_context_get},
    {"_contextvars.ContextVar", "set", .handler = builtin_context_set},
    {"_contextvars.ContextVar", "reset", .handler = builtin_context_reset},

    /* Always breaks, listed for the sake of a precise reason. */
    {"builtins", "print input open", .reason = REASON_INPUT_OUTPUT},
    {"_io.TextIOWrapper _io.StringIO _io.BufferedWriter _io.BufferedReader", "write flush read readline",
     .reason = REASON_INPUT_OUTPUT},
    {"builtins", "locals globals eval exec dir breakpoint", .reason = REASON_FRAME_INSPECTION},
    {"sys", "_getframe _getframemodulename", .reason = REASON_FRAME_INSPECTION},
    {"sys", "settrace setprofile", .reason = REASON_TRACE_FUNCTION},
    {"builtins", "__import__", .reason = REASON_FIRST_IMPORT},
    {"_weakref", "ref proxy", .reason = REASON_FINALIZER},
};

int builtins_initialize(void) {
    static const BuiltinRule operator_rule = {.handler = builtin_operator};
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        if (builtins_register_object(vm_operators[i].function, &operator_rule) < 0) {
            return -1;
        }
    }
    return intrinsics_initialize() < 0 ? -1 : builtins_register(rules, COUNT_OF(rules));
}
