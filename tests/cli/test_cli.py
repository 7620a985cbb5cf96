import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from dlprio_core.cli import application, main
from dlprio_core.core.settings import Section, Settings
from dlprio_core.session import Session
from tests.samples import NET, write_images, write_net

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        try:
            code = main(line.split())
        except SystemExit as stop:  # Typer's completion exits by itself
            code = stop.code
        return code, *capsys.readouterr()

    return command


def test_from_init_to_export(run, tmp_path):
    write_images(tmp_path / "data", ["red/a.png", "green/b.png", "blue/c.png"], [2, 2, 0])
    write_net(tmp_path, f"print('chatter')\n{NET}")
    assert run("init p --train data --model net.py:build --embedder none")[:2] == (0, "")
    code, out, err = run("scan p --device cpu")
    assert (code, out) == (0, "")
    assert "0=blue, 1=green, 2=red" in err
    header, first = run("rank p --queue faults --top 1")[1].splitlines()
    assert header == "id,score,predicted,label,suggested,reason,input"
    assert re.match(r"green/b.png,[\d.]+,red,green,red,", first)
    assert len(json.loads(run("rank p --queue faults --json")[1])) == 3
    assert json.loads(run("status p --json")[1])[0]["waiting"] == 3
    assert run("export p --out out")[0] == 0
    assert "green/b.png,green" in (tmp_path / "out/corrected-labels.csv").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scan nowhere", "is not a project"),
        ("serve nowhere", "is not a project"),
        ("init q --train nowhere", "does not exist"),
        ("init q --train train.npz --model net.py", "file.py:name"),
        ("init q --train train.npz --weights pool.npz", "need a model"),
        ("init small", "a project already"),
        ("rank small --queue faults --method testrank", "not a method of the faults queue"),
        ("rank small --queue faults --top -1", "not a whole number"),
        ("rank small", "--queue"),
        ("rank small --queue [bold]", "[bold] is not one of failures, faults"),
        ("rank small --que faults", "See `dlprio rank --help`."),
        ("export small --out --force", "needs a value"),
        ("user", "Missing command"),
        ("scan small --device gpu", "device is 'gpu'"),
        ("export small --out x --format xml", "no export format"),
        ("export small --out train.npz/x", "Not a directory"),
        ("serve small --host example", "has no accounts"),
        ("demo --dir small", "holds other files"),
    ],
)
def test_a_mistake_exits_2_with_one_message(run, small, line, message):
    code, out, err = run(line)
    assert (code, out) == (2, "")
    assert err.count("dlprio: ") == 1
    assert message in err.splitlines()[-1]


def test_a_busy_port_is_named(run, small):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in run(f"serve small --port {port}")[2]


@pytest.mark.slow
def test_outputs_alone_and_the_web_process_need_no_torch(small, tmp_path):
    script = (
        "import sys, dlprio_core.web.server.routes, dlprio_core.web.pages.project.preview\n"
        "from dlprio_core.web.pages import overview, regions, review\n"
        "import dlprio_core.monitors.page, dlprio_core.traces.page\n"
        "from dlprio_core.cli import main\n"
        "for line in ('scan', 'report', 'rank --queue faults', 'rank --queue failures',\n"
        "             'status'):\n"
        "    assert main([*line.split(), sys.argv[1], '--device', 'cpu']) == 0\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "small"], check=True)


@pytest.mark.slow
def test_light_commands_import_no_torch(colours):
    ranks = [["rank", str(colours), "--queue", queue] for queue in ("failures", "faults")]
    probe = (
        "import sys; from dlprio_core.cli import main\n"
        f"for command in {[['--help'], ['status', str(colours)], *ranks]}:\n"
        "    assert main(command) == 0 and 'torch' not in sys.modules, command"
    )
    subprocess.run([sys.executable, "-c", probe], check=True)


def commands(command, path="dlprio"):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def test_every_command_and_flag_has_help_and_docs(run):
    manual = (DOCS / "cli.md").read_text()
    for path, command in commands(get_command(application())):
        assert path in manual and command.help
        code, out, _ = run(f"{path.removeprefix('dlprio')} -h")
        assert code == 0 and out.startswith(f"Usage: {path} ")
        for parameter in command.params:
            assert parameter.help, (path, parameter.name)
            if parameter.param_type_name == "option" and path != "dlprio":
                assert parameter.opts[0] in manual


def test_the_version_is_printed(run):
    code, out, _ = run("--version")
    assert code == 0 and out.startswith("dlprio ")


def test_the_device_may_come_before_the_command(run, small):
    assert "device is 'gpu'" in run("--device gpu scan small")[2]
    assert run("--device gpu scan small --device cpu")[0] == 0


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", "report repair restore"),
        ("user r", "role remove"),
        ("rank p --s", "--split"),
        ("rank p --queue ", "failures faults labels"),
        ("rank p --method deepg", "deepgini"),
        ("rank p --queue faults --method d", "dfaulo dfaulo-static"),
        ("export p --format lab", "label-studio"),
        ("user role p ann e", "engineer"),
        ("--version ra", "rank"),
    ],
)
def test_the_shell_completes_commands_flags_and_choices(run, monkeypatch, typed, offered):
    monkeypatch.setenv("_DLPRIO_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"dlprio {typed}")
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ") + 1))
    code, out, _ = run("")
    assert (code, out.split()) == (0, offered.split())


def test_completion_is_shown_and_installed(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.setattr("shellingham.detect_shell", lambda: ("bash", "/bin/bash"))
    code, script, _ = run("--show-completion")
    assert code == 0 and "_DLPRIO_COMPLETE=complete_bash" in script
    assert run("--install-completion")[0] == 0
    assert (tmp_path / ".bash_completions/dlprio.sh").read_text() == script.strip()


def test_every_setting_is_documented():
    manual = (DOCS / "settings.md").read_text()
    for name, value in Settings():
        keys = [f"{name}.{key}" for key, _ in value] if isinstance(value, Section) else [name]
        assert all(f"`{key}`" in manual for key in keys if name != "pool"), keys


def test_a_headless_table_numbered_from_one_takes_class_names(run, tmp_path):
    (tmp_path / "t.csv").write_text("2,A late goal wins it\n1,Bread is cheap now")
    (tmp_path / "new.txt").write_text("More about the match")
    line = "init p --train t.csv --pool t.csv --classes food,sport --label-column 1"
    assert "set first_label = 1" in run(line)[2]
    assert run(f"{line} --first-label 1")[0] == 0
    assert list(Session(tmp_path / "p").dataset.labels("pool").class_indices) == [1, 0]
    (tmp_path / "t.csv").write_text("topic,text,source\nfood,Bread,x")
    assert run("init q --train t.csv --pool new.txt --label-column topic")[0] == 0
