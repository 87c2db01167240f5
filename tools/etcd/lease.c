/* SPDX-License-Identifier: MIT */
#include "lease.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "gateway.h"
#include "wire.h"

#define LEASE_SECONDS 15
#define RENEW_MS 3000
#define TIMEOUT_MS 2000

static struct {
	int64_t id, renew_at;
	int file;
	void (*lost)(void);
} lease;

static void on_granted(const cJSON *reply)
{
	lease.id = wire_number(reply, "ID");
	if (pwrite(lease.file, &lease.id, sizeof(lease.id), 0) < 0)
		log_warning("cannot record the lease for a successor: %m");
}

/* A lease that etcd does not know is renewed without an error, for no time. */
static void on_renewed(const cJSON *reply)
{
	if (wire_number(reply, "TTL") > 0)
		return;
	log_debug("lease %" PRIx64 " has ended", lease.id);
	lease.id = lease.renew_at = 0;
	lease.lost();
}

static void on_failed(int error)
{
	(void)error;
	lease.renew_at = 0;
}

static struct call grant = { "grant a lease", TIMEOUT_MS, on_granted, on_failed };
static struct call renew = { "renew the lease", TIMEOUT_MS, on_renewed, on_failed };

void lease_open(int file, void (*lost)(void))
{
	lease.file = file;
	lease.lost = lost;
	if (pread(file, &lease.id, sizeof(lease.id), 0) != sizeof(lease.id))
		lease.id = 0;
}

void lease_step(void)
{
	if (!call_is_ready(lease.id ? &renew : &grant) || !is_due(lease.renew_at))
		return;
	lease.renew_at = now_ms() + RENEW_MS;
	if (lease.id)
		call_start(&renew, "lease/keepalive", "{\"ID\":\"%" PRId64 "\"}", lease.id);
	else
		call_start(&grant, "lease/grant", "{\"TTL\":%d}", LEASE_SECONDS);
}

int64_t lease_id(void)
{
	return lease.id;
}
