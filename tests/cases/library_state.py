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
