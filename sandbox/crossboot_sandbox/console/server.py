"""Serves Console's HTTP endpoints."""

import json
import threading
from dataclasses import dataclass
from typing import Any, Self

from graphql import (
    DocumentNode,
    FieldNode,
    GraphQLError,
    GraphQLSchema,
    OperationType,
    execute_sync,
    get_operation_ast,
    parse,
    validate,
)
from werkzeug import Request, Response

from crossboot_sandbox.console.records import (
    Binding,
    Cluster,
    ConsoleRecords,
    Group,
    Project,
    Settings,
    User,
)
from crossboot_sandbox.console.resolvers import Resolvers
from crossboot_sandbox.console.schema import build_agent_schema, build_management_schema
from crossboot_sandbox.faults import Fault, FaultInjector
from crossboot_sandbox.http_server import create_local_server

_INDEX_HTML = "<!doctype html><html><head><title>Plural Console</title></head><body></body></html>"
_AGENT_CHART_PATH = "/ext/v1/agent/chart"


@dataclass(frozen=True)
class Call:
    """Describes one request to Console.

    `operation` is a root field, such as `createCluster`, or the path of a GET request. An agent's
    ping does not count as a write, because agents ping regardless of what a client does.
    """

    path: str
    operation: str
    variables: dict[str, Any]
    is_write: bool


class FakeConsole:
    """Serves Console while used as a context manager.

    `token` authenticates a service account without admin rights, and `admin_token` an admin.
    """

    def __init__(self, agent_chart: bytes = b"") -> None:
        self.agent_chart = agent_chart
        self.calls: list[Call] = []
        self.faults = FaultInjector(Call)
        self._server = create_local_server(self._handle_request)
        self.url = f"http://127.0.0.1:{self._server.port}"
        self._management_schemas = {
            is_legacy: build_management_schema(is_legacy=is_legacy) for is_legacy in (False, True)
        }
        self._agent_schema = build_agent_schema()
        self._lock = threading.Lock()
        self.service_account = User("crossboot@example.com")
        self.admin = User("admin@example.com", admin=True)
        self.token, self.admin_token = self.service_account.token, self.admin.token
        self.reset_state()

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.faults.clear_faults()
        self._server.shutdown()
        self._server.server_close()

    def reset_state(self) -> None:
        """Delete every record, setting, recorded call and fault. Both tokens remain valid."""
        self.faults.clear_faults()
        self.calls.clear()
        self.service_account = User(self.service_account.email, token=self.token)
        self.admin = User(self.admin.email, admin=True, token=self.admin_token)
        self.records = ConsoleRecords(
            settings=Settings(agent_url=f"{self.url}/ext/gql"),
            users=[self.service_account, self.admin],
            projects=[Project("default", default=True)],
        )

    @property
    def settings(self) -> Settings:
        return self.records.settings

    @property
    def clusters(self) -> list[Cluster]:
        return list(self.records.clusters.values())

    def get_cluster(self, handle: str) -> Cluster:
        if cluster := self.records.find_cluster(handle):
            return cluster
        handles = [cluster.handle for cluster in self.clusters]
        raise KeyError(f"no cluster has handle {handle!r}; existing handles: {handles}")

    def add_cluster(self, name: str, handle: str | None = None, **fields: Any) -> Cluster:
        """Add another user's cluster, which `token` cannot read unless `fields` grants access."""
        fields.setdefault("project", self.records.projects[0])
        cluster = Cluster(name, handle or name, **fields)
        self.records.clusters[cluster.id] = cluster
        return cluster

    def remove_cluster(self, handle: str) -> None:
        del self.records.clusters[self.get_cluster(handle).id]

    def add_user(self, email: str) -> User:
        self.records.users.append(user := User(email))
        return user

    def add_group(self, name: str) -> Group:
        self.records.groups.append(group := Group(name))
        return group

    def add_project(self, name: str, *, readable: bool = True) -> Project:
        """Add a project. With `readable`, `token` can read the project and all its clusters."""
        bindings = [Binding(self.service_account.id)] if readable else []
        self.records.projects.append(project := Project(name, read_bindings=bindings))
        return project

    def rotate_tokens(self) -> None:
        for cluster in self.clusters:
            cluster.rotate_token()

    def _handle_request(self, request: Request) -> Response:
        if request.method == "GET":
            fault = self._record_calls([Call(request.path, request.path, {}, is_write=False)])
            return _simulate_fault(fault, []) if fault else self._handle_get(request.path)
        if request.method != "POST" or request.path not in ("/gql", "/ext/gql"):
            return Response("Not Found", 404)
        body = request.get_json(silent=True)
        if not isinstance(body, dict) or not isinstance(body.get("query"), str):
            return _build_json_response(
                {"errors": [{"message": "No query document supplied"}]}, 400
            )
        try:
            document = parse(body["query"], max_tokens=5000)
        except GraphQLError as error:
            return _build_json_response({"errors": [error.formatted]})
        return self._handle_graphql(request, document, body)

    def _handle_get(self, path: str) -> Response:
        if path == "/health":
            return _build_json_response({"pong": True})
        if path == _AGENT_CHART_PATH and self.settings.serves_chart:
            return Response(self.agent_chart, content_type="application/gzip")
        return Response(_INDEX_HTML, content_type="text/html")

    def _handle_graphql(
        self, request: Request, document: DocumentNode, body: dict[str, Any]
    ) -> Response:
        operation = get_operation_ast(document, body.get("operationName"))
        selections = operation.selection_set.selections if operation else ()
        root_fields = [node for node in selections if isinstance(node, FieldNode)]
        is_mutation = bool(operation and operation.operation is OperationType.MUTATION)
        variables = body.get("variables") or {}
        is_write = is_mutation and request.path == "/gql"
        fault = self._record_calls(
            [Call(request.path, node.name.value, variables, is_write) for node in root_fields]
        )
        if not fault or fault.after_call:
            response = self._execute_document(
                request, document, body.get("operationName"), variables
            )
        return _simulate_fault(fault, root_fields) if fault else response

    def _record_calls(self, calls: list[Call]) -> Fault | None:
        """Append `calls` to the call log, and return the first fault that applies to them."""
        self.calls.extend(calls)
        return next(filter(None, map(self.faults.match_fault, calls)), None)

    def _execute_document(
        self,
        request: Request,
        document: DocumentNode,
        operation_name: str | None,
        variables: dict[str, Any],
    ) -> Response:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer":
            return _build_json_response({"message": "invalid_token"}, 401)
        schema = self._select_schema(request.path)
        if errors := validate(schema, document):
            return _build_json_response({"errors": [error.formatted for error in errors]})
        with self._lock:
            caller = self.records.find_token_owner(token) if scheme == "Token" else None
            root_value = Resolvers(self.records, caller).build_root_value()
            result = execute_sync(
                schema,
                document,
                root_value,
                variable_values=variables,
                operation_name=operation_name,
            )
        return _build_json_response(result.formatted)

    def _select_schema(self, path: str) -> GraphQLSchema:
        return (
            self._management_schemas[self.settings.uses_legacy_schema]
            if path == "/gql"
            else self._agent_schema
        )


def _build_json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, content_type="application/json")


def _simulate_fault(fault: Fault, root_fields: list[FieldNode]) -> Response:
    match fault.kind:
        case "throttle":
            return Response("Too Many Requests", 429, {"Retry-After": "1"})
        case "server_error":
            return Response("<html>502 Bad Gateway</html>", 502, content_type="text/html")
        case "hang":
            fault.simulate_hang()
            return Response("<html>504 Gateway Time-out</html>", 504, content_type="text/html")
    message = {"bad_token": "unauthenticated", "denied": "forbidden"}.get(fault.kind, fault.message)
    response_keys = [(node.alias or node.name).value for node in root_fields]
    errors = [
        GraphQLError(message, node, path=[key]).formatted
        for node, key in zip(root_fields, response_keys, strict=True)
    ]
    return _build_json_response({"data": dict.fromkeys(response_keys), "errors": errors})
