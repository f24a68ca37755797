"""Build the Helm values of the Console agent."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crossboot.errors import InvalidInputError, PermanentError
from crossboot.reasons import Reason
from crossboot.values import Json, deep_merge
from crossboot.yaml_reader import load_yaml_documents

if TYPE_CHECKING:
    from crossboot.clients.console import ConsoleClient

GLOBAL_VALUES_NAME = "Console's agentHelmValues"
TEMPLATE_FIELDS = "id self handle name version currentVersion kasUrl metadata distro tags".split()  # noqa: SIM905


def build_agent_values(
    console: ConsoleClient, cluster: Json, layers: Iterable[tuple[str, bytes]], inline: Json
) -> Json:
    """Merge Console's global values, `layers`, `inline` and the connection values of `cluster`.

    Later values take precedence. A layer is a pair of a source name and YAML data.
    """
    settings = console.fetch_settings()
    text = settings["agentHelmValues"] or ""
    if settings.get("agentHelmValuesTemplateable"):
        text = _render_template(text, cluster)
    connection_values = {
        "secrets": {"deployToken": console.fetch_deploy_token(cluster["id"])},
        "consoleUrl": cluster["agentUrl"] or f"{console.url}/ext/gql",
        "clusterId": cluster["id"],
    }
    layer_values = (_parse_values(name, data) for name, data in layers)
    return deep_merge(
        _parse_values(GLOBAL_VALUES_NAME, text), *layer_values, inline, connection_values
    )


def _render_template(template: str, cluster: Json) -> str:
    import liquid
    from liquid.exceptions import LiquidError

    fields = {name: cluster[name] for name in TEMPLATE_FIELDS}
    fields["tags"] = {tag["name"]: tag["value"] for tag in cluster["tags"] or ()}
    capitalized_fields = {name[0].upper() + name[1:]: value for name, value in fields.items()}
    try:
        return liquid.render(
            template, {"cluster": fields | capitalized_fields | {"ID": cluster["id"]}}
        )
    except LiquidError as error:
        message = f"{GLOBAL_VALUES_NAME} is not a valid Liquid template: {error.args[0]}"
        raise PermanentError(Reason.CONSOLE_REFUSED, message) from None


def _parse_values(name: str, data: str | bytes) -> Json:
    try:
        documents = load_yaml_documents(data, name)
    except InvalidInputError as error:
        raise PermanentError(Reason.INVALID, str(error)) from None
    if not all(isinstance(document, dict) for document in documents):
        raise PermanentError(Reason.INVALID, f"{name} must be a YAML map")
    return deep_merge(*documents)
