/* PyTorch's Python functions are inlined, down to the C functions listed here. */
#include "translator/libraries/libraries.h"
#include "translator/libraries/operators.h"

#define TENSOR "torch._C.TensorBase"
#define FUNCTIONS "torch._C._VariableFunctions"
#define OTHER_FUNCTIONS                                                                                                \
    "torch._C._nn torch._C._linalg torch._C._fft torch._C._special torch._C._sparse torch._C._nested"

#define STREAMS "torch.Stream torch.Event torch.cuda.Stream torch.cuda.Event"
#define DEVICE_CONTEXTS "torch.cuda.device torch.cuda.StreamContext torch.accelerator.device_index"
#define CONTEXT "__enter__ __exit__"
#define OPAQUE .python = true, .opaque = true

static const LibraryRule rules[] = {
    /* Higher-order operators trace the functions that they are given, so they are run as they stand. */
    {"torch._higher_order_ops", "cond while_loop scan associative_scan map", ROLE_OPERATION, OPAQUE, .late = true},
    {"torch.nn.attention.flex_attention", "flex_attention", ROLE_OPERATION, OPAQUE, .late = true},
    {"torch._ops.HigherOrderOperator", "__call__", ROLE_OPERATION, OPAQUE},
    {"torch._C", "_peek_should_skip_torch_function", ROLE_REPLACED, .prelude = "choose_native_dispatcher"},
    {"torch.utils.checkpoint", "checkpoint", ROLE_REPLACED, .late = true, .prelude = "run_checkpoint"},
    {"sotdb._prelude", "call_opaquely", ROLE_OPERATION, OPAQUE},
    /* The generator has the second name from torch 2.14. */
    {"torch.utils.checkpoint", "_checkpoint_without_reentrant_generator _checkpoint_without_reentrant_generator_impl",
     ROLE_REPLACED, .late = true, .prelude = "follow_checkpoint"},
    {"torch.nn.attention.sdpa_kernel", "__wrapped__", ROLE_REPLACED, .prelude = "follow_attention_choice"},
    {"prelude.NativeGenerator", "start advance throw", ROLE_ACTION, OPAQUE},

    /* torch.func */
    {"torch._functorch.eager_transforms", "_autograd_grad", ROLE_OPERATION, OPAQUE},
    {"torch._C._functorch",
     "_add_batch_dim _remove_batch_dim _wrap_for_grad _unwrap_for_grad _unwrap_batched get_unwrapped "
     "_wrap_functional_tensor _unwrap_functional_tensor _assert_wrapped_functional "
     "_propagate_functional_input_mutation",
     ROLE_OPERATION},
    {"torch._C._functorch",
     "_vmap_increment_nesting _vmap_decrement_nesting _grad_increment_nesting _grad_decrement_nesting "
     "_jvp_increment_nesting _jvp_decrement_nesting _func_increment_nesting _func_decrement_nesting "
     "set_inplace_requires_grad_allowed",
     ROLE_ACTION},
    {"torch._C._functorch",
     "get_inplace_requires_grad_allowed current_level maybe_current_level maybe_get_level maybe_get_bdim",
     ROLE_METADATA},
    {"torch._C._autograd", "_saved_tensors_hooks_disable _saved_tensors_hooks_enable", ROLE_ACTION},
    {"torch._C._autograd", "_saved_tensors_hooks_is_enabled _saved_tensors_hooks_get_disabled_error_message",
     ROLE_METADATA},
    {"torch", "_is_functional_tensor", ROLE_METADATA},
    {"torch", "_sync", ROLE_ACTION},
    {"torch._C", "_enter_dual_level _exit_dual_level", ROLE_ACTION},
    {"_collections_abc", "_CallableGenericAlias", ROLE_METADATA, OPAQUE}, /* For annotations of its inner functions. */
    {"torch._functorch.predispatch", "lazy_load_decompositions", ROLE_ACTION, OPAQUE},
    {"torch.autograd.forward_ad", "make_dual", ROLE_OPERATION, OPAQUE},

    /* Function modes. A mode's own code runs beneath each operation. */
    {"torch.overrides", "handle_torch_function", ROLE_OPERATION, OPAQUE},
    {"torch.overrides.TorchFunctionMode torch.device", CONTEXT, ROLE_ACTION, OPAQUE},
    {"torch", "set_default_device get_default_device", ROLE_ACTION, OPAQUE},

    {"torch.autograd.profiler.record_function torch.inference_mode", CONTEXT, ROLE_ACTION, OPAQUE},
    {"torch.nn.Module", "to to_empty type cpu cuda xpu float double half bfloat16", ROLE_ACTION, OPAQUE},

    /* Devices and streams. */
    {"torch.cuda torch.accelerator",
     "is_available is_initialized is_bf16_supported device_count current_device current_device_index "
     "current_accelerator get_device_capability get_device_name",
     ROLE_METADATA, OPAQUE},
    {"torch.cuda torch.accelerator",
     "set_device set_device_index current_stream default_stream set_stream synchronize empty_cache", ROLE_ACTION,
     OPAQUE},
    {"torch._C", "_cuda_isCurrentStreamCapturing*", ROLE_METADATA}, /* The pattern passes over a CPU build's stub. */
    {"torch.cuda.nvtx", "range_push range_pop mark", ROLE_ACTION, OPAQUE},
    {DEVICE_CONTEXTS, "__init__", ROLE_REPLACED, .prelude = "initialize_opaquely"},
    {DEVICE_CONTEXTS, CONTEXT, ROLE_ACTION, OPAQUE},
    {"torch.cuda.amp", "autocast", ROLE_ACTION, OPAQUE}, /* Making one warns of the calling line. */
    {"torch.cuda.amp.autocast", CONTEXT, ROLE_ACTION, OPAQUE},
    {"torch torch.cuda", "Stream Event", ROLE_ACTION, OPAQUE},
    {STREAMS " torch._C._CudaStreamBase torch._C._CudaEventBase", "device __eq__", ROLE_METADATA, OPAQUE},
    {STREAMS, "wait wait_event wait_stream record record_event synchronize " CONTEXT, ROLE_ACTION, OPAQUE},

    {TENSOR, CONVERSION_METHODS " equal allclose is_nonzero data_ptr const_data_ptr _nnz q_scale q_zero_point",
     ROLE_DATA},
    {"torch.Tensor", "__repr__ __format__ __contains__", ROLE_DATA},
    {FUNCTIONS, "equal allclose is_nonzero q_scale q_zero_point", ROLE_DATA},
    {TENSOR,
     "shape size dim ndim ndimension numel nelement dtype device layout stride storage_offset element_size "
     "itemsize nbytes get_device type requires_grad retains_grad grad_fn output_nr names has_names sparse_dim "
     "dense_dim qscheme _version _is_view is_* __len__",
     ROLE_METADATA},
    {FUNCTIONS,
     "numel result_type promote_types can_cast get_device is_* _is_functional_tensor "
     "_use_cudnn_ctc_loss _use_cudnn_rnn_flatten_weight cudnn_is_acceptable _nnpack_available",
     ROLE_METADATA},
    {"torch._C", "_has_torch_function _has_torch_function_unary _has_torch_function_variadic", ROLE_DISPATCH},
    {"torch._C", "_get_tracing_state _is_tracing _log_api_usage_once", ROLE_NONE},
    {"torch._C",
     "is_* get_autocast_* get_default_dtype get_num_threads _get_* _is_* _are_functorch_transforms_active "
     "_len_torch_function_stack _len_torch_dispatch_stack _autocast_supported_devices "
     "_accelerator_getAccelerator _cuda_getDeviceCount",
     ROLE_METADATA},
    {"torch._C._nn", "_parse_to", ROLE_METADATA},
    {"torch._C._functorch", "is_*", ROLE_METADATA},
    {"torch._C._functorch", "unwrap_if_dead", ROLE_OPERATION},
    {"torch._C._dynamo.eval_frame", "set_eval_frame", ROLE_ACTION},
    {"torch._C",
     "_set_grad_enabled _set_fwd_grad_enabled set_autocast_* autocast_increment_nesting "
     "autocast_decrement_nesting clear_autocast_cache _set_sdp_use_* _set_cudnn_* _set_mkldnn_enabled",
     ROLE_ACTION},
    {"torch.compiler", "is_compiling is_dynamo_compiling", ROLE_COMPILING},
    {"torch.autograd", "backward grad", ROLE_EXCLUDED, "it runs the program's hooks and backward functions",
     .reason = REASON_BACKWARD_PASS},
    {TENSOR, "apply_ map_ map2_", ROLE_EXCLUDED, "it calls a function of the program's"},
    {TENSOR, "untyped_storage _backward_hooks _post_accumulate_grad_hooks", ROLE_EXCLUDED,
     "it exposes the tensor's storage or hooks"},
    {FUNCTIONS, "from_file", ROLE_EXCLUDED, "it reads a file"},
    {TENSOR, "* " OPERATOR_METHODS, ROLE_OPERATION},
    {FUNCTIONS " " OTHER_FUNCTIONS, "*", ROLE_OPERATION},
    {"torch",
     "Tensor FloatTensor DoubleTensor HalfTensor BFloat16Tensor LongTensor IntTensor ShortTensor CharTensor "
     "ByteTensor BoolTensor",
     ROLE_OPERATION},
    {"torch.autograd", "Variable", ROLE_OPERATION},
};

static const BuiltinRule builtins[] = {
    {"torch", "device finfo iinfo", "c"},
    {"torch", "Size", "j"},
    {"torch.Size", "__getitem__", "ov", NULL, builtin_sequence_item, REASON_ARRAY_DATA_READ},
    {"torch.Size", "__add__ __radd__", "oj"},
    {"torch.Size", "__mul__ __rmul__", "ov"},
    {"torch.Size", "numel __repr__", "c"},
    {"torch._C", "_get_tracing_state _is_tracing", .handler = builtin_query},
    {"torch._C", "_log_api_usage_once", "v"},
    {"torch._C._FunctionBase", "apply", .handler = torch_apply_custom_function, .reason = REASON_CUSTOM_GRADIENT},
};

static const LibraryCode handles[] = {{"torch._C.Generator", "torch.Generator().manual_seed(0)"}, {NULL}};

static const char example_maker[] =
    "def torch_example(shape, dtype):\n"
    "    generator = torch.Generator().manual_seed(next(seeds))\n"
    "    if not (dtype.is_floating_point or dtype.is_complex):\n"
    "        return torch.randint(0, 2, shape, generator=generator).to(dtype)\n"
    "    return example_values(torch.rand(shape, generator=generator), shape).to(dtype)\n";

const LibraryTable torch_table = {
    .module = "torch",
    .array_types = "torch.Tensor torch.nn.Parameter",
    .value_types = "torch.dtype torch.device torch.layout torch.memory_format torch.qscheme torch.finfo torch.iinfo",
    .handle_types = "torch.Generator torch.cuda.amp.autocast prelude.NativeGenerator "
                    "_collections_abc._CallableGenericAlias " STREAMS,
    .settings = "torch.is_grad_enabled torch._C._is_any_autocast_enabled torch.is_inference_mode_enabled "
                "torch.get_default_dtype",
    .modes = "torch._C._len_torch_dispatch_stack",
    .listeners = "torch._C._len_torch_function_stack",
    .muting = "torch._C.DisableTorchFunction torch._C._DisableTorchDispatch",
    .autocast = {"torch.is_autocast_enabled torch.get_autocast_dtype", "cpu cuda xpu"},
    .registry = "torch._ops.",
    .plumbing = "_modules _parameters _buffers",
    .compiles = true,
    .export = {.submodules = "torch.nn.functional torch.linalg torch.fft torch.special",
               .registry_path = "torch.ops.aten",
               .constructor = "device(",
               .handles = handles,
               .example_maker = example_maker},
    .rules = rules,
    .rule_count = COUNT_OF(rules),
    .builtins = builtins,
    .builtin_count = COUNT_OF(builtins),
};
