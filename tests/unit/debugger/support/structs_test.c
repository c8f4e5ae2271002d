#include "debugger/support/memory.h"
#include "debugger/support/structs.h"
#include "tests/unit/support.h"

enum { IN_SHORT = 1, IN_LONG = 2, IN_BOTH = IN_SHORT | IN_LONG };

typedef enum { SHADE_NONE, SHADE_DARK } Shade;
static const char *const shade_names[] = {"", "dark", NULL};

// clang-format off
#define LEAF_FIELDS(X)                                                                                                 \
    X(TEXT,   note, "note", IN_BOTH)                                                                                   \
    X(NUMBER, size, "size", IN_LONG)

#define BRANCH_FIELDS(X)                                                                                               \
    X(NAME,         name,   "name",   IN_BOTH)                                                                         \
    X(INLINE(Leaf), tip,    NULL,     IN_BOTH)                                                                         \
    X(LIST(Leaf),   leaves, "leaves", IN_BOTH)                                                                         \
    X(FLAG,         alive,  "alive",  IN_LONG)                                                                         \
    X(NAMED(Shade, shade_names), shade, "shade", IN_LONG | IF_PRESENT)                                                 \
    X(DATA,         owner,  NULL,     0)
// clang-format on

DECLARE_STRUCT(Leaf, LEAF_FIELDS);
DECLARE_STRUCT(Branch, BRANCH_FIELDS);

DEFINE_STRUCT(Leaf, LEAF_FIELDS)

DEFINE_STRUCT(Branch, BRANCH_FIELDS)

TestSuite(structs, .init = python_start, .fini = python_stop);

static Branch *branch_from(const char *expression) {
    OWNED data = python_evaluate(expression);
    Branch *branch = NEW(Branch);
    cr_assert_eq(struct_from_data(branch, data, IN_LONG), 0);
    return branch;
}

static const char *shown(const Branch *branch, Form form) {
    OWNED data = struct_to_data(branch, form);
    return text_of(data);
}

Test(structs, each_form_carries_its_own_members_in_order) {
    TEXT_SCOPE;
    OWNED_AS(Branch) branch = branch_from("dict(shade='dark', alive=True, size=3, name='oak', leaves=[{'note': 'a'}])");
    cr_expect_eq(branch->tip->size, 3);
    cr_expect_eq(branch->shade, SHADE_DARK);
    cr_expect_str_eq(shown(branch, IN_SHORT), "{'name': 'oak', 'note': None, 'leaves': [{'note': 'a'}]}");
    cr_expect_str_eq(shown(branch, IN_LONG), "{'name': 'oak', 'note': None, 'size': 3, 'leaves': [{'note': 'a', "
                                             "'size': None}], 'alive': True, 'shade': 'dark'}");
    OWNED ordered = struct_to_ordered_data(branch, IN_SHORT, "leaves note");
    cr_expect_str_eq(text_of(ordered), "{'leaves': [{'note': 'a'}], 'note': None, 'name': 'oak'}");
}

Test(structs, a_value_of_the_wrong_type_is_left_out) {
    TEXT_SCOPE;
    OWNED_AS(Branch) branch = branch_from("dict(name=1, note=b'x', size=2**40, leaves='no', alive=1, shade='pale')");
    cr_expect_str_eq(shown(branch, IN_LONG),
                     "{'name': None, 'note': None, 'size': None, 'leaves': [], 'alive': False}");
}

Test(structs, cutting_reaches_the_structs_within_and_leaves_the_original_whole) {
    TEXT_SCOPE;
    OWNED_AS(Branch) branch = branch_from("dict(name='birch', note='long', size=1, leaves=[{'note': 'green'}, {}])");
    OWNED_AS(Branch) cut = struct_cut(branch, IN_SHORT, 2, 1);
    cr_expect_str_eq(shown(cut, IN_SHORT), "{'name': 'bi', 'note': 'lo', 'leaves': [{'note': 'gr'}]}");
    cr_expect_eq(cut->tip->size, -1);
    cr_expect_str_eq(shown(branch, IN_SHORT),
                     "{'name': 'birch', 'note': 'long', 'leaves': [{'note': 'green'}, {'note': None}]}");
}

Test(structs, a_struct_and_its_copy_each_own_their_objects) {
    OWNED owner = PyList_New(0);
    Branch *branch = NEW(Branch);
    branch->owner = Py_NewRef(owner);
    Branch *copy = struct_copy(branch);
    cr_expect_eq(Py_REFCNT(owner), 3);
    Py_DECREF(branch);
    cr_expect_eq(Py_REFCNT(owner), 2);
    Py_DECREF(copy);
    cr_expect_eq(Py_REFCNT(owner), 1);
}

Test(structs, a_secret_in_one_text_is_masked_in_all_of_them_and_in_no_name) {
    TEXT_SCOPE;
    OWNED_AS(Branch)
    branch = branch_from(
        "dict(name='Zx81Kq0PlmAa77', note='got Zx81Kq0PlmAa77', leaves=[{'note': 'password = \"Zx81Kq0PlmAa77\"'}])");
    struct_learn_secrets(branch);
    cr_assert_eq(struct_mask_secrets(branch), 0);
    cr_expect_str_eq(shown(branch, IN_SHORT), "{'name': 'Zx81Kq0PlmAa77', 'note': 'got <secret 1>', "
                                              "'leaves': [{'note': 'password = \"<secret 1>\"'}]}");
}
