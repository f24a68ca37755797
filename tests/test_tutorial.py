"""Run the commands in docs/tutorial.md and compare their output with the output shown."""

import difflib
import os
import re
import subprocess

from crossboot_sandbox.bundled_files import ROOT_DIRECTORY
from tests.support.shell import Shell

TUTORIAL_PATH = ROOT_DIRECTORY / "docs/tutorial.md"
SCRIPT_AND_OUTPUT = re.compile(r"```sh\n([^`]+)```\n\n```text\n(.*?)```", re.S)
EVAL_COMMAND = re.compile(r'eval "\$\((.+)\)"\n')
OMITTED_LINES = "...\n"
PLAN_CHANGES_EXIT_CODE = 3


def normalize_output(output):
    """Replace the paths and revision ids in `output`, which differ between runs.

    A revision id depends on the port of the sandbox's Console. Ids are numbered in order of
    appearance, so that the comparison still detects a rollback to the wrong revision.
    """
    revision_ids = []

    def replace_revision_id(match):
        if match[0] not in revision_ids:
            revision_ids.append(match[0])
        return f"<revision {revision_ids.index(match[0]) + 1}>"

    output = re.sub(r"/\S+/(?=\w+\.kubeconfig)", "<directory>/", output)
    return re.sub(r"\b[0-9a-f]{10}\b", replace_revision_id, output)


def remove_progress_lines(output, expected_output):
    """Replace the leading lines of `output` with `...` if `expected_output` omits them."""
    if not expected_output.startswith(OMITTED_LINES):
        return output
    shown_line_count = len(expected_output.splitlines()) - 1
    return OMITTED_LINES + "".join(output.splitlines(keepends=True)[-shown_line_count:])


def run_script(shell, script):
    """Run `script` in `shell`, and return the output that a terminal would show."""
    eval_match = EVAL_COMMAND.fullmatch(script)
    result = subprocess.run(
        ["sh", "-ec", eval_match[1] if eval_match else script],
        cwd=shell.directory,
        env=shell.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE if eval_match else subprocess.STDOUT,
        text=True,
        check=False,
    )
    expected_exit_code = PLAN_CHANGES_EXIT_CODE if script.startswith("crossboot plan") else 0
    assert result.returncode == expected_exit_code, (script, result.stdout, result.stderr)
    if eval_match:
        shell.evaluate_script(result.stdout)
        return result.stderr
    return result.stdout


def test_tutorial_commands_print_the_documented_output(tmp_path):
    tutorial = TUTORIAL_PATH.read_text()
    examples = SCRIPT_AND_OUTPUT.findall(tutorial)
    assert len(examples) == tutorial.count("```sh") > 0, "each sh block needs a text block after it"
    shell = Shell(tmp_path)
    shell.env["PATH"] = f"{shell.command.parent}{os.pathsep}{shell.env['PATH']}"

    actual_transcript = expected_transcript = ""
    try:
        for script, expected_output in examples:
            output = remove_progress_lines(run_script(shell, script), expected_output)
            actual_transcript += f"$ {script}{output}"
            expected_transcript += f"$ {script}{expected_output}"
    finally:
        shell.run_command("sandbox", "down")

    expected_lines = normalize_output(expected_transcript).splitlines()
    actual_lines = normalize_output(actual_transcript).splitlines()
    diff = difflib.unified_diff(expected_lines, actual_lines, "documented", "actual", lineterm="")
    assert actual_lines == expected_lines, "\n".join(diff)
