"""Compile and evaluate Common Expression Language (CEL) predicates.

The CEL library is slow to import, so import this module only where an expression is used.
"""

import logging
import re
import threading
from dataclasses import dataclass
from functools import lru_cache

import celpy
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.celparser import CELParseError
from celpy.evaluation import CELEvalError, base_functions

from crossboot.values import Json

MACROS = frozenset({"has", "dyn", "all", "exists", "exists_one", "filter", "map"})
MISSING_FIELD_PATTERN = re.compile(
    r"(?:no such member in mapping:|undeclared reference to) '(\w+)'"
)
# All of the library's environments share one parser, and steps run in several threads.
LIBRARY_LOCK = threading.Lock()


class EvaluationError(Exception):
    """Reports that an expression has no boolean result. The message quotes no variable."""


@dataclass(frozen=True)
class Predicate:
    program: celpy.Runner
    identifiers: frozenset[str]

    def evaluate_object(self, variables: Json) -> bool:
        """Return the result for `variables`, or raise EvaluationError."""
        try:
            activation = {
                name: json_to_cel(variables[name]) for name in self.identifiers & variables.keys()
            }
            with LIBRARY_LOCK:
                result = self.program.evaluate(activation)
        except (CELEvalError, ValueError, TypeError) as error:
            raise EvaluationError(_describe_error(error)) from None
        if not isinstance(result, celtypes.BoolType | bool):
            raise EvaluationError("the result is not a boolean")
        return bool(result)


@lru_cache(maxsize=256)
def compile_expression(expression: str) -> Predicate:
    """Return the predicate, or raise ValueError for a syntax error or an unknown function."""
    # The library logs the operands of a failed operation, which may be a Secret's data.
    logging.getLogger("celpy").setLevel(logging.CRITICAL)
    with LIBRARY_LOCK:
        environment = celpy.Environment()
        try:
            tree = environment.compile(expression)
        except CELParseError as error:
            position = f" at line {error.line}, column {error.column}" if error.line else ""
            raise ValueError(f"is not valid CEL: syntax error{position}") from None
        program = environment.program(tree)
    function_names = {
        *(str(node.children[0]) for node in tree.find_data("ident_arg")),
        *(str(node.children[1]) for node in tree.find_data("member_dot_arg")),
    }
    if unknown_names := function_names - MACROS - base_functions.keys():
        raise ValueError(f"calls {min(unknown_names)}, which is not a standard CEL function")
    return Predicate(program, frozenset(str(node.children[0]) for node in tree.find_data("ident")))


def _describe_error(error: Exception) -> str:
    """Describe `error` without its message, which may quote the variables."""
    if match := MISSING_FIELD_PATTERN.match(str(error.args[0]) if error.args else ""):
        return f"the field {match[1]} is not set"
    return "a key or list item is missing, or an operand has the wrong type"
