b4ns-oci(1)

# NAME

b4ns-oci, b4ns-oci-crun, b4ns-oci-runc - run Podman's and Docker's containers
with b4ns

# SYNOPSIS

*podman* --runtime b4ns-oci run [--sysctl net.b4ns='_FLAGS_'] _IMAGE_

*b4ns-oci* [_RUNTIME FLAGS_] _COMMAND_ [_ARGUMENTS_]

# DESCRIPTION

*b4ns-oci* is an OCI runtime that stands in front of *crun*(1) or *runc*(8). For
*create* and *run*, it first starts the container's b4ns worker, which checks
the flags and reserves the published ports. It then merges b4ns's rules into the
engine's seccomp profile, as *b4ns_filter_profile*(3) does, and executes the
real runtime. Every other command goes to the runtime unchanged, though *start*
may first take the container's published ports.

The profile gets SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV if the runtime's
*features* command lists that among its supported flags.

*b4ns-network*(1) says what the container can reach.

Each container gets a *b4ns-server*(1) of its own. That server ends with the
container, or when the container is deleted or fails to be created. Inside
RootlessKit's network namespace, as under rootless Docker, the
*b4ns-supervisor*(1) on the host is used instead, and *create* fails if there is
none. With *--detach-netns*, the supervisor is used if it is listening.

A container that shares the engine's network namespace is left untouched, and so
is a privileged one, which is recognised by having CAP_SYS_ADMIN, CAP_SYS_MODULE
and no masked paths. So is a container that could trace its own worker: one with
CAP_SYS_PTRACE and no user namespace of its own, except under the supervisor.
*b4nsctl status* lists these containers with the reason.

The profile that nerdctl writes for bypass4netns is replaced by b4ns's. If
*b4nsd*(1) is running, the container keeps the listener that b4nsd starts for
it, since that has its published ports.

# PODMAN'S PORTS

After *b4nsctl enable podman*, *b4ns-ports*(1) offers the TCP ports of
Podman's *-p*, and *b4ns-oci* gives them to the container's server
as *--forward*. It takes them at *create*. With *--userns=keep-id* or *auto*,
Podman starts its forwarder only after that, so they are taken at *start*.

A seccomp filter cannot be changed later, so *b4ns-oci* sets the *--trap-accept*
of *b4ns-policy*(5) wherever it may be needed:

- The container takes ports from the forwarder, or may do so at *start*.
- Its flags publish a TCP port, and its network has a veth, as on a bridge, or
  is yet to be made.

A container that *b4ns-supervisor*(1) serves takes no ports from the forwarder.

# CHOOSING THE RUNTIME

Under the name *b4ns-oci-crun* it runs crun, and under *b4ns-oci-runc* runc.
Otherwise it runs crun if there is one, and else runc. It looks first beside the
path by which it was executed, where *b4nsctl enable podman* puts a link to
Podman's own runtime. It then looks beside its own file, and in _/usr/bin_,
_/usr/sbin_, _/usr/local/bin_, _/usr/local/sbin_, _/bin_ and _/sbin_.
*PATH* is not used, as Podman does not always pass it.

# SETTINGS FOR ONE CONTAINER

The sysctl *net.b4ns* takes the flags of *b4ns-policy*(5), *--dns=false* and
*--verbose*, separated by spaces.

It also takes *--events* and *--learn*, as *b4ns-run*(1) describes, with no
symbolic link in their paths. A pod cannot have *--learn*. On an engine's own
network they see only TCP, by address.

Flags can open the host's ports and loopback, so an image must not be able to
give them. An image can supply annotations, labels, volumes and environment, but
no sysctl. The kernel has no *net.b4ns*, so under another runtime the container
fails to start instead of running without its rules.

- Give the sysctl once; the engine keeps only the last.
- Podman takes no comma and no equals sign in the value. Repeat a flag to give a
  list, and write *->* for *=*.
- Paths are the host's, and must be absolute and without spaces.
- The flags, with the names of the files below, have at most 4095 bytes.
  Put more in a file, and name it with *--config*.

A Podman pod's flags come before those of each of its containers. The infra
container takes the pod's *-p* as *--forward*.

With *--interface*, a container that has no network gets the interface of
*b4ns*(7). Under Podman that is there before the container's first instruction,
unless it has no-new-privileges. Otherwise it is there by the first IP socket.

# REFUSALS

In these cases *create* fails, and the container does not run without b4ns:

- A flag is bad, or a published port is in use.
- A UDP port is published without *--udp*, and the container gets no interface
  of its own. If that shows only later, it is killed, and its log says why.
- There are flags for a container that is left untouched.
- A pod has flags, and a member has another network, or a container outside the
  pod joins its infra container's.
- A pod's flags publish UDP, a Unix socket or ports from a file, or any port
  with no network; or its infra container is not Podman's, or runs another
  command.
- The container would be left untouched, and _oci.conf_ or the host's supervisor
  has rules that deny something; or _oci.conf_ exists, and the container could
  trace its own worker.
- The rules cannot be enforced on its network, as *b4ns-network*(1) lists.
- The seccomp profile has flags in its _listenerMetadata_, or a listener other
  than nerdctl's; or nerdctl's daemon is not *b4nsd*(1).
- There is an annotation with which crun could take the filter away from b4ns:
  _run.oci.seccomp_bpf_data_, _run.oci.seccomp.receiver_ or
  _run.oci.seccomp.plugins_.

An *exec* with CAP_SYS_PTRACE, as from *podman exec --privileged*, fails if the
container has a server and no user namespace of its own, since it could take the
descriptors of that server's processes. Create the container with
*--userns=keep-id* or *auto*, or with *--cap-add=SYS_PTRACE*, which leaves it
untouched.

An *exec* with CAP_NET_ADMIN fails if egress rules apply to the container's
network.

# FLAGS

With a command, all flags are the runtime's. A failure is reported on standard
error and in the runtime's log file, in the format that the engine asked for.
Without a command:

*-h*, *--help*, *--version*
	Show a summary, or the version.

*--debug*
	Has no effect.

# FILES

_~/.config/b4ns/oci.conf_
	Policy for every container, in the format of *b4ns-policy*(5). Its egress
	rules come before the container's own. It opens nothing on a network that
	the engine has closed.

_~/.config/b4ns/supervisor.conf_
	The same, with rules that come first, for the containers of an engine under
	RootlessKit.

_/etc/containers/containers.conf.d/50-b4ns.conf_
	Tells Podman the three names, and replaces its lists *runtime_supports_json*
	and *runtime_supports_nocgroup*. Under a prefix other than _/usr_ it is in
	_PREFIX/etc_, where Podman does not look.

_BUNDLE/config.json_
	*linux.seccomp* is replaced, and *net.b4ns* is taken out of *linux.sysctl*.
	The added member *b4ns* keeps the original of each. A second run of the
	bundle starts from those originals, so make changes there. Everything else
	keeps its exact value.

_BUNDLE/b4ns.log_
	The log of the container's own server, since its last start.

_$XDG_RUNTIME_DIR/b4ns/run-\*.sock_
	Where *start* asks the process that *create* left behind to take the ports.
	It exists only between the two, for a container whose ports may come then.

_$XDG_RUNTIME_DIR/b4ns/supervisor.sock_
	Where the host's supervisor is expected under RootlessKit.

# EXIT STATUS

The runtime's, or 1 on a failure before it runs, and 2 without a command.

# SEE ALSO

*b4ns-server*(1), *b4ns-supervisor*(1), *b4ns-network*(1), *b4ns-ports*(1),
*b4nsctl*(1), *b4ns-policy*(5), *b4ns*(7), *podman-run*(1), *containers.conf*(5)
