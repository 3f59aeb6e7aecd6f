import os
from pathlib import Path

import pytest

from elnas.runtime import profiling
from elnas.runtime.profiling import power
from tests.helpers import cli


@pytest.fixture
def rails(tmp_path, monkeypatch):
    monkeypatch.setattr(power, "DRIVERS", tmp_path)

    def write(chip, **milliamperes):
        folder = tmp_path / "ina3221" / chip / "hwmon/hwmon1"
        folder.mkdir(parents=True)
        for n, (name, current) in enumerate(milliamperes.items(), 1):
            for file, text in (
                (f"in{n}_label", name),
                (f"in{n}_input", 5000),
                (f"curr{n}_input", current),
            ):
                (folder / file).write_text(f"{text}\n")

    return write


def test_an_agx_orin_does_not_count_its_memory_rail_twice(rails):
    assert power.watts() is None
    rails("1-0040", VDD_GPU_SOC=1000, VDD_CPU_CV=400, VIN_SYS_5V0=600)
    rails("1-0041", NC="", VDDQ_VDD2_1V8AO=200)
    assert power.watts() == pytest.approx(10)


def test_thors_total_is_its_input_rail_or_else_the_sum_of_the_modules(rails, tmp_path):
    rails("2-0040", VDD_GPU=4000, VDD_CPU_SOC_MSS=2000, VIN_SYS_5V0=1000)
    assert power.watts() == pytest.approx(35)
    monitor = tmp_path / "ina238/2-0044/hwmon/hwmon5"
    monitor.mkdir(parents=True)
    (monitor / "power1_input").write_text("52500000\n")
    assert power.watts() == pytest.approx(52.5)


def test_a_rail_that_cannot_be_read_gives_no_total(rails):
    rails("1-0040", VDD_IN="")
    assert power.watts() is None


def test_the_profile_reports_every_part(toy, rails, monkeypatch):
    rails("1-0040", VDD_IN=1500, VDD_CPU_GPU_CV=500, VDD_SOC=300)
    Path("nvpmodel").write_text("#!/bin/sh\necho 'NV Power Mode: 25W'; echo 1\n")
    Path("nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(profiling, "SYNTHETIC_BYTES", 1 << 18)
    command = "profile --engine model.onnx --seconds 0.01 --width 64 --line-rate 500"
    found = cli(command, "--json")
    assert (found["power_mode"], found["watts"]) == ("25W", 7.5)
    assert found["joules_per_megapixel"] == pytest.approx(7.5e6 / found["pixels_per_second"])
    assert list(found["stage_seconds"]) == ["read", "copy", "compute", "write"]
    assert all(0 < t["p50_ms"] <= t["p95_ms"] <= t["p99_ms"] for t in found["tiles"])
    assert any(name.startswith("body/") for name in found["layer_ms"])
    assert (found["sensor"]["width"], found["sensor"]["batch"]) == (64, 32)
    assert "times the sensor's rate" in cli(command)
