"""The reasons of other translators that are known before they are imported, for `info reasons` and `catch`."""

PADDLE = {
    "BreakGraphError": """break_graph_inline_call builtin_function data_dependency_dynamic_shape
        dygraph_inconsistent_with_static fallback_inline_call force infer_meta null_meta other_inline_call psdb
        side_effect tensor_tested_for_none unsupported_iterator unsupported_num_py_api unsupported_operation
        unsupported_paddle_api unsupported_random_api""",
    "FallbackError": """conditional_fallback frame_abandoned frame_skipped generator_skipped graph_too_small
        handlers_skipped library_frame_skipped no_operations recompile_limit uncaught_exception""",
    "InnerError": "has_no_attribute_error inner_error",
    "GuardMiss": "guard_failed",
}

EXPORT = {"BreakGraphError": "exception_raised export_failed invalid_arguments missing_fake_kernel"}
ONNX = {"BreakGraphError": "no_onnx_operator"}


def known() -> dict[str, dict[str, str]]:
    """{translator: {reason: its event}}. The reasons that a translator shares with ours are listed as ours."""
    return {
        translator: {reason: event for event, reasons in table.items() for reason in reasons.split()}
        for translator, table in {"paddle": PADDLE, "export": EXPORT, "onnx": ONNX}.items()
    }
