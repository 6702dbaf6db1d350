"""Made-up file trees of Jetson boards."""

NANO = {
    "etc/nv_tegra_release": "# R32 (release), REVISION: 7.4, GCID: 1, BOARD: t210ref\n",
    "proc/device-tree/model": "NVIDIA Jetson Nano Developer Kit\0",
    "proc/meminfo": "MemTotal:  4051048 kB\nSwapTotal: 2025520 kB\n",
    "usr/lib/aarch64-linux-gnu/libnvinfer.so.8": "",
    "var/lib/nvpmodel/status": "pmode:0001 fmode:quiet",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=1 NAME=5W >\n",
    "sys/class/thermal/thermal_zone0/type": "CPU-therm\n",
    "sys/class/thermal/thermal_zone0/temp": "41500\n",
    "sys/class/thermal/thermal_zone1/type": "PMIC-Die\n",
    "sys/class/thermal/thermal_zone1/temp": "100000\n",
    "sys/devices/gpu.0/load": "250\n",
    "sys/class/devfreq/57000000.gpu/cur_freq": "921600000\n",
    "sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0/rail_name_0": "POM_5V_IN\n",
    "sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0/in_power0_input": "4200\n",
}
ORIN = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1\n# KERNEL_VARIANT: oot\n",
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "proc/meminfo": "MemTotal:  7802748 kB\nSwapTotal: 0 kB\n",
    "usr/lib/aarch64-linux-gnu/nvidia/libnvdla_compiler.so": "",
    "var/lib/nvpmodel/status": "pmode:0000",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=7W >\n",
    "sys/class/thermal/thermal_zone0/type": "gpu-thermal\n",
    "sys/class/thermal/thermal_zone0/temp": "50250\n",
    "sys/class/thermal/thermal_zone1/type": "cv0-thermal\n",
    "sys/class/thermal/thermal_zone1/temp": "-256000\n",
    "sys/class/thermal/thermal_zone2/type": "cv1-thermal\n",
    "sys/devices/platform/bus@0/17000000.gpu/load": "0\n",
    "sys/class/devfreq/17000000.gpu/cur_freq": "624750000\n",
    "sys/bus/i2c/devices/1-0040/hwmon/hwmon3/in2_label": "VDD_IN\n",
    "sys/bus/i2c/devices/1-0040/hwmon/hwmon3/in2_input": "5000\n",
    "sys/bus/i2c/devices/1-0040/hwmon/hwmon3/curr2_input": "1200\n",
}
NEW_ORIN = ORIN | {"etc/nv_tegra_release": "# R36 (release), REVISION: 5.0, GCID: 1\n"}
OLD_NANO = NANO | {"etc/nv_tegra_release": "# R32 (release), REVISION: 6.1, GCID: 1\n"}


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root
