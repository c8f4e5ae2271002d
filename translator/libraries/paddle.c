/* Paddle's public functions are Python code that probes the framework's mode at every step, so each is one operation
 * as it stands, and is not inlined. */
#include "translator/libraries/libraries.h"
#include "translator/libraries/operators.h"

#define TENSOR "paddle.Tensor"
#define COUNT "paddle.base.dygraph.math_op_patch.TensorSize"
#define SIZE "paddle.base.core.Size"

static const LibraryRule rules[] = {
    {TENSOR, CONVERSION_METHODS " numpy gradient data_ptr nnz allclose", ROLE_DATA},
    {TENSOR,
     "shape dtype place layout strides stride offset stop_gradient persistable name type grad_fn dim ndimension "
     "element_size sparse_dim dense_dim is_leaf is_dense is_dist is_sparse is_sparse_coo is_sparse_csr "
     "is_contiguous is_selected_rows is_same_shape is_coalesced _is_initialized",
     ROLE_METADATA},
    {"paddle",
     "is_tensor is_complex is_floating_point is_integer is_grad_enabled is_autocast_enabled broadcast_shape "
     "broadcast_shapes is_compiled_with_* get_autocast_*",
     ROLE_METADATA, .python = true},
    {TENSOR, "__len__", ROLE_METADATA},
    {TENSOR, "size", ROLE_METADATA, .opaque = true},
    {COUNT, "__call__", ROLE_METADATA, .opaque = true},
    {"paddle.amp.amp_guard", "__wrapped__", ROLE_REPLACED, .prelude = "follow_generator"},
    {"prelude.NativeGenerator", "start advance throw", ROLE_ACTION, .opaque = true},
    {"paddle.nn.layer.layers", "_convert_camel_to_snake", ROLE_METADATA},
    {"paddle.base.unique_name", "generate", ROLE_ACTION},
    {"paddle.base.core", "_has_grad is_compiled_with_*", ROLE_METADATA},
    {"paddle.base.core", "_set_has_grad", ROLE_ACTION},
    {TENSOR, "backward", ROLE_EXCLUDED, "it runs the program's hooks", .reason = REASON_BACKWARD_PASS},
    {TENSOR, "register_hook apply apply_ _apply _apply_ _register_*", ROLE_EXCLUDED,
     "it runs or keeps a function of the program's"},
    {"paddle", "grad flops summary batch", ROLE_EXCLUDED, "it runs a function of the program's"},
    {"paddle", "load save async_save clear_async_save_task_queue", ROLE_EXCLUDED, "it reads or writes a file"},
    {"paddle", "to_dlpack from_dlpack", ROLE_EXCLUDED, "it exposes the tensor's memory"},
    {"paddle", "set_* enable_* disable_* seed manual_seed autocast use_compat_guard monkey_patch_*", ROLE_EXCLUDED,
     "it changes a setting that lives in Python", .python = true},
    {"paddle paddle.fft", "get_* in_dynamic_* check_* param_two_alias finfo iinfo original_init new_init", ROLE_INLINED,
     "it involves no tensor", .python = true},
    {"paddle paddle.nn.functional paddle.linalg paddle.fft paddle.signal paddle._C_ops", "*", ROLE_OPERATION,
     .python = true},
    {"paddle.nn.functional.conv", "_conv_nd", ROLE_OPERATION},
    {TENSOR, "* " OPERATOR_METHODS, ROLE_OPERATION, .python = true},
};

static const BuiltinRule builtins[] = {
    {SIZE, "__getitem__", "ov", NULL, builtin_sequence_item, REASON_ARRAY_DATA_READ},
    {SIZE, "__add__ __radd__", "oj"},
    {SIZE, "__mul__ __rmul__", "ov"},
    {SIZE, "numel __repr__ __eq__ __ne__", "c"},
};

static const LibraryCode values[] = {{"Place(cpu)", "paddle.CPUPlace()"}, {NULL}};

static const char example_maker[] = "def paddle_example(shape, dtype):\n"
                                    "    paddle.seed(next(seeds))\n"
                                    "    if 'float' not in str(dtype) and 'complex' not in str(dtype):\n"
                                    "        return paddle.randint(0, 2, shape).astype(dtype)\n"
                                    "    return example_values(paddle.rand(shape), shape).astype(dtype)\n";

const LibraryTable paddle_table = {
    .module = "paddle",
    .array_types = TENSOR " paddle.base.framework.EagerParamBase",
    .value_types =
        "paddle.dtype paddle.base.core.VarDesc.VarType paddle.base.core.Place paddle.CPUPlace paddle.CUDAPlace",
    .handle_types = COUNT " prelude.NativeGenerator",
    .settings = "paddle.base.core._has_grad",
    .shared = "paddle.base.framework.global_var.__dict__",
    .plumbing = "_sub_layers",
    .export = {.values = values, .example_maker = example_maker},
    .rules = rules,
    .rule_count = COUNT_OF(rules),
    .builtins = builtins,
    .builtin_count = COUNT_OF(builtins),
};
