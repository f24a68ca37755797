"""Loads a template and applies the SAM transform, as CloudFormation does."""

import functools
import json
from pathlib import Path
from typing import Any

import boto3
import yaml
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import intrinsics_multi_constructor

# A placeholder for the code that `sam deploy` would upload. Functions run from local files.
CODE_BUCKET = "crossboot-sandbox-code"
CODE_KEY = "code.zip"


# samtranslator's parser would register the intrinsic function tags on the global SafeLoader.
class _TemplateLoader(yaml.SafeLoader):
    pass


_TemplateLoader.add_multi_constructor("!", intrinsics_multi_constructor)


def load_transformed_template(path: Path, region: str) -> dict[str, Any]:
    """Return the template at `path`, transformed. A nested `TemplateURL` is a local path."""
    template: dict[str, Any] = json.loads(_transform_template(path, region))
    return template


@functools.cache
def _transform_template(path: Path, region: str) -> str:
    template = yaml.load(path.read_text(encoding="utf-8"), _TemplateLoader)
    if "Transform" not in template:
        return json.dumps(template)

    code_uri = f"s3://{CODE_BUCKET}/{CODE_KEY}"
    template["Globals"]["Function"]["CodeUri"] = code_uri
    definitions = {}
    for name, resource in template["Resources"].items():
        properties = resource["Properties"]
        if "ContentUri" in properties:
            properties["ContentUri"] = code_uri
        if "Location" in properties:
            properties["Location"] = str(path.parent / properties["Location"])
        if "DefinitionUri" in properties:
            definitions[name] = (path.parent / properties["DefinitionUri"]).read_text("utf-8")
            properties["DefinitionUri"] = code_uri

    translator = Translator({}, Parser(), boto_session=boto3.Session(region_name=region))
    template = translator.translate(template, {})
    for name, definition in definitions.items():
        properties = template["Resources"][name]["Properties"]
        del properties["DefinitionS3Location"]
        substitutions = properties.pop("DefinitionSubstitutions")
        properties["DefinitionString"] = {"Fn::Sub": [definition, substitutions]}
    return json.dumps(template)
