# SPDX-License-Identifier: MIT
"""Stand-ins for public package indexes, under their real names, on the lab's remote machine.

Each has one package, whose only content is MARK. Every name has an address of its own.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import harness

MARK = "from the mock index"
OTHER = "other.example"
NAMES = [
    "pypi.org",
    "files.pythonhosted.org",
    "registry.npmjs.org",
    "github.com",
    "index.crates.io",
    "static.crates.io",
    OTHER,
]
ADDRESSES = {name: f"203.0.113.{number}" for number, name in enumerate(NAMES, 1)}

# They may name another index or a proxy.
MACHINE_SETTINGS = [
    "/etc/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "/etc/npmrc",
    "/usr/etc/npmrc",
    "/etc/gitconfig",
]
CA_VARIABLES = [
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "SSL_CERT_FILE",
]


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def python_files():
    data, wheel = io.BytesIO(), "files.pythonhosted.org/idna-1.0-py3-none-any.whl"
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("idna.py", f"# {MARK}")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: idna\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"idna-1.0.dist-info/{name}", text)
    page = f'<!DOCTYPE html><a href="https://{wheel}">idna</a>'
    return {wheel: data.getvalue(), "pypi.org/simple/idna/index.html": page}


def node_files():
    package, path = {"name": "lodash", "version": "1.0.0"}, "registry.npmjs.org/lodash-1.0.0.tgz"
    versions = {"1.0.0": package | {"dist": {"tarball": f"https://{path}"}}}
    listing = {"name": "lodash", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    files = {"package/package.json": json.dumps(package), "package/index.js": f"// {MARK}"}
    return {path: tarball(files), "registry.npmjs.org/lodash": json.dumps(listing)}


def rust_files():
    manifest = '[package]\nname = "itoa"\nversion = "1.0.0"\n'
    crate = tarball({"itoa-1.0.0/Cargo.toml": manifest, "itoa-1.0.0/src/lib.rs": f"// {MARK}"})
    entry = {"name": "itoa", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    return {
        "static.crates.io/crates/itoa/1.0.0/download": crate,
        "index.crates.io/config.json": json.dumps({"dl": "https://static.crates.io/crates"}),
        "index.crates.io/it/oa/itoa": json.dumps(entry),
    }


_PREPARE = f"""
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=authority \\
    -keyout ca.key -out ca.pem
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=sites \\
    -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \\
    -addext subjectAltName={",".join(f"DNS:{name}" for name in NAMES)}
publish() {{
    git init -q --bare github.com/$2
    git --git-dir=github.com/$2 --work-tree=$1 add .
    git --git-dir=github.com/$2 --work-tree=$1 -c user.name=a -c user.email=a@{OTHER} commit -qm a
}}
publish {OTHER} git/git
publish index.crates.io rust-lang/crates.io-index
"""


class Indexes:
    """.env makes the clients trust the sites, and .resolver logs the questions that it gets."""

    def __init__(self, lab):
        for path in filter(os.path.exists, MACHINE_SETTINGS):
            lab.cleanup.enter_context(harness.hidden(path))

        root = lab.mkdir(lab.unique("sites"))
        files = python_files() | node_files() | rust_files() | {f"{OTHER}/index.html": MARK}
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        lab.remote.run(["sh", "-ec", _PREPARE], cwd=root)
        self.ca = lab.write("ca.pem", (root / "ca.pem").read_text())
        self.env = dict.fromkeys(CA_VARIABLES, self.ca)

        lab.remote.ip(*(f"addr add {address}/32 dev lo" for address in ADDRESSES.values()))
        lab.remote.sysctl("ipv4/ip_unprivileged_port_start", 0)
        script = shutil.copy(Path(__file__).with_name("mock_sites.py"), root)
        self.sites = lab.remote.serve(["/usr/bin/python3", script, root], 443)
        alone = ["--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
        records = [f"--host-record={name},{address}" for name, address in ADDRESSES.items()]
        argv = ["dnsmasq", "--no-daemon", "--log-queries", "--log-facility=-", *alone, *records]
        self.resolver = lab.remote.serve(argv, 53)
