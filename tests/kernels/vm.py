# SPDX-License-Identifier: MIT
"""One of Debian's kernels under QEMU's emulation, with no network device.

    machine = VirtualMachine(lab, "6.12")
    machine.share               a directory to fill, which is the guest's working directory
    machine.run(script)         boots, runs the script as root, and returns what it printed
    machine.pytest(*arguments)  the same for some of these tests; returns those that passed

The guest reads this machine's /etc, and its /usr too unless it is an arm64 one. It writes only to
its own memory. While it computes, its clock counts instructions. So however slow or loaded this
machine is, the guest sees the same speed, and the tests' time limits hold there unchanged.
"""

import compileall
import lzma
import re
import shlex
import shutil
import subprocess
from collections import namedtuple
from pathlib import Path

import harness
from harness import sandbox

Kernel = namedtuple("Kernel", "package architecture release")
KERNELS = {
    "6.1": Kernel("linux-image-amd64", "amd64", "6.1."),
    "6.12": Kernel("linux-image-6.12-amd64", "amd64", "6.12."),
    "6.1-arm64": Kernel("linux-image-arm64", "arm64", "6.1."),
}
EMULATORS = {
    "amd64": (["qemu-system-x86_64", "-cpu", "qemu64"], "ttyS0"),
    "arm64": (["qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
}
# With fixed addresses, QEMU can reuse its translation of a library for the next process.
COMMAND_LINE = "quiet panic=-1 mitigations=off norandmaps cryptomgr.notests"
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p"]
PROGRAM_FOLDERS = ["harness", "isolation", "engines"]
TIMEOUT = 3600


def fetched(name):
    return sandbox.fetched(name, "tests/run --slow, or --full for arm64")


def boot_modules(directory):
    """The files of BOOT_MODULES, each after those it needs. A built-in one has none."""
    found = []
    for line in (directory / "modules.dep").read_text().splitlines():
        module, *needed = line.replace(":", "").split()
        if Path(module).name.partition(".")[0] in BOOT_MODULES:
            found += [*reversed(needed), module]
    return [directory / name for name in dict.fromkeys(found)]


class VirtualMachine:
    def __init__(self, lab, name, build=harness.BUILD, destdir=sandbox.DESTDIR):
        self.lab, self.kernel = lab, KERNELS[name]
        self.tree = fetched(self.kernel.package)
        self.share = lab.mkdir(lab.unique("share"))
        is_foreign = self.kernel.architecture == "arm64"
        self.system = fetched("arm64-system") if is_foreign else Path("/")
        kmod = self.system if is_foreign else fetched("kmod")
        shutil.copy(kmod / "bin/kmod", self.share / "modprobe")
        self._share_tests(build, destdir)

    def _share_tests(self, build, destdir):
        """The user may be unable to read the checkout, and the guest is slow to compile."""
        unwanted = shutil.ignore_patterns("__pycache__", "*.p")
        shutil.copytree(harness.SOURCE / "tests", self.share / "tests", ignore=unwanted)
        shutil.copytree(harness.SOURCE / "docs", self.share / "docs")
        shutil.copy(harness.SOURCE / "pyproject.toml", self.share)
        compileall.compile_dir(self.share / "tests", ddir="/share/tests", quiet=1)

        shutil.copytree(destdir, self.share / "build/destdir", symlinks=True)
        for folder in "meson-info", *(f"tests/{name}" for name in PROGRAM_FOLDERS):
            if (build / folder).is_dir():  # a cross build has fewer
                shutil.copytree(build / folder, self.share / "build" / folder, ignore=unwanted)
        subprocess.run(["chmod", "-R", "a+rX", self.share], check=True)

    def _initramfs(self, script):
        root = self.lab.mkdir(self.lab.unique("initramfs"))
        shutil.copy(Path(__file__).with_name("init"), root)
        shutil.copy(self.system / "bin/busybox", root)
        (root / "job").write_text(script)
        (root / "modules").mkdir()
        (directory,) = self.tree.glob("lib/modules/*")
        for number, module in enumerate(boot_modules(directory)):
            data = module.read_bytes()
            data = lzma.decompress(data) if module.suffix == ".xz" else data
            (root / f"modules/{number:02}.ko").write_bytes(data)

        names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
        archive = root.with_suffix(".cpio")
        cpio = ["cpio", "--create", "--format=newc", "--quiet", "--file", archive]
        subprocess.run(cpio, input=names, text=True, cwd=root, check=True)
        return archive

    def run(self, script):
        emulator, console = EMULATORS[self.kernel.architecture]
        (image,) = self.tree.glob("boot/vmlinuz-*")
        argv = [*emulator, "-accel", "tcg", "-icount", "shift=0", "-m", "1024", "-no-reboot"]
        argv += ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]
        argv += ["-kernel", image, "-initrd", self._initramfs(f"uname -r\n{script}")]
        argv += ["-append", f"console={console} {COMMAND_LINE}"]
        shares = {"usr": self.system / "usr", "etc": "/etc"}
        for tag, path in (shares | {"kernel": self.tree, "share": self.share}).items():
            options = "security_model=none,readonly=on,multidevs=remap"
            argv += ["-virtfs", f"local,path={path},mount_tag={tag},{options}"]

        qemu = self.lab.host.run(argv, stdin=subprocess.DEVNULL, timeout=TIMEOUT)
        output = qemu.stdout
        if not re.search("^status 0$", output, re.M):
            raise AssertionError(re.sub(r"^PASSED .*\n", "", output, flags=re.M))
        assert re.search(f"^{re.escape(self.kernel.release)}", output, re.M), output
        return output

    def pytest(self, *arguments, yama=1, kinds=""):
        """A skipped test fails the run. `kinds` limits those of conformance/test_scenarios.py."""
        pytest = [
            "python3",
            "-B",
            "-m",
            "pytest",
            "-q",
            "-rap",
            "--color=no",
            "--tb=short",
            *arguments,
        ]
        output = self.run(f"""
            echo {yama} >/proc/sys/kernel/yama/ptrace_scope
            /modprobe tun
            export CI=true PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 B4NS_KINDS={shlex.quote(kinds)}
            {shlex.join(pytest)}
        """)
        return re.findall(r"^PASSED (.*)", output, re.M)
