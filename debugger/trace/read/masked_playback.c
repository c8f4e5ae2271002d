/* debugger/trace/read/masked_playback.c: masks what is read from a stream that may hold secrets, for an export. */
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/playback.h"

bool playback_was_masked(const Playback *playback) {
    return field_is_true(playback->facts, "masked") && playback->is_closed;
}

static int mask_items(PyObject *list, TextKind kind) {
    for (Py_ssize_t index = 0; index < length_of(list); index++) {
        PyObject *masked = secrets_mask_string(item_at(list, index), kind);
        if (masked == NULL || PyList_SetItem(list, index, masked) < 0) {
            return -1;
        }
    }
    return 0;
}

static void mask_operands(Routine *routine) {
    TEXT_SCOPE;
    Buffer storage = {0};
    for (int index = 0; index < routine->instruction_count; index++) {
        RoutineInstruction *instruction = &routine->instructions[index];
        StringView masked = secrets_mask(view_of(instruction->operand), TEXT_IS_PROSE, &storage);
        if (masked.start != instruction->operand) {
            free(instruction->operand);
            instruction->operand = text_copy(view_text(masked));
        }
    }
    free(storage.bytes);
}

int playback_hide_secrets(Playback *playback) {
    if (stream_learn_secrets(playback->slice_reader.folder, NULL) < 0 ||
        mask_items(playback->names, TEXT_IS_PROSE) < 0 ||
        field_set(playback->facts, "argv", secrets_mask_arguments(field(playback->facts, "argv"))) < 0) {
        return -1;
    }
    OWNED files = PyDict_Keys(playback->sources);
    FOR_EACH(file, files) {
        OWNED lines = playback_source(playback, file);
        if (lines == NULL || mask_items(lines, TEXT_IS_SOURCE) < 0) {
            return -1;
        }
    }
    for (uint32_t index = 0; index < playback->routines.count; index++) {
        mask_operands(recorded_routine(playback, index));
    }
    playback->hides_secrets = true;
    return files ? 0 : -1;
}
