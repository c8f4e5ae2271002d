"""What the modules of the prelude share, and the tables of types that C reads."""

from __future__ import annotations

import builtins
import collections
import copyreg
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

# A private copy, so that a program that replaces a builtin does not change what the executor's own steps mean.
# The executor knows a module of the prelude by it, and adds the intrinsics to it.
BUILTINS = dict(vars(builtins))

Function = Callable[..., Any]


class Missing:
    """The class of MISSING, which stands for an absent value where None would be a value."""


MISSING: Any = Missing()
MINOR_VERSION = sys.version_info.minor
PLACEHOLDER = getattr(functools, "Placeholder", MISSING)
OrderedDict, partial, UnionType = collections.OrderedDict, functools.partial, types.UnionType
new_object = vars(copyreg)["__newobj__"]
is_subtype = type.__subclasscheck__  # (base, class), with no say for a metaclass.

Keys, Values, Items = (type(view) for view in ({0: 0}.keys(), {0: 0}.values(), {0: 0}.items()))
_ordered = OrderedDict(a=0)
OrderedKeys, OrderedValues, OrderedItems = (type(v) for v in (_ordered.keys(), _ordered.values(), _ordered.items()))

_reversible: tuple[Any, ...] = ([], range(0), {}, {0: 0}.values(), {0: 0}.items(), _ordered, collections.deque())
_sequences: tuple[Any, ...] = ([], (), "", "\xe9", b"", range(0), range(2**70))
PLAIN_ITERATOR_TYPES = (
    *(type(iter(sample)) for sample in (*_reversible, *_sequences, {0})),
    *(type(reversed(sample)) for sample in _reversible),
    *(enumerate, zip, reversed, itertools.chain, itertools.islice, itertools.zip_longest, itertools.cycle),
    *(itertools.pairwise, itertools.product, itertools.combinations, itertools.combinations_with_replacement),
    *(itertools.permutations, itertools.repeat, itertools.count),
)
FAITHFULLY_REDUCED_TYPES: tuple[type, ...] = (
    *(type(iter(sample)) for sample in _sequences),
    *(type(reversed([])), reversed, enumerate, zip, partial, operator.itemgetter, operator.attrgetter),
)
TYPES_WITH_READABLE_FIELDS = (
    *(type, int, float, complex, range, property, staticmethod, classmethod, BaseException, collections.deque),
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.CodeType, types.TracebackType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.MethodWrapperType, types.GetSetDescriptorType),
)
FROZEN_DICT = BUILTINS.get("frozendict", dict)
SELF_MATCHING_TYPES = (bool, bytearray, bytes, dict, FROZEN_DICT, float, frozenset, int, list, set, str, tuple)
