# SPDX-License-Identifier: MIT
"""Building for arm64, against the libraries that tests/run unpacks."""

import shutil

from .sandbox import BUILD

CROSS_FILE = """
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
objcopy = 'aarch64-linux-gnu-objcopy'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu']

[properties]
sys_root = '{root}'
pkg_config_libdir = '{root}/usr/lib/aarch64-linux-gnu/pkgconfig'

[built-in options]
c_args = ['-idirafter', '{root}/usr/include']
c_link_args = ['-L{root}/usr/lib/aarch64-linux-gnu', '-Wl,-rpath,{libraries}']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def arm64_cross_file(lab):
    assert (BUILD / "arm64").is_dir(), "tests/run --slow unpacks the arm64 libraries"
    root = shutil.copytree(BUILD / "arm64", lab.dir / "arm64", symlinks=True)
    libraries = f"{root}/lib/aarch64-linux-gnu:{root}/usr/lib/aarch64-linux-gnu"
    return lab.write("arm64.ini", CROSS_FILE.format(root=root, libraries=libraries))
