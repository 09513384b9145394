"""Runs a user's script for one target.

    python -m trace_analyze._script SETTINGS SCRIPT ARG...

Each target gets its own process, because scripts choose their configs by target when they are
imported.
"""

from __future__ import annotations

import ast
import json
import sys
import types
from pathlib import Path

from ._session import Session
from ._simulation import simulating
from ._targets import Target

EXCUSE = "__trace_analyze_excuse__"
READS = "__trace_analyze_reads__"


class ExcuseAssertions(ast.NodeTransformer):
    """Makes `assert test` into `assert excuse(line, reads(), test)`."""

    def visit_Assert(self, node: ast.Assert) -> ast.Assert:
        reads = ast.Call(ast.Name(READS, ast.Load()), [], [])
        arguments = [ast.Constant(node.lineno), reads, node.test]
        node.test = ast.Call(ast.Name(EXCUSE, ast.Load()), arguments, [])
        return node


def main(settings_text: str, script: str, *arguments: str) -> None:
    settings = json.loads(settings_text)
    path = Path(script).absolute()
    tree = ast.parse(path.read_bytes(), str(path))
    # Functions may be traced by `torch.compile`, which knows only plain assertions.
    untouched = (ast.FunctionDef, ast.ClassDef) if _mentions_compile(tree) else ()
    for statement in tree.body:
        if not isinstance(statement, untouched):
            ExcuseAssertions().visit(statement)
    code = compile(ast.fix_missing_locations(tree), str(path), "exec", dont_inherit=True)
    module = types.ModuleType("__main__")
    module.__file__ = str(path)
    sys.argv = [script, *arguments]
    sys.path[0] = str(path.resolve().parent)
    sys.modules["__main__"] = module

    target = Target.parse(settings["arch"])
    session = Session(Path(settings["folder"]), settings["address"], settings["keeps_launches"])
    limits = settings["max_trips"], settings["max_configs"]
    with simulating(target, session, *limits, owns_process=True) as runtime:

        def excuse(line: int, reads_before: int, test: object) -> bool:
            """An assertion on values that were not computed must not hide later launches."""
            if test:
                return True
            if runtime.excused_reads == reads_before and not session.has_invented_data:
                return False
            message = "going on past a failed assertion on values that were not computed"
            print(f"{script}:{line}: {message}", file=sys.stderr)
            return True

        vars(module).update({EXCUSE: excuse, READS: lambda: runtime.excused_reads})
        exec(code, vars(module))


def _mentions_compile(tree: ast.Module) -> bool:
    return any(isinstance(it, ast.Attribute) and it.attr == "compile" for it in ast.walk(tree))


if __name__ == "__main__":
    main(*sys.argv[1:])
