"""What a Jetson says about itself. Every reading is optional, and is matched by name."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_GPU_LOAD = ("gpu.0/load", "platform/gpu.0/load", "platform/bus@0/17000000.gpu/load")
_COLDEST_CELSIUS = -100


@dataclass(frozen=True)
class Board:
    root: Path = Path("/")

    def l4t(self) -> str | None:
        """The Jetson Linux release, such as 32.7.1; None on any other machine."""
        found = re.search(r"R(\d+).*?REVISION: ([\d.]+)", _text(self.root / "etc/nv_tegra_release"))
        return f"{found[1]}.{found[2]}" if found else None

    def name(self) -> str:
        # A container cannot see the device tree, so the installer leaves a copy.
        for file in ("proc/device-tree/model", "etc/fracas/board"):
            if model := _text(self.root / file):
                return model
        found = re.search(r"model name\s*: (.*)", _text(self.root / "proc/cpuinfo"))
        return found[1] if found else "unknown machine"

    def temperatures(self) -> dict[str, float]:
        """Degrees Celsius by sensor."""
        readings = {}
        for zone in sorted(self.root.glob("sys/class/thermal/thermal_zone*")):
            name, celsius = _text(zone / "type"), _number(zone / "temp", 1e-3)
            # The Nano's PMIC sensor is a constant, and the Orin's read -256 while switched off.
            if celsius is not None and celsius > _COLDEST_CELSIUS and name != "PMIC-Die":
                readings[name] = celsius
        return readings

    def gpu_load(self) -> float | None:
        loads = (_number(self.root / "sys/devices" / file, 1e-3) for file in _GPU_LOAD)
        return next((load for load in loads if load is not None), None)

    def input_watts(self) -> float | None:
        for rail in self.root.glob("sys/bus/i2c/drivers/ina3221x/*/iio:device*/rail_name_*"):
            if _text(rail) == "POM_5V_IN":
                return _number(rail.with_name(f"in_power{rail.name[-1]}_input"), 1e-3)
        for label in self.root.glob("sys/bus/i2c/devices/*/hwmon/hwmon*/in?_label"):
            if _text(label) == "VDD_IN":
                volts, amps = (
                    _number(label.with_name(f"{kind}{label.name[2]}_input"), 1e-3)
                    for kind in ("in", "curr")
                )
                return None if volts is None or amps is None else volts * amps
        return None

    def power_mode(self) -> str | None:
        if not (status := re.search(r"pmode:(\d+)", _text(self.root / "var/lib/nvpmodel/status"))):
            return None
        modes = _text(self.root / "etc/nvpmodel.conf")
        named = re.search(
            rf"^< *POWER_MODEL ID={int(status[1])} NAME=([^\s>]+)", modes, re.MULTILINE
        )
        return named[1] if named else f"mode {int(status[1])}"

    def clocks(self) -> dict[str, float]:
        """Megahertz at this moment."""
        cpu = _number(self.root / "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", 1e-3)
        gpus = (
            _number(file, 1e-6) for file in self.root.glob("sys/class/devfreq/*.g[pa]*/cur_freq")
        )
        return {
            name: round(mhz) for name, mhz in {"cpu": cpu, "gpu": next(gpus, None)}.items() if mhz
        }


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip("\0\n ")
    except (
        OSError,
        TypeError,
    ):  # A sensor that is off answers "try again", which raises TypeError.
        return ""


def _number(file: Path, scale: float) -> float | None:
    text = _text(file)
    return int(text) * scale if text.removeprefix("-").isdecimal() else None


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0))
