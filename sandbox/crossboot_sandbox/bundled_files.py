"""Locate the bundled templates, events and examples, in a checkout or an installed wheel."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
_WHEEL_DATA_DIRECTORY = _PACKAGE_DIRECTORY / "shipped"

ROOT_DIRECTORY = (
    _WHEEL_DATA_DIRECTORY if _WHEEL_DATA_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parent.parent
)
TEMPLATE_PATH = ROOT_DIRECTORY / "template.yaml"
INFRA_DIRECTORY = ROOT_DIRECTORY / "infra"
MEMBER_TEMPLATE_PATH = INFRA_DIRECTORY / "member.yaml"
EVENTS_DIRECTORY = ROOT_DIRECTORY / "events"
EXAMPLES_DIRECTORY = ROOT_DIRECTORY / "examples"
