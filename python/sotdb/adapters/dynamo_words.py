"""The events that Dynamo's adapter and its forecast both report, so that a cause has one signature in both."""

from sotdb.adapters._common import Event, reason_from

# Dynamo's types of break for which our own translator has a name.
SHARED_REASONS = {
    "Data-dependent branching": "data_dependent_branch",
    "Unsupported Tensor.item() call with capture_scalar_outputs=False": "array_data_read",
}


def reason_of_break(kind: str) -> str:
    return SHARED_REASONS.get(kind) or reason_from(kind)


def fallback(reason: str, message: str) -> Event:
    return {"event": "FallbackError", "reason": reason, "message": message}


def frame_skipped(obstacle: str | None = None) -> Event:
    return fallback("frame_skipped", f"{obstacle or 'Dynamo cannot resume here'}, so the whole frame runs eagerly")


def frame_abandoned() -> Event:
    return fallback("frame_abandoned", "Dynamo cannot resume here, so the rest of the frame runs eagerly")


def recompile_limit() -> Event:
    message = "the recompile limit is reached, so calls that miss the cache run eagerly"
    hint = "remove the cause of the guard misses, or raise torch._dynamo.config.recompile_limit"
    return fallback("recompile_limit", message) | {"hint": hint}
