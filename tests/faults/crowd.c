/* SPDX-License-Identifier: MIT */
/*
 * soak-crowd ADDRESS: does one thing many times, for each input line "VERB COUNT".
 *
 * It stops at the first failure, and prints "= DONE ERRNO MICROSECONDS", the last for each one
 * done. ADDRESS has a bench-server, a soak-crowd that does "serve", and a port that never answers.
 */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "bench.h"

#define SILENT_PORT 7199
#define KEEP_PORT 7200 /* the first of several, so that no destination runs out of source ports */
#define KEEP_PORTS 8
#define PUBLISHED_PORT 7300
#define LIFE_SECONDS 1200
#define FLOOD_CALLS 10000000

static const char *target;
static long wanted, done; /* of the current line */

/* A process has a limit on descriptors, so each full batch goes to a child. */
static int batch[4096], gate[2];
static size_t batch_size;

static int tcp(void)
{
	return must(socket(AF_INET, SOCK_STREAM, 0));
}

static int try_connect(int fd, const char *host, int port)
{
	union address to = address_of(host, port);

	return connect(fd, &to.any, size_of(&to));
}

static void close_batch(void)
{
	while (batch_size)
		close(batch[--batch_size]);
}

static bool batch_is_connected(void)
{
	for (size_t i = 0; i < batch_size; i++)
		if (poll(&(struct pollfd){ batch[i], POLLRDHUP }, 1, 0) != 0)
			return false;
	return true;
}

static int keep(int fd)
{
	batch[batch_size++] = fd;
	if (batch_size < ARRAY_SIZE(batch))
		return 0;
	if (must(fork()) == 0) {
		close(gate[1]);
		must(read(gate[0], &(char){ 0 }, 1));
		_exit(!batch_is_connected());
	}
	close_batch();
	return 0;
}

/* Closes all that was kept. Fails unless each was still a connection. */
static int release(void)
{
	bool connected = batch_is_connected();

	close_batch();
	close(gate[0]);
	close(gate[1]);
	for (int status; wait(&status) > 0;)
		connected &= status == 0;
	must(pipe(gate));
	errno = ENOTCONN;
	return connected ? 0 : -1;
}

static int serve(void)
{
	static struct pollfd listeners[KEEP_PORTS];

	for (int n = 0; done == 0 && n < KEEP_PORTS; n++)
		listeners[n] =
			(struct pollfd){ listen_at(address_of(target, KEEP_PORT + n)), POLLIN };
	if (done == 0)
		puts("ready");
	must(poll(listeners, KEEP_PORTS, -1));

	const struct pollfd *ready = listeners;
	while (!ready->revents)
		ready++;

	int fd = must(accept(ready->fd, NULL, NULL));
	must(write(fd, "!", 1));
	return keep(fd);
}

static int greeted(int fd, int port)
{
	errno = ENODATA;
	return try_connect(fd, target, port) == 0 && read(fd, &(char){ 0 }, 1) == 1 ? 0 : -1;
}

static int connect_once(void)
{
	cleanup_close int fd = tcp();

	return greeted(fd, FIRST_PORT);
}

static int connect_and_keep(void)
{
	int fd = tcp();

	return greeted(fd, KEEP_PORT + (int)(done % KEEP_PORTS)) ?: keep(fd);
}

static int set(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int record(void)
{
	cleanup_close int fd = tcp();

	return set(fd, IPPROTO_TCP, TCP_MAXSEG, 1000) ?: keep(take_fd(&fd));
}

static int publish(void)
{
	cleanup_close int fd = tcp();
	union address any = address_of("0.0.0.0", PUBLISHED_PORT + (int)(done % 64));

	return set(fd, SOL_SOCKET, SO_REUSEPORT, 1)
		       ?: bind(fd, &any.any, size_of(&any)) ?: keep(take_fd(&fd));
}

/* The kernel keeps only the last of them. */
static int set_keys(void)
{
	cleanup_close int fd = tcp();
	const struct tcp_md5sig key = { .tcpm_addr = { AF_INET }, .tcpm_keylen = 1 };

	for (int n = 0; n < 256; n++)
		if (setsockopt(fd, IPPROTO_TCP, TCP_MD5SIG, &key, sizeof(key)) < 0)
			return -1;
	return keep(take_fd(&fd));
}

static int start_thread(void *(*run)(void *), long argument)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 128 * 1024UL);
	pthread_attr_setguardsize(&small, 0);
	pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	errno = pthread_create(&thread, &small, run, (void *)argument);
	return errno ? -1 : 0;
}

static void await_syn_sent(int fd)
{
	char state;

	while (must(getsockopt(fd, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){ 1 })) == 0 &&
	       state != TCP_SYN_SENT)
		usleep(1000);
}

static int wait_in_connect(void)
{
	cleanup_close int fd = tcp();

	return try_connect(fd, target, SILENT_PORT);
}

static void *connect_silence(void *fd)
{
	try_connect((int)(long)fd, target, SILENT_PORT);
	return NULL;
}

static int last_parked; /* those of one line have consecutive numbers */

static int park(void)
{
	last_parked = tcp();
	must(start_thread(connect_silence, last_parked));
	for (int i = 0; done + 1 == wanted && i < wanted; i++)
		await_syn_sent(last_parked - i);
	return 0;
}

static int unpark(void)
{
	return shutdown(last_parked, SHUT_RDWR);
}

/* Of four children, two end by themselves. One is killed while it waits, and one at any point. */
static int short_life(void)
{
	cleanup_close int fd = tcp();
	int signal = (int[]){ 0, SIGKILL, 0, SIGTERM }[done % 4], status;
	pid_t child = must(fork());

	if (child == 0) {
		if (signal == SIGKILL)
			try_connect(fd, target, SILENT_PORT);
		while (connect_once() == 0)
			if (!signal)
				_exit(0);
		_exit(errno);
	}
	if (signal) {
		usleep(done % 500);
		kill(child, signal);
	}
	must(waitpid(child, &status, 0));
	errno = WEXITSTATUS(status);
	return status == signal ? 0 : -1;
}

static void *call_and_call(void *unused)
{
	for (int i = 0; i < FLOOD_CALLS; i++) {
		cleanup_close int fd = tcp();

		try_connect(fd, "127.0.0.1", SILENT_PORT);
	}
	return unused;
}

static int flood(void)
{
	return start_thread(call_and_call, 0);
}

static void *compute(void *unused)
{
	for (double end = now() + LIFE_SECONDS; now() < end;)
		continue;
	return unused;
}

static int spin(void)
{
	return start_thread(compute, 0);
}

static void *connect_page(void *page)
{
	(void)connect(tcp(), page, sizeof(struct sockaddr_in));
	return NULL;
}

/* The file is on a file system that answers no read. */
static int fault(void)
{
	cleanup_close int file = must(open("stuck/file", O_RDONLY));

	return start_thread(connect_page,
			    must((long)mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0)));
}

static int userfault(void)
{
	int faults = must((int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (uintptr_t)page, getpagesize() },
					 UFFDIO_REGISTER_MODE_MISSING };

	must(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }));
	must(ioctl(faults, UFFDIO_REGISTER, &range));
	return connect(tcp(), page, sizeof(struct sockaddr_in));
}

static void *connect_sink(void *fd)
{
	try_connect((int)(long)fd, target, FIRST_PORT + SERVICE_SINK);
	return NULL;
}

/* Closes a socket under a waiting connect, so that the last close is the worker's. */
static int linger(void)
{
	cleanup_close int fd = tcp();
	const struct linger long_time = { 1, LIFE_SECONDS };

	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &long_time, sizeof(long_time)));
	must(start_thread(connect_sink, fd));
	await_syn_sent(fd);
	return 0;
}

static const struct verb {
	const char *name;
	int (*once)(void);
} verbs[] = {
	{ "connect", connect_once }, { "keep", connect_and_keep }, { "serve", serve },
	{ "release", release },	     { "record", record },	   { "publish", publish },
	{ "keys", set_keys },	     { "wait", wait_in_connect },  { "park", park },
	{ "fork", short_life },	     { "flood", flood },	   { "spin", spin },
	{ "fault", fault },	     { "userfault", userfault },   { "linger", linger },
	{ "unpark", unpark },
};

static void perform(const char *name)
{
	const struct verb *verb = verbs;
	double start = now();

	while (strcmp(verb->name, name) != 0)
		if (++verb == verbs + ARRAY_SIZE(verbs))
			errx(2, "no such verb: %s", name);
	for (done = 0; done < wanted && verb->once() == 0;)
		done++;
	printf("= %ld %s %f\n", done, done < wanted ? strerrorname_np(errno) : "OK",
	       1e6 * (now() - start) / (double)(done ?: 1));
}

int main(int argc, char **argv)
{
	struct rlimit limit;

	if (argc != 2)
		errx(2, "usage: soak-crowd ADDRESS");
	target = argv[1];
	alarm(LIFE_SECONDS);
	setlinebuf(stdout);
	must(pipe(gate));
	must(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &limit));
	for (char name[16], count[16]; scanf("%15s %15s", name, count) == 2;) {
		wanted = strtol(count, NULL, 10);
		perform(name);
	}
	return 0;
}
