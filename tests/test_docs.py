"""Check the manual against the command line, the reason codes and the example files."""

import re
import shlex

import pytest
import typer.main

from crossboot.reasons import Reason
from crossboot_cli.main import app
from crossboot_sandbox.bundled_files import EXAMPLES_DIRECTORY, ROOT_DIRECTORY

README_PATH = ROOT_DIRECTORY / "README.md"
MANUAL_PAGES = sorted((ROOT_DIRECTORY / "docs").glob("*.md"))
ALL_PAGES = [
    README_PATH,
    ROOT_DIRECTORY / "CHANGELOG.md",
    ROOT_DIRECTORY / "events/README.md",
    *MANUAL_PAGES,
]
parametrize_pages = pytest.mark.parametrize(
    "page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT_DIRECTORY))
)


def list_commands(group, prefix=()):
    """Yield the words of each command in `group`, with the set of its option names."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from list_commands(command, (*prefix, name))
        else:
            options = {option for parameter in command.params for option in parameter.opts}
            yield (*prefix, name), options


OPTIONS_BY_COMMAND = dict(list_commands(typer.main.get_command(app)))


def list_heading_anchors(page):
    """Return the anchors that GitHub generates for the headings in `page`."""
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_reasons_page_lists_every_reason_with_its_remediation():
    reasons_page = (ROOT_DIRECTORY / "docs/reasons.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \| .+? \| (.+) \|$", reasons_page)
    assert dict(rows) == {reason.value: reason.remediation for reason in Reason}


@parametrize_pages
def test_linked_files_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@parametrize_pages
def test_linked_headings_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text()):
        assert anchor in list_heading_anchors(page.parent / path if path else page)


@parametrize_pages
def test_documented_commands_and_options_exist(page):
    text = page.read_text() + "\n".join(reason.remediation for reason in Reason)
    scripts = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    script_commands = re.findall(r"(?m)^crossboot ([^\n#\\|]+)", scripts)
    inline_commands = re.findall(r"`crossboot ([a-z][^`]*)`", text)
    for command_line in script_commands + inline_commands:
        words = shlex.split(command_line)
        commands = [name for name in OPTIONS_BY_COMMAND if tuple(words[: len(name)]) == name]
        assert len(commands) == 1, command_line
        options = {word for word in words if word.startswith("-")}
        assert options <= OPTIONS_BY_COMMAND[commands[0]], command_line


@parametrize_pages
def test_complete_yaml_documents_are_quoted_from_example_files(page):
    examples = "".join(file.read_text() for file in EXAMPLES_DIRECTORY.rglob("*.yaml"))
    blocks = re.findall(r"```yaml\n(apiVersion.*?)```", page.read_text(), re.S)
    assert [block for block in blocks if block not in examples] == []


def test_manual_mentions_every_command():
    manual = "".join(page.read_text() for page in MANUAL_PAGES)
    commands = [f"crossboot {' '.join(words)}" for words in OPTIONS_BY_COMMAND]
    assert [command for command in commands if command not in manual] == []


def test_readme_links_to_every_manual_page():
    readme = README_PATH.read_text()
    assert [page.name for page in MANUAL_PAGES if f"docs/{page.name}" not in readme] == []
