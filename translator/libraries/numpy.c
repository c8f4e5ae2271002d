#include "translator/libraries/libraries.h"
#include "translator/libraries/operators.h"

#define SCALARS                                                                                                        \
    "numpy.generic numpy.integer numpy.bool numpy.byte numpy.short numpy.intc numpy.long numpy.longlong numpy.ubyte "  \
    "numpy.ushort numpy.uintc numpy.ulong numpy.ulonglong numpy.half numpy.single numpy.double numpy.longdouble "      \
    "numpy.csingle numpy.cdouble numpy.clongdouble"
#define ARRAYS "numpy.ndarray " SCALARS
#define GENERATORS "numpy.random.Generator numpy.random.RandomState"

static const LibraryRule rules[] = {
    {ARRAYS, CONVERSION_METHODS " tobytes dumps is_integer as_integer_ratio bit_count", ROLE_DATA},
    {"numpy",
     "allclose array_equal array_equiv array2string array_repr array_str format_float_positional "
     "format_float_scientific binary_repr base_repr",
     ROLE_DATA, .python = true},
    {ARRAYS, "shape ndim size dtype itemsize nbytes strides device __len__", ROLE_METADATA},
    {"numpy",
     "dtype shape ndim size result_type promote_types can_cast min_scalar_type common_type mintypecode issubdtype "
     "isdtype isscalar iscomplexobj isrealobj isfortran iterable broadcast_shapes may_share_memory "
     "shares_memory einsum_path datetime_data typename",
     ROLE_METADATA},
    {ARRAYS, "resize", ROLE_EXCLUDED, "it counts the references to the array"},
    {ARRAYS, "base ctypes data flags flat", ROLE_EXCLUDED, "it exposes the array's memory"},
    {"numpy.dtype", "__setstate__", ROLE_EXCLUDED, "it changes a dtype in place"},
    {ARRAYS, "dump tofile", ROLE_EXCLUDED, "it writes a file"},
    {"numpy",
     "load loadtxt genfromtxt fromfile fromregex save savez savez_compressed savetxt info show_config "
     "show_runtime get_include",
     ROLE_EXCLUDED, "it reads or writes a file or the terminal"},
    {"numpy",
     "seterr geterr seterrcall geterrcall setbufsize getbufsize set_printoptions get_printoptions printoptions",
     ROLE_INLINED, "it handles a setting that lives in Python"},
    {"numpy", "apply_along_axis apply_over_axes fromfunction piecewise mask_indices frompyfunc", ROLE_INLINED,
     "it calls a function of the program's"},
    {"numpy", "bmat", ROLE_INLINED, "it looks up names in its caller's frame"},
    {"numpy", "nested_iters", ROLE_EXCLUDED, "it returns iterators over the array's memory"},
    {GENERATORS, "shuffle spawn bit_generator get_state set_state", ROLE_EXCLUDED,
     "it changes a Python list, or handles the generator's own state"},
    {GENERATORS, "*", ROLE_UNPREDICTABLE},
    {"numpy", "empty empty_like ndarray", ROLE_UNPREDICTABLE},
    {"numpy numpy.linalg numpy.fft numpy.emath numpy.lib.stride_tricks", "*", ROLE_OPERATION, .python = true},
    {"numpy", "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128",
     ROLE_OPERATION},
    {ARRAYS, "* __round__ __copy__ " OPERATOR_METHODS, ROLE_OPERATION},
    {"numpy.ufunc", "reduce accumulate reduceat outer at", ROLE_OPERATION},
};

static const BuiltinRule builtins[] = {
    {"numpy", "finfo", .handler = builtin_consult},
};

static const LibraryCode handles[] = {
    {"numpy.random._generator.Generator", "numpy.random.default_rng(0)"},
    {"numpy.random.mtrand.RandomState", "numpy.random.RandomState(0)"},
    {NULL},
};

static const char example_maker[] = "def numpy_example(shape, dtype):\n"
                                    "    generator = numpy.random.default_rng(next(seeds))\n"
                                    "    if dtype.kind not in 'fc':\n"
                                    "        return generator.integers(0, 2, shape).astype(dtype)\n"
                                    "    return example_values(generator.random(shape), shape).astype(dtype)\n";

const LibraryTable numpy_table = {
    .module = "numpy",
    .array_types = "numpy.ndarray numpy.number+ numpy.bool",
    .value_types = "numpy.dtype+",
    .handle_types = "numpy.ufunc " GENERATORS,
    .shared = "numpy._core.umath._extobj_contextvar numpy._core.arrayprint.format_options",
    .boxed = "hasobject",
    .single = "isbuiltin",
    .folds = true,
    .export = {.constructor = "dtype(", .handles = handles, .example_maker = example_maker},
    .rules = rules,
    .rule_count = COUNT_OF(rules),
    .builtins = builtins,
    .builtin_count = COUNT_OF(builtins),
};
