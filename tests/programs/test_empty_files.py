# SPDX-License-Identifier: MIT
"""A file that is caught while an editor saves it lifts no rule."""

import os
import signal

import pytest
from configured import ALLOW, DENY, KEPT, RELOADED, hang_up, reload, start
from harness.observe import connector, python, try_connect
from recovery.crash_target import CrashTarget, replace_worker

each_way = pytest.mark.parametrize("name", ["b4ns-run", "crun"])
NOTHING = "# no rules\n"


@each_way
@pytest.mark.parametrize("first", [DENY, ""], ids=["from the start", "from a reload"])
def test_emptied_file_keeps_its_rules_and_a_comment_drops_them(lab, name, first):
    rules = lab.write("rules", first)
    way = lab.way(name, ["--debug", "--config", rules])
    process, log = start(way)
    if not first:
        assert try_connect(process) == "connected"
        rules.write_text(DENY)
        reload(way, log, RELOADED)
    assert try_connect(process) == "EACCES"
    rules.write_text("")
    for _ in range(2):
        assert f"{rules} is empty" in reload(way, log, KEPT)
        assert try_connect(process) == "EACCES"
    rules.write_text(NOTHING)
    reload(way, log, RELOADED)
    assert try_connect(process) == "connected"


@each_way
def test_file_that_was_empty_already_blocks_no_other(lab, name):
    lab.write("rules", ALLOW)
    way = lab.way(name, ["--debug", "--config", lab.write("empty", ""), "--config=rules"])
    process, log = start(way)
    assert try_connect(process) == "connected"
    for text, result in (DENY, "EACCES"), (ALLOW, "connected"):
        lab.write("rules", text)
        reload(way, log, RELOADED)
        assert try_connect(process) == result


@each_way
def test_text_of_a_refused_reload_is_not_missed_later(lab, name):
    way = lab.way(name, ["--debug", "--config", lab.write("rules", "")])
    process, log = start(way)
    assert try_connect(process) == "connected"
    for text, outcome in ("nonsense\n", KEPT), ("", RELOADED):
        lab.write("rules", text)
        reload(way, log, outcome)


@pytest.mark.parametrize("flag", ["--config", "--defaults"])
def test_containers_own_file(lab, flag):
    rules = lab.write("rules", DENY)
    process, log = start(lab.way("crun"), metadata=f"{flag} {rules}")
    assert try_connect(process) == "EACCES"
    rules.write_text("")
    assert f"container {process.id}: {KEPT}" in hang_up(log.pid, log, RELOADED, KEPT)
    assert try_connect(process) == "EACCES"


@pytest.mark.parametrize("state", ["is empty", "has gone"])
def test_new_container_gets_the_rules_that_supervisor_conf_had(lab, state):
    conf = lab.mkdir(lab.mkdir(lab.dir / ".config") / "b4ns") / "supervisor.conf"
    conf.write_text(DENY)
    way = lab.way("crun")
    conf.unlink()
    if state == "is empty":
        conf.touch()
    assert f"{conf} {state}" in hang_up(way.supervisor.process.pid, way.supervisor.process, KEPT)
    assert try_connect(start(way)[0]) == "EACCES"


@each_way
@pytest.mark.parametrize("first", [DENY, ""], ids=["from the start", "from a reload"])
def test_successor_knows_that_the_file_had_rules(lab, name, first):
    rules = lab.write("rules", first)
    target = CrashTarget(lab, name, connector(lab), ["--config", rules])
    if not first:
        worker = target.worker
        rules.write_text(DENY)
        hang_up(worker, target.log, RELOADED)
    assert try_connect(target.process) == "EACCES"
    rules.write_text("")
    replace_worker(target)
    hang_up(target.worker, target.log, KEPT)
    assert try_connect(target.process) == "EACCES"


# Once the file is opened, and before the opener can read it, this empties it.
TRUNCATE_ON_OPEN = """
import fcntl
file = os.open(sys.argv[1], os.O_RDWR)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("leased")
signal.sigwait([signal.SIGIO])
os.ftruncate(file, 0)
"""


def test_file_that_is_emptied_as_it_is_first_read_is_an_error(lab):
    lab.host.spawn(python(TRUNCATE_ON_OPEN, lab.write("rules", DENY))).expect("leased")
    process = lab.host.run(["b4ns-run", "--config=rules", "true"], check=False)
    assert process.returncode == 2
    assert "rules changed while it was being read" in process.stderr


def test_reloads_during_saves_never_lift_the_rule(lab):
    rules = lab.write("rules", DENY)
    target = CrashTarget(lab, "b4ns-run", connector(lab), ["--config", rules])
    worker = target.worker
    saves = f"print('saving')\nfor _ in range(10**6): open(sys.argv[1], 'w').write({DENY!r})"
    lab.host.spawn(python(saves, rules)).expect("saving")
    for _ in range(50):
        os.kill(worker, signal.SIGHUP)
        assert try_connect(target.process) == "EACCES"
    target.log.until(lambda: KEPT in target.log.stderr or RELOADED in target.log.stderr, "a reload")


@pytest.mark.parametrize(("text", "result"), [(DENY, "EACCES"), ("", "connected")])
def test_container_waits_for_defaults_that_are_being_saved(lab, text, result):
    rules = lab.write("rules", DENY)
    with rules.open("w") as editor:
        process = lab.way("crun").spawn(connector(lab), metadata=f"--defaults {rules}")
        process.send("early\n")
        with pytest.raises(TimeoutError):
            process.expect("early", timeout=0.5)
        editor.write(text)
    process.expect(f"early {result}")


def test_container_is_refused_if_the_save_does_not_end(lab):
    rules, way = lab.write("rules", DENY), lab.way("crun")
    with rules.open("w"):
        way.spawn(["cat"], metadata=f"--defaults {rules}")
        way.supervisor.process.expect(f"{rules} is empty and still open for writing")
