"""Lists the defaults that document models declare, and replaces them with recorded ones.

A field's key is its path from the document's kind, with `*` for the items of a list or map:
`FunctionsStack.spec.functions.*.enabled`.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from crossboot.values import Json


def list_field_defaults(model_class: type[BaseModel], path: str) -> Json:
    """Return the default of every optional field of `model_class`, whose key is `path`."""
    defaults: Json = {}
    for name, field in model_class.model_fields.items():
        key = f"{path}.{field.alias or name}"
        if not field.is_required():
            default = field.get_default(call_default_factory=True)
            if not isinstance(default, BaseModel):
                defaults[key] = to_jsonable_python(default, by_alias=True)
        for nested_class, nested_path in _iter_model_classes(field.annotation, key):
            defaults |= list_field_defaults(nested_class, nested_path)
    return defaults


def apply_field_defaults[M: BaseModel](model: M, path: str, defaults: Mapping[str, Any]) -> M:
    """Return `model`, whose key is `path`, with its unset fields taken from `defaults`."""
    if not defaults:
        return model
    changes = {}
    for name, field in type(model).model_fields.items():
        key, value = f"{path}.{field.alias or name}", getattr(model, name)
        new_value = value
        is_recorded = key in defaults and name not in model.model_fields_set
        if is_recorded and defaults[key] != to_jsonable_python(value, by_alias=True):
            new_value = TypeAdapter(field.rebuild_annotation()).validate_python(defaults[key])
        if (new_value := _apply_to_nested_models(new_value, key, defaults)) is not value:
            changes[name] = new_value
    if not changes:
        return model
    # Unlike `model_copy`, this leaves the changed fields unset.
    return model.model_construct(set(model.model_fields_set), **(dict(model) | changes))


def _apply_to_nested_models(value: Any, path: str, defaults: Mapping[str, Any]) -> Any:
    if isinstance(value, BaseModel):
        return apply_field_defaults(value, path, defaults)
    if isinstance(value, list) and value and isinstance(value[0], BaseModel):
        return [apply_field_defaults(item, f"{path}.*", defaults) for item in value]
    if isinstance(value, dict) and isinstance(next(iter(value.values()), None), BaseModel):
        return {
            key: apply_field_defaults(item, f"{path}.*", defaults) for key, item in value.items()
        }
    return value


def _iter_model_classes(annotation: Any, path: str) -> Iterator[tuple[type[BaseModel], str]]:
    """Yield each model class in the type `annotation`, with its key."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, path
    for argument in arguments[:1] if origin is Annotated else arguments:
        yield from _iter_model_classes(argument, f"{path}.*" if origin in (list, dict) else path)
