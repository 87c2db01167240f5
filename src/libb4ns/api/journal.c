/* SPDX-License-Identifier: MIT */
/* Making and freeing a journal. */
#include "journal.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/procfs.h"
#include "publish/bindings.h"
#include "request/socket_state.h"

static int open_parts(struct b4ns_journal *journal)
{
	journal->net_dev = proc_open(journal->pid, O_RDONLY, "net/dev");
	if (journal->net_dev == -ENOENT || journal->net_dev == -ENXIO)
		return -ESRCH;
	if (journal->net_dev < 0)
		return journal->net_dev;
	journal->header = map_shared(sizeof(*journal->header));
	if (!journal->header)
		return -ENOMEM;

	int r = fdtable_store_open(&journal->sockets, sizeof(struct socket_state), SOCKETS_MAX);
	if (r < 0)
		return r;
	return fdtable_store_open(&journal->bindings, sizeof(struct binding), BINDINGS_MAX);
}

int b4ns_journal_new(struct b4ns_journal **journal, pid_t pid)
{
	struct b4ns_journal *made = malloc(sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct b4ns_journal){ .pid = pid, .net_dev = -1 };

	int r = open_parts(made);
	if (r < 0) {
		b4ns_journal_free(made);
		return r;
	}
	*journal = made;
	return 0;
}

void b4ns_journal_free(struct b4ns_journal *journal)
{
	if (!journal)
		return;
	fdtable_store_close(&journal->sockets);
	fdtable_store_close(&journal->bindings);
	if (journal->header)
		munmap(journal->header, sizeof(*journal->header));
	close_fd(&journal->net_dev);
	free(journal);
}
