#include "debugger/support/command_words.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"
#include "tests/unit/support.h"

TestSuite(text, .init = python_start, .fini = python_stop);

Test(text, escapes_controls_reordering_marks_and_bytes_that_are_not_utf8) {
    const char raw[] = "a\033[0m\t\n\xc2\x9b\xe2\x80\xae\xff\xc0\x80\xc3\xa9\0z";
    cr_expect_str_eq(text_escape(raw, sizeof raw - 1, "\t"), "a\\x1b[0m\t\\n\\x9b\\u202e\\xff\\xc0\\x80\xc3\xa9\\x00z");
}

static void format_in_an_inner_scope(int number) {
    TEXT_SCOPE;
    (void)text_format("%d", number);
}

Test(text, temporary_text_lasts_until_its_scope_ends) {
    TEXT_SCOPE;
    const char *first = text_format("first %d", 1);
    size_t held = text_scope_begin();
    for (int turn = 0; turn < 1000; turn++) {
        format_in_an_inner_scope(turn);
    }
    cr_expect_eq(text_scope_begin(), held);
    for (int turn = 0; turn < 100000; turn++) {
        (void)text_format("%d", turn);
    }
    cr_expect_str_eq(first, "first 1");
}

Test(text, a_str_gives_its_bytes_back_and_any_other_surrogate_as_an_escape) {
    OWNED string = python_evaluate("'caf\\xe9 \\udcff \\ud800\\n'");
    cr_expect_str_eq(bytes_of(string), "caf\xc3\xa9 \xff \\ud800\n");
    cr_expect_str_eq(text_of(string), "caf\xc3\xa9 \\xff \\ud800\\n");
}

Test(text, cuts_between_characters) {
    cr_expect_str_eq(text_cut("caf\xc3\xa9s", 4), "caf...");
    cr_expect_str_eq(text_cut("caf\xc3\xa9", 5), "caf\xc3\xa9");
}

Test(text, any_quoted_text_is_taken_back_as_one_word) {
    static const char alphabet[] = "a \t\"'\\#:";
    uint32_t state = 1;
    for (int trial = 0; trial < 5000; trial++) {
        char text[8] = {0};
        for (int index = 0; index < trial % 8; index++) {
            state = state * 1664525U + 1013904223U;
            text[index] = alphabet[(state >> 16) % (sizeof alphabet - 1)];
        }
        const char *cursor = text_format("%s rest", text_quote(text));
        cr_assert_str_eq(take_word(&cursor), text);
        cr_assert_str_eq(cursor, "rest");
    }
}

Test(text, numbers_are_whole_and_in_range) {
    int number = 0;
    cr_expect_eq(parse_number("2147483647", "it", 1, &number), 0);
    static const char *const refused[] = {"", "0", "-1", "1.5", "1e3", "12x", "2147483648", "99999999999999999999"};
    for (size_t index = 0; index < COUNT_OF(refused); index++) {
        cr_expect_eq(parse_number(refused[index], "it", 1, &number), -1, "%s", refused[index]);
        cr_expect(text_starts(take_error(), "it "));
    }
    cr_expect_eq(number, INT_MAX);
}

Test(text, a_field_that_is_missing_or_none_has_a_default) {
    OWNED dict = python_evaluate("{'none': None, 'line': 3, 'name': 'a\\nb'}");
    cr_expect_null(field(dict, "none"));
    cr_expect_null(field(NULL, "line"));
    cr_expect_eq(field_number(dict, "line"), 3);
    cr_expect_eq(field_number(dict, "name"), -1);
    cr_expect_str_eq(field_text(dict, "name"), "a\\nb");
    cr_expect_str_eq(field_text(dict, "missing"), "");
}
