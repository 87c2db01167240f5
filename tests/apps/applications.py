# SPDX-License-Identifier: MIT
"""How to start each application, and some work for its client.

An application has:

    port        where its server listens
    ready       what the server prints once it can be used
    serve()     the shell script that starts the server, in the directory `server`
    work()      runs the client and checks its answers; returns the addresses that the
                server saw the client come from

Both sides find random bytes in the file `payload`. Each makes its own private files, since
the two may be different users.
"""

import hashlib
import random
import re
import shutil
from pathlib import Path

from harness import endpoint, golang

PATIENCE = 120  # seconds; a database starts slowly on a busy machine
DIGEST = Path(__file__).with_name("digest")


class Application:
    payload_size = 256 << 10
    caps = ()

    def __init__(self, lab):
        self.lab = lab
        self.payload = random.randbytes(self.payload_size)
        (lab.dir / "payload").write_bytes(self.payload)
        self.digest = hashlib.sha256(self.payload).hexdigest()

    def start(self, runner, own_address):
        self.own_address = own_address
        script = f"mkdir server; cd server\n{self.serve()}"
        self.server = runner.spawn(["sh", "-ec", script]).expect(self.ready, PATIENCE)

    def use(self, runner, address, port):
        def shell(script):
            return runner.run(["sh", "-ec", script], timeout=PATIENCE).stdout

        seen = self.work(shell, address, port)
        return {address.removeprefix("::ffff:") for address in seen}

    def logged(self, pattern):
        def matches():
            return re.findall(pattern, self.server.stdout + self.server.stderr)

        return self.server.until(matches, f"a log line like {pattern}")

    def check_copy(self, path):
        assert hashlib.sha256((self.lab.dir / path).read_bytes()).hexdigest() == self.digest


class Memcached(Application):
    port, ready = 11211, "server listening"

    def serve(self):
        return "exec memcached -vv"

    def work(self, shell, address, port):
        servers = f"--servers={endpoint(address, port)}"
        shell(f"memccp {servers} payload; memccat {servers} --binary --file=copy payload")
        self.check_copy("copy")
        connections = shell(f"memcstat {servers} --args=conns")
        return re.findall(r":addr: tcp6?:(\S+):\d+\n\s*\d+:listen_addr", connections)


class RabbitMQ(Application):
    """Its Erlang node also talks to a port mapper, on the loopback of its own side."""

    port, ready = 5672, "Server startup complete"

    def serve(self):
        return """
            echo 'loopback_users = none' > rabbitmq.conf
            export HOME=$PWD RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_LOGS=- \
                RABBITMQ_CONF_ENV_FILE=$PWD/none RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf \
                RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins RABBITMQ_MNESIA_BASE=$PWD/data \
                RABBITMQ_LOG_BASE=$PWD
            epmd &
            exec /usr/lib/rabbitmq/bin/rabbitmq-server"""

    def work(self, shell, address, port):
        url = f"--url=amqp://guest:guest@{endpoint(address, port)}"
        received = shell(f"""
            amqp-declare-queue {url} --queue=jobs > /dev/null
            seq 200 | amqp-publish {url} --routing-key=jobs --line-buffered
            amqp-consume {url} --queue=jobs --count=200 --prefetch-count=10 cat""")
        assert received.split() == [str(n) for n in range(1, 201)]
        return self.logged(r"accepting AMQP connection \S+ \((\S+):\d+ ->")


class Etcd(Application):
    """It binds one port twice, and a key is written through each listener."""

    port, ready = 2379, "written on loopback"
    caps = ("CAP_NET_ADMIN",)

    def serve(self):
        own = self.own_address
        url = f"http://{endpoint(own, self.port)}"
        return f"""
            ip address show to {own} | grep -q . || ip address add {own} dev lo
            etcd --logger=zap --log-level=debug --advertise-client-urls={url} \
                --listen-client-urls=http://127.0.0.1:{self.port},{url} &
            until etcdctl --endpoints=127.0.0.1:{self.port} put key/1 near; do kill -0 $!; done
            echo {self.ready}
            wait"""

    def work(self, shell, address, port):
        etcdctl = f"etcdctl --endpoints={endpoint(address, port)} --command-timeout={PATIENCE}s"
        etcdctl += f" --dial-timeout={PATIENCE}s"
        values = shell(f"{etcdctl} put key/2 far; {etcdctl} get --prefix key/ --print-value-only")
        assert values.split() == ["OK", "near", "far"]
        return self.logged(r'"remote":"([^"]+):\d+".*key/2')


class PostgreSQL(Application):
    port, ready = 5432, "ready to accept connections"
    PATH = "PATH=/usr/lib/postgresql/15/bin:$PATH"

    def serve(self):
        return f"""
            {self.PATH}
            initdb --no-sync --auth=trust data
            echo 'host all all all trust' > data/pg_hba.conf
            exec postgres -D data -h '*' -k '' -F"""

    def work(self, shell, address, port):
        count, seen = shell(f"""
            export {self.PATH} PGHOST={address} PGPORT={port} PGDATABASE=postgres
            pgbench --initialize --quiet
            pgbench --connect --client=8 --jobs=2 --transactions=25 >&2
            psql -XAt -F ' ' -c 'SELECT count(*), inet_client_addr() FROM pgbench_history'
        """).split()
        assert count == "200"
        return [seen]


class MariaDB(Application):
    port, ready = 3306, "ready for connections"

    def serve(self):
        options = "--no-defaults --datadir=$PWD/data --skip-name-resolve --innodb-log-file-size=8M"
        return f"""
            mariadb-install-db {options} --skip-test-db
            cat > init.sql <<-END
                CREATE DATABASE lab;
                CREATE TABLE lab.copies (content LONGBLOB);
                GRANT ALL ON lab.* TO lab IDENTIFIED BY 'lab';\nEND
            exec mariadbd {options} --socket=$PWD/socket --init-file=$PWD/init.sql"""

    def work(self, shell, address, port):
        self.lab.write("insert.sql", f"INSERT INTO copies VALUES (x'{self.payload.hex()}');")
        mariadb = f"mariadb --no-defaults -h {address} -P {port} -u lab -plab -N lab"
        *digests, user = shell(f"""
            seq 16 | xargs -P 8 -I @ {mariadb} -e 'source insert.sql'
            {mariadb} -e 'SELECT SHA2(content, 256) FROM copies; SELECT USER()'""").split()
        assert digests == [self.digest] * 16
        return [user.removeprefix("lab@")]


class OpenSSH(Application):
    port, ready = 22022, "Server listening on ::"

    def serve(self):
        return f"""
            ssh-keygen -q -t ed25519 -N '' -f key
            exec /usr/sbin/sshd -De -f /dev/null -h $PWD/key -p {self.port} -o PidFile=none \
                -o StrictModes=no -o AuthorizedKeysFile={self.lab.dir}/key.pub"""

    def work(self, shell, address, port):
        connection = shell(f"""
            ssh-keygen -q -t ed25519 -N '' -f key
            echo "server $(cat server/key.pub)" > known_hosts
            ssh="ssh -F none -i key -p {port} -o BatchMode=yes -o HostKeyAlias=server \
                -o UserKnownHostsFile=known_hosts lab@{address}"
            $ssh cat < payload > copy
            $ssh printenv SSH_CONNECTION""")
        self.check_copy("copy")
        return connection.split()[:1]


class Git(Application):
    port, ready = 9418, "Ready to rumble"

    def serve(self):
        return """
            git init --quiet --bare --initial-branch=main project
            exec git daemon --verbose --export-all --enable=receive-pack --base-path=$PWD"""

    def work(self, shell, address, port):
        url = f"git://{endpoint(address, port)}/project"
        shell(f"""
            git init --quiet --initial-branch=main original
            cp payload original
            git -C original add payload
            git -C original -c user.name=lab -c user.email=lab@localhost commit -m payload
            git -C original push {url} main
            git clone {url} clone""")
        self.check_copy("clone/payload")
        return self.logged(r"Connection from (\S+):\d+")


class Digest(Application):
    """One small service, written for each language's runtime in digest/.

    PROGRAM serve PORT                      answers bytes with "CLIENT_ADDRESS SHA256"
    PROGRAM ask HOST PORT CLIENTS ROUNDS    prints the answers to `payload`, which each of
                                            the concurrent clients sends ROUNDS times
    """

    port, ready = 8000, "listening"
    payload_size = 32 << 10
    clients, rounds = 64, 8

    def command(self):
        return f"{self.interpreter} {shutil.copy(DIGEST / self.source, self.lab.dir)}"

    def serve(self):
        return f"exec {self.command()} serve {self.port}"

    def work(self, shell, address, port):
        output = shell(f"exec {self.command()} ask {address} {port} {self.clients} {self.rounds}")
        answers = [line.split() for line in output.splitlines()]
        assert [digest for _, digest in answers] == [self.digest] * self.clients * self.rounds
        return [seen for seen, _ in answers]


class Asyncio(Digest):
    interpreter, source = "python3", "digest.py"


class Node(Digest):
    interpreter, source = "node", "digest.js"


class Java(Digest):
    interpreter, source = "java -XX:-UsePerfData -XX:TieredStopAtLevel=1", "Digest.java"


class Go(Digest):
    clients, rounds = 512, 20

    def command(self):
        """Without cgo, the program is static and makes its own system calls."""
        return golang.build(DIGEST / "digest.go")
