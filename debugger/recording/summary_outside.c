/* debugger/recording/summary_outside.c: what may be taken for granted about objects from outside our own segment.
 *
 * Most of what a model's frames hold is such an object, and the translator knows of every write to one. Until the next:
 * - Whatever is held by one that the translator keeps alive stays alive too. So its summary is *vouched* for, and need
 *   not be checked when it turns up again.
 * - An empty dict or set, of which each layer has a dozen for its hooks, is written as any empty one, with no
 *   summary of its own. Should one be added to, there is no telling where it has been shown, and another scene
 *   begins.
 * Another also begins after a call that has run the program's code unseen. */
#include "debugger/recording/summary.h"

void summaries_grow_vouched(void) {
    heap.vouched.capacity = 2 * heap.vouched.capacity + LEAST_SUMMARIES;
    heap.vouched.items = reallocate(heap.vouched.items, heap.vouched.capacity, sizeof *heap.vouched.items);
}

void summaries_withdraw_vouchers(void) {
    known_values_forget();
    while (heap.vouched.count > 0) {
        Summary *summary = &heap.summaries[heap.vouched.items[--heap.vouched.count]];
        if (summary->is_vouched) {
            summary->is_vouched = false;
            summary->proven_depth = NO_DEPTH;
        }
    }
}

void summaries_share_empties(void) {
    heap.shares_empties = true;
}

bool summaries_follow_writes(void) {
    if (heap.writes != heap.recording->writes) {
        heap.writes = heap.recording->writes;
        summaries_withdraw_vouchers();
    }
    bool are_wrong = (heap.has_shared_empties && heap.fillings != heap.recording->fillings) ||
                     heap.unseen_calls != heap.recording->unseen_calls;
    heap.fillings = heap.recording->fillings;
    return !are_wrong;
}
