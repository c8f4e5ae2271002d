#include "debugger/target/guard_words.h"

#include "debugger/support/memory.h"

/* The first row whose `pattern` matches a check (see view_match) describes it. In the other texts, $1 stands for the
 * first wildcard, and so on. A row with no `message` has that of its reason. */
typedef struct GuardPattern {
    const char *pattern;
    Reason reason;
    const char *source, *old_value, *new_value, *dimension, *message, *advice;
    void (*refine)(GuardWords *words); /* Optional: for what a pattern cannot tell. */
} GuardPattern;

#define SIZE_CONDITION "a size no longer meets a condition that the graph assumed"

static void set_reason(GuardWords *words, Reason reason) {
    words->reason = reason_descriptions[reason].name;
    words->message = reason_descriptions[reason].message;
    words->hint = reason_descriptions[reason].hint;
}

/* ---- Dynamo: the checks that GuardBuilder in torch/_dynamo/guards.py makes, and the messages of its C++ guards ----
 */

static const char *lower_case(StringView text) {
    Buffer lower = {0};
    for (size_t index = 0; index < text.length; index++) {
        buffer_format(&lower, "%c", Py_TOLOWER(text.start[index]));
    }
    return buffer_temporary(&lower);
}

static bool is_plain_backend(StringView key) {
    return !view_has(key, "Sparse") && !view_has(key, "Nested") && !view_has(key, "Quantized") &&
           !view_has(key, "Mkldnn");
}

/* A tensor's dispatch keys start with its backend. They lack autograd's in inference mode. */
static void compare_dispatch_keys(GuardWords *words) {
    StringView before = view_of(words->old_value), after = view_of(words->new_value);
    StringView old_backend = view_before(before, ","), new_backend = view_before(after, ",");
    if (!view_same(old_backend, new_backend)) {
        bool is_device = is_plain_backend(old_backend) && is_plain_backend(new_backend);
        set_reason(words, is_device ? REASON_DEVICE_CHANGED : REASON_LAYOUT_CHANGED);
        words->source = text_format("%s.%s", words->source, is_device ? "device" : "layout");
        words->old_value = is_device ? lower_case(old_backend) : view_text(old_backend);
        words->new_value = is_device ? lower_case(new_backend) : view_text(new_backend);
        return;
    }
    static const struct {
        const char *key, *source;
        Reason reason;
        bool is_on_without_key;
    } switches[] = {
        {"Autograd", "inference mode for", REASON_INFERENCE_MODE_CHANGED, true},
        {"ADInplaceOrView", "inference mode for", REASON_INFERENCE_MODE_CHANGED, true},
        {"Autocast", "autocast for", REASON_STATE_CHANGED, false},
    };
    for (size_t index = 0; index < COUNT_OF(switches); index++) {
        if (view_has(before, switches[index].key) != view_has(after, switches[index].key)) {
            bool was_on = view_has(before, switches[index].key) != switches[index].is_on_without_key;
            set_reason(words, switches[index].reason);
            words->source = text_format("%s %s", switches[index].source, words->source);
            words->old_value = was_on ? "on" : "off";
            words->new_value = was_on ? "off" : "on";
            return;
        }
    }
    words->source = text_format("the dispatch keys of %s", words->source);
}

/* In a condition such as `2*x.size()[0] > 8`, the text before a size ends with the tensor's name. */
static void keep_last_operand(GuardWords *words) {
    const char *start = words->source + strlen(words->source);
    while (start > words->source && strchr(" (*/%+-,", start[-1]) == NULL) {
        start--;
    }
    words->source = start;
}

// clang-format off
static const GuardPattern dynamo_patterns[] = {
    /* TENSOR_MATCH */
    {"tensor '*' size mismatch at index %. expected *, actual %. Guard failed on a parameter, *", REASON_SHAPE_CHANGED,
     "$1", "$3", "$4", "$2", .advice = "$5"},
    {"tensor '*' size mismatch at index %. expected *, actual %*", REASON_SHAPE_CHANGED, "$1", "$3", "$4", "$2"},
    {"tensor '*' rank mismatch. expected %, actual %*", REASON_SHAPE_CHANGED, "$1", "$2", "$3"},
    {"tensor '*' dtype mismatch. expected *, actual *. *", REASON_DTYPE_CHANGED, "$1", "$2", "$3"},
    {"tensor '*' dtype mismatch. expected *, actual *", REASON_DTYPE_CHANGED, "$1", "$2", "$3"},
    {"tensor '*' stride mismatch at index %. expected *, actual %*", REASON_STRIDE_CHANGED, "$1.stride($2)", "$3", "$4"},
    {"tensor '*' requires_grad mismatch. expected requires_grad=0*", REASON_REQUIRES_GRAD_CHANGED, "$1.requires_grad",
     "False", "True"},
    {"tensor '*' requires_grad mismatch. expected requires_grad=1*", REASON_REQUIRES_GRAD_CHANGED, "$1.requires_grad",
     "True", "False"},
    {"tensor '*' dispatch key set mismatch. expected DispatchKeySet(*), actual DispatchKeySet(*)*",
     REASON_LAYOUT_CHANGED, "$1", "$2", "$3", .refine = compare_dispatch_keys},
    {"tensor '*' Tensor device index mismatch. Expected device index to be *, actual *", REASON_DEVICE_CHANGED,
     "$1.device.index", "$2", "$3"},
    {"expected type of '*' to be * but found <class 'NoneType'>*", REASON_NONE_CHANGED, "$1", "a tensor", "None"},
    {"expected type of '*' to be * but found <class '*'>*", REASON_TYPE_CHANGED, "$1", "another type of tensor", "$3"},
    {"expected type of *", REASON_TYPE_CHANGED},
    {"_has_dynamo_dim_marking is present*", REASON_MARKING_CHANGED, "the marking of sizes", "absent", "present"},
    {"hasattr(*, '_dynamo_*') == False", REASON_MARKING_CHANGED, "$1._dynamo_$2", "absent", "present"},
    {"((getattr(*, '_dynamo_*', *", REASON_MARKING_CHANGED, "$1._dynamo_$2"},
    {"_dynamo_* *", REASON_MARKING_CHANGED, "_dynamo_$1"},
    {"*.raw_repr() == *.raw_repr()", REASON_LAYOUT_CHANGED, "$1", "$2"},
    {"___check_metadata_*", REASON_LAYOUT_CHANGED, .message = "the metadata of a tensor subclass changed"},
    {"__dtensor_spec_*", REASON_LAYOUT_CHANGED, .message = "the mesh or the placements of a DTensor changed"},
    {"Duplicate tensors found: *", REASON_ALIASING_CHANGED, "$1", "distinct tensors", "one tensor"},
    {"Duplicate tensor*", REASON_ALIASING_CHANGED},

    /* Settings of the process or of the thread */
    {"GLOBAL_STATE changed: grad_mode", REASON_STATE_CHANGED, "grad_mode", .message = "grad mode changed"},
    {"GLOBAL_STATE changed: autocast*", REASON_STATE_CHANGED, "autocast$1", .message = "autocast changed"},
    {"GLOBAL_STATE changed: *", REASON_STATE_CHANGED, "$1"},
    {"___check_global_state()*", REASON_STATE_CHANGED, "the global state"},
    {"___check_torch_function_mode_stack()*", REASON_STATE_CHANGED, "the torch function modes",
     .message = "a torch function mode, such as `with torch.device(...)`, was entered or left"},
    {"utils_device.CURRENT_DEVICE == *", REASON_STATE_CHANGED, "the default device", "$1"},
    {"torch.autograd.forward_ad._current_level == *", REASON_STATE_CHANGED, "the level of forward-mode AD", "$1"},
    {"torch._functorch.pyfunctorch.compare_functorch_state(*)", REASON_STATE_CHANGED, "the torch.func transforms", "$1"},
    {"torch._functorch.aot_autograd.utils.top_saved_tensors_hooks*", REASON_STATE_CHANGED, "the saved tensors hooks"},

    /* Types and identities */
    {"___check_type_id(*, %), type=<class '*'>*", REASON_TYPE_CHANGED, "$1", "$3"},
    {"___check_type_id(*, %)*", REASON_TYPE_CHANGED, "$1"},
    {"not a tensor - grad field is accessed *", REASON_TYPE_CHANGED, "$1", "a tensor"},
    {"Not a callable obj *", REASON_TYPE_CHANGED, "$1", "a callable"},
    {"Not a weakref obj *", REASON_TYPE_CHANGED, "$1", "a weak reference"},
    {"TYPE_MISMATCH(*)", REASON_TYPE_CHANGED, "$1"},
    {"___check_fake_script_type(*, %), type=*", REASON_TYPE_CHANGED, "$1", "$3"},
    {"___check_obj_id(*, %), type=<class '*'>", REASON_IDENTITY_CHANGED, "$1", "one $3"},
    {"___check_obj_id(*, %), type=*", REASON_IDENTITY_CHANGED, "$1", "$3"},
    {"___check_obj_id(*, %)*", REASON_IDENTITY_CHANGED, "$1"},
    {"Cache line invalidated because * got deallocated", REASON_IDENTITY_CHANGED, "$1", "alive", "freed",
     .message = "an object that the graph depends on was freed"},
    {"___check_opaque_guard_fn_*", REASON_VALUE_CHANGED, .message = "the state of an opaque object changed"},
    {"BACKEND_MATCH failure: * Cached backend: *. New backend: *. If this is unexpected, *", REASON_BACKEND_CHANGED,
     "the backend", "$2", "$3", .advice = "$4"},
    {"BACKEND_MATCH failure*", REASON_BACKEND_CHANGED, "the backend"},

    /* Attributes, keys and lengths */
    {"not hasattr(*, '*')", REASON_VALUE_APPEARED, "$1.$2", "absent"},
    {"hasattr(*, '*')", REASON_VALUE_VANISHED, "$1.$2", "present", "absent"},
    {"getattr failed on source *", REASON_VALUE_VANISHED, "an attribute of $1", "present", "absent"},
    {"not ___dict_contains('*', *.__dict__)", REASON_VALUE_APPEARED, "$2.$1", "absent"},
    {"not ___dict_contains(*, *)", REASON_KEYS_CHANGED, "$1 in $2", "False", "True"},
    {"___dict_contains(*, *)", REASON_KEYS_CHANGED, "$1 in $2", "True", "False"},
    {"not set.__contains__(*, *)", REASON_KEYS_CHANGED, "$2 in $1", "False", "True"},
    {"set.__contains__(*, *)", REASON_KEYS_CHANGED, "$2 in $1", "True", "False"},
    {"KeyError on *", REASON_KEYS_CHANGED, "$1", "present", "absent"},
    {"IndexError on *", REASON_LENGTH_CHANGED, "$1", "present", "absent"},
    {"list(dict.keys(*))[%] == *", REASON_KEYS_CHANGED, "list($1)[$2]", "$3"},
    {"list(dict.keys(*)) == *", REASON_KEYS_CHANGED, "list($1)", "$2"},
    {"list(*.keys()) == *", REASON_KEYS_CHANGED, "list($1)", "$2"},
    {"___dict_version(*) == %", REASON_KEYS_CHANGED, "$1", .message = "a dict was written to"},
    {"len(*) == %", REASON_LENGTH_CHANGED, "len($1)", "$2"},
    {"len(*) != %", REASON_LENGTH_CHANGED, "len($1)", "$2"}, /* The manager of a dict words its failure so. */
    {"___tuple_iterator_len(*) == %", REASON_LENGTH_CHANGED, "the number of items left in $1", "$2"},
    {"___normalize_*_iter(*) == *", REASON_VALUE_CHANGED, "the state of the iterator $2", "$3"},

    /* SHAPE_ENV, which checks symbolic sizes */
    {"% <= *.size()[%] and * <= %", REASON_SHAPE_CHANGED, "$2", "from $1 to $5", NULL, "$3", SIZE_CONDITION},
    {"% <= *.size()[%]", REASON_SHAPE_CHANGED, "$2", "at least $1", NULL, "$3", SIZE_CONDITION},
    {"*.stride()[%] == *", REASON_STRIDE_CHANGED, "$1.stride($2)", "$3"},
    {"*.storage_offset() == *", REASON_STRIDE_CHANGED, "$1.storage_offset()", "$2"},
    {"*.size()[%]*", REASON_SHAPE_CHANGED, "$1", "such that $0", NULL, "$2", SIZE_CONDITION,
     .refine = keep_last_operand},
    {"Shape guard failed with values: *", REASON_SHAPE_CHANGED, .message = SIZE_CONDITION},

    /* Values. A constant may hold any text, so `==` is tried before the other operators. */
    {"(type(*) is * and __*_isnan(*))", REASON_VALUE_CHANGED, "$1", "nan"},
    {"* == *", REASON_VALUE_CHANGED, "$1", "$2"},
    {"* is not None", REASON_NONE_CHANGED, "$1", "not None", "None"},
    {"* is None", REASON_NONE_CHANGED, "$1", "None"},
    {"* is * *", REASON_NONE}, /* A sentence, and no check. */
    {"* is *", REASON_ALIASING_CHANGED, "$0", "True", "False"},
    {"not *", REASON_LENGTH_CHANGED, "len($1)", "0"},
    {"% <= * and * <= %", REASON_VALUE_CHANGED, "$2", "from $1 to $4"},
    {"% <= *", REASON_VALUE_CHANGED, "$2", "at least $1"},
    {"* <= %", REASON_VALUE_CHANGED, "$1", "at most $2"},
    {"* != *", REASON_VALUE_CHANGED, "$1", "other than $2", "$2"},
    {"* <*", REASON_VALUE_CHANGED, "$0", "True", "False"},
    {"* >*", REASON_VALUE_CHANGED, "$0", "True", "False"},
    {NULL},
};

/* ---- Paddle SOT ---- */

static const GuardPattern paddle_patterns[] = {
    {"len(*.shape) == *", REASON_SHAPE_CHANGED, "$1", "$2"},
    {"*.shape[%] == *", REASON_SHAPE_CHANGED, "$1", "$3", NULL, "$2"},
    {"*.dtype == *", REASON_DTYPE_CHANGED, "$1", "$2"},
    {"id(type(*)) == *", REASON_TYPE_CHANGED, "$1"},
    {"type(*) == *", REASON_TYPE_CHANGED, "$1"},
    {"id(*) == *", REASON_IDENTITY_CHANGED, "$1"},
    {"* == *", REASON_VALUE_CHANGED, "$1", "$2"},
    {NULL},
};
// clang-format on

/* ---- Reading a guard ---- */

/* $0 is the whole check. */
static const char *expand(const char *form, StringView check, const StringView *parts) {
    if (form == NULL) {
        return NULL;
    }
    Buffer text = {0};
    for (; *form != '\0'; form++) {
        if (*form == '$') {
            form++;
            buffer_add_view(&text, *form == '0' ? check : parts[*form - '1']);
        } else {
            buffer_append(&text, form, 1);
        }
    }
    return buffer_temporary(&text);
}

StringView guard_check(StringView guard) {
    return view_trim(view_before(view_before(guard, "  # "), " (HINT: "));
}

/* Most of Dynamo's hints only describe the guard. Those that advise name a setting or a function of torch's. */
static const char *advice_in_comment(StringView guard) {
    StringView hint = view_after_last(guard, "(HINT: ");
    if (hint.start == NULL && view_has(guard, "0/1 specialization")) {
        return "sizes 0 and 1 always get a graph of their own; to avoid that, try "
               "torch._dynamo.decorators.mark_unbacked(tensor, dim)";
    }
    hint = view_trim(hint);
    (void)view_drop(&hint, ")");
    return view_has(hint, "torch.") && !view_starts(hint, "type ") ? view_text(hint) : NULL;
}

GuardWords guard_words(const char *translator, StringView guard) {
    const GuardPattern *row = strcmp(translator, "dynamo") == 0 ? dynamo_patterns : paddle_patterns;
    StringView check = guard_check(guard), parts[PARTS_LIMIT] = {0};
    while (row->pattern != NULL && !view_match(check, row->pattern, parts)) {
        row++;
    }
    if (row->reason == REASON_NONE) {
        return (GuardWords){"guard_failed", "a guard failed", .dimension = -1};
    }
    GuardWords words = {.source = expand(row->source, check, parts),
                        .old_value = expand(row->old_value, check, parts),
                        .new_value = expand(row->new_value, check, parts),
                        .advice = row->advice ? expand(row->advice, check, parts) : advice_in_comment(guard),
                        .dimension = view_number(view_of(expand(row->dimension, check, parts)))};
    set_reason(&words, row->reason);
    words.message = row->message ? row->message : words.message;
    if (row->refine != NULL) {
        row->refine(&words);
    }
    return words;
}

PyObject *guard_words_for_python(PyObject *module, PyObject *arguments) {
    TEXT_SCOPE;
    const char *translator;
    PyObject *text;
    if (!PyArg_ParseTuple(arguments, "sU", &translator, &text)) {
        return NULL;
    }
    StringView guard = view_of(bytes_of(text));
    GuardWords words = guard_words(translator, guard);
    return Py_BuildValue("{ss ss ss sN sN sN sN sN sN}", "event", event_kind_names[EVENT_GUARD_MISS], "reason",
                         words.reason, "message", words.message, "detail", view_string(guard_check(guard)), "source",
                         string_from(words.source), "old", string_from(words.old_value), "new",
                         string_from(words.new_value), "advice", string_from(words.advice), "dimension",
                         words.dimension < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(words.dimension));
}
