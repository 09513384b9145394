"""Runs a user's script for one target.

    python -m trace_analyze._script ARCH FOLDER MAX_TRIPS SCRIPT ARG...

Each target gets its own process, because scripts choose their configs by target when they are
imported.
"""

from __future__ import annotations

import ast
import sys
import types
from pathlib import Path

from ._driver import capturing
from ._targets import Target

EXCUSE = "__trace_analyze_excuse__"


class ExcuseAssertions(ast.NodeTransformer):
    """Makes `assert test` into `assert test or excuse(line)`.

    The test still runs, as it may launch kernels.
    """

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        excuse = ast.Call(ast.Name(EXCUSE, ast.Load()), [ast.Constant(node.lineno)], [])
        node.test = ast.BoolOp(ast.Or(), [node.test, excuse])
        return node


def main(arch: str, folder: str, max_trips: str, script: str, *arguments: str) -> None:
    path = Path(script).absolute()
    tree = ExcuseAssertions().visit(ast.parse(path.read_bytes(), str(path)))
    code = compile(ast.fix_missing_locations(tree), str(path), "exec", dont_inherit=True)
    module = types.ModuleType("__main__")
    module.__file__ = str(path)
    sys.argv, sys.path[0], sys.modules["__main__"] = (
        [script, *arguments],
        str(path.resolve().parent),
        module,
    )
    with capturing(Target.parse(arch), Path(folder), int(max_trips)) as capture:

        def excuse(line: int) -> bool:
            if capture.launches:
                print(
                    f"{script}:{line}: going on past a failed assertion, since no kernel has run",
                    file=sys.stderr,
                )
            return capture.launches > 0

        setattr(module, EXCUSE, excuse)
        exec(code, vars(module))


if __name__ == "__main__":
    main(*sys.argv[1:])
