/* vm/objects.h: the names and library objects that the executor needs, looked up once. */
#pragma once

#include "vm/python.h"

/* X(id, text): interned strings, as NAME(id). */
// clang-format off
#define NAMES(X)                                                                                                       \
    X(getattribute, "__getattribute__") X(getattr, "__getattr__") X(setattr, "__setattr__") X(delattr, "__delattr__")  \
    X(get, "__get__") X(set, "__set__") X(delete, "__delete__") X(call, "__call__") X(new, "__new__")                  \
    X(init, "__init__") X(del, "__del__") X(class, "__class__") X(dict, "__dict__") X(bool, "__bool__")                \
    X(len, "__len__") X(iter, "__iter__") X(next, "__next__") X(getitem, "__getitem__") X(setitem, "__setitem__")      \
    X(delitem, "__delitem__") X(missing, "__missing__") X(contains, "__contains__") X(eq, "__eq__") X(ne, "__ne__")    \
    X(hash, "__hash__") X(repr, "__repr__") X(str, "__str__") X(format, "__format__") X(enter, "__enter__")            \
    X(exit, "__exit__") X(instancecheck, "__instancecheck__") X(class_getitem, "__class_getitem__")                    \
    X(import, "__import__") X(build_class, "__build_class__") X(package, "__package__") X(path, "__path__")            \
    X(name, "__name__") X(qualname, "__qualname__") X(annotate, "__annotate__") X(func, "__func__")                    \
    X(self, "__self__") X(thisclass, "__thisclass__") X(self_class, "__self_class__") X(args, "__args__")              \
    X(origin, "__origin__") X(throw, "throw") X(close, "close") X(empty, "") X(forward, "forward")                     \
    X(setup_context, "setup_context") X(builtins, "__builtins__") X(module, "__module__") X(sys, "sys")              \
    X(lazy_modules, "lazy_modules")
// clang-format on

/* X(id, path): as OBJECT(id). A path is a module, then attributes. */
// clang-format off
#define OBJECTS(X)                                                                                                     \
    X(getattr, "builtins.getattr") X(setattr, "builtins.setattr") X(delattr, "builtins.delattr")                       \
    X(len, "builtins.len") X(id, "builtins.id") X(hasattr, "builtins.hasattr") X(new_object, "copyreg.__newobj__")     \
    X(sorted, "builtins.sorted") X(exception_traceback, "builtins.BaseException.__traceback__")                        \
    X(repr, "builtins.repr") X(ascii, "builtins.ascii") X(iter, "builtins.iter") X(next, "builtins.next")              \
    X(format, "builtins.format") X(import, "builtins.__import__") X(join, "builtins.str.join")                         \
    X(list_append, "builtins.list.append") X(list_extend, "builtins.list.extend") X(set_add, "builtins.set.add")       \
    X(set_update, "builtins.set.update") X(dict_setitem, "builtins.dict.__setitem__")                                  \
    X(dict_delitem, "builtins.dict.__delitem__") X(dict_update, "builtins.dict.update")                                \
    X(object_new, "builtins.object.__new__") X(object_init, "builtins.object.__init__")                                \
    X(type_repr, "builtins.type.__repr__") X(object_eq, "builtins.object.__eq__")                                      \
    X(type_call, "builtins.type.__call__") X(type_instancecheck, "builtins.type.__instancecheck__")                    \
    X(setitem, "_operator.setitem") X(delitem, "_operator.delitem") X(contains, "_operator.contains")                  \
    X(is, "_operator.is_") X(enum_hash, "enum.Enum.__hash__") X(property_getter, "builtins.property.fget")             \
    X(eval, "builtins.eval")                                                                                           \
    X(property_setter, "builtins.property.fset") X(property_deleter, "builtins.property.fdel")                         \
    X(deque, "collections.deque") X(defaultdict, "collections.defaultdict") X(partial, "functools.partial")            \
    X(namespace, "types.SimpleNamespace") X(union, "types.UnionType") X(method_wrapper, "types.MethodWrapperType")     \
    X(thread_local, "_thread._local") X(field_getter, "_collections._tuplegetter")                                     \
    X(cell_contents, "types.CellType.cell_contents") X(memoized_call, "functools._lru_cache_wrapper.__call__")
// clang-format on

/* X(id, function in the operator module, method, reflected method or NULL, symbol). The binary ones come first, in
 * the order of BINARY_OP's argument, and the comparisons in the order of Py_LT to Py_GE. */
#define OPERATORS(X)                                                                                                   \
    X(ADD, "add", "__add__", "__radd__", "+")                                                                          \
    X(AND, "and_", "__and__", "__rand__", "&")                                                                         \
    X(FLOOR_DIVIDE, "floordiv", "__floordiv__", "__rfloordiv__", "//")                                                 \
    X(SHIFT_LEFT, "lshift", "__lshift__", "__rlshift__", "<<")                                                         \
    X(MATRIX_MULTIPLY, "matmul", "__matmul__", "__rmatmul__", "@")                                                     \
    X(MULTIPLY, "mul", "__mul__", "__rmul__", "*")                                                                     \
    X(REMAINDER, "mod", "__mod__", "__rmod__", "%")                                                                    \
    X(OR, "or_", "__or__", "__ror__", "|")                                                                             \
    X(POWER, "pow", "__pow__", "__rpow__", "** or pow()")                                                              \
    X(SHIFT_RIGHT, "rshift", "__rshift__", "__rrshift__", ">>")                                                        \
    X(SUBTRACT, "sub", "__sub__", "__rsub__", "-")                                                                     \
    X(DIVIDE, "truediv", "__truediv__", "__rtruediv__", "/")                                                           \
    X(XOR, "xor", "__xor__", "__rxor__", "^")                                                                          \
    X(ADD_IN_PLACE, "iadd", "__iadd__", NULL, "+=")                                                                    \
    X(AND_IN_PLACE, "iand", "__iand__", NULL, "&=")                                                                    \
    X(FLOOR_DIVIDE_IN_PLACE, "ifloordiv", "__ifloordiv__", NULL, "//=")                                                \
    X(SHIFT_LEFT_IN_PLACE, "ilshift", "__ilshift__", NULL, "<<=")                                                      \
    X(MATRIX_MULTIPLY_IN_PLACE, "imatmul", "__imatmul__", NULL, "@=")                                                  \
    X(MULTIPLY_IN_PLACE, "imul", "__imul__", NULL, "*=")                                                               \
    X(REMAINDER_IN_PLACE, "imod", "__imod__", NULL, "%=")                                                              \
    X(OR_IN_PLACE, "ior", "__ior__", NULL, "|=")                                                                       \
    X(POWER_IN_PLACE, "ipow", "__ipow__", NULL, "**=")                                                                 \
    X(SHIFT_RIGHT_IN_PLACE, "irshift", "__irshift__", NULL, ">>=")                                                     \
    X(SUBTRACT_IN_PLACE, "isub", "__isub__", NULL, "-=")                                                               \
    X(DIVIDE_IN_PLACE, "itruediv", "__itruediv__", NULL, "/=")                                                         \
    X(XOR_IN_PLACE, "ixor", "__ixor__", NULL, "^=")                                                                    \
    X(SUBSCRIPT, "getitem", "__getitem__", NULL, "[]")                                                                 \
    X(LESS, "lt", "__lt__", "__gt__", "<")                                                                             \
    X(LESS_OR_EQUAL, "le", "__le__", "__ge__", "<=")                                                                   \
    X(EQUAL, "eq", "__eq__", "__eq__", "==")                                                                           \
    X(NOT_EQUAL, "ne", "__ne__", "__ne__", "!=")                                                                       \
    X(GREATER, "gt", "__gt__", "__lt__", ">")                                                                          \
    X(GREATER_OR_EQUAL, "ge", "__ge__", "__le__", ">=")                                                                \
    X(NEGATIVE, "neg", "__neg__", NULL, "-")                                                                           \
    X(POSITIVE, "pos", "__pos__", NULL, "+")                                                                           \
    X(INVERT, "invert", "__invert__", NULL, "~")                                                                       \
    X(ABSOLUTE, "abs", "__abs__", NULL, "abs")                                                                         \
    X(TRUTH, "truth", "__bool__", NULL, "bool")                                                                        \
    X(NOT, "not_", "__bool__", NULL, "not")

/* X(id): functions and tables of python/sotdb/_prelude/ that C uses by name, as PRELUDE(id). */
// clang-format off
#define PRELUDE_FUNCTIONS(X)                                                                                           \
    X(call) X(send_to) X(call_with_list) X(class_subscript) X(construct) X(attribute_or_hook) X(attribute_or_default)  \
    X(has_attribute) X(super_attribute) X(binary) X(binary_in_place) X(compare) X(compare_to_bool) X(truth)            \
    X(negation) X(length) X(contains) X(iterator) X(iterate_by_index) X(iterate_array) X(next_or_default) X(unpack)    \
    X(starred_arguments) X(update_map) X(keywords_of) X(fail_to_merge) X(convert_and_format) X(match_keys)             \
    X(match_class) X(import_from) X(instance_by_class) X(instantiate_exception) X(generator_shell) X(fail_to_enter)    \
    X(build_interpolation) X(build_template) X(TYPES_WITH_READABLE_FIELDS) X(PLAIN_ITERATOR_TYPES)   \
    X(FAITHFULLY_REDUCED_TYPES) X(BUILTINS) X(PreludeIterator)
// clang-format on

#define AS_NAME(id, text) NAME_##id,
typedef enum { NAMES(AS_NAME) NAME_COUNT } NameId;
#define AS_OBJECT(id, path) OBJECT_##id,
typedef enum { OBJECTS(AS_OBJECT) OBJECT_COUNT } ObjectId;
#define AS_PRELUDE(id) PRELUDE_##id,
typedef enum { PRELUDE_FUNCTIONS(AS_PRELUDE) PRELUDE_COUNT } PreludeId;

/* The three ids after OPERATOR_COUNT are unary calls that instructions make and that have no special method. */
#define AS_OPERATOR(id, function, method, reflected, symbol) OPERATOR_##id,
typedef enum { OPERATORS(AS_OPERATOR) OPERATOR_COUNT, UNARY_ITERATOR, UNARY_TUPLE, UNARY_CONVERT } OperatorId;

typedef struct {
    PyObject *function, *method, *reflected, *symbol;
} Operator;

/* All borrowed, and alive for the rest of the process. */
extern PyObject *vm_names[NAME_COUNT];
extern PyObject *vm_objects[OBJECT_COUNT];
extern PyObject *vm_prelude[PRELUDE_COUNT];
extern Operator vm_operators[OPERATOR_COUNT];
extern PyObject *vm_prelude_globals;
extern PyObject *vm_missing; /* The prelude's MISSING, which means "not there". */

#define NAME(id) (vm_names[NAME_##id])
#define OBJECT(id) (vm_objects[OBJECT_##id])
#define TYPE(id) ((PyTypeObject *)vm_objects[OBJECT_##id])
#define PRELUDE(id) (vm_prelude[PRELUDE_##id])

/* Fills the tables above and imports the prelude. Returns -1 with an exception set on failure. */
int objects_initialize(void);

/* Follows a dotted path that starts with a module, which is imported, or with `prelude`. A new reference, or NULL with
 * an exception. */
PyObject *object_at_path(const char *path);

/* Calls `visit` with each word of a space-separated list. Stops at, and returns, the first result that is not 0. */
int for_each_word(const char *words, int (*visit)(const char *word, void *context), void *context);

/* Whether `name` is a str that is in the space-separated list `words`. */
bool is_among(const char *words, PyObject *name);

/* "builtins.print", "list.append": how messages name a callable. A new str, or NULL with no exception set. */
PyObject *callable_name(PyObject *callable);
