"""Keeps Schemathesis from making the server call anyone, or wait."""

from typing import Any

import schemathesis
from schemathesis import Case, HookContext


@schemathesis.hook
def before_call(context: HookContext, case: Case[Any], kwargs: dict[str, Any]) -> None:
    if case.path == "/api/v1/subscriptions" and "webhook" in repr(case.body):
        case.body = {"statement": "overspeed"}
    if case.query and str(case.query.get("wait", "1" if "until" in case.query else ""))[:1].isdigit():
        case.query["wait"] = "1ms"
