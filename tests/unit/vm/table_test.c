#include "tests/unit/support.h"
#include "vm/table.h"

TestSuite(table, .init = python_start, .fini = python_stop);

Test(table, agrees_with_an_array_over_a_seeded_run_of_puts_and_removals) {
    enum { KEYS = 300, STEPS = 20000 };
    uintptr_t model[KEYS] = {0};
    WordTable table = {0};
    uint64_t state = 1;
    for (uintptr_t step = 1; step <= STEPS; step++) {
        state = table_mix(state, step);
        uintptr_t key = 1 + (state >> 40) % (KEYS - 1);
        model[key] = state & 1 ? step : 0;
        if (model[key] != 0) {
            cr_assert(table_put(&table, key * 16, step));
        } else {
            table_remove(&table, key * 16);
        }
    }
    uint32_t count = 0;
    for (uintptr_t key = 1; key < KEYS; key++) {
        cr_expect_eq(table_get(&table, key * 16), model[key]);
        count += model[key] != 0;
    }
    cr_expect_eq(table.count, count);
    table_clear(&table);
}

Test(table, small_pairs_do_not_mix_to_one_key) {
    WordTable seen = {0};
    for (uint64_t first = 0; first < 64; first++) {
        for (uint64_t second = 0; second < 64; second++) {
            cr_assert(table_put(&seen, table_mix(first, second), 1));
        }
    }
    cr_expect_eq(seen.count, 64 * 64);
    table_clear(&seen);
}
