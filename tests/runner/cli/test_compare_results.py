import json
from argparse import ArgumentParser

import pytest

from runner.cli import compare_results
from runner.cli.command import execute
from tests.conftest import SAMPLES_DIR
from tests.payloads import case_payload, payload
from tests.zoo.compare.sides import holding


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        parser = ArgumentParser()
        compare_results.add_arguments(parser)
        return execute(compare_results, parser.parse_args(map(str, arguments)))

    return run


def write(path, *times):
    lines = [json.dumps(payload(cases=[case_payload(time_s=time)])) for time in times]
    path.write_text("\n".join(lines))


def reported(tmp_path):
    cases = json.loads((tmp_path / "report.json").read_text())["cases"]
    return [(case["verdict"], case["ratio"] and round(case["ratio"], 9)) for case in cases]


def test_several_runs_in_a_file_are_repetitions(command, tmp_path, capsys):
    write(tmp_path / "base", 1.0, 1.001, 0.999)
    write(tmp_path / "7", 1.05, 1.051, 1.049)
    reports = [f"--report=report.{kind}" for kind in ("json", "md", "xml")]
    assert command("base", "7", *reports) == 1
    assert "3 runs" in capsys.readouterr().out
    assert reported(tmp_path) == [("slower", 1.05)]
    assert all("slower" in (tmp_path / f"report.{kind}").read_text() for kind in ("md", "xml"))
    assert (command("base", "7", "--rule", "onednn"), command("7", "base")) == (0, 0)


def test_more_memory_fails_in_every_report_until_it_is_allowed(command, tmp_path, capsys):
    for name, size in (("base", 1024), ("new", 2048)):
        (tmp_path / name).write_text(json.dumps(payload(cases=[case_payload(**holding(size))])))
    kinds = ("json", "md", "xml")
    assert command("base", "new", *(f"--report=report.{kind}" for kind in kinds)) == 1
    as_json, *texts = ((tmp_path / f"report.{kind}").read_text() for kind in kinds)
    [case] = json.loads(as_json)["cases"]
    assert (case["verdict"], case["base_peak_bytes"]) == ("more memory", 1024)
    for text in (*texts, capsys.readouterr().out):
        assert "peak memory grew from 1.00 KiB to 2.00 KiB" in text
        assert "--allow-more-memory" in text
        assert "slower" not in text
    assert '<failure type="more memory"' in texts[1]
    assert command("base", "new", "--allow-more-memory") == 0


def test_the_flag_that_a_refusal_names_settles_it(command, tmp_path, capsys):
    (tmp_path / "old.csv").write_text("which,N,elapsed\nmine,256,10\ntheirs,256,20\n")
    (tmp_path / "new.csv").write_text("which,N,elapsed\ntheirs,256,20\nmine,256,30\n")
    assert command("old.csv", "new.csv") == 2
    assert "--columns" in capsys.readouterr().err
    flags = ("--columns", "time=elapsed:us", "--columns", "implementation=which")
    assert command("old.csv", "new.csv", *flags, "--report", "report.json") == 1
    assert reported(tmp_path) == [("slower", 3.0), ("same", 1.0)]
    assert "time in us" in capsys.readouterr().err


def test_the_series_of_a_table_of_rates_are_compared_apart(command, tmp_path):
    (tmp_path / "old.csv").write_text("N,Triton,Torch\n256.0,100.0,50.0\n")
    (tmp_path / "new.csv").write_text("N,Torch,Triton\n256.0,50.0,50.0\n")
    assert command("old.csv", "new.csv", "--metric", "GB/s", "--report", "report.json") == 1
    assert reported(tmp_path) == [("slower", 2.0), ("same", 1.0)]
    assert command("old.csv", "new.csv") == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["base.json", "absent"], "absent: cannot be read"),
        (["base.json", "junk"], "junk"),
        (["base.json", "base.json", "--report", "a.txt"], ".md, .xml (JUnit) or .json"),
        (["base.json", "base.json", "--report", "no/a.md"], "there is no folder"),
        (["base.json", "base.json", "--report", "base.json"], "would overwrite"),
        (["base.json", "12"], "no server is named"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(command, tmp_path, capsys, arguments, cause):
    write(tmp_path / "base.json", 1.0)
    (tmp_path / "junk").write_text("nothing of use")
    assert command(*arguments) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.samples
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("01_units_*.json", [("slower", 3.0)]),
        ("02_zero_*.json", [("inconclusive", None), ("same", 1.0)]),
        ("03_direction_*.json", [("faster", 0.5)]),
        ("16_option_order_*.log", [("same", 1.0), ("same", 1.0)]),
    ],
)
def test_files_that_misled_other_comparers(command, tmp_path, name, expected):
    base, new = sorted((SAMPLES_DIR / "samples" / "tricky").glob(name))
    command(base, new, "--report", "report.json")
    assert reported(tmp_path) == expected


@pytest.mark.samples
def test_each_real_file_passes_against_itself(command):
    folder = SAMPLES_DIR / "samples" / "real"
    paths = [folder / each["file"] for each in json.loads((folder / "expected.json").read_text())]
    assert {path.name: status for path in paths if (status := command(path, path))} == {}
