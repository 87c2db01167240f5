// SPDX-License-Identifier: MIT

//! Runs a command with no network but b4ns, and publishes one of its ports.

use std::ffi::{c_void, CStr, CString, OsString};
use std::os::raw::{c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{exit, Command};
use std::{env, io, ptr};

const B4NS_NO_NEW_PRIVS: c_uint = 0x400;
const CLONE_NEWUSER: c_int = 0x1000_0000;
const CLONE_NEWNET: c_int = 0x4000_0000;

#[repr(transparent)]
struct Policy(*mut c_void);

#[repr(transparent)]
#[derive(Clone, Copy)]
struct Server(*mut c_void);

// pre_exec asks for these. The child has one thread, and its own copy of the object.
unsafe impl Send for Server {}
unsafe impl Sync for Server {}

#[repr(C)]
struct Error([c_char; 512]);

type Text = *const c_char;

extern "C" {
    fn b4ns_policy_new(policy: &mut Policy) -> c_int;
    fn b4ns_policy_set(policy: *mut c_void, name: Text, value: Text, error: &mut Error) -> c_int;
    fn b4ns_server_start(
        server: &mut Server,
        policy: *mut c_void,
        id: Text,
        options: *const Text,
        error: &mut Error,
    ) -> c_int;
    fn b4ns_policy_free(policy: Policy);
    fn b4ns_server_enter(server: Server, flags: c_uint, error: &mut Error) -> c_int;
    fn b4ns_server_free(server: Server);

    fn unshare(flags: c_int) -> c_int;
    fn write(fd: c_int, bytes: *const c_void, length: usize) -> isize;
}

impl Error {
    /// Prints the message of a failure. It takes no lock and no memory, so pre_exec may call it.
    fn check(&self, result: c_int) -> io::Result<()> {
        if result >= 0 {
            return Ok(());
        }
        for part in [unsafe { CStr::from_ptr(self.0.as_ptr()) }.to_bytes(), b"\n"] {
            unsafe { write(2, part.as_ptr().cast(), part.len()) };
        }
        Err(io::Error::from_raw_os_error(-result))
    }
}

fn start_server(publish: &OsString, command: &[OsString]) -> io::Result<Server> {
    let (name, value) = (CString::new("publish")?, CString::new(publish.as_bytes())?);
    // What follows "--" is the command that b4nsctl status shows.
    let mut words = vec![CString::new("--")?];
    for word in command {
        words.push(CString::new(word.as_bytes())?);
    }
    let mut options: Vec<Text> = words.iter().map(|word| word.as_ptr()).collect();
    options.push(ptr::null());

    let (mut policy, mut server) = (Policy(ptr::null_mut()), Server(ptr::null_mut()));
    let mut error = Error([0; 512]);
    unsafe {
        let mut r = b4ns_policy_new(&mut policy);
        if r >= 0 {
            r = b4ns_policy_set(policy.0, name.as_ptr(), value.as_ptr(), &mut error);
        }
        if r >= 0 {
            let id = ptr::null();
            r = b4ns_server_start(&mut server, policy.0, id, options.as_ptr(), &mut error);
        }
        b4ns_policy_free(policy);
        error.check(r).map(|()| server)
    }
}

/// Runs between fork and exec.
fn enter(server: Server) -> io::Result<()> {
    if unsafe { unshare(CLONE_NEWUSER | CLONE_NEWNET) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let mut error = Error([0; 512]);
    let r = unsafe { b4ns_server_enter(server, B4NS_NO_NEW_PRIVS, &mut error) };
    error.check(r)
}

fn main() {
    let args: Vec<OsString> = env::args_os().collect();
    if args.len() < 3 {
        eprintln!("usage: runtime HOST_PORT:PORT COMMAND...");
        exit(2);
    }
    let server = start_server(&args[1], &args[2..]).unwrap_or_else(|_| exit(125));

    let mut command = Command::new(&args[2]);
    command.args(&args[3..]);
    let child = unsafe { command.pre_exec(move || enter(server)) }.spawn();
    unsafe { b4ns_server_free(server) }; // the server goes on without us

    match child.and_then(|mut child| child.wait()) {
        Ok(status) => exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0))),
        Err(error) => {
            eprintln!("runtime: cannot run {:?}: {}", args[2], error);
            let missing = error.kind() == io::ErrorKind::NotFound;
            exit(if missing { 127 } else { 125 })
        }
    }
}
