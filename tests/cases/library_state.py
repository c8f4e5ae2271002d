"""What a library keeps besides shapes and data: reference counts, dtypes with state, settings and warnings."""

import pickle
import warnings


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return type(error).__name__


def case_resize_in_place(capture, xp):
    """ndarray.resize refuses an array that anything else refers to.
    only: numpy"""

    def grow(x):
        a = x * 2
        a.resize(4)
        return a

    f = capture(grow)
    return [f(xp.ones(2)) for _ in range(4)]


def case_resize_of_an_argument_and_of_an_attribute(capture, xp):
    """only: numpy"""

    class Buffer:
        def grow(self, x):
            x.resize(3)
            return x, outcome(lambda: self.items.resize(len(self.items) + 1))

    buffer, grow = Buffer(), capture(Buffer.grow)
    buffer.items = xp.ones(1)
    return [grow(buffer, xp.ones(2)) for _ in range(4)], buffer.items


def case_resize_of_what_is_referred_to(capture, xp):
    """only: numpy"""

    def with_a_view(x):
        a = x * 2
        view = a[:1]
        a.resize(4)
        return view

    def with_another_name(x):
        a = b = x * 2
        a.resize(4)
        return b

    def of_the_argument(x):
        x.resize(4)

    viewed = xp.ones(2)
    view = viewed[:]
    captured = [capture(each) for each in (with_a_view, with_another_name, of_the_argument)]
    return [outcome(each, viewed) for each in captured for _ in range(3)], view


def case_print_options_set_in_the_function(capture, xp):
    """only: numpy"""

    def show():
        xp.set_printoptions(precision=2)
        short = str(xp.arange(3) / 7)
        xp.set_printoptions(precision=8)
        return short

    show = capture(show)
    return [show() for _ in range(3)]


def case_print_options_for_a_block_and_from_outside(capture, xp):
    """only: numpy"""

    def show():
        with xp.printoptions(legacy="1.13"):
            old = repr(xp.float64(1 / 3))
        return old, str(xp.arange(3) / 7), xp.array2string(xp.arange(9))

    show, shown = capture(show), []
    for options in ({}, {}, {"precision": 3}, {"threshold": 4}):
        with xp.printoptions(**options):
            shown.append(show())
    return shown


def case_error_state_and_buffer_size_set_in_the_function(capture, xp):
    """only: numpy"""

    def divide(x):
        with xp.errstate(divide="raise"):
            xp.setbufsize(4096)
            return outcome(lambda: 1 / x), xp.getbufsize()

    divide = capture(divide)
    return [divide(xp.zeros(1)) for _ in range(3)], xp.getbufsize()


def case_string_dtype_of_an_input(capture, xp):
    """only: numpy"""
    same = capture(lambda x: xp.asarray(x, dtype=x.dtype) is x)
    return [same(xp.array(["p", "q"], dtype="T")) for _ in range(3)]


def case_missing_marker_of_a_string_dtype(capture, xp):
    """only: numpy"""

    class Missing:
        pass

    dtype = xp.dtypes.StringDType(na_object=Missing(), coerce=False)
    make = capture(lambda dtype: xp.array(["p", dtype.na_object], dtype=dtype).shape)
    return [outcome(make, dtype) for _ in range(3)]


def case_dtype_that_each_array_has_its_own_of(capture, xp):
    """only: numpy"""
    makers = [
        lambda: xp.array(["abc"]),
        lambda: xp.zeros(1, "M8[s]"),
        lambda: xp.zeros(1, ">f8"),
        lambda: xp.zeros(1, [("a", "f4")]),
        lambda: pickle.loads(pickle.dumps(xp.ones(1))),
        lambda: xp.ones(1),
    ]
    of_array = capture(lambda x: (xp.asarray(x, dtype=x.dtype) is x, x.dtype))
    given = capture(lambda x, dtype: (xp.asarray(x, dtype=dtype) is x, dtype))
    arrays = [make() for make in makers for _ in range(3)]
    return [(same, dtype is x.dtype) for x in arrays for same, dtype in (of_array(x), given(x, x.dtype))]


def case_dtype_of_an_unpickled_array_is_no_break(capture, xp):
    """expect: breaks==0 translations==1
    only: numpy"""
    pad = capture(lambda x: xp.zeros(2, x.dtype) + x if x.dtype == xp.float32 and x.dtype.kind == "f" else None)
    return [pad(pickle.loads(pickle.dumps(xp.ones(2, "f4")))) for _ in range(20)]


def case_metadata_of_a_dtype(capture, xp):
    """only: numpy"""
    units = ["m"]
    notes = [None, None, {"unit": "m"}, {"unit": "s"}, {"unit": units}, None]
    dtypes = [xp.dtype("f8") if note is None else xp.dtype("f8", metadata=note) for note in notes]

    def unit(dtype):
        return dtype.metadata and dtype.metadata["unit"][:]

    functions = [
        lambda x, dtype: unit(dtype),
        lambda x, dtype: unit(x.dtype),
        lambda x, dtype: unit(xp.zeros(1, dtype).dtype),
        lambda x, dtype: unit(x.dtype.newbyteorder()),
    ]
    functions, seen = list(map(capture, functions)), []
    for _ in range(2):
        seen.append([function(xp.zeros(1, dtype), dtype) for function in functions for dtype in dtypes])
        units.append("kg")
    return seen


def case_fields_renamed_in_place(capture, xp):
    """only: numpy"""
    x, names, seen = xp.zeros(1, [("a", "f4")]), capture(lambda x: x.dtype.names), []
    for name in "aab":
        x.dtype.names = (name,)
        seen.append(names(x))
    return seen


def case_warning_from_making_a_dtype(capture, xp):
    """only: numpy"""
    uses = [
        lambda: xp.dtype("a4").itemsize,
        lambda: xp.dtype("f4,(2)f4").itemsize,
        lambda: xp.result_type("a4").itemsize,
        lambda: xp.can_cast("a4", "U4"),
        lambda: xp.dtype("f4") == "a4",
    ]
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [outcome(use) for use in map(capture, uses) for _ in range(3)]
    return results, [(each.lineno, str(each.message)) for each in caught]


def case_own_dtype_and_then_the_usual_one(capture, xp):
    """only: numpy"""

    def of_argument(dtype, size):
        return dtype.kind, len(xp.ones(size).nonzero()[0]), hasattr(dtype, "na_object"), getattr(dtype, "fields", 0)

    def of_result(name, size):
        return of_argument(xp.dtype(name), size)

    of_argument, of_result = capture(of_argument), capture(of_result)
    calls = list(enumerate([">f4", ">f8", ">i4", ">f4", "<f4", ">f4", "T", "T"]))
    return [(of_argument(xp.dtype(name), size), of_result(name, size)) for size, name in calls]
