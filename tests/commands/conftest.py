import sys

import pytest

from poet.cli import main


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command in this process. Return its stdout, or its stderr if `code` is non-zero."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["poet", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        assert exit_info.value.code == code, stderr
        return stderr if code else stdout

    return run_command
